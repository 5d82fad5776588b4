"""Time and peak memory of every command, on generated data that no recipe was tuned to."""

import json
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub.constants import HF_HUB_CACHE
from PIL import Image

from benchmarks import photos
from benchmarks.measure import PRODUCT, Result, heading, row, timed
from benchmarks.serving import server
from input_fns.layouts.discover import list_images

PYTHON_CALLS = """
import sys, estimators
run, folder = sys.argv[1:]
estimators.train(model_dir=run), estimators.evaluate(run), estimators.predict(run, folder)
"""


@dataclass(frozen=True)
class Case:
    images: int
    classes: int
    side: int
    channels: int

    def __str__(self):
        kind = "colour" if self.channels == 3 else "grey"
        return f"{self.images:,} {kind} images of {self.side} pixels, {self.classes} classes"

    def write(self, root):
        """A class is a pattern of blobs, which each image shows shifted and under other blobs."""
        random, suffix = np.random.default_rng(0), "jpg" if self.side > 64 else "png"
        patterns = random.standard_normal((self.classes, 8, 8, self.channels))
        for number in range(self.images):
            label = number % self.classes
            blobs = np.roll(patterns[label], random.integers(-1, 2, 2), (0, 1))
            blobs = 128 + 35 * (blobs + random.standard_normal(blobs.shape))
            image = Image.fromarray(blobs.clip(0, 255).astype(np.uint8).squeeze())
            (folder := root / f"class{label}").mkdir(parents=True, exist_ok=True)
            image.resize((self.side, self.side)).save(folder / f"{number}.{suffix}")


CASES = [
    Case(20, 3, 16, 1),
    Case(20, 3, 224, 3),
    Case(2450, 100, 224, 3),
    Case(600_000, 100, 16, 1),
]


def measure(case, scratch):
    data, run = scratch / "data", scratch / "run"
    case.write(data)
    environment = {"XDG_CACHE_HOME": str(scratch / "cache"), "HF_HUB_CACHE": HF_HUB_CACHE}
    own, at = ["--dataset=images", f"--data_dir={data}"], f"--model_dir={run}"
    commands = {
        "train": [*own, at],
        "train, finished": [at],
        "evaluate": ["evaluate", at],
        "predict one file": ["predict", at, next(data.glob("*/*"))],
        "predict one class": ["predict", at, data / "class0"],
        "report": ["report", at],
        **{
            f"export {kind}": ["export", at, f"--format={kind}"]
            for kind in ("saved_model", "tflite", "onnx")
        },
        "sweep, 2 trials of 20 steps": [
            "sweep",
            *own,
            f"{at}-sweep",
            "--trials=2",
            "--train_steps=20",
        ],
    }
    results = {name: timed([*PRODUCT, *words], **environment) for name, words in commands.items()}
    calls = [sys.executable, "-c", PYTHON_CALLS, run, data / "class0"]
    results["Python: finished train, evaluate, predict one class"] = timed(calls, **environment)
    began = time.perf_counter()
    with server([*PRODUCT, "serve", at, "--port"]) as (url, process):
        urllib.request.urlopen(f"{url}/health").close()
        seconds, megabytes = time.perf_counter() - began, process.memory_info().rss / 2**20
    results["serve, until it answers"] = Result(seconds, megabytes, {})
    model = json.loads((run / "run.json").read_text())["model"]
    cells = {name: f"{r.seconds:.1f} s, {r.megabytes:,.0f} MB" for name, r in results.items()}
    cells = {"Model chosen": model} | cells
    print(f"({case}: {cells})", file=sys.stderr)
    return cells


def run():
    columns = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(measure(case, Path(scratch)))
    heading("Every command, small and large", "", *map(str, CASES))
    for name in columns[0]:
        row(name, *[column[name] for column in columns])


def memory():
    case = Case(10_000, 20, 256, 3)
    with tempfile.TemporaryDirectory() as scratch:
        case.write(data := Path(scratch, "data"))
        result = photos.ours(data, 0)
    heading("The default on many photographs", "Data", "Chosen", "Seconds", "Peak MB")
    row(case, result.printed["chosen"], f"{result.seconds:.0f}", f"{result.megabytes:,.0f}")


def listing():
    heading("Listing 600,000 files", "Layout", "Seconds")
    with tempfile.TemporaryDirectory() as scratch:
        rows = [(f"images/c{n % 100}/{n}.jpg", f"c{n % 100}") for n in range(600_000)]
        for _, name in rows[:100]:
            Path(scratch, "images", name).mkdir(parents=True)
        for path, _ in rows:
            Path(scratch, path).touch()
        for table, cell in (("paths.csv", str), ("ids.csv", lambda path: Path(path).stem)):
            Path(scratch, table).write_text("".join(f"{cell(p)},{name}\n" for p, name in rows))
        for place in ("images", "paths.csv", "ids.csv"):
            began = time.perf_counter()
            assert len(list_images(Path(scratch, place)).paths) == len(rows)
            row(place, f"{time.perf_counter() - began:.1f}")

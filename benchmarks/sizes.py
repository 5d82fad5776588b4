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
from PIL import Image, ImageChops

from benchmarks.measure import PRODUCT, heading, row, timed
from benchmarks.serving import server
from input_fns.layouts.discover import list_images

LARGE_SIDE, GRAIN = 1000, 24
PYTHON_CALLS = """
import json, pathlib, sys, time
import pandas, estimators

run, data, one_class = sys.argv[1:]
files = sorted(pathlib.Path(data).glob("*/*"))
table = pandas.DataFrame({"path": files, "label": [file.parent.name for file in files]})
model, seconds = json.loads(pathlib.Path(run, "run.json").read_text())["model"], {}
for name, call in {
    "train(DataFrame), cached": lambda: estimators.train(table, model=model, model_dir=run + "-2"),
    "evaluate": lambda: estimators.evaluate(run),
    "predict, one class": lambda: estimators.predict(run, one_class),
    "embeddings, one class": lambda: estimators.embeddings(run, one_class),
}.items():
    began = time.perf_counter()
    call()
    seconds[name] = time.perf_counter() - began
print(json.dumps(seconds))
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
        if self.side > LARGE_SIDE:
            grain = Image.fromarray(random.integers(0, GRAIN, (self.side, self.side, 3), np.uint8))
        for number in range(self.images):
            label = number % self.classes
            blobs = np.roll(patterns[label], random.integers(-1, 2, 2), (0, 1))
            blobs = 128 + 35 * (blobs + random.standard_normal(blobs.shape))
            image = Image.fromarray(blobs.clip(0, 255).astype(np.uint8).squeeze())
            (folder := root / f"class{label}").mkdir(parents=True, exist_ok=True)
            image = image.resize((self.side, self.side))
            if self.side > LARGE_SIDE:  # a camera's files are large for their grain
                image = ImageChops.add(image, grain, offset=-GRAIN // 2)
            image.save(folder / f"{number}.{suffix}")


CASES = {
    "small": Case(20, 3, 224, 3),
    "12-megapixel": Case(200, 4, 3464, 3),
    "photographs": Case(10_000, 20, 256, 3),
    "classes": Case(4000, 1000, 96, 3),
    "thumbnails": Case(600_000, 100, 16, 1),
}


def commands_on(data, run):
    at, one_class = f"--model_dir={run}", data / "class0"
    return {
        "train": ["train", data, at],
        "train, finished": [at],
        "evaluate": ["evaluate", at],
        "report": ["report", at],
        "audit": ["audit", data, f"--output={run}.html"],
        "compare": ["compare", run, run],
        "predict, one file": ["predict", at, next(one_class.iterdir())],
        "predict, one class": ["predict", at, one_class],
        "The same, sorted, with heat maps": [
            *("predict", at, one_class),
            *(f"--sort_into={run}-sorted", f"--explain={run}-maps"),
        ],
        "export, SavedModel": ["export", at],
        "export, TFLite": ["export", at, "--format=tflite"],
        "export, ONNX": ["export", at, "--format=onnx"],
        "sweep, two trials": ["sweep", data, f"{at}-sweep", "--trials=2", "--train_steps=20"],
    }


def measure(case, scratch):
    data, run = scratch / "data", scratch / "run"
    case.write(data)
    environment = {"XDG_CACHE_HOME": str(scratch / "cache"), "HF_HUB_CACHE": HF_HUB_CACHE}
    cells = {}

    def note(name, seconds, megabytes):
        cells[name] = f"{seconds:.1f} s, {megabytes / 1024:.1f} GB"
        print(f"({case}: {name}, {cells[name]})", file=sys.stderr)

    for name, words in commands_on(data, run).items():
        if words[0] == "sweep":
            words.append(f"--model={cells['Model']}")
        result = timed([*PRODUCT, *words], **environment)
        cells["Model"] = json.loads((run / "run.json").read_text())["model"]
        note(name, result.seconds, result.megabytes)
    began = time.perf_counter()
    with server([*PRODUCT, "serve", f"--model_dir={run}", "--port"]) as (url, process):
        urllib.request.urlopen(f"{url}/health").close()
        seconds, megabytes = time.perf_counter() - began, process.memory_info().rss / 2**20
    note("serve, until it answers", seconds, megabytes)
    calls = timed([sys.executable, "-c", PYTHON_CALLS, run, data, data / "class0"], **environment)
    for name, seconds in calls.printed.items():
        note(f"Python: {name}", seconds, calls.megabytes)
    return cells


def run(only):
    cases, columns = [CASES[name] for name in only or CASES], []
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(measure(case, Path(scratch)))
    heading("Every command, small and large", "", *map(str, cases))
    for name in columns[0]:
        row(name, *[column[name] for column in columns])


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

"""Small data sets, and ways to run the product."""

import csv
import functools
import json
import os
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from estimators.run.checkpoints import LATEST, Checkpoints
from input_fns import mnist, own
from input_fns.layouts.discover import list_images
from input_fns.layouts.listing import Hints
from input_fns.pixels.frame import Frame

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "estimators.main"]


@functools.cache
def digits():
    with np.load(mnist.BUNDLED) as arrays:
        return dict(arrays)


def small_mnist(train=2000, test=300):
    return {k: v[: train if "train" in k else test] for k, v in digits().items()}


def picture(seed, size=(24, 24), colour=(200, 60, 60)):
    """A smooth, lopsided colour image."""
    coarse = np.random.default_rng(seed).integers(-55, 55, (4, 4, 3)) + colour
    return Image.fromarray(coarse.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


COLOURS = {"blue": (60, 60, 200), "grün": (60, 200, 60), "red": (200, 60, 60)}


def write_classes(folder, each=8, colours=COLOURS, first_seed=0):
    """Writes class folders, and returns (relative path, label) pairs."""
    rows = []
    for label, colour in colours.items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        for _ in range(each):
            number = first_seed + len(rows)
            rows.append((f"{label}/{number:03}.png", label))
            picture(number, colour=colour).save(folder / rows[-1][0])
    return rows


def as_supplied(digit, seed=0):
    """A digit as people supply it: large, dark on light and off centre."""
    page = Image.new("L", (280, 280), 255)
    large = Image.fromarray(255 - digit).resize((196, 196), Image.Resampling.BICUBIC)
    page.paste(large, tuple(np.random.default_rng(seed).integers(0, 85, 2).tolist()))
    return page


def clean_environment(**extra):
    """A user's, without what importing the product has set in this process."""
    kept = (
        "PATH",
        "TMPDIR",
        "ONEDNN_MAX_CPU_ISA",
        "OPENBLAS_CORETYPE",
        "XDG_CACHE_HOME",
        "HF_HUB_CACHE",
        "HF_HUB_OFFLINE",
    )
    ours = {"PYTHONPATH": str(ROOT), "HOME": str(Path.cwd())}
    return {name: os.environ[name] for name in kept if name in os.environ} | ours | extra


def start(*arguments, prefix=(), before="", **environment):
    """Starts the command line in a process of its own, after any Python in `before`."""
    script = f"{before}\nimport estimators.main\nestimators.main.run()"
    command = [sys.executable, "-c", script] if before else COMMAND
    return subprocess.Popen(
        [*prefix, *command, *map(str, arguments)],
        env=clean_environment(**environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finished(*arguments, **options):
    """The exit status, standard output and standard error of a process. No traceback is allowed."""
    process = start(*arguments, **options)
    out, err = process.communicate(timeout=200)
    assert "Traceback" not in err, err
    return process.returncode, out, err


def run_python(script, **environment):
    command = [sys.executable, "-c", script]
    result = subprocess.run(
        command, env=clean_environment(**environment), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


def wait_until(condition, process, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def latest_weights(folder):
    checkpoints = Checkpoints(Path(folder))
    return checkpoints.read(LATEST, checkpoints.steps(LATEST)[0])


def same_weights(one, other):
    one, other = latest_weights(one), latest_weights(other)
    return one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def history(folder, curve="validation"):
    return json.loads((folder / "history.json").read_text())[curve]


def recorded_splits(folder):
    with Path(folder, "splits.csv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    return {
        part: [Path(r["path"]) for r in rows if r["split"] == part]
        for part in ("train", "val", "test")
    }


def saved_settings(folder):
    return json.loads(Path(folder, "run.json").read_text())


def png_48(values):
    """A PNG of 16-bit colour, which Pillow cannot write."""
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    content = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"):
        content += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return content


def photograph(seed):
    """A colour image with detail at several scales, as real ones have."""
    random, pixels = np.random.default_rng(int(seed)), np.zeros((64, 64, 3))
    for side in (3, 6, 12):
        coarse = (random.random((side, side, 1)) * 0.8 + random.random((side, side, 3)) * 0.2) * 255
        pixels += Image.fromarray(coarse.astype(np.uint8)).resize(
            (64, 64), Image.Resampling.BICUBIC
        )
    return Image.fromarray((pixels / 3).astype(np.uint8))


def listed(place, **hints):
    return list_images(Path(place), Hints(**hints))


def load(place, **hints):
    return own.load(listed(place, **hints), Frame(24, 24, 3, "photo"))


def write_lines(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def save(image, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def idx_bytes(array):
    return struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()

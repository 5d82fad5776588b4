"""Quantised exports beside float ones, and `predict` beside onnxruntime."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import estimators
from benchmarks.measure import heading, row
from benchmarks.photos import ours
from estimators.console import UserError
from estimators.exporting.runner import Model
from estimators.inference.model import Model as Loaded
from estimators.machine import milliseconds
from estimators.run.directory import Run

FILES = 2000


def measured(export, task):
    """Test accuracy in per cent, megabytes, and milliseconds for an image on one core."""
    model = Model(export, threads=1)
    hits = [row["label"] == Path(row["path"]).parent.name for row in model.predict(task / "test")]
    latency = milliseconds(model.network, np.zeros((1, *model.frame.shape), np.uint8))
    return 100 * statistics.mean(hits), export.stat().st_size / 1e6, latency


def quantized(tasks, rounds):
    heading("Exports on the test split", "Task", "Export", "Accuracy %", "MB", "Ms", "Refused")
    for task in (tasks / "trashnet", tasks / "beans", tasks / "bloodcells"):

        def exports(folder, quantize, task=task):
            figures = {"float onnx": measured(estimators.export(folder, format="onnx"), task)}
            for kind in ("tflite", "onnx") if quantize else ():
                try:
                    export = estimators.export(folder, format=kind, quantize=True)
                    figures[f"8-bit {kind}"] = measured(export, task)
                except UserError:
                    figures[f"8-bit {kind}"] = None
            return {"exports": figures}

        for model, seeds in (("mobilenet", rounds), ("resnet18", int(task.name == "beans"))):
            small = model == "mobilenet"
            runs = [
                ours(task, seed, f"--model={model}", inspect=lambda f, q=small: exports(f, q))
                for seed in range(seeds)
            ]
            for name in runs[0].printed["exports"] if runs else ():
                written = [f for run in runs if (f := run.printed["exports"][name])]
                means = [f"{mean:.1f}" for mean in np.mean(written, 0)] if written else ["-"] * 3
                row(task.name, f"{model}, {name}", *means, len(runs) - len(written))


def seconds_of(job):
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def rates(tasks):
    """Both are loaded beforehand, decode the same files, and have both cores."""
    columns = ("Files a second", "With onnxruntime", "Ratio", "Ms for one", "With onnxruntime")
    heading(f"`predict` on {FILES:,} files, and on one image", "Model", *columns)
    files = [str(path) for path in sorted(tasks.glob("b*/*/*/*"))[:FILES]]

    def race(folder):
        with tempfile.TemporaryDirectory() as scratch:
            theirs = Model(estimators.export(folder, output=f"{scratch}/m.onnx"))
        with Loaded(Run.open(folder), tells_unfamiliar=False) as model:
            model.predict(files[:64])
            own, other = (
                len(files) / seconds_of(job)
                for job in (lambda: model.predict(files), lambda: list(theirs.predict(*files)))
            )
            image = np.zeros((1, *theirs.frame.shape), np.uint8)
            latencies = [
                milliseconds(network, image) for network in (model.classifier().run, theirs.network)
            ]
        cells = [f"{own:.0f}", f"{other:.0f}", f"{own / other:.2f}"]
        return {"row": cells + [f"{ms:.1f}" for ms in latencies]}

    for name in ("fastnet", "mobilenet", "convnext", "resnet18"):
        result = ours(tasks / "beans", 0, f"--model={name}", "--train_steps=1", inspect=race)
        row(name, *result.printed["row"])

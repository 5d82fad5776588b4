"""`export`: writes a model that runs elsewhere, after checking it against the checkpoint."""

import contextlib
import dataclasses
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from estimators import machine
from estimators.console import UserError, require, say
from estimators.run.directory import Run
from estimators.run.files import PARTIAL, plain_path, publish, writing_in
from flags import Options

TOLERANCE = 1e-4


def main(paths: list[str], options: Options) -> int:
    print(export(options))
    return 0


def export(options: Options) -> Path:
    suffix = Path(options.get("output", "")).suffix[1:]
    kind = options.get("format", suffix if suffix in ("onnx", "tflite") else "saved_model")
    if kind == "onnx":
        require("onnx", "tf2onnx", "onnx", "onnxruntime")
    run = Run.named_by(options)
    target = _target(run, kind, options.get("output"))
    import tensorflow as tf

    from estimators.inference.classifier import Classifier
    from estimators.inference.formats import WRITERS

    settings, snapshot = run.settings, run.snapshot()
    metadata = {
        "classes": settings.classes,
        "multi_label": settings.objective.multi_label,
        "input_shape": settings.frame.shape,
        "fit": settings.frame.fit,
        "scales": [dataclasses.asdict(scale) for scale in settings.frame.scales],
        "model": settings.model,
        "checkpoint": snapshot.name,
    }
    batches = _probes(settings.frame.shape)
    with Classifier(settings, snapshot, portable=True, on_cpu=True) as classifier:
        graph = classifier.frozen()
    with Classifier(settings, snapshot, on_cpu=True) as classifier:  # as `predict` computes it
        expected = [classifier.run(batch) for batch in batches]

    with (
        writing_in(target.parent, "Choose another place with --output."),
        tempfile.TemporaryDirectory(PARTIAL, ".export", target.parent) as staging,
        plain_path(Path(staging)) as folder,
    ):
        try:
            with _without_chatter(), tf.device("CPU"):
                model = WRITERS[kind](graph, metadata, folder / "model")
                answers = [model(batch) for batch in batches]
        except Exception as error:  # each converter has errors of its own
            raise UserError(
                f"The export failed, and nothing was changed: {machine.cause_of(error)}"
            ) from error
        gap = float(abs(np.concatenate(answers) - np.concatenate(expected)).max())
        if not gap <= TOLERANCE:
            raise UserError(
                f"The export is off by {gap:.2g}, so it was not written. Try another --format."
            )
        publish(Path(staging, "model"), target)
    say(f"Its probabilities are within {gap:.0e} of the checkpoint's.")
    return target


def _target(run: Run, kind: str, output: str | None) -> Path:
    name = kind if kind == "saved_model" else f"model.{kind}"
    path = Path(output).expanduser() if output else run.folder / "export" / name
    if kind != "saved_model":
        return path / name if path.is_dir() or (output or "").endswith(("/", os.sep)) else path
    if path.is_file():
        raise UserError(f"{path} is a file, and a SavedModel needs a directory for --output.")
    versions = [int(entry.name) for entry in path.glob("[0-9]*") if entry.name.isdecimal()]
    return path / str(max(versions, default=0) + 1)


def _probes(shape: tuple[int, int, int]) -> list[np.ndarray]:
    """Batches of two sizes, of noise from faint to strong, which keeps a network unsure."""
    noise = np.random.default_rng(0).random((6, *shape))
    images = (noise * np.linspace(30, 255, 6).reshape(-1, 1, 1, 1)).astype(np.uint8)
    return [images[:1], images[1:]]


@contextlib.contextmanager
def _without_chatter() -> Iterator[None]:
    """The converters report on their work from C++, whatever the log level."""
    logging.disable(logging.WARNING)
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        logging.disable(logging.NOTSET)

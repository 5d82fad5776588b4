"""Trains image classifiers on tf.estimator. Keyword arguments are named as the flags are.

Images can be paths, arrays, Pillow images, lists of those, or a DataFrame.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import flags
import tensorflow_setup  # noqa: F401

if TYPE_CHECKING:
    import numpy as np

    from estimators.inference.model import Model

__all__ = [
    *("audit", "compare", "embeddings", "evaluate", "export"),
    *("load", "predict", "report", "train"),
]

Place = str | os.PathLike[str]


def train(data: Any = None, labels: Any = None, **options: Any) -> dict[str, Any]:
    """Trains or resumes a run, and returns its score and `model_dir`."""
    from estimators.commands import train as command

    return command.train(_checked("train", options, data, labels))


def evaluate(
    model_dir: Place, data: Any = None, labels: Any = None, **options: Any
) -> dict[str, Any]:
    """Scores a run on its own test images, or on `data`."""
    from estimators.commands import evaluate as command

    return command.evaluate(_checked("evaluate", options | {"model_dir": model_dir}, data, labels))


def load(model_dir: Place) -> "Model":
    """A model that answers again and again, without being built anew."""
    from estimators.inference.model import Model
    from estimators.run.directory import Run

    model = Model(Run.named_by(flags.check("predict", {"model_dir": model_dir})))
    model.familiarity  # noqa: B018  read now, with the weights, in case training goes on
    return model


def predict(model_dir: Place, paths: Any, **options: Any) -> list[dict[str, Any]]:
    """Rows of `path` or `index`, with `label`, `probability` and `unfamiliar`, or `error`."""
    from estimators.commands import predict as command

    options |= {"model_dir": model_dir, "json": True}
    return list(command.predict(paths, flags.check("predict", options)))


def embeddings(model_dir: Place, images: Any) -> "np.ndarray":
    """For each image, the numbers that the network's last layer reads."""
    with load(model_dir) as model:
        return model.embeddings(images)


def export(model_dir: Place, **options: Any) -> Path:
    """Writes a model that runs elsewhere, and returns its path."""
    from estimators.commands import export as command

    return command.export(flags.check("export", options | {"model_dir": model_dir}))


def report(model_dir: Place, data: Any = None, labels: Any = None, **options: Any) -> Path:
    """Writes report.html, and returns its path."""
    from estimators.commands import report as command

    return command.report(_checked("report", options | {"model_dir": model_dir}, data, labels))


def audit(data: Any, labels: Any = None, **options: Any) -> list[dict[str, Any]]:
    """Rows of `path`, `label`, `finding` and `detail`."""
    from estimators.commands import audit as command

    return command.audit(_checked("audit", options, data, labels))


def compare(*model_dirs: Place, **options: Any) -> dict[str, Any]:
    """A score for each run under `runs`, and `notes` on whether they can be compared."""
    from estimators.commands import compare as command

    if not model_dirs:
        raise flags.UsageError("compare needs the runs' directories, as in compare(one, other).")
    return command.compare([str(run) for run in model_dirs], flags.check("compare", options))


def _checked(command: str, options: dict[str, Any], data: Any, labels: Any) -> dict[str, Any]:
    from input_fns.layouts.in_memory import place_for

    if isinstance(data, str | os.PathLike) and labels is not None:
        raise flags.UsageError(f"{data} holds its own labels. Name a column with label_column.")
    if data is None and labels is not None:
        raise flags.UsageError("Labels need their images, as in train(images, labels).")
    if data is not None:
        place = data if isinstance(data, str | os.PathLike) else place_for(data, labels)
        given = {name: value for name, value in options.items() if value is not None}
        options = flags.with_data(command, [os.fspath(place)], given)
    return flags.check(command, options)

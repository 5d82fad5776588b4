"""Fills in report.html."""

import base64
import dataclasses
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from PIL import Image

from estimators.inference import summary
from estimators.inference.scoring import Scores
from estimators.run.directory import Run
from estimators.run.history import History
from input_fns.data import Dataset
from input_fns.labels import texts_of
from input_fns.pixels.colour import to_image

TEMPLATE = Path(__file__).with_name("report.html")
MISTAKES, CONFUSIONS, MATRIX_CLASSES = 40, 10, 100


def render(run: Run, dataset: Dataset, scores: Scores) -> str:
    settings = dataclasses.asdict(run.settings)
    recipe = settings.pop("recipe")
    recipe |= recipe.pop("network")
    del settings["flags"], settings["objective"], settings["notes"], recipe["embedding_blocks"]
    settings |= settings.pop("hardware") or {}
    settings["frame"] = "{width} x {height} x {channels}, {fit}".format(**settings["frame"])
    settings["classes"] = len(settings["classes"])
    classes = run.settings.classes
    confusion = np.zeros((len(classes), len(classes)), np.int32)
    if not run.settings.objective.multi_label:
        np.add.at(confusion, (scores.split.labels, scores.verdicts.predicted), 1)
    errors = confusion - np.diag(confusion.diagonal())
    shown = np.sort(np.argsort(-errors.sum(0) - errors.sum(1), kind="stable")[:MATRIX_CLASSES])
    truths, guesses = np.nonzero(errors)
    commonest = np.argsort(-errors[truths, guesses], kind="stable")[:CONFUSIONS]

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        name=run.folder.resolve().name,
        summary=scores.summary,
        words=summary,
        settings={
            k: v for k, v in (settings | recipe).items() if v not in (None, "", 0) or k == "seed"
        },
        curves=_curves(run.history()),
        classes=classes,
        shown=shown,
        confusion=confusion,
        worst=max(errors.max(), 1),
        confusions=zip(truths[commonest], guesses[commonest], strict=True),
        mistakes=_mistakes(dataset, scores),
        unreadable=dataset.unreadable,
    )


def _curves(history: History) -> str:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for name, marker in (("training", ""), ("validation", "o")):
            points = getattr(history, name)
            values = [getattr(point, measure) for point in points]
            axes.plot([point.step for point in points], values, marker=marker, label=name)
        axes.set(xlabel="step", title=measure.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=160, metadata={"Software": None})
    return _data_url(picture)


def _mistakes(dataset: Dataset, scores: Scores) -> list[dict[str, Any]]:
    split, files = scores.split, dataset.files
    wrong = np.flatnonzero(~scores.verdicts.hits)
    wrong = wrong[np.argsort(-scores.verdicts.losses[wrong], kind="stable")[:MISTAKES]]
    mistakes = []
    for position, pixels in zip(wrong, split.take(wrong), strict=True):
        image, picture = to_image(pixels), io.BytesIO()
        image.thumbnail((160, 160), Image.Resampling.BILINEAR)
        image.save(picture, "PNG")
        mistakes.append(
            {
                "picture": _data_url(picture),
                "predicted": texts_of(scores.verdicts.predicted[[position]], dataset.classes)[0],
                "truth": texts_of(split.labels[[position]], dataset.classes)[0],
                "confidence": scores.verdicts.confidence[position].max(),
                "file": Path(files.paths[split.rows[position]]).name if files else "",
            }
        )
    return mistakes


def _data_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()

"""Fills in report.html."""

import contextlib
import csv
import dataclasses
import io
from typing import Any

import numpy as np

from estimators.inference import summary
from estimators.inference.scoring import Scores
from estimators.insight.heat_maps import Explainer, overlay
from estimators.run.directory import Run
from estimators.spreadsheet import path_cell, text_cell
from estimators.web import charts
from estimators.web.pages import data_url, filled, picture_at, picture_url
from input_fns.data import Dataset
from input_fns.labels import has_class, texts_of

MISTAKES, CONFUSIONS, MATRIX_CLASSES, RARE_CLASSES, PICTURE_SIDE = 40, 10, 100, 6, 200
NOT_SHOWN = ("flags", "objective", "notes", "embedding_blocks", "validation_share", "fingerprint")


def render(run: Run, dataset: Dataset, scores: Scores, place: str | None) -> str:
    """`place` is where the images are, if they are not the run's own."""
    history, settings = run.history(), run.settings
    wrong = np.flatnonzero(~scores.verdicts.hits)
    wrong = wrong[np.argsort(-scores.verdicts.losses[wrong], kind="stable")]
    mistakes = _mistakes(dataset, scores, wrong)
    return filled(
        "report.html",
        name=run.folder.resolve().name,
        place=place,
        summary=scores.summary,
        words=summary,
        run=settings,
        settings=_settings(run),
        validated=history.validation[-1].examples if history.validation else 0,
        curves={measure: charts.curve(history, measure) for measure in ("loss", "accuracy")},
        matrix=None if settings.objective.multi_label else _matrix(scores, len(settings.classes)),
        rare_classes=_rare_classes(scores),
        mistakes=mistakes,
        mistakes_table=_as_csv(mistakes),
        pictures=_pictures(run, dataset, scores, wrong[:MISTAKES]),
        unreadable=dataset.unreadable,
    )


def _settings(run: Run) -> dict[str, Any]:
    fields = dataclasses.asdict(run.settings)
    fields |= fields.pop("recipe")
    fields |= fields.pop("network") | (fields.pop("hardware") or {})
    fields["frame"] = "{width} x {height} x {channels}, {fit}".format(**fields["frame"])
    fields["classes"] = len(fields["classes"])
    return {k: v for k, v in fields.items() if k not in NOT_SHOWN and (v or k == "seed")}


def _matrix(scores: Scores, classes: int) -> dict[str, Any]:
    counts = np.zeros((classes, classes), np.int32)
    np.add.at(counts, (scores.split.labels, scores.verdicts.predicted), 1)
    errors = counts - np.diag(counts.diagonal())
    most_confused = np.argsort(-errors.sum(0) - errors.sum(1), kind="stable")
    truths, guesses = np.nonzero(errors)
    commonest = np.argsort(-errors[truths, guesses], kind="stable")[:CONFUSIONS]
    return {
        "counts": counts,
        "shown": np.sort(most_confused[:MATRIX_CLASSES]),
        "worst": max(errors.max(), 1),
        "commonest": list(zip(truths[commonest], guesses[commonest], strict=True)),
    }


def _rare_classes(scores: Scores) -> list[dict[str, Any]]:
    """Those with at most half the images of the largest."""
    rows = scores.summary["classes"]
    counts = np.array([row["examples"] for row in rows])
    rare = [n for n in np.argsort(counts, kind="stable") if 0 < 2 * counts[n] <= counts.max()]
    shown = []
    for number in rare[:RARE_CLASSES] if scores.probabilities is not None else []:
        assert scores.probabilities is not None
        truth, now = has_class(scores.split.labels, number), rows[number]
        chart = charts.precision_against_recall(
            scores.probabilities[:, number], truth, (now["recall"], now["precision"] or 0)
        )
        shown.append(now | {"chart": chart})
    return shown


def _mistakes(dataset: Dataset, scores: Scores, wrong: np.ndarray) -> list[dict[str, Any]]:
    truths = texts_of(scores.split.labels[wrong], dataset.classes)
    guesses = texts_of(scores.verdicts.predicted[wrong], dataset.classes)
    return [
        {
            "path": dataset.path_of(position),
            "name": dataset.name_of(position),
            "label": truth,
            "predicted": guess,
            "probability": float(confidence),
        }
        for position, truth, guess, confidence in zip(
            scores.positions[wrong], truths, guesses, scores.verdicts.confidence[wrong], strict=True
        )
    ]


def _as_csv(mistakes: list[dict[str, Any]]) -> str:
    table = csv.writer(text := io.StringIO(), lineterminator="\n")
    table.writerow(["path", "label", "predicted", "probability"])
    for row in mistakes:
        labels = text_cell(row["label"]), text_cell(row["predicted"])
        table.writerow([path_cell(row["path"]), *labels, f"{row['probability']:.6f}"])
    return data_url(text.getvalue().encode("utf-8-sig"), "text/csv")  # Excel needs the mark


def _pictures(run: Run, dataset: Dataset, scores: Scores, wrong: np.ndarray) -> list[list[str]]:
    """For each mistake its picture, and the heat map of the class that it should not have got."""
    if not wrong.size:
        return []
    labels = scores.verdicts.predicted[wrong]
    if labels.ndim == 2:  # a label that was wrongly given, or else one that was missed
        excess = labels - scores.split.labels[wrong]
        labels = (2 * (excess > 0) + (excess < 0)).argmax(1)
    with contextlib.closing(Explainer(run.settings, run.snapshot(quietly=True))) as explainer:
        heats = explainer.heat(scores.split.take(wrong), labels.tolist())
    pictures = [picture_at(dataset, position, PICTURE_SIDE) for position in scores.positions[wrong]]
    return [
        [picture_url(picture), picture_url(overlay(picture, heat))]
        for picture, heat in zip(pictures, heats, strict=True)
    ]

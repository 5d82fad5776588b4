"""Fills in audit.html, on which a user turns findings into a corrected table."""

import json
from typing import Any

import numpy as np

from estimators.insight.audit import Finding, detail_of
from estimators.spreadsheet import path_cell, text_cell
from estimators.web.pages import filled, picture_at, picture_url
from input_fns.data import Dataset, Part
from input_fns.labels import texts_of

SHOWN_OF_A_KIND, PICTURE_SIDE = 300, 240


def render(name: str, dataset: Dataset, findings: list[Finding], command: str) -> str:
    kinds = {}
    for kind in ("wrong_label", "copy", "outlier"):
        found = [finding for finding in findings if finding.kind == kind]
        cards = [_card(finding, dataset) for finding in found[:SHOWN_OF_A_KIND]]
        kinds[kind] = {"total": len(found), "cards": cards}
    return filled(
        "audit.html",
        name=name,
        images=len(dataset.images),
        kinds=kinds,
        unreadable=dataset.unreadable,
        table=_table(dataset) if dataset.files else None,
        command=command,
    )


def _card(finding: Finding, dataset: Dataset) -> dict[str, Any]:
    shown = [finding.position] + ([] if finding.original is None else [finding.original])
    return {
        "row": finding.position,
        "pictures": [picture_url(picture_at(dataset, n, PICTURE_SIDE)) for n in shown],
        "names": [dataset.name_of(position) for position in shown],
        "labels": texts_of(dataset.images.labels[shown], dataset.classes),
        "likelier": detail_of(finding, dataset),
        "new_cell": None if finding.label is None else _label_cell(finding.label, dataset),
    }


def _table(dataset: Dataset) -> dict[str, Any]:
    """The data as `train` would read it from a table, a row for each image."""
    positions = range(len(dataset.images))
    columns = {
        "path": [path_cell(dataset.path_of(position)) for position in positions],
        "label": [_label_cell(label, dataset) for label in dataset.images.labels],
    }
    if (dataset.parts != Part.TRAIN).any():
        names = np.array(["train", "val", dataset.test_name])
        columns["split"] = names[dataset.parts].tolist()
    if dataset.named_groups is not None:
        columns["group"] = list(map(text_cell, dataset.named_groups[dataset.images.rows].tolist()))
    return {"header": list(columns), "rows": list(zip(*columns.values(), strict=True))}


def _label_cell(label: np.ndarray, dataset: Dataset) -> str:
    if label.ndim:  # a list in brackets can be read in one way only
        return json.dumps([dataset.classes[n] for n in np.flatnonzero(label)], ensure_ascii=False)
    return text_cell(dataset.classes[label])

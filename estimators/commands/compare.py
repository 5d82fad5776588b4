"""`compare`: one table of several runs."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from estimators.console import aligned, indented, say
from estimators.inference.summary import percent
from estimators.machine import milliseconds
from estimators.run.checkpoints import OPTIMIZER_STATE
from estimators.run.clock import seconds_spent
from estimators.run.data import load_for_scoring
from estimators.run.directory import Run
from flags import Options
from input_fns.data import Dataset, Part

SCORE_COLUMNS = ["accuracy", "95% interval", "balanced", "F1"]
HEADER = ["run", "model", "images", *SCORE_COLUMNS, "training", "MB", "ms"]


def compare(folders: list[str], options: Options) -> dict[str, Any]:
    runs = [Run.open(Path(folder).expanduser()) for folder in folders]
    datasets = []
    for run in runs:
        say(f"Reading the images for {run.folder}")
        with indented():
            datasets.append(_scored_part(run, load_for_scoring(run, options.get("data_dir"))))
    images = [set(_identities(dataset).tolist()) for dataset in datasets]
    common, notes = set.intersection(*images), []
    if common != set.union(*images) and "data_dir" in options:
        notes.append(f"All are scored on the {len(common):,} images that none of them has seen.")
        datasets = [
            d.subset(np.flatnonzero(np.isin(_identities(d), list(common)))) for d in datasets
        ]
    elif common != set.union(*images):
        notes.append(
            f"These runs were scored on different images, with {len(common):,} in common. To score "
            "them on the same, pass --data_dir."
        )
    if any(run.settings.objective.multi_label for run in runs):
        notes.append("With several labels an image, accuracy is the share of exact matches.")
    return {"runs": [_figures(*pair) for pair in zip(runs, datasets, strict=True)], "notes": notes}


def main(paths: list[str], options: Options) -> int:
    result = compare(paths, options)
    if options.get("json"):
        print(json.dumps(result))
    else:
        print(aligned([HEADER, *map(_cells, result["runs"])]), *result["notes"], sep="\n")
    return 0


def _scored_part(run: Run, dataset: Dataset) -> Dataset:
    if run.settings.folds and dataset.entries is not None:
        return dataset.subset(np.flatnonzero(dataset.parts != Part.UNUSED))
    return dataset.subset(np.flatnonzero(dataset.parts == Part.TEST))


def _identities(dataset: Dataset) -> np.ndarray:
    """Hashes that are the same at any size. A standard set comes in one size only."""
    images = dataset.images
    return images.digests if dataset.contents is None else dataset.contents[images.rows]


def _figures(run: Run, dataset: Dataset) -> dict[str, Any]:
    from estimators.inference.classifier import Classifier
    from estimators.inference.scoring import score

    summary, snapshot = score(run, dataset).summary, run.snapshot(quietly=True)
    with Classifier(run.settings, snapshot, portable=True) as classifier:
        latency = milliseconds(classifier.run, np.zeros((1, *run.settings.frame.shape), np.uint8))
    weights = [w for name, w in snapshot.weights.items() if not OPTIMIZER_STATE.fullmatch(name)]
    return summary | {
        "model": run.settings.model,
        "training_seconds": seconds_spent(run.folder),
        "megabytes": sum(values.nbytes for values in weights) / 1e6,
        "milliseconds": latency,
    }


def _cells(figures: dict[str, Any]) -> list[str]:
    score, seconds = ["-"] * len(SCORE_COLUMNS), figures["training_seconds"]
    if interval := figures["interval"]:
        score = [
            percent(figures["accuracy"], interval),
            " to ".join(percent(end, interval) for end in interval),
            percent(figures["balanced_accuracy"], figures["balanced_interval"]),
            f"{figures['macro_f1']:.2f}",
        ]
    return [
        *(figures["model_dir"], figures["model"], f"{figures['examples']:,}", *score),
        "-" if seconds is None else f"{seconds:,.0f} s",
        *(f"{figures['megabytes']:.1f}", f"{figures['milliseconds']:.1f}"),
    ]

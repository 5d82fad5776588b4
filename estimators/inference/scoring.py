"""Scores a run's weights on a data set's test part, covering each example exactly once."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from estimators.console import say
from estimators.inference.classifier import Classifier
from estimators.inference.embeddings import Embedder
from estimators.inference.summary import caveats
from estimators.run.directory import Run, Snapshot
from estimators.run.folds import load_folds
from estimators.run.settings import Settings
from input_fns.data import Dataset, Part, Split
from input_fns.progress import progress
from model_fns.objective import Verdicts


@dataclass(frozen=True, eq=False)
class Scores:
    summary: dict[str, Any]  # what --json prints
    split: Split
    verdicts: Verdicts


def score(run: Run, dataset: Dataset) -> Scores:
    settings, snapshot, objective = run.settings, run.snapshot(), run.settings.objective
    own_data = dataset.entries is not None
    if settings.folds and dataset.entries is not None:
        folds = load_folds(run.folder, settings.folds)
        split = dataset.images.subset(np.flatnonzero(np.isin(dataset.entries, folds.entries)))
        remaining = folds.logits[np.isin(folds.entries, dataset.entries)]
        batches = iter([objective.calibrated(remaining, 1.0)])
    else:
        split = dataset.part(Part.TEST)
        batches = logits_of(settings, snapshot, split)

    # Batch by batch, since all the logits of a large set may not fit in memory.
    nothing = np.zeros((0, len(settings.classes)), np.float32)
    parts, done = [astuple(objective.judge(nothing, split.labels[:0]))], 0
    for logits in batches:
        parts.append(astuple(objective.judge(logits, split.labels[done : done + len(logits)])))
        done += len(logits)
    verdicts = Verdicts(*map(np.concatenate, zip(*parts, strict=True)))

    summary = {
        "model_dir": str(run.folder),
        "checkpoint": snapshot.name,
        "global_step": snapshot.step,
        "split": dataset.test_name,
        "examples": len(split),
        "seen": 0 if own_data else int(np.sum(dataset.parts == Part.UNUSED)),
        "unreadable": len(dataset.unreadable),
    }
    summary |= objective.metrics(verdicts, split.labels, split.groups, settings.classes)
    for line in (of_the_score := caveats(summary)):
        say(line)
    summary["notes"] = [*(settings.notes if own_data else ()), *dataset.notes, *of_the_score]
    return Scores(summary, split, verdicts)


def logits_of(settings: Settings, snapshot: Snapshot, split: Split) -> Iterator[np.ndarray]:
    """Calibrated, in float32, a batch at a time."""
    if not split:
        return
    frozen = settings.recipe.approach == "frozen"
    if frozen:
        with Embedder(settings, snapshot.weights, "float32") as embedder:
            split = embedder.embed(split)
    with (
        Classifier(settings, snapshot, many=not frozen, head_only=frozen) as classifier,
        progress("Scoring", len(split)) as advance,
    ):
        batches = map(split.take, split.batches(classifier.batch_size))
        for logits in classifier.stream(batches, "logits"):
            advance(len(logits))
            yield logits

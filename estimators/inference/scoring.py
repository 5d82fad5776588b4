"""Scores a run's weights on a data set's test part, covering each example exactly once."""

import functools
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

MAX_PROBABILITIES_KEPT = 50_000_000


@dataclass(frozen=True, eq=False)
class Scores:
    summary: dict[str, Any]  # what --json prints
    split: Split
    positions: np.ndarray  # of its images, in the data set
    verdicts: Verdicts
    probabilities: np.ndarray | None  # unless there are too many


class Scorer:
    """Some weights, ready for splits. It computes in float32, and a frozen network is cached."""

    def __init__(self, settings: Settings, snapshot: Snapshot) -> None:
        self.snapshot, self._settings = snapshot, settings
        self._is_frozen = settings.recipe.approach == "frozen"

    def __enter__(self) -> "Scorer":
        return self

    def __exit__(self, *_: Any) -> None:
        if "_classifier" in vars(self):
            self._classifier.__exit__()

    def logits(self, split: Split) -> Iterator[np.ndarray]:
        """Calibrated, a batch at a time."""
        if split and self._is_frozen:
            with Embedder(self._settings, self.snapshot.weights, "float32") as embedder:
                split = embedder.embed(split)
        if not split:
            return
        batches = map(split.take, split.batches(self._classifier.batch_size))
        with progress("Scoring", len(split)) as advance:
            for logits in self._classifier.stream(batches, "logits"):
                advance(len(logits))
                yield logits

    def features(self, split: Split) -> tuple[np.ndarray, np.ndarray]:
        """Of a few images or, under a frozen network, of their embeddings."""
        return self._classifier.run_with_features(split.take(np.arange(len(split))))[1]

    @functools.cached_property
    def _classifier(self) -> Classifier:
        frozen = self._is_frozen
        return Classifier(self._settings, self.snapshot, many=not frozen, head_only=frozen)


def score(run: Run, dataset: Dataset) -> Scores:
    with Scorer(run.settings, run.snapshot()) as scorer:
        return score_with(scorer, run, dataset)


def score_with(scorer: Scorer, run: Run, dataset: Dataset) -> Scores:
    settings, objective = run.settings, run.settings.objective
    own_data = dataset.entries is not None
    if settings.folds and dataset.entries is not None:
        folds = load_folds(run.folder, settings.folds)
        positions = np.flatnonzero(np.isin(dataset.entries, folds.entries))
        remaining = folds.logits[np.isin(folds.entries, dataset.entries)]
        fold_of = run.record(lambda: dataset).folds[dataset.entries[positions]]
        labels = dataset.images.labels[positions]
        batches = iter([_decided_by_the_other_folds(settings, remaining, labels, fold_of)])
    else:
        positions = np.flatnonzero(dataset.parts == Part.TEST)
        batches = scorer.logits(dataset.images.subset(positions))
    split = dataset.images.subset(positions)
    verdicts, probabilities = _judged(batches, split, settings)
    summary = {
        "model_dir": str(run.folder),
        "checkpoint": scorer.snapshot.name,
        "global_step": scorer.snapshot.step,
        "split": dataset.test_name,
        "examples": len(split),
        "seen": 0 if own_data else int(np.sum(dataset.parts == Part.UNUSED)),
        "unreadable": len(dataset.unreadable),
    }
    summary |= objective.metrics(verdicts, split.labels, split.groups, settings.classes)
    for line in (of_the_score := caveats(summary)):
        say(line)
    summary["notes"] = [*(settings.notes if own_data else ()), *dataset.notes, *of_the_score]
    return Scores(summary, split, positions, verdicts, probabilities)


def _decided_by_the_other_folds(
    settings: Settings, logits: np.ndarray, labels: np.ndarray, fold_of: np.ndarray
) -> np.ndarray:
    """The model's own thresholds were set on all these images, and would flatter it."""
    decided, wanted = logits.copy(), settings.wanted_recall()
    for own in (fold_of == fold for fold in np.unique(fold_of)):
        decided[own] += settings.objective.best_offsets(logits[~own], labels[~own], wanted)
    return decided


def _judged(
    batches: Iterator[np.ndarray], split: Split, settings: Settings
) -> tuple[Verdicts, np.ndarray | None]:
    """Batch by batch, since all the logits of a large set may not fit in memory."""
    objective, nothing = settings.objective, np.zeros((0, len(settings.classes)), np.float32)
    keeps = len(split) * len(settings.classes) <= MAX_PROBABILITIES_KEPT
    parts, kept, done = [astuple(objective.judge(nothing, split.labels[:0]))], [nothing], 0
    for logits in batches:
        parts.append(astuple(objective.judge(logits, split.labels[done : done + len(logits)])))
        kept += [objective.probabilities(logits)] if keeps else []
        done += len(logits)
    verdicts = Verdicts(*map(np.concatenate, zip(*parts, strict=True)))
    return verdicts, np.concatenate(kept) if keeps else None

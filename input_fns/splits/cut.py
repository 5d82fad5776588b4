"""Cuts the splits that a data set's owner did not give, and the folds of cross-validation."""

import collections
from dataclasses import replace

import numpy as np

from input_fns import DataError
from input_fns.data import Dataset, Part, Split
from input_fns.labels import strata_of

MAX_HELD_OUT = 10_000
TEST_SHARE = 0.15
ENOUGH_TO_VALIDATE, MAX_SHARE_FOR_THAT = 500, 0.1
NO_FOLD = -1


def cut(
    dataset: Dataset, validation_share: float, seed: int, seen: np.ndarray | None = None
) -> Dataset:
    """The data set with all three parts. Images that the weights have `seen` are held out last."""
    parts = dataset.parts.copy()
    seen = np.zeros(len(parts), bool) if seen is None else seen

    def move(part: Part, share: float, seed: int) -> None:
        rows = np.flatnonzero(parts == Part.TRAIN)
        pool = dataset.images.subset(rows)
        parts[rows[hold_out(pool, share, seed, seen[rows], every_class=part == Part.TEST)]] = part

    if Part.TEST not in parts:
        move(Part.TEST, TEST_SHARE, seed)
    if Part.VAL not in parts:
        least = min(MAX_SHARE_FOR_THAT, ENOUGH_TO_VALIDATE / np.sum(parts == Part.TRAIN))
        move(Part.VAL, max(validation_share, least), seed + 1)
    return replace(dataset, parts=parts)


def hold_out(
    split: Split, share: float, seed: int, seen: np.ndarray, every_class: bool = True
) -> np.ndarray:
    """Marks `share` of each class. Groups stay whole, and each class keeps some images."""
    share = min(share, MAX_HELD_OUT / len(split))
    _, first, group = np.unique(split.groups, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(first))
    unseen_first = shuffled[np.argsort((np.bincount(group, seen) > 0)[shuffled], kind="stable")]
    strata = strata_of(split.labels)
    if np.array_equal(split.groups, split.digests):
        chosen = _by_quota(unseen_first, strata[first], share)
    else:
        chosen = _by_size(unseen_first, group, strata, share, every_class)
    if not len(chosen):
        raise DataError(
            "There are too few different images to hold some out for validation and testing. Give "
            "each class at least three that are not copies, frames of one scene, or of one group."
        )
    return np.isin(group, chosen)


def assign_folds(split: Split, folds: int, seed: int) -> np.ndarray:
    """Gives each group, the largest first, to the fold that has the fewest of its class."""
    _, first, group, sizes = np.unique(
        split.groups, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) < folds:
        raise DataError(
            f"There are only {len(first)} separate groups of images, for {folds} folds."
        )
    shuffled = np.random.default_rng(seed).permutation(len(first))
    fold_of, totals = np.zeros(len(first), np.int64), [0] * folds
    of_class: dict[int, list[int]] = collections.defaultdict(lambda: [0] * folds)
    strata = strata_of(split.labels)
    for number in shuffled[np.argsort(-sizes[shuffled], kind="stable")].tolist():
        counts = of_class[int(strata[first[number]])]
        fold_of[number] = fold = min(zip(counts, totals, range(folds), strict=True))[2]
        counts[fold] += sizes[number]
        totals[fold] += sizes[number]
    return fold_of[group]


def _by_quota(order: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Where only identical images are grouped, a group counts as one image."""
    by_class = order[np.argsort(labels[order], kind="stable")]
    sizes = np.bincount(labels)
    # Rounding the running total keeps the whole exact.
    quotas = np.diff(np.round(np.cumsum(sizes) * share), prepend=0)
    quotas = np.minimum(np.maximum(quotas, 1), sizes - 1)
    rank = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return by_class[rank < np.repeat(quotas, sizes)]


def _by_size(
    order: np.ndarray, group: np.ndarray, labels: np.ndarray, share: float, every_class: bool
) -> np.ndarray:
    """Takes each group that brings its classes nearer to their shares. It may span several."""
    members: dict[int, dict[int, int]] = collections.defaultdict(dict)
    for number, label in zip(group.tolist(), labels.tolist(), strict=True):
        members[number][label] = members[number].get(label, 0) + 1
    sizes = np.bincount(labels).tolist()
    held, chosen = [0] * len(sizes), set()

    def take_if_it_can_be_spared(number: int) -> None:
        if number not in chosen and all(held[c] + n < sizes[c] for c, n in members[number].items()):
            chosen.add(number)
            for label, count in members[number].items():
                held[label] += count

    for number in order.tolist():
        counts = members[number].items()
        if sum(n * (share - (held[c] + n / 2) / sizes[c]) for c, n in counts) > 0:
            take_if_it_can_be_spared(number)
    for number in order.tolist():
        if not chosen or (every_class and not all(held[label] for label in members[number])):
            take_if_it_can_be_spared(number)
    return np.array(sorted(chosen), np.int64)

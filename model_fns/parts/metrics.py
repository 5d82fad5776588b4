"""The figures that describe a set of answers, and how far they can be trusted."""

import math
from typing import Any

import numpy as np

Z_95 = 1.96
FIGURES = ("accuracy", "interval", "balanced_accuracy", "balanced_interval", "macro_f1", "baseline")


def summarize(
    predicted: np.ndarray, labels: np.ndarray, groups: np.ndarray, classes: tuple[str, ...]
) -> dict[str, Any]:
    """Means over classes take those that have images. With no images, every figure is None."""
    counts = (
        np.bincount(values, minlength=len(classes))
        for values in (labels, predicted, labels[labels == predicted])
    )
    rows = _by_class(classes, *counts)
    if not len(labels):
        return dict.fromkeys(FIGURES) | {"classes": rows}
    hits, tested = predicted == labels, [row for row in rows if row["examples"]]
    return {
        "accuracy": float(hits.mean()),
        "interval": interval(hits, np.ones(len(hits)), groups),
        "balanced_accuracy": float(np.mean([row["recall"] for row in tested])),
        "balanced_interval": interval(hits, 1 / np.bincount(labels)[labels], groups),
        "macro_f1": _macro_f1(tested),
        "baseline": max(row["examples"] for row in rows) / len(labels),
        "classes": rows,
    }


def summarize_several(
    predicted: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    classes: tuple[str, ...],
) -> dict[str, Any]:
    """The same for rows of 0 and 1. An image is right if all its labels are."""
    rows = _by_class(classes, labels.sum(0), predicted.sum(0), (labels & predicted).sum(0))
    for row, precision in zip(rows, average_precisions(scores, labels), strict=True):
        row["average_precision"] = precision
    if not (tested := [row for row in rows if row["examples"]]):
        return dict.fromkeys([*FIGURES, "mean_average_precision"]) | {"classes": rows}
    hits, present = (predicted == labels).all(1), labels.any(0)
    truth, right = labels[:, present], (predicted == labels)[:, present]
    # For each label, the images with it count as much as those without it.
    weights = 1 / np.where(truth, truth.sum(0), len(truth) - truth.sum(0))
    by_image = (right * weights).sum(1) / weights.sum(1)
    return {
        "accuracy": float(hits.mean()),
        "interval": interval(hits, np.ones(len(hits)), groups),
        "balanced_accuracy": float(np.average(right, weights=weights)),
        "balanced_interval": interval(by_image, weights.sum(1), groups),
        "macro_f1": _macro_f1(tested),
        "mean_average_precision": float(np.mean([row["average_precision"] for row in tested])),
        "baseline": int(np.unique(labels, axis=0, return_counts=True)[1].max()) / len(labels),
        "classes": rows,
    }


def average_precisions(scores: np.ndarray, labels: np.ndarray) -> list[float | None]:
    """For each label, the mean over its images of the precision at their scores."""
    results: list[float | None] = []
    for column, truth in zip(scores.T, labels.T, strict=True):
        own, everyone = np.sort(column[truth == 1]), np.sort(column)
        found, given = (len(among) - np.searchsorted(among, own) for among in (own, everyone))
        results.append(float(np.mean(found / given)) if len(own) else None)
    return results


def interval(hits: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> list[float]:
    """Wilson's 95% interval for a weighted share of hits.

    Images of one group tend to be right or wrong together, so they count for fewer than they are.
    """
    weights = weights / weights.sum()
    share = min(float(hits @ weights), 1.0)
    group = np.unique(groups, return_inverse=True)[1]
    if_alike = 1 / np.square(np.bincount(group, weights)).sum()
    if_apart = 1 / np.square(weights).sum()
    variance = np.square(np.bincount(group, weights * (hits - share))).sum()
    measured = share * (1 - share) / variance if variance > 1e-15 else if_alike
    return wilson(share, float(np.clip(measured, if_alike, if_apart)))


def wilson(share: float, count: float) -> list[float]:
    centre = share + Z_95**2 / (2 * count)
    reach = Z_95 * math.sqrt(share * (1 - share) / count + Z_95**2 / (4 * count**2))
    low, high = ((centre + sign * reach) / (1 + Z_95**2 / count) for sign in (-1, 1))
    return [min(max(low, 0.0), share), max(min(high, 1.0), share)]


def _macro_f1(tested: list[dict[str, Any]]) -> float:
    scores = [2 / (1 / r["precision"] + 1 / r["recall"]) if r["recall"] else 0 for r in tested]
    return float(np.mean(scores))


def _by_class(
    classes: tuple[str, ...], examples: np.ndarray, guesses: np.ndarray, hits: np.ndarray
) -> list[dict[str, Any]]:
    """Precision and recall are None where nothing was predicted, or nothing was there."""
    counts = zip(classes, examples.tolist(), guesses.tolist(), hits.tolist(), strict=True)
    return [
        {
            "name": name,
            "examples": count,
            "precision": right / guessed if guessed else None,
            "recall": right / count if count else None,
        }
        for name, count, guessed, right in counts
    ]

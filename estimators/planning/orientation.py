"""Measures which ways round the images may be shown in training: mirrored, and turned.

The difference between an image's features and its changed copy's points every way if the change is
harmless. It points one way within a class, and another in the next, if the change can alter labels,
as a mirror does with arrows. It points one way everywhere if the change makes pictures that never
occur, as with upside-down cars.

A small detail can hide from those tests. So a change is also left out if, with its effect averaged
away, the classes can hardly be told apart: the orientation may be all that they differ in. Lastly
the head gets a correction for each orientation (see `model_fns/parts/views.py`), which limits the
cost of a change that is let through by mistake.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from estimators.inference.embeddings import Embedder
from estimators.run.settings import Settings
from estimators.training.start import first_weights
from input_fns.data import Split
from input_fns.labels import strata_of
from input_fns.pixels.colour import to_image
from model_fns.head import fit_head
from model_fns.objective import Objective

Embed = Callable[[np.ndarray], np.ndarray]
MAX_IN_ALL, MIN_EACH_CLASS, MAX_EACH_CLASS = 240, 8, 100
MIN_IN_ALL, MAX_OF_MANY_CLASSES = 20, 1000
# In standard errors. Light from one side gives turned cells and satellite tiles up to about 6 by
# class and 11 overall, and does no harm.
BY_CLASS_MIRRORED, BY_CLASS_TURNED, OVERALL = 2.75, 6.0, 12.0
BARELY_TOLD_APART, ENOUGH_TO_TELL = 0.62, 12  # an accuracy, and images of a class
SIDE, PATCH, FILTERS = 48, 5, 32


class Orientation(NamedTuple):
    mirror: bool
    turns: bool


def measure_orientation(settings: Settings, train: Split) -> Orientation:
    """Through the run's own pretrained network if it has one, and else through random filters."""
    if settings.recipe.approach == "scratch":
        return orientation_of(train, random_features, trusted=False)
    one_view = replace(settings, recipe=settings.recipe.with_one_view())
    with Embedder(one_view, first_weights(settings), settings.precision) as embedder:
        return orientation_of(train, embedder.run, trusted=True)


def orientation_of(train: Split, embed: Embed, trusted: bool) -> Orientation:
    """`trusted` features can tell any two classes apart that differ in more than a small detail."""
    sample = _sample(replace(train, labels=strata_of(train.labels)))
    if len(sample) < min(len(np.unique(train.digests)), MIN_IN_ALL):  # a few large groups
        return Orientation(mirror=False, turns=False)
    images = sample.take(np.arange(len(sample)))
    features = embed(images)

    def passes(changed: np.ndarray, limit: float) -> bool:
        other = embed(np.ascontiguousarray(changed))
        overall, by_class = _agreement(features - other, sample.labels)
        apart = _told_apart(features + other, sample) or [1.0]
        hardest = min(apart) if trusted else float(np.mean(apart))
        return overall < OVERALL and by_class < limit and hardest > BARELY_TOLD_APART

    if not passes(images[:, :, ::-1], BY_CLASS_MIRRORED):
        return Orientation(mirror=False, turns=False)
    turned = [images[:, ::-1]]
    if images.shape[1] == images.shape[2]:
        turned.append(np.rot90(images, 1, (1, 2)))
    # A small sample cannot reach the higher limit, however plain the case.
    limit = float(
        np.clip(BY_CLASS_TURNED * len(sample) / MAX_IN_ALL, BY_CLASS_MIRRORED, BY_CLASS_TURNED)
    )
    return Orientation(mirror=True, turns=all(passes(t, limit) for t in turned))


def _sample(train: Split) -> Split:
    """Some of every class, and no copies: one would give away which way round the other is."""
    train = train.subset(np.unique(train.groups, return_index=True)[1])
    classes = np.unique(train.labels)
    each = int(np.clip(MAX_IN_ALL // len(classes), MIN_EACH_CLASS, MAX_EACH_CLASS))
    rows = [np.flatnonzero(train.labels == label)[:each] for label in classes]
    return train.subset(np.concatenate(rows)[:MAX_OF_MANY_CLASSES])


def _agreement(differences: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """How far a class's differences agree: in all, and beyond what those of other classes do.

    Both are in standard errors. If the change is harmless, each pair is as likely to agree as to
    disagree, so the variance of their sum is the sum of their squares.
    """
    spread = np.sqrt((differences**2).mean(0))
    directions = differences / (spread + 0.1 * spread.mean() + 1e-12)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    # Partial correlations, so that a few strong features do not drown the rest.
    inverse = np.linalg.inv(directions @ directions.T + np.eye(len(labels)))
    one, other = np.triu_indices(len(labels), 1)
    pairs = -inverse[one, other] / np.sqrt(inverse[one, one] * inverse[other, other])
    alike = labels[one] == labels[other]

    def standard_errors(terms: np.ndarray) -> float:
        return float(terms.sum() / np.sqrt(np.square(terms).sum() + 1e-12))

    contrast = np.where(alike, 1, -alike.sum() / max(np.sum(~alike), 1))
    return standard_errors(pairs[alike]), standard_errors(pairs * contrast)


def _told_apart(features: np.ndarray, sample: Split) -> list[float]:
    """For each two classes with images enough, how often a head prefers the right one of them."""
    labels = np.unique(sample.labels, return_inverse=True)[1]
    head = fit_head(features.__getitem__, labels, sample.groups, labels.max() + 1, Objective())
    logits = head.held_out_logits
    preferred = logits[np.arange(len(labels)), labels, None] > logits
    judged = np.flatnonzero(np.bincount(labels) >= ENOUGH_TO_TELL)
    wins = {label: preferred[labels == label].mean(0) for label in judged}
    return [(wins[a][b] + wins[b][a]) / 2 for a, b in itertools.combinations(judged, 2)]


def random_features(images: np.ndarray) -> np.ndarray:
    """Responses of random filters at three scales: by quadrant, and at their peak anywhere."""
    filters = np.random.default_rng(0).standard_normal((PATCH * PATCH, FILTERS), np.float32)
    filters -= filters.mean(0)
    parts = []
    for side in (SIDE, SIDE // 2, SIDE // 4):
        grey = np.stack([_thumbnail(image, side) for image in images])
        patches = np.lib.stride_tricks.sliding_window_view(grey, (1, PATCH, PATCH))
        half = (side - PATCH + 1) // 2
        responses = (patches.reshape(-1, PATCH * PATCH) @ filters).reshape(len(grey), -1, FILTERS)
        strengths = abs(responses)
        parts.append(strengths.reshape(len(grey), 2, half, 2, half, FILTERS).mean(2).mean(3))
        parts += [strengths.max(1), np.sqrt(np.square(np.square(strengths)).mean(1))]
        parts.append(np.cbrt((responses * responses * responses).mean(1)))
    return np.concatenate([part.reshape(len(images), -1) for part in parts], axis=1)


def _thumbnail(image: np.ndarray, side: int) -> np.ndarray:
    grey = to_image(image).convert("L")
    pixels = np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR), np.float32)
    return (pixels - pixels.mean()) / (pixels.std() + 1)

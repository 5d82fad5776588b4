"""Fits a network's last layer to its embeddings, by ridge regression.

On a few thousand images this is more accurate than logistic regression. It also has a closed form
for what each image would get if it were left out, so every training image can validate it.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from model_fns.objective import Objective

PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)
MAX_EXAMPLES_TO_VALIDATE = 2000  # the cost grows as their cube
MAX_ROWS_IN_MEMORY = 6000
USUAL_SHARPNESS = 8.0  # from scores between 0 and 1 to logits


@dataclass(frozen=True, eq=False)
class Head:
    kernel: np.ndarray
    bias: np.ndarray
    mean: np.ndarray  # of each feature
    gain: np.ndarray  # the kernel reads (embedding - mean) * gain
    checked: np.ndarray  # the positions of the images that were left out in turn
    held_out_logits: np.ndarray  # and what each got then

    def weights(self, standardizes: bool) -> dict[str, np.ndarray]:
        """For a head that standardises its input itself, or else for a plain one."""
        if standardizes:
            parts = {"kernel": self.kernel, "bias": self.bias, "mean": self.mean, "gain": self.gain}
        else:
            kernel = self.kernel * self.gain[:, None]
            parts = {"kernel": kernel, "bias": self.bias - self.mean @ kernel}
        return {f"head/{name}": values.astype(np.float32) for name, values in parts.items()}

    def logits(self, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings - self.mean) * self.gain @ self.kernel + self.bias


def fit_head(
    embeddings_at: Callable[[np.ndarray], np.ndarray],  # from positions among the labels
    labels: np.ndarray,
    groups: np.ndarray,
    classes: int,
    objective: Objective,
    widths: tuple[int, ...] = (),
    earlier_kernel: np.ndarray | None = None,
    targets: np.ndarray | None = None,  # to fit instead of the labels
) -> Head:
    """Images of one group are left out together. Blocks of `widths` get an equal say.

    Given an `earlier_kernel`, for plain embeddings, it keeps what that knows and fits the rest.
    """
    count = math.ceil(len(labels) / MAX_ROWS_IN_MEMORY)
    batches = [np.arange(first, len(labels), count) for first in range(count)]  # each a fair sample
    mean, gain = _standardization(embeddings_at(batches[0]), widths)

    def inputs_at(rows: np.ndarray) -> np.ndarray:
        return (embeddings_at(rows) - mean) * gain

    def targets_at(rows: np.ndarray) -> np.ndarray:
        if targets is None:
            return objective.targets(labels[rows], classes)
        return targets[rows].astype(np.float32)

    bias = np.sum([targets_at(rows).sum(0) for rows in batches], axis=0) / len(labels)
    known = np.zeros((len(mean), classes), np.float32)  # the kernel to build on
    if earlier_kernel is not None:
        # A softmax ignores what all the classes share.
        shared = 0 if objective.multi_label else earlier_kernel.mean(1, keepdims=True)
        known = (earlier_kernel - shared) / gain[:, None]
        earlier, wanted = inputs_at(batches[0]) @ known, targets_at(batches[0]) - bias
        known *= max(np.vdot(earlier, wanted) / (np.vdot(earlier, earlier) + 1e-12), 0)

    def left_to_fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = inputs_at(rows)
        return inputs, targets_at(rows) - bias - inputs @ known

    shuffled = np.argsort(groups, kind="stable")  # as a group's number is a checksum
    some = some_of(labels, shuffled, MAX_EXAMPLES_TO_VALIDATE, objective)
    penalty, errors = _best_penalty(*left_to_fit(some), groups[some])
    scores = targets_at(some) - errors
    sharpness, shift = USUAL_SHARPNESS, np.zeros(classes, np.float32)
    has_biases = objective.shares or objective.multi_label
    for _ in range(3 if has_biases else 1):  # each moves the other's best value
        shift += objective.fair_biases(sharpness * (scores + shift), labels[some]) / sharpness
        sharpness /= objective.temperature(sharpness * (scores + shift), labels[some])
    if count == 1 and len(labels) < len(mean):
        kernel = known + _ridge_among_images(*left_to_fit(batches[0]), penalty)
    else:
        kernel = known + _ridge_among_features(map(left_to_fit, batches), known.shape, penalty)
    held_out_logits = sharpness * (scores + shift)
    return Head(sharpness * kernel, sharpness * (bias + shift), mean, gain, some, held_out_logits)


def some_of(labels: np.ndarray, order: np.ndarray, limit: int, objective: Objective) -> np.ndarray:
    """The first `limit` positions of `order`, in the mix of classes that the objective is for."""
    if objective.multi_label:
        return np.sort(order[:limit])
    order = order[np.argsort(labels[order], kind="stable")]
    place_in_class = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    if not objective.shares:
        place_in_class = place_in_class / np.bincount(labels)[labels[order]]
    return np.sort(order[np.argsort(place_in_class, kind="stable")[:limit]])


def _standardization(
    embeddings: np.ndarray, widths: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Gives an embedding a length of about one, to which each of its blocks adds alike."""
    gains, widths = [], widths or embeddings.shape[1:]
    for spread in np.split(embeddings.std(0), np.cumsum(widths)[:-1]):
        floor = 0.1 * spread.mean() + 1e-12  # a feature that hardly varies is mostly noise
        gains.append(1 / ((spread + floor) * np.sqrt(len(spread) * len(widths))))
    return embeddings.mean(0), np.concatenate(gains).astype(np.float32)


def _best_penalty(
    inputs: np.ndarray, targets: np.ndarray, groups: np.ndarray
) -> tuple[float, np.ndarray]:
    """The penalty with the least error on left-out groups, and each image's errors then."""
    values, vectors = np.linalg.eigh(inputs @ inputs.T + 1)  # the 1 stands for the bias
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    larger_groups = [np.flatnonzero(group_of == group) for group in np.flatnonzero(sizes > 1)]
    projected, errors = vectors.T @ targets, {}
    for penalty in PENALTIES:
        scaled = vectors / (np.maximum(values, 0) + penalty)
        dual = scaled @ projected
        errors[penalty] = dual / np.einsum("ij,ij->i", scaled, vectors)[:, None]
        for rows in larger_groups:
            errors[penalty][rows] = np.linalg.solve(scaled[rows] @ vectors[rows].T, dual[rows])
    best = min(PENALTIES, key=lambda penalty: np.square(errors[penalty]).sum())
    return best, errors[best]


def _ridge_among_images(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    gram = inputs @ inputs.T
    gram[np.diag_indices_from(gram)] += penalty
    return inputs.T @ np.linalg.solve(gram, targets)


def _ridge_among_features(
    batches: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, ...], penalty: float
) -> np.ndarray:
    """The same kernel, in memory that does not grow with the number of images."""
    gram, products = penalty * np.eye(shape[0], dtype=np.float32), np.zeros(shape, np.float32)
    for inputs, targets in batches:
        gram += inputs.T @ inputs
        products += inputs.T @ targets
    return np.linalg.solve(gram, products)

"""What a run aims at: its loss, its probabilities, its decision and its metrics.

This is for one label an image, and `multi_label.py` for several. The methods that take tensors
build a graph, and import TensorFlow when they are called, so that reading a run's settings
does not.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
import numpy as np

from model_fns.parts.metrics import summarize

Tensor = Any
TOP = 5
STRONGLY_UNEVEN = 4  # the largest class, over the smallest
TEMPERATURES = np.geomspace(1 / 8, 8, 85, dtype=np.float32)
MAX_EXAMPLES_TO_CALIBRATE = 2000
ODDS_OF_A_RIGHT_LABEL = 12
PRIOR_SPREAD = 0.5  # of the temperature's logarithm


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One entry an image."""

    predicted: np.ndarray  # in the form of the labels
    hits: np.ndarray
    confidence: np.ndarray  # the probability of what was predicted
    losses: np.ndarray
    ranking: np.ndarray  # how many classes were likelier than the true one; or each label's logit


class Objective(msgspec.Struct, frozen=True, tag_field="kind", tag="one_label"):
    """One label an image, by a softmax. The decision is always the likeliest class."""

    multi_label: ClassVar[bool] = False
    # Each class's share of the training images, if the run aims at balanced accuracy. Its
    # probabilities are then those for an even mix of the classes.
    shares: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()  # added to the calibrated logits, to meet a --min_recall

    @classmethod
    def for_labels(cls, labels: np.ndarray, classes: int, balance: bool | None) -> "Objective":
        counts = np.bincount(labels, minlength=classes)
        if balance is None:
            balance = counts.max() >= STRONGLY_UNEVEN * counts[counts > 0].min()
        counts = np.where(counts > 0, counts, counts.mean())  # a class that only the test has
        return cls(shares=tuple((counts / counts.sum()).tolist()) if balance else ())

    @property
    def aim(self) -> str:
        """What `merit` is, in words."""
        return "balanced accuracy" if self.shares else "accuracy"

    def with_offsets(self, offsets: tuple[float, ...]) -> "Objective":
        return msgspec.structs.replace(self, offsets=offsets)

    def calibrated(self, logits: Tensor, temperature: float) -> Tensor:
        """The logits that users get, in a graph or in NumPy."""
        logits = logits / temperature
        return logits + np.array(self.offsets, np.float32) if self.offsets else logits

    def predictions(self, logits: Tensor) -> dict[str, Tensor]:
        import tensorflow as tf

        classes = tf.argmax(logits, axis=1)
        return {"classes": classes, "probabilities": tf.nn.softmax(logits), "logits": logits}

    def chosen(self, probabilities: np.ndarray) -> list[int]:
        """The classes that one image is given, the likeliest first."""
        return [int(probabilities.argmax())]

    def certainty(self, probabilities: np.ndarray) -> float:
        """How likely the least sure part of one image's answer is to be right."""
        return float(probabilities.max())

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def doubts(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest labels and, where they differ, the log odds against the given ones."""
        verdicts = self.judge(logits, labels)
        log_odds = verdicts.losses + np.log(-np.expm1(-verdicts.losses) + 1e-12)
        return verdicts.predicted, np.where(verdicts.hits, -np.inf, log_odds)

    def evidence_of(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """What to add to the logits, given that someone has chosen these labels."""
        return np.log(ODDS_OF_A_RIGHT_LABEL * (classes - 1)) * self.targets(labels, classes)

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Each image's loss, as it is reported."""
        import tensorflow as tf

        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def hits(self, predictions: dict[str, Tensor], labels: Tensor) -> Tensor:
        """1 for each image that is right, and 0 for the others."""
        import tensorflow as tf

        return tf.cast(tf.equal(predictions["classes"], labels), tf.float32)

    def training_loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """The sum that training lowers."""
        import tensorflow as tf

        classes = logits.shape[1]
        if self.shares:
            # The loss supplies the classes' odds, so the network need not (Menon et al., 2021).
            shares = np.array(self.shares, np.float32)
            logits += np.log(shares)
            targets = tf.one_hot(labels, classes, 1 - smoothing, 0.0) + smoothing * shares
        else:
            floor = smoothing / classes
            targets = tf.one_hot(labels, classes, 1 - smoothing + floor, floor)
        losses, _ = tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=targets)
        return tf.reduce_sum(losses)

    def targets(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """What a head that is fitted by least squares should give for each image."""
        heights = (classes * np.array(self.shares)) ** -0.5 if self.shares else 1
        return ((labels[:, None] == np.arange(classes)) * heights).astype(np.float32)

    def weights(self, labels: np.ndarray) -> np.ndarray:
        """How much each of these images counts. The mean is one."""
        if not self.shares:
            return np.ones(len(labels), np.float32)
        weights = 1 / np.bincount(labels)[labels]
        return (weights / weights.mean()).astype(np.float32)

    def effective_count(self, labels: np.ndarray) -> float:
        """How many images of equal weight would give as sure a `merit` as these."""
        weights = self.weights(labels).astype(float)
        return float(weights.sum() ** 2 / np.square(weights).sum())

    def merit(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """The figure that choices go by."""
        hits = logits.argmax(1) == labels
        return float(np.average(hits, weights=self.weights(labels).astype(float)))

    def judge(self, logits: np.ndarray, labels: np.ndarray) -> Verdicts:
        shifted = logits - logits.max(1, keepdims=True)
        total = np.exp(shifted).sum(1)
        of_truth = np.take_along_axis(shifted, labels[:, None], 1)
        losses = np.log(total) - of_truth[:, 0]
        predicted, ranks = logits.argmax(1), (shifted > of_truth).sum(1)
        return Verdicts(predicted, predicted == labels, 1 / total, losses, ranks)

    def metrics(
        self, verdicts: Verdicts, labels: np.ndarray, groups: np.ndarray, classes: tuple[str, ...]
    ) -> dict[str, Any]:
        """The figures of a score, under their names in --json."""
        metrics = summarize(verdicts.predicted, labels, groups, classes)
        metrics["loss"] = float(verdicts.losses.mean(dtype=np.float64)) if len(labels) else None
        if len(classes) > TOP and len(labels):
            metrics["top_5_accuracy"] = float(np.mean(verdicts.ranking < TOP))
        return metrics

    def temperature(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """The divisor of the logits that makes a probability of 0.9 right 9 times in 10.

        Label smoothing makes a network too modest, and long training without it too sure (Guo et
        al., 2017). The prior keeps a handful of images, all right, from bringing certainty.
        """
        rows = np.arange(0, len(labels), -(-len(labels) // MAX_EXAMPLES_TO_CALIBRATE))
        logits, labels, weights = logits[rows], labels[rows], self.weights(labels[rows])
        losses = [self.judge(logits / t, labels).losses @ weights for t in TEMPERATURES]
        prior = (np.log(TEMPERATURES) / PRIOR_SPREAD) ** 2 / 2
        return round(float(TEMPERATURES[np.argmin(losses + prior)]), 3)

    def fair_biases(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """What to add to held-out logits, so that in an even mix each class gets its due."""
        biases = np.zeros(logits.shape[1], np.float32)
        weights = self.weights(labels)
        due = np.bincount(labels, weights, len(biases))
        for _ in range(50 if self.shares else 0):
            given = weights @ self.probabilities(logits + biases)
            biases += np.log((due + 0.5) / (given + 0.5))
        return biases

    def thresholds(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The logit that each class has to pass, as held-out images suggest."""
        return np.zeros(logits.shape[1])

    def best_offsets(
        self, logits: np.ndarray, labels: np.ndarray, wanted_recall: tuple[int, float] | None
    ) -> np.ndarray:
        """From held-out images: to the best thresholds, and then on to a class's wanted recall."""
        offsets = 0 - self.thresholds(logits, labels)
        if wanted_recall and wanted_recall[1]:
            more = self.offset_for_recall(logits + offsets, labels, *wanted_recall)
            offsets[wanted_recall[0]] += more
        return offsets.round(4)

    def gives(self, logits: np.ndarray, label: int) -> np.ndarray:
        """Marks the images that get this class."""
        return logits.argmax(1) == label

    def offset_for_recall(
        self, logits: np.ndarray, labels: np.ndarray, label: int, recall: float
    ) -> float:
        """What to add to a class's logit, so that this share of its new images is found.

        A new image is as likely to fall in any of the n + 1 gaps between the held-out ones.
        """
        shortfalls = np.sort(self._shortfalls(logits, labels, label))
        found = min(math.ceil(recall * (len(shortfalls) + 1)), len(shortfalls))
        return max(float(shortfalls[found - 1]) + 1e-3, 0.0) if found else 0.0

    def _shortfalls(self, logits: np.ndarray, labels: np.ndarray, label: int) -> np.ndarray:
        """For each image of the class, what its logit lacks for being found."""
        own = logits[labels == label]
        return np.delete(own, label, axis=1).max(1) - own[:, label]

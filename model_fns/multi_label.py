"""The objective where an image can have several labels, or none: a sigmoid for each."""

from typing import Any, ClassVar

import numpy as np

from model_fns.objective import ODDS_OF_A_RIGHT_LABEL, Objective, Tensor, Verdicts
from model_fns.parts.metrics import average_precisions, summarize_several

SHIFTS = np.linspace(-3, 3, 61)  # of a logit, as thresholds to try
SOFTNESS = 0.5  # of the decision while they are tried, so that no single image settles one


class MultiLabel(Objective, frozen=True, tag="several_labels"):
    """Labels are rows of 0 and 1. The `offsets` move each label's threshold to one half."""

    multi_label: ClassVar[bool] = True

    @property
    def aim(self) -> str:
        return "mean average precision"

    def predictions(self, logits: Tensor) -> dict[str, Tensor]:
        import tensorflow as tf

        classes = tf.cast(logits >= 0, tf.int64)
        return {"classes": classes, "probabilities": tf.sigmoid(logits), "logits": logits}

    def chosen(self, probabilities: np.ndarray) -> list[int]:
        ranked = np.argsort(-probabilities, kind="stable")
        return ranked[probabilities[ranked] >= 0.5].tolist()

    def certainty(self, probabilities: np.ndarray) -> float:
        return float(np.maximum(probabilities, 1 - probabilities).min())

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return _sigmoid(logits)

    def evidence_of(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return np.log(ODDS_OF_A_RIGHT_LABEL * classes) * (2 * self.targets(labels, classes) - 1)

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        import tensorflow as tf

        each = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(labels, tf.float32), logits)
        return tf.reduce_sum(each, axis=1)

    def hits(self, predictions: dict[str, Tensor], labels: Tensor) -> Tensor:
        import tensorflow as tf

        return tf.cast(tf.reduce_all(tf.equal(predictions["classes"], labels), axis=1), tf.float32)

    def training_loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        import tensorflow as tf

        targets = tf.cast(labels, tf.float32) * (1 - smoothing) + smoothing / logits.shape[1]
        return tf.reduce_sum(self.losses(logits, targets))

    def targets(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return labels.astype(np.float32)

    def merit(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """It needs no thresholds, which are chosen only once training is over."""
        precisions = [p for p in average_precisions(logits, labels) if p is not None]
        return float(np.mean(precisions)) if precisions else 0.0

    def judge(self, logits: np.ndarray, labels: np.ndarray) -> Verdicts:
        predicted = (logits >= 0).astype(np.int8)
        losses = np.logaddexp(0, np.where(labels, -logits, logits)).sum(1)
        hits, confidence = (predicted == labels).all(1), _sigmoid(abs(logits)).prod(1)
        return Verdicts(predicted, hits, confidence, losses, ranking=logits)

    def metrics(
        self, verdicts: Verdicts, labels: np.ndarray, groups: np.ndarray, classes: tuple[str, ...]
    ) -> dict[str, Any]:
        metrics = summarize_several(verdicts.predicted, verdicts.ranking, labels, groups, classes)
        metrics["loss"] = float(verdicts.losses.mean(dtype=np.float64)) if len(labels) else None
        return metrics

    def fair_biases(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """So that each label's probabilities add up to the number of its images."""
        due = (labels.sum(0) + 0.5) / (len(labels) + 1)
        low, high = np.full((2, logits.shape[1]), [[-60], [60]], np.float32)
        for _ in range(20):
            middle = (low + high) / 2
            too_many = _sigmoid(logits + middle).mean(0) > due
            low, high = np.where(too_many, low, middle), np.where(too_many, middle, high)
        return low

    def thresholds(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Those with the best F1. A label with few images keeps near a probability of one half."""
        counts, f1_scores = labels.sum(0), []
        for shift in SHIFTS:
            given = _sigmoid((logits - shift) / SOFTNESS)
            f1_scores.append(2 * (given * labels).sum(0) / (given.sum(0) + counts + 1e-9))
        prior = 0.2 * SHIFTS[:, None] ** 2 / (counts + 1)
        return SHIFTS[np.argmax(f1_scores - prior, axis=0)]

    def gives(self, logits: np.ndarray, label: int) -> np.ndarray:
        return logits[:, label] >= 0

    def _shortfalls(self, logits: np.ndarray, labels: np.ndarray, label: int) -> np.ndarray:
        return -logits[labels[:, label] == 1, label]


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))

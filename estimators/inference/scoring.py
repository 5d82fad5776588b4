"""Scores a run's weights on a split, covering each example exactly once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from estimators.inference.classifier import Classifier
from estimators.run.directory import Run
from input_fns.data import Dataset, Split

TOP = 5


@dataclass(frozen=True, eq=False)
class Scores:
    summary: dict[str, Any]  # what --json prints
    predicted: np.ndarray  # a class for each example
    confidence: np.ndarray  # the probability of that class


def score(run: Run, dataset: Dataset, split: Split) -> Scores:
    snapshot, classes = run.snapshot(), run.settings.classes
    parts, done = [], 0
    bar = tqdm(desc="Scoring", total=len(split), disable=None, leave=False, delay=1)
    with Classifier(run.settings, snapshot) as classifier, bar:
        for logits in classifier.stream(split, "logits"):
            parts.append(_judge(logits, split.labels[done : done + len(logits)]))
            done += len(logits)
            bar.update(len(logits))
    predicted, confidence, losses, ranks = map(np.concatenate, zip(*parts, strict=True))

    summary = {
        "model_dir": str(run.folder),
        "checkpoint": snapshot.name,
        "global_step": snapshot.step,
        "split": dataset.test_name,
        "examples": len(split),
        "unreadable": len(dataset.unreadable),
        "accuracy": float(np.mean(predicted == split.labels)),
        "loss": float(losses.mean(dtype=np.float64)),
    }
    if len(classes) > TOP:
        summary["top_5_accuracy"] = float(np.mean(ranks < TOP))
    summary["classes"] = _by_class(classes, split.labels, predicted)
    return Scores(summary, predicted, confidence)


def headline(summary: dict[str, Any]) -> str:
    top = f", top-5 {summary['top_5_accuracy']:.2%}" if "top_5_accuracy" in summary else ""
    left_out = f"; {summary['unreadable']:,} unreadable" if summary["unreadable"] else ""
    return (
        f"{summary['split']} accuracy {summary['accuracy']:.2%}{top}, loss {summary['loss']:.4f} "
        f"({summary['examples']:,} images{left_out}; {summary['checkpoint']})"
    )


def _judge(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    shifted = logits - logits.max(1, keepdims=True)
    total = np.exp(shifted).sum(1)
    of_truth = np.take_along_axis(shifted, labels[:, None], 1)
    return logits.argmax(1), 1 / total, np.log(total) - of_truth[:, 0], (shifted > of_truth).sum(1)


def _by_class(
    classes: tuple[str, ...], labels: np.ndarray, predicted: np.ndarray
) -> list[dict[str, Any]]:
    """Precision and recall are None where nothing was predicted, or nothing was there."""
    examples, guesses, hits = (
        np.bincount(values, minlength=len(classes)).tolist()
        for values in (labels, predicted, labels[labels == predicted])
    )
    return [
        {
            "name": name,
            "examples": count,
            "precision": right / guessed if guessed else None,
            "recall": right / count if count else None,
        }
        for name, count, guessed, right in zip(classes, examples, guesses, hits, strict=True)
    ]

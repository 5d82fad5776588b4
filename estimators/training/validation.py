"""Scores checkpoints on the validation split, and keeps the best."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimators.console import say
from estimators.inference.classifier import inference_batch_size
from estimators.inference.summary import share_of
from estimators.run.checkpoints import BEST, LATEST
from estimators.run.folds import load_folds
from estimators.run.history import History, Validated
from estimators.run.plan import Plan
from estimators.training.estimator import make_validator
from estimators.training.events import Events
from estimators.training.internals import quiet_graph_mode
from estimators.training.signals import StopRequest
from input_fns.data import Part, Split
from input_fns.pipeline import eval_input_fn

v1 = tf.compat.v1


class Abandoned(Exception):
    """A signal came during validation, which the next start will repeat."""


class Validation:
    def __init__(
        self,
        plan: Plan,
        folder: Path,  # the run's, under a name that TensorFlow can take
        inputs: Split,  # the validation images, or their embeddings
        history: History,
        events: Events,
        stop: StopRequest | None,
        should_prune: Callable[[Validated], bool],
    ) -> None:
        self._run, self._record, self._images = plan.run, plan.record, plan.dataset.part(Part.VAL)
        self._history, self._events = history, events
        self._should_prune, self._pruned = should_prune, False
        self._estimator = make_validator(plan.run.settings, folder)
        self._logits = _LogitsHook(stop)
        batch_size = inference_batch_size(plan.run.settings)
        self.spec = tf.estimator.EvalSpec(
            lambda: eval_input_fn(inputs, batch_size)(), steps=None, hooks=[self._logits]
        )

    @property
    def wants_to_stop(self) -> bool:
        return self._pruned or self._history.out_of_patience(self._run.settings.patience)

    def validate(self, step: int) -> None:
        """The one route by which the latest checkpoint, which is that of `step`, is validated."""
        settings, objective = self._run.settings, self._run.settings.objective
        if settings.folds:
            self._take_from_the_folds(step, settings.folds)
            return
        with quiet_graph_mode():
            self._estimator.evaluate(self.spec.input_fn, self.spec.steps, self.spec.hooks)
        logits, labels = np.concatenate(self._logits.batches), self._images.labels
        point = self._add_point(step, logits, labels, objective.temperature(logits, labels))

        if self._history.best() == point:
            weights = self._run.checkpoints.read(LATEST, step)
            assert weights, "it was just evaluated"
            self._run.checkpoints.write(BEST, weights)
        self._history.save()
        merit = share_of(point.merit, point.examples)
        say(f"step {step:,}: validation {objective.aim} {merit}, loss {point.loss:.4f}")
        predicted = objective.judge(logits, labels).predicted
        self._events.add_samples(step, self._images, predicted, settings.classes)
        self._pruned = self._should_prune(point)

    def _take_from_the_folds(self, step: int, count: int) -> None:
        """A model that trains on every image is judged, and calibrated, as its folds were."""
        if step == self._run.settings.recipe.steps:
            folds = load_folds(self._run.folder, count)
            logits, labels = folds.logits * folds.temperature, self._record.labels[folds.entries]
            self._add_point(step, logits, labels, folds.temperature)
            self._history.save()

    def _add_point(
        self, step: int, logits: np.ndarray, labels: np.ndarray, temperature: float
    ) -> Validated:
        objective = self._run.settings.objective
        verdicts = objective.judge(logits, labels)
        loss = float(verdicts.losses.mean(dtype=np.float64))
        accuracy = float(verdicts.hits.mean())
        point = Validated(step, loss, accuracy, len(labels), temperature)
        if objective.aim != "accuracy":
            point = replace(
                point,
                aimed_at=objective.merit(logits, labels),
                effective_examples=objective.effective_count(labels),
            )
        self._history.validation.append(point)
        return point


class _LogitsHook(tf.estimator.SessionRunHook):
    def __init__(self, stop: StopRequest | None) -> None:
        self._stop = stop

    def begin(self) -> None:
        self.batches: list[np.ndarray] = []
        self._logits = v1.get_collection("logits")[0]

    def before_run(self, run_context: Any) -> Any:
        if self._stop and self._stop.signal:
            raise Abandoned
        return tf.estimator.SessionRunArgs(self._logits)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self.batches.append(run_values.results)

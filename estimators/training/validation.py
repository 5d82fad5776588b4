"""Scores checkpoints on the validation split, and keeps the best."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimators.console import say
from estimators.inference.calibration import fit_temperature
from estimators.inference.classifier import inference_batch_size
from estimators.run.checkpoints import BEST, LATEST
from estimators.run.directory import Run
from estimators.run.history import History, Point, Validated
from estimators.training.events import Events
from estimators.training.signals import StopRequest
from input_fns.data import Split
from input_fns.pipeline import eval_input_fn

v1 = tf.compat.v1


class Abandoned(Exception):
    """A signal came during validation, which the next start will repeat."""


class Validation(tf.estimator.Exporter):
    """As an `Exporter`, it hears of each evaluation that `train_and_evaluate` makes."""

    def __init__(
        self,
        estimator: tf.estimator.Estimator,
        run: Run,
        split: Split,
        history: History,
        events: Events,
        stop: StopRequest | None,
        should_prune: Callable[[Point], bool],
    ) -> None:
        self._run, self._split, self._history, self._events = run, split, history, events
        self._estimator, self._should_prune, self._pruned = estimator, should_prune, False
        self._logits = _LogitsHook(stop)
        self.spec = tf.estimator.EvalSpec(
            eval_input_fn(split, inference_batch_size(run.settings)),
            steps=None,
            hooks=[self._logits],
            exporters=[self],
            throttle_secs=0,
        )

    @property
    def name(self) -> str:
        return "validation"

    @property
    def wants_to_stop(self) -> bool:
        return self._pruned or self._history.out_of_patience(self._run.settings.patience)

    def evaluate(self) -> None:
        """Validates the latest checkpoint where `train_and_evaluate` will not."""
        result = self._estimator.evaluate(self.spec.input_fn, hooks=self.spec.hooks)
        self.export(eval_result=result)

    def export(self, *, eval_result: dict[str, Any], **_: Any) -> None:
        logits, labels = np.concatenate(self._logits.batches), self._split.labels
        predicted = logits.argmax(1)
        step, loss = int(eval_result["global_step"]), float(eval_result["mean_loss"])
        accuracy = float(np.mean(predicted == labels))
        point = Validated(step, loss, accuracy, len(labels), fit_temperature(logits, labels))
        self._history.validation.append(point)
        if self._history.best() == point:
            weights = self._run.checkpoints.read(LATEST, step)
            assert weights, "it was just evaluated"
            self._run.checkpoints.write(BEST, weights)
        self._history.save()
        say(f"step {step:,}: validation accuracy {accuracy:.2%}, loss {loss:.4f}")
        self._events.add_samples(step, self._split, predicted, self._run.settings.classes)
        self._pruned = self._should_prune(point)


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

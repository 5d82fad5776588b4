"""The hook that decides, after each step, whether to save, to validate and to stop."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimators.console import UserError
from estimators.run.checkpoints import LATEST
from estimators.run.directory import Run
from estimators.run.history import History
from estimators.training.cluster import Cluster
from estimators.training.internals import training_loss
from estimators.training.signals import EARLY_STOP, StopRequest
from estimators.training.validation import Validation

v1 = tf.compat.v1
SECONDS_BETWEEN_SAVES = 60
MAX_SHARE_SPENT_SAVING = 0.03


class Diverged(UserError):
    def __init__(self, step: int, rate: float) -> None:
        super().__init__(
            f"Training diverged at step {step:,}: the loss or the weights are no longer finite, "
            f"and were not saved. Try a lower rate, such as --learning_rate={rate / 10:g}. "
            "Once a run has a checkpoint, that takes a new --model_dir."
        )


class ControlHook(tf.estimator.SessionRunHook):
    """It stands in for Estimator's saver hook, which rewrites a good checkpoint at every start."""

    def __init__(
        self,
        run: Run,
        start: int,
        history: History,
        stop: StopRequest,
        cluster: Cluster,
        validation: Validation | None,  # only the chief has one
        after_saving: Callable[[], None] = lambda: None,
    ) -> None:
        self._run, self._history, self._stop, self._cluster = run, history, stop, cluster
        self._validation, self._after_saving = validation, after_saving
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
        self.step = start

    def begin(self) -> None:
        self._cluster.join(self.step, self._run.settings, self._stop)
        self._variables = {v.name.removesuffix(":0"): v.read_value() for v in v1.global_variables()}
        self._loss = training_loss()
        if self._cluster.others:
            self._own_reason = v1.placeholder(tf.int32, [])
            self._agreed_reason = self._cluster.largest(self._own_reason)

    def before_run(self, run_context: Any) -> Any:
        if not self._cluster.others:
            return tf.estimator.SessionRunArgs([self._loss])
        fetches = [self._loss, self._agreed_reason]
        return tf.estimator.SessionRunArgs(fetches, {self._own_reason: self._stop.reason})

    def after_run(self, run_context: Any, run_values: Any) -> None:
        loss, *agreed = run_values.results
        reason = agreed[0] if agreed else self._stop.reason  # alone, no need to wait a step
        settings = self._run.settings
        if reason != EARLY_STOP:  # else this step only carried the chief's decision to the others
            self.step += 1
            if not math.isfinite(loss):
                raise Diverged(self.step, settings.recipe.learning_rate)
        if reason or self.step == settings.recipe.steps:
            self._stop.reason = int(reason) or self._stop.signal
            self._cluster.leave()
            run_context.request_stop()
        if not self._validation or reason == EARLY_STOP:
            return

        due = settings.validates_at(self.step)
        if due or reason or time.monotonic() > self._next_save:
            self._save(run_context.session)
        if due and not reason:
            self._validation.validate(self.step)
            if self._validation.wants_to_stop:
                self._stop.reason = self._stop.reason or EARLY_STOP
                if not self._cluster.others:
                    run_context.request_stop()

    def end(self, session: tf.compat.v1.Session) -> None:
        """The last step has been saved already, unless Estimator ended the loop by itself."""
        if not self._stop.reason and self.step < self._run.settings.recipe.steps:
            raise OSError(f"a read or a write failed after step {self.step:,}")

    def _save(self, session: tf.compat.v1.Session) -> None:
        began = time.monotonic()
        weights = session.run(self._variables)
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise Diverged(self.step, self._run.settings.recipe.learning_rate)
        self._history.save()  # first, as a history that runs ahead can be rewound
        self._run.checkpoints.write(LATEST, weights)
        self._after_saving()
        now = time.monotonic()
        self._next_save = now + max(SECONDS_BETWEEN_SAVES, (now - began) / MAX_SHARE_SPENT_SAVING)

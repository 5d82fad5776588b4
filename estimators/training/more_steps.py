"""Takes several steps for each pass of Estimator's loop.

A pass gathers and sorts its hooks' requests anew, with every core idle. That is a twelfth of a
small network's step.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimators.training.internals import prepared_step

STEPS_A_PASS = 100
STEPS_THAT_PAY = 200  # for preparing the graph a second time


class MoreSteps(tf.estimator.SessionRunHook):
    """It comes after `hooks`, which see every step. Each always asks for the same list."""

    def __init__(self, hooks: list[Any]) -> None:
        self._hooks = hooks
        self._take_step: Callable[[], list[Any]] | None = None

    def after_run(self, run_context: Any, run_values: Any) -> None:
        for _ in range(STEPS_A_PASS - 1):
            if run_context.stop_requested:
                return
            wanted = [hook.before_run(run_context).fetches for hook in self._hooks]
            if self._take_step is None:
                self._take_step = prepared_step(run_context, [t for own in wanted for t in own])
            results = iter(self._take_step())
            for hook, own in zip(self._hooks, wanted, strict=True):
                values = tf.estimator.SessionRunValues([next(results) for _ in own], None, None)
                hook.after_run(run_context, values)

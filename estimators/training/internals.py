"""All that leans on how Estimator works inside. test_internals.py has a test for each reliance."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from estimators.console import UserError
from estimators.training.cluster import LOST

v1 = tf.compat.v1


class Estimator(tf.estimator.Estimator):
    """An Estimator whose hooks decide, by the step, when to save and to evaluate.

    `train_and_evaluate` would evaluate through a listener that goes by the wall clock, and that
    it leaves out with several workers. It hands the listener to `train`, where we drop it.
    """

    def train(self, *arguments: Any, saving_listeners: Any = None, **options: Any) -> Any:
        return super().train(*arguments, **options)

    def _assert_members_are_not_overridden(self) -> None:
        """Estimator lets only a subclass that overrides this override anything."""


class NoSecondSession(tf.estimator.SessionRunHook):
    """After a lost connection, Estimator goes back to a checkpoint without telling anyone."""

    def __init__(self) -> None:
        self._started = False

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        if self._started:
            raise UserError(LOST.format("Another worker"))
        self._started = True


def training_loss() -> tf.Tensor:
    """For hooks. Estimator puts the loss of the spec, averaged over replicas, last in this list."""
    return v1.get_collection(v1.GraphKeys.LOSSES)[-1]


def prepared_step(run_context: Any, fetches: list[tf.Tensor]) -> Callable[[], list[Any]]:
    """For hooks: a training step that the session looks up once, and not at every call."""
    train_op, _ = run_context.original_args.fetches
    options = CallableOptions(fetch=[tensor.name for tensor in fetches], target=[train_op.name])
    step: Callable[[], list[Any]] = run_context.session._make_callable_from_options(options)
    return step


@contextlib.contextmanager
def tf_config_set_to(value: str | None) -> Iterator[None]:
    """`RunConfig` and the strategies take their cluster from the environment, and no other way."""
    before = os.environ.pop("TF_CONFIG", None)
    if value:
        os.environ["TF_CONFIG"] = value
    try:
        yield
    finally:
        os.environ.pop("TF_CONFIG", None)
        if before is not None:
            os.environ["TF_CONFIG"] = before


@contextlib.contextmanager
def quiet_graph_mode() -> Iterator[None]:
    """In eager mode a strategy starts a second server, and Estimator cannot copy one.

    Estimator also turns its own log up to INFO, if nobody has set a level.
    """
    logger = tf.get_logger()
    level, propagate = logger.level, logger.propagate
    logger.setLevel(logging.WARNING)
    logger.propagate = False
    try:
        with tf.Graph().as_default():
            yield
    finally:
        logger.setLevel(level)
        logger.propagate = propagate


def shared_writer(folder: str) -> Any:
    """The writer that `Estimator.evaluate` logs through, so that one file holds all in order."""
    with tf.Graph().as_default():
        # The cache's own writers log the default graph, and TensorBoard would show that one.
        writer = v1.summary.FileWriterCache._cache[folder] = v1.summary.FileWriter(folder)
    return writer

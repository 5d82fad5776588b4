"""One test for each thing that estimators/training/internals.py assumes of Estimator."""

import json
import logging
import os

import pytest
import tensorflow as tf

from estimators.console import UserError
from estimators.training import internals
from estimators.training.more_steps import MoreSteps

v1 = tf.compat.v1
CONFIG = {"model_dir": "run", "save_checkpoints_secs": None}


def model_fn(features, labels, mode):
    step = v1.train.get_global_step()
    v1.losses.add_loss(tf.constant(-1.0))  # as a user's network might
    return tf.estimator.EstimatorSpec(mode, loss=tf.constant(7.0), train_op=step.assign_add(1))


def endless():
    return tf.data.Dataset.from_tensors((0, 0)).repeat()


def train_and_evaluate(kind, *hooks):
    estimator = kind(model_fn, config=tf.estimator.RunConfig(**CONFIG))
    train_spec = tf.estimator.TrainSpec(endless, 3, hooks)
    with internals.quiet_graph_mode():
        tf.estimator.train_and_evaluate(estimator, train_spec, tf.estimator.EvalSpec(endless))


def test_the_listener_that_needs_a_saver_hook_is_dropped():
    with pytest.raises(ValueError, match="should be a CheckpointSaverHook"):
        train_and_evaluate(tf.estimator.Estimator)
    train_and_evaluate(internals.Estimator)
    assert not os.path.exists("run/eval") and not os.path.exists("run/checkpoint")


def test_the_specs_loss_is_last_in_its_collection():
    class Hook(tf.estimator.SessionRunHook):
        def begin(self):
            self.loss = tf.get_static_value(internals.training_loss())

    train_and_evaluate(internals.Estimator, hook := Hook())
    assert hook.loss == 7


def test_a_hook_sees_each_prepared_step_and_can_stop_after_any():
    class StopsAtSeven(tf.estimator.SessionRunHook):
        def begin(self):
            self.losses, self.step = [], v1.train.get_global_step().read_value()

        def before_run(self, run_context):
            return tf.estimator.SessionRunArgs([internals.training_loss()])

        def after_run(self, run_context, run_values):
            self.losses += run_values.results
            if len(self.losses) == 7:
                self.taken = run_context.session.run(self.step)
                run_context.request_stop()

    hook = StopsAtSeven()
    train_and_evaluate(internals.Estimator, hook, MoreSteps([hook]))  # whose own limit is three
    assert hook.losses == [7] * 7 and hook.taken == 7


def test_a_lost_connection_makes_a_second_session_which_is_refused():
    class Aborts(tf.estimator.SessionRunHook):
        done = False

        def after_run(self, *_):
            if not self.done:
                self.done = True
                raise tf.errors.UnavailableError(None, None, "the connection was lost")

    train_and_evaluate(internals.Estimator, Aborts())
    with pytest.raises(UserError, match="has died"):
        train_and_evaluate(internals.Estimator, Aborts(), internals.NoSecondSession())


def test_a_run_config_takes_its_cluster_from_the_environment(monkeypatch):
    job = json.dumps({"cluster": {"chief": ["127.0.0.1:1"]}, "task": {"type": "chief", "index": 0}})
    monkeypatch.setenv("TF_CONFIG", job)
    with internals.tf_config_set_to(None):
        assert not tf.estimator.RunConfig().cluster_spec
    assert tf.estimator.RunConfig().cluster_spec


def test_the_log_is_quiet_only_meanwhile():
    before = tf.get_logger().level
    with internals.quiet_graph_mode():
        assert not tf.executing_eagerly() and not tf.get_logger().isEnabledFor(logging.INFO)
    assert tf.get_logger().level == before


def test_evaluate_logs_through_the_shared_writer():
    estimator = internals.Estimator(model_fn, config=tf.estimator.RunConfig(**CONFIG))
    writer = internals.shared_writer(estimator.eval_dir())
    logged = []
    writer.add_summary = lambda summary, step: logged.append(summary)
    estimator.evaluate(endless, steps=1)
    v1.summary.FileWriterCache.clear()
    assert [value.simple_value for value in logged[0].value if value.tag == "loss"] == [7]

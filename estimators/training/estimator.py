"""From a run's settings to an Estimator, and its training loop."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimators import machine
from estimators.run.checkpoints import Weights
from estimators.run.settings import Settings
from estimators.training.cluster import Cluster, hidden_tf_config
from input_fns.data import Split
from input_fns.pipeline import Augmentation, train_input_fn
from model_fns import load_architecture


def make_estimator(
    settings: Settings, folder: Path, weights: Weights, cluster: Cluster | None
) -> tf.estimator.Estimator:
    """An Estimator that trains in `cluster`, or without one, an Estimator that validates."""
    strategy = cluster.strategy() if cluster else None
    in_towers = settings.recipe.towers and cluster and not strategy
    towers = machine.count_towers(settings.recipe.batch_size) if in_towers else 1
    with contextlib.nullcontext() if cluster and cluster.others else hidden_tf_config():
        config = tf.estimator.RunConfig(
            model_dir=str(folder),
            tf_random_seed=settings.seed,
            session_config=machine.session_config(towers),
            train_distribute=strategy,
            # Our hooks write the checkpoints and the summaries.
            save_checkpoints_secs=None,
            save_summary_steps=0,
            log_step_count_steps=None,
        )
    params = settings.model_params(
        precision=settings.precision, towers=towers, initial_weights=lambda: weights
    )
    return tf.estimator.Estimator(
        load_architecture(settings.model).model_fn, config=config, params=params
    )


def train_and_evaluate(
    estimator: tf.estimator.Estimator,
    settings: Settings,
    train: Split,
    hooks: list[Any],
    eval_spec: tf.estimator.EvalSpec,
) -> None:
    recipe = settings.recipe
    names = [field.name for field in dataclasses.fields(Augmentation)]
    augmentation = Augmentation(**{name: getattr(recipe, name) for name in names})
    input_fn = train_input_fn(train, recipe.batch_size, settings.seed, augmentation)
    train_spec = tf.estimator.TrainSpec(input_fn, hooks=hooks)  # the control hook ends the loop
    with tf.Graph().as_default():  # a strategy cannot be copied in eager mode
        tf.estimator.train_and_evaluate(estimator, train_spec, eval_spec)

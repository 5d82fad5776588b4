"""From a run's settings to an Estimator, and its training loop."""

import dataclasses
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimators import machine
from estimators.run.settings import Settings
from estimators.training.internals import (
    Estimator,
    NoSecondSession,
    quiet_graph_mode,
    tf_config_set_to,
)
from estimators.training.tf_config import Job
from input_fns.data import Split
from input_fns.pipeline import Augmentation, train_input_fn
from model_fns import Weights
from model_fns.architecture import load_architecture

v1 = tf.compat.v1


def make_validator(settings: Settings, folder: Path) -> Estimator:
    """An Estimator for this machine alone, whose cores share each operation."""
    with tf_config_set_to(None), quiet_graph_mode():
        return _estimator(settings, folder, None, towers=1)


def train_and_evaluate(
    settings: Settings,
    folder: Path,
    job: Job,
    train: Split,
    initial_weights: Weights,
    hooks: list[Any],
    eval_spec: tf.estimator.EvalSpec,
) -> None:
    """The hooks save, evaluate on `eval_spec`, and end the loop."""
    recipe = settings.recipe
    augmentation = Augmentation()
    if recipe.approach != "frozen":  # else the rows are embeddings
        names = [field.name for field in dataclasses.fields(Augmentation)]
        augmentation = Augmentation(**{name: getattr(recipe, name) for name in names})
    input_fn = train_input_fn(train, recipe.batch_size, settings.seed, augmentation)
    train_spec = tf.estimator.TrainSpec(input_fn, hooks=[NoSecondSession(), *hooks])
    towers = settings.hardware.towers if settings.hardware else 1
    with tf_config_set_to(job.tf_config()), quiet_graph_mode():
        estimator = _estimator(
            settings, folder, _strategy(job), towers, initial_weights=lambda: initial_weights
        )
        tf.estimator.train_and_evaluate(estimator, train_spec, eval_spec)


def _strategy(job: Job) -> tf.distribute.Strategy | None:
    if job.workers > 1:
        return v1.distribute.experimental.MultiWorkerMirroredStrategy()
    if len(devices := machine.local_devices()) > 1:
        return v1.distribute.MirroredStrategy(devices)
    return None


def _estimator(
    settings: Settings, folder: Path, strategy: Any, towers: int, **params: Any
) -> Estimator:
    session_config = machine.session_config(towers)
    session_config.device_count["CPU"] = len(tf.config.list_logical_devices("CPU"))
    if strategy and settings.precision == "bfloat16":
        # A server refuses a fused convolution in bfloat16, before oneDNN can take it over.
        rewrites = session_config.graph_options.rewrite_options
        rewrites.remapping = rewrites.OFF
    config = tf.estimator.RunConfig(
        model_dir=str(folder),
        tf_random_seed=settings.seed,
        session_config=session_config,
        train_distribute=strategy,
        # Our hooks write the checkpoints and the summaries.
        save_checkpoints_secs=None,
        save_summary_steps=0,
        log_step_count_steps=None,
    )
    params = settings.model_params(precision=settings.precision, towers=towers, **params)
    return Estimator(load_architecture(settings.model).model_fn, config=config, params=params)

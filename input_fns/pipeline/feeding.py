"""The `input_fn`s, which feed NumPy's batches to a graph at run time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from input_fns.data import Split
from input_fns.pipeline.augmentation import Augmentation, warp
from input_fns.pipeline.batches import Batches

InputFn = Callable[..., tf.data.Dataset]
_untranslated = tf.autograph.experimental.do_not_convert  # AutoGraph is slow to start


def train_input_fn(
    split: Split, batch_size: int, seed: int = 0, augmentation: Augmentation = Augmentation()
) -> InputFn:
    """An `input_fn` that starts at the global step, and so never replays a batch on resuming."""
    batches = Batches(split, min(batch_size, len(split)), seed, augmentation)
    example = batches.batch(0)

    def input_fn(config: Any = None, input_context: Any = None) -> tf.data.Dataset:
        context = input_context or tf.distribute.InputContext()
        replicas = context.num_replicas_in_sync
        local = replicas // context.num_input_pipelines

        def read(index: int) -> list[np.ndarray]:
            step, replica = divmod(int(index), local)
            return [
                *batches.batch(step, context.input_pipeline_id * local + replica, replicas).values()
            ]

        @_untranslated
        def load(index: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
            tensors = tf.numpy_function(read, [index], [array.dtype for array in example.values()])
            features = {
                name: tf.ensure_shape(tensor, [None, *array.shape[1:]])
                for tensor, (name, array) in zip(tensors, example.items(), strict=True)
            }
            rows, labels = features.pop("rows"), features.pop("labels")
            features[_key(split)] = (
                warp(rows, features.pop("warps")) if "warps" in features else rows
            )
            if batches.batch_size % replicas:
                features["share"] = tf.cast(tf.shape(labels)[0], tf.float32) * (
                    replicas / batches.batch_size
                )
            return features, labels

        first = _steps_done(config) * local
        return _as_written(tf.data.Dataset.range(first, 2**62).map(load).prefetch(2 * local))

    return input_fn


def eval_input_fn(split: Split, batch_size: int = 250) -> InputFn:
    """An `input_fn` that gives every example once, in order.

    Estimator takes a plain mean of the batches' losses, so each says what its share should be.
    """
    batches = math.ceil(len(split) / batch_size)
    dtype = split.take(np.arange(1)).dtype

    def read(start: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(start, min(start + batch_size, len(split)))
        return split.take(rows), split.labels[rows]

    @_untranslated
    def load(start: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        images, labels = tf.numpy_function(read, [start], [dtype, split.labels.dtype])
        features = {_key(split): tf.ensure_shape(images, [None, *split.row_shape])}
        count = tf.shape(labels)[0]
        features["share"] = tf.fill([count], tf.cast(count, tf.float32) * (batches / len(split)))
        return features, tf.ensure_shape(labels, [None, *split.labels.shape[1:]])

    return lambda: _as_written(tf.data.Dataset.range(0, len(split), batch_size).map(load))


def _key(split: Split) -> str:
    return "embedding" if len(split.row_shape) == 1 else "image"


def _steps_done(config: Any) -> Any:
    if (step := tf.compat.v1.train.get_global_step()) is not None:
        return step.read_value()
    # Under a distribution strategy, Estimator makes the step variable only after the input.
    latest = config and tf.train.latest_checkpoint(config.model_dir)
    return tf.train.load_variable(latest, "global_step") if latest else 0


def _as_written(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns off tf.data's tuning, which costs start-up time and has nothing to gain here."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return dataset.with_options(options)

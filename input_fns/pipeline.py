"""The one way from uint8 arrays to batches. Batch n is a function of the seed and n."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from input_fns.data import Split

InputFn = Callable[..., tf.data.Dataset]
_ORDER, _AUGMENTATION = 0, 1  # independent random streams
_untranslated = tf.autograph.experimental.do_not_convert  # AutoGraph is slow to start


@dataclass(frozen=True)
class Augmentation:
    crop: int = 0  # the side of a random square; 0 for the whole image
    shift: int = 0  # pixels; the edge is reflected
    mirror: bool = False
    warp: float = 0.0  # the largest rotation (radians), zoom and shear
    jitter: bool = False  # brightness by up to 63 and contrast from 0.2 to 1.8, unclipped


@dataclass(frozen=True, eq=False)
class Batches:
    """An endless stream of full batches. Each epoch holds every example once, in a new order."""

    split: Split
    batch_size: int
    seed: int = 0
    augmentation: Augmentation = Augmentation()

    def rows(self, step: int) -> np.ndarray:
        """Which examples make up batch `step`."""
        count = len(self.split)
        epoch, start = divmod(step * self.batch_size, count)
        rows = _epoch_order(count, self.batch_size, self.seed, epoch)[start:][: self.batch_size]
        if missing := self.batch_size - len(rows):
            following = _epoch_order(count, self.batch_size, self.seed, epoch + 1)
            rows = np.append(rows, following[:missing])
        return rows

    def batch(self, step: int, part: int = 0, parts: int = 1) -> tuple[np.ndarray, ...]:
        """Images and labels for one of `parts` replicas. Parts add up to the whole batch."""
        rows, change = self.rows(step)[part::parts], self.augmentation
        images, labels = self.split.take(rows), self.split.labels[rows]
        if change == Augmentation():
            return images, labels
        random = np.random.default_rng([self.seed, _AUGMENTATION, step])
        draws = random.random((self.batch_size, 8), np.float32)[part::parts]
        if change.crop or change.shift:
            images = _move(images, change, draws[:, :2])
        if change.mirror:
            # Each image turns over every epoch, which teaches more than chance would (airbench).
            positions = step * self.batch_size + np.arange(part, self.batch_size, parts)
            _mirror(images, (self.split.digests[rows] + positions // len(self.split)) % 2 == 1)
        if change.jitter:
            images = _jitter(images, draws[:, 2:4])
        if change.warp:  # which the graph applies
            return images, labels, _warps(images.shape, change.warp, draws[:, 4:])
        return images, labels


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

        @_untranslated
        def load(index: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
            images, labels, *warps = tf.numpy_function(
                lambda i: batches.batch(
                    int(i) // local, context.input_pipeline_id * local + int(i) % local, replicas
                ),
                [index],
                [array.dtype for array in example],
            )
            images = tf.ensure_shape(images, [None, *example[0].shape[1:]])
            features = {"image": _warp(images, *warps) if warps else images}
            if batches.batch_size % replicas:
                features["share"] = tf.cast(tf.size(labels), tf.float32) * (
                    replicas / batches.batch_size
                )
            return features, tf.ensure_shape(labels, [None])

        first = _steps_done(config) * local
        return _as_written(tf.data.Dataset.range(first, 2**62).map(load).prefetch(2 * local))

    return input_fn


def eval_input_fn(split: Split, batch_size: int = 250) -> InputFn:
    """An `input_fn` that gives every example once, in order."""

    def read(start: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(start, min(start + batch_size, len(split)))
        return split.take(rows), split.labels[rows]

    @_untranslated
    def load(start: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        images, labels = tf.numpy_function(read, [start], [tf.uint8, tf.int64])
        images = tf.ensure_shape(images, [None, *split.image_shape])
        return {"image": images}, tf.ensure_shape(labels, [None])

    return lambda: _as_written(tf.data.Dataset.range(0, len(split), batch_size).map(load))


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


@functools.lru_cache(maxsize=4)
def _shuffle(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(count)


@functools.lru_cache(maxsize=4)
def _epoch_order(count: int, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """A shuffle, mended so that the batch that spans two epochs holds no example twice."""
    if count < 3 * batch_size:  # no room to mend; but no window of a repeated order repeats
        return _shuffle(count, seed, 0)
    order = _shuffle(count, seed, epoch).copy()
    if carried := epoch * count % batch_size:
        opening = order[: 2 * batch_size]
        just_seen = np.isin(opening, _shuffle(count, seed, epoch - 1)[-carried:])
        opening[:] = opening[np.argsort(just_seen, kind="stable")]
    return order


def _move(images: np.ndarray, change: Augmentation, draws: np.ndarray) -> np.ndarray:
    """Crops and shifts each image by its two uniform draws."""
    count, height, width, channels = images.shape
    if change.crop:
        height = width = change.crop
    if change.shift:
        margin = (change.shift, change.shift)
        images = np.pad(images, [(0, 0), margin, margin, (0, 0)], "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(images, (1, height, width, channels))
    top, left = (draws * windows.shape[1:3]).astype(int).T
    return windows[np.arange(count), top, left, 0, 0]


def _mirror(images: np.ndarray, chosen: np.ndarray) -> None:
    pixels = images.view(f"V{images.shape[3]}")  # whole pixels move faster than their bytes
    pixels[chosen] = pixels[chosen, :, ::-1]


def _jitter(images: np.ndarray, draws: np.ndarray) -> np.ndarray:
    brightness, contrast = 126 * draws[:, :1] - 63, 1.6 * draws[:, 1:] + 0.2
    pixels = images.astype(np.float32)
    count, height, width, channels = images.shape
    rows = pixels.reshape(count, height, -1)  # NumPy is slow along an axis as short as the channels
    means = rows.sum(1).reshape(count, width, channels).sum(1) / (height * width)
    rows *= contrast[:, None]
    rows += np.tile(means * (1 - contrast) + brightness, width)[:, None]
    return pixels


def _warps(shape: tuple[int, ...], strength: float, draws: np.ndarray) -> np.ndarray:
    """Random linear maps about the image's centre, as projective transforms."""
    linear = np.eye(2) + strength * (2 * draws.reshape(-1, 2, 2) - 1)
    centre = (np.array([shape[2], shape[1]]) - 1) / 2
    affine = np.concatenate([linear, (centre - linear @ centre)[..., None]], axis=2)
    transforms = np.zeros((len(draws), 8), np.float32)
    transforms[:, :6] = affine.reshape(-1, 6)
    return transforms


def _warp(images: tf.Tensor, transforms: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=transforms,
        output_shape=images.shape[1:3],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )

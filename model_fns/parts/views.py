"""What a network is shown: cropped, normalised, and at test time in several views."""

import numpy as np
import tensorflow as tf

from model_fns.layers import Layers
from model_fns.parts.scopes import scoped
from model_fns.recipe import Recipe

SECOND_LOOK = "second_look"  # the name scope of the views that only unsure images get


def prepare(pixels: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    return _normalize(_centre_crop(pixels, recipe.crop), recipe.normalization)


def shrink(images: tf.Tensor, zoom: float) -> tf.Tensor:
    size = [round(zoom * side) for side in images.shape[1:3]]
    return images if zoom == 1 else tf.image.resize(images, size)


def views_of(images: tf.Tensor, recipe: Recipe) -> list[tuple[tf.Tensor, int]]:
    """`recipe.views` copies of the batch, each with its orientation as the pipeline numbers it."""
    views = [(images, 0)]
    if recipe.shifted_views:
        padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
        views += [(padded[:, :-2, :-2], 0), (padded[:, 2:, 2:], 0)]
    if recipe.mirror and recipe.mirrored_views:
        views += [(tf.reverse(view, [2]), 1) for view, _ in views]
    if recipe.turns and recipe.turned_views and images.shape[1] == images.shape[2]:
        views += [(_quarter_turn(view), mirrored + 2) for view, mirrored in views]
    elif recipe.turns and recipe.turned_views:
        views += [(tf.reverse(view, [1, 2]), mirrored + 4) for view, mirrored in views]
    return views


def corrections(layers: Layers, orientations: tf.Tensor | list[int]) -> tf.Tensor:
    """What the head adds for images that are mirrored or turned: for each, or for each view.

    A mirrored left arrow is a right arrow. With a correction of its own for each orientation, the
    head is never taught otherwise, and the layers below still learn from every view.
    """
    assert layers.embedding is not None
    count = 8 if layers.recipe.turns else 2
    shape = [count - 1, layers.embedding.shape[1], layers.classes]
    kernels = tf.pad(layers.constant("head/by_orientation", shape, 0), [[1, 0], [0, 0], [0, 0]])
    if isinstance(orientations, list):
        pairs = zip(tf.split(layers.embedding, len(orientations)), orientations, strict=True)
        return tf.concat([tf.matmul(rows, kernels[number]) for rows, number in pairs], 0)
    chosen = tf.one_hot(orientations, count)
    return tf.add_n(
        [tf.matmul(layers.embedding * chosen[:, n, None], kernels[n]) for n in range(1, count)]
    )


def mean_of_views(rows: tf.Tensor, views: int) -> tf.Tensor:
    return rows if views == 1 else tf.reduce_mean(tf.reshape(rows, [views, -1, rows.shape[1]]), 0)


def _quarter_turn(images: tf.Tensor) -> tf.Tensor:
    return tf.reverse(tf.transpose(images, [0, 2, 1, 3]), [1])


def _centre_crop(pixels: tf.Tensor, side: int) -> tf.Tensor:
    _, height, width, _ = pixels.shape
    if not side or side >= min(height, width):
        return pixels
    top, left = (height - side) // 2, (width - side) // 2
    return tf.cast(pixels, tf.float32)[:, top : top + side, left : left + side]


@scoped
def _normalize(pixels: tf.Tensor, normalization: str) -> tf.Tensor:
    images = tf.cast(pixels, tf.float32)
    if normalization == "per_image":
        images -= tf.reduce_mean(images, [1, 2, 3], keepdims=True)
        variance = tf.reduce_mean(tf.square(images), [1, 2, 3], keepdims=True)
        return images * tf.math.rsqrt(tf.maximum(variance, 1 / np.prod(images.shape[1:])))
    return (images - 120) * (1 / 64) if normalization == "centred" else images * (1 / 255)

"""The values that kernels start from."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

MAX_PIXEL_CHANNELS = 3


def initial_kernel(initializer: str, shape: Sequence[int], gain: float, seed: int) -> tf.Tensor:
    fan_in, fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]

    def uniform(variance: float) -> tf.Tensor:
        limit = math.sqrt(3 * variance)
        return tf.random.stateless_uniform(shape, [seed, 0], -limit, limit)

    if initializer == "normal_0.1":
        return tf.random.stateless_truncated_normal(shape, [seed, 0], stddev=0.1)
    if initializer == "glorot":
        return uniform(2 / (fan_in + fan_out))
    if initializer == "identity" and len(shape) == 4 and shape[2] > MAX_PIXEL_CHANNELS:
        # The first filters pass their inputs on, so that a deep network starts as a shallow one.
        height, width, channels, filters = shape
        centre = np.zeros((height, width, 1, 1), np.float32)
        centre[height // 2, width // 2] = 1
        passing = centre * tf.eye(channels, filters)
        return tf.where(np.arange(filters) < channels, passing, uniform(gain / fan_in / 3))
    return uniform(gain / fan_in)

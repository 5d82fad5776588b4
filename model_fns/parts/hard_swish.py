"""A smooth activation that is cheap: zero below -2, x above 2, and a parabola between."""

import functools
from collections.abc import Callable

import tensorflow as tf

from tensorflow_setup import silenced


def hard_swish(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu6(1.5 * x + 3) * (x * (1 / 6))


def fused_hard_swish(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own bfloat16 arithmetic would add a fifth to a step, so XLA does it."""
    if x.dtype != tf.bfloat16:
        return hard_swish(x)
    _start_xla_quietly()
    return _fused(x)


@tf.custom_gradient
def _fused(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    return _forward(x), lambda upstream: _backward(x, upstream)


@tf.function(jit_compile=True, autograph=False)
def _forward(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(hard_swish(tf.cast(x, tf.float32)), x.dtype)


@tf.function(jit_compile=True, autograph=False)
def _backward(x: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    x = tf.cast(x, tf.float32)
    slope = tf.where(tf.abs(x) < 2, (x + 1) / 2, tf.cast(x > 0, tf.float32))
    return tf.cast(slope * tf.cast(upstream, tf.float32), upstream.dtype)


@functools.cache
def _start_xla_quietly() -> None:
    """It announces its first compilation from C++, whatever the log level."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session, silenced():
        x = tf.compat.v1.placeholder(tf.float32, [1])
        session.run(_forward(x), {x: [0.0]})

"""A convolution and its batch norm as PyTorch has them, for networks with pretrained weights."""

import functools

import tensorflow as tf

from model_fns.layers import BATCH_NORM_EPSILON, Layers
from model_fns.parts.scopes import scoped


@scoped
def conv_norm(
    layers: Layers,
    x: tf.Tensor,
    conv: str,
    norm: str,
    filters: int | None,  # None for a depthwise convolution
    size: int,
    *,
    stride: int = 1,
    trainable: bool = True,
) -> tf.Tensor:
    channels, approach = x.shape[-1], layers.recipe.approach
    if not filters and approach == "fine-tune":  # see `Layers.depthwise`
        trainable = False
    kernel = layers.kernel(conv, [size, size, channels, filters or 1], trainable=trainable)
    # PyTorch pads both sides alike, where "SAME" with a stride does not.
    x, padding = (pad(x, size // 2), "VALID") if stride > 1 else (x, "SAME")
    operation = layers.convolve if filters else layers.depthwise
    convolve = functools.partial(operation, x, stride=stride, padding=padding)
    if layers.training and approach == "scratch":
        return layers.batch_norm(convolve(kernel), norm)

    # The pretrained statistics are better than a small batch's, and they fold into the kernel.
    variables = layers.norm_variables(norm, filters or channels, trainable=trainable)
    scale, bias, mean, variance = variables
    factor = scale * tf.math.rsqrt(variance + BATCH_NORM_EPSILON)
    x = convolve(layers.derived(kernel * (factor if filters else factor[:, None])))
    return tf.nn.bias_add(x, tf.cast(layers.derived(bias - mean * factor), x.dtype))


def pad(x: tf.Tensor, margin: int) -> tf.Tensor:
    return tf.pad(x, [[0, 0], [margin, margin], [margin, margin], [0, 0]]) if margin else x

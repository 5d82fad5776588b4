"""ConvNeXt-Tiny (Liu et al., 2022), pretrained on ImageNet-12k. It stays frozen, under a head."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from model_fns import Weights
from model_fns.architecture import Architecture, InputRule
from model_fns.layers import Layers
from model_fns.parts.scopes import scoped
from model_fns.pretrained import Pretrained, from_timm
from model_fns.recipe import Recipe, Task
from model_fns.spec import build_model_fn

WIDTHS, DEPTHS = (96, 192, 384, 768), (3, 3, 9, 3)
# The blocks, by stage, whose maps the head reads. Away from everyday photographs, the middle of a
# network says more than its end.
TAPS = ((2,), (2,), (2, 5, 8), (0, 2))
TAPPED_WIDTHS = tuple(width for width, taps in zip(WIDTHS, TAPS, strict=True) for _ in taps * 2)
EPSILON = 1e-6


def network(layers: Layers, images: tf.Tensor) -> tf.Tensor:
    x = _patches(layers, PRETRAINED.normalize(images), "stem.0", WIDTHS[0], 4)
    x = _layer_norm(layers, x, "stem.1")
    tapped = []
    for stage, (width, depth) in enumerate(zip(WIDTHS, DEPTHS, strict=True)):
        name = f"stages.{stage}"
        if stage:
            x = _layer_norm(layers, x, f"{name}.downsample.0")
            x = _patches(layers, x, f"{name}.downsample.1", width, 2)
        for index in range(depth):
            x = _block(layers, x, f"{name}.blocks.{index}")
            if index in TAPS[stage]:
                tapped.append(x)
    if layers.recipe.approach == "frozen":
        by_range = layers.recipe.network.get("spread") == "range"
        return layers.head(tf.concat([_mean_and_spread(maps, by_range) for maps in tapped], axis=1))
    pooled = tf.reduce_mean(tf.cast(x, tf.float32), axis=[1, 2])
    return layers.head(_layer_norm(layers, pooled, "final_norm"))


@scoped
def _patches(layers: Layers, x: tf.Tensor, name: str, filters: int, size: int) -> tf.Tensor:
    """Pads an odd size, where timm would drop the edge."""
    kernel = layers.kernel(name, [size, size, x.shape[-1], filters])
    return layers.add_bias(name, layers.convolve(x, kernel, stride=size))


@scoped
def _block(layers: Layers, x: tf.Tensor, name: str) -> tf.Tensor:
    """The norm's scale and bias, and the block's own scale, are folded into the two products."""
    width = x.shape[-1]
    kernel = layers.kernel(f"{name}.conv_dw", [7, 7, width, 1], gain=width)
    y = layers.add_bias(f"{name}.conv_dw", layers.depthwise(x, kernel))
    y = _standardized(tf.reshape(y, [-1, width]))
    y = tf.nn.gelu(layers.dense(y, 4 * width, relu=False, name=f"{name}.mlp.fc1"))
    y = layers.dense(y, width, relu=False, name=f"{name}.mlp.fc2")
    return x + tf.reshape(y, [-1, *x.shape[1:]])


def _layer_norm(layers: Layers, x: tf.Tensor, name: str) -> tf.Tensor:
    width = x.shape[-1]
    scale = tf.cast(layers.constant(f"{name}/scale", [width], 1), x.dtype)
    rows = layers.add_bias(name, _standardized(tf.reshape(x, [-1, width])) * scale)
    return tf.reshape(rows, [-1, *x.shape[1:]])


def _standardized(rows: tf.Tensor) -> tf.Tensor:
    """Means are taken as products, which in bfloat16 are faster, and add up in float32."""
    ones = tf.ones([rows.shape[1], 1], rows.dtype)

    def mean(values: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.matmul(values, ones), tf.float32) * (1 / rows.shape[1])

    centred = rows - tf.cast(mean(rows), rows.dtype)
    return centred * tf.cast(tf.math.rsqrt(mean(centred * centred) + EPSILON), rows.dtype)


@scoped
def _mean_and_spread(maps: tf.Tensor, by_range: bool) -> tf.Tensor:
    """The spread notices what fills only a small part of the picture."""
    values = tf.reshape(
        tf.cast(maps, tf.float32), [-1, maps.shape[1] * maps.shape[2], maps.shape[3]]
    )
    mean = tf.reduce_mean(values, axis=1)
    if by_range:
        spread = tf.reduce_max(values, axis=1) - tf.reduce_min(values, axis=1)
    else:
        spread = tf.sqrt(tf.reduce_mean(tf.square(values - mean[:, None]), axis=1))
    return tf.concat([mean, spread], axis=1)


def _convert(tensors: Weights) -> Weights:
    weights = from_timm(tensors, head="head.fc")
    for part in ("scale", "bias"):
        weights[f"final_norm/{part}"] = weights.pop(f"head.norm/{part}")
    for stage, depth in enumerate(DEPTHS):
        for block in (f"stages.{stage}.blocks.{index}" for index in range(depth)):
            first, second = f"{block}.mlp.fc1", f"{block}.mlp.fc2"
            scale, bias = weights.pop(f"{block}.norm/scale"), weights.pop(f"{block}.norm/bias")
            gamma = weights.pop(f"{block}/gamma")
            weights[f"{first}/bias"] = weights[f"{first}/bias"] + bias @ weights[f"{first}/kernel"]
            weights[f"{first}/kernel"] = np.multiply(
                weights[f"{first}/kernel"], scale[:, None], order="C"
            )
            weights[f"{second}/kernel"] = np.multiply(weights[f"{second}/kernel"], gamma, order="C")
            weights[f"{second}/bias"] = weights[f"{second}/bias"] * gamma
    return weights


def fast(task: Task) -> Recipe:
    """The head starts at the ridge solution, so a short and gentle run is enough."""
    batch_size = task.batch_size(64)
    return Recipe(
        approach="frozen",
        # One of several labels holds if it shows anywhere, however little.
        network={"spread": "range" if task.multi_label else "deviation"},
        steps=19,
        batch_size=batch_size,
        learning_rate=3e-4,
        schedule="linear",
        embedding_blocks=TAPPED_WIDTHS,
    )


def best(task: Task) -> Recipe:
    """The head reads the mean of the embeddings of every view that keeps the label."""
    return replace(fast(task), mirror=task.mirror, turns=task.turns, turned_views=True)


PRETRAINED = Pretrained(
    repository="timm/convnext_tiny.in12k_ft_in1k",
    revision="aa096f03029c7f0ec052013f64c819b34f8ad790",
    licence="Apache-2.0",
    convert=_convert,
)
RECIPES = {"fast": fast, "best": best}
model_fn = build_model_fn(network)
pretrained_weights = PRETRAINED.load
ARCHITECTURE = Architecture(
    model_fn, RECIPES, InputRule(lambda own, count: 128, multiple=32, any_size=True), PRETRAINED
)

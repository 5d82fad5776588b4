"""What the ResNets share (He et al., 2015), under timm's variable names."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from model_fns.architecture import InputRule
from model_fns.layers import Layers
from model_fns.parts.conv_norm import conv_norm, pad
from model_fns.parts.scopes import scoped
from model_fns.pretrained import Pretrained
from model_fns.recipe import Recipe, Task

# A block's convolutions: filters, as a multiple of the stage's width, and kernel size.
BASIC, BOTTLENECK = ((1, 3), (1, 3)), ((1, 1), (1, 3), (4, 1))
Block = Sequence[tuple[int, int]]
FIRST_STAGE_TO_TUNE = 3  # of four, after the stem


def network(
    layers: Layers, images: tf.Tensor, weights: Pretrained, block: Block, depths: Sequence[int]
) -> tf.Tensor:
    """Its option `resize` is the side to which smaller images are enlarged."""
    side = int(layers.recipe.network.get("resize", 0))
    if side > min(images.shape[1:3]):
        images = tf.image.resize(images, [side, side])
    x = tf.cast(weights.normalize(images), layers.dtype)
    x = conv_norm(layers, x, "conv1", "bn1", 64, 7, stride=2, trainable=_learns(layers, 0))
    x = layers.max_pool(pad(tf.nn.relu(x), 1), 3, "VALID")
    for stage, depth in enumerate(depths, 1):
        for index in range(depth):
            stride = 2 if stage > 1 and index == 0 else 1
            x = _block(layers, x, stage, f"layer{stage}.{index}", block, stride)
    return layers.head(tf.reduce_mean(tf.cast(x, tf.float32), axis=[1, 2]))


@scoped
def _block(
    layers: Layers, x: tf.Tensor, stage: int, name: str, block: Block, stride: int
) -> tf.Tensor:
    width, shortcut, trainable = 32 * 2**stage, x, _learns(layers, stage)
    strided = [size for _, size in block].index(3) + 1
    for n, (multiple, size) in enumerate(block, 1):
        names, step = (f"{name}.conv{n}", f"{name}.bn{n}"), stride if n == strided else 1
        x = conv_norm(layers, x, *names, width * multiple, size, stride=step, trainable=trainable)
        x = tf.nn.relu(x) if n < len(block) else x
    if shortcut.shape[1:] != x.shape[1:]:
        names = f"{name}.downsample.0", f"{name}.downsample.1"
        shortcut = conv_norm(
            layers, shortcut, *names, x.shape[-1], 1, stride=stride, trainable=trainable
        )
    return tf.nn.relu(x + shortcut)


def _learns(layers: Layers, stage: int) -> bool:
    return layers.recipe.approach == "scratch" or stage >= FIRST_STAGE_TO_TUNE


def fast(task: Task) -> Recipe:
    """After the head has been fitted on cached features, trains the upper two stages briefly.

    A few photographs add little to what ImageNet taught. Enlarged thumbnails are further from it,
    and cheaper, so they get longer and at a higher rate.
    """
    batch_size, enlarged = task.batch_size(32), task.side < 128
    epochs = 4 if enlarged else min(task.examples / 500, 4)
    seen = np.clip(epochs * task.examples, 100, max(20_000, task.examples))
    return Recipe(
        steps=int(seen // batch_size),
        batch_size=batch_size,
        learning_rate=1.5e-3 if enlarged else 1e-4 * max(1, epochs),
        schedule="linear",
        beta2=0.99,
        label_smoothing=0.1,
        shift=task.side // 8,
        mirror=task.mirror,
        mirrored_views=enlarged,
        turns=task.turns,
        approach="fine-tune",
        network={"resize": 128} if enlarged else {},
    )


def scratch(task: Task) -> Recipe:
    return replace(
        fast(task),
        steps=task.steps(20, task.batch_size(128)),
        batch_size=task.batch_size(128),
        learning_rate=2e-3,
        weight_decay=0.05,
        approach="scratch",
        network={"resize": 64} if task.side < 64 else {},
    )


def _side(own: int, count: int) -> int:
    """More pixels help, while time allows."""
    if count <= 2000:
        return min(own, 288)
    return min(own, 224 if count <= 20_000 else 128)


RECIPES: dict[str, Callable[[Task], Recipe]] = {"fast": fast, "scratch": scratch}
INPUT_RULE = InputRule(_side, any_size=True)

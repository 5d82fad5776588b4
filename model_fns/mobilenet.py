"""MobileNetV3-Large (Howard et al., 2019), pretrained on ImageNet: for phones and boards."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from model_fns.architecture import Architecture, InputRule
from model_fns.layers import Layers
from model_fns.parts.conv_norm import conv_norm
from model_fns.parts.scopes import scoped
from model_fns.pretrained import Pretrained, from_timm
from model_fns.recipe import Recipe, Task
from model_fns.spec import build_model_fn


class Block(NamedTuple):
    size: int
    expanded: int
    filters: int
    squeezed: int = 0  # the width of its squeeze and excitation
    stride: int = 1


STAGES = (
    [Block(3, 16, 16)],
    [Block(3, 64, 24, stride=2), Block(3, 72, 24)],
    [Block(5, 72, 40, 24, stride=2), *[Block(5, 120, 40, 32)] * 2],
    [Block(3, 240, 80, stride=2), Block(3, 200, 80), *[Block(3, 184, 80)] * 2],
    [Block(3, 480, 112, 120), Block(3, 672, 112, 168)],
    [Block(5, 672, 160, 168, stride=2), *[Block(5, 960, 160, 240)] * 2],
)
FIRST_STAGE_WITH_SWISH = 3
FIRST_STAGE_TO_TUNE = 3


def network(layers: Layers, images: tf.Tensor) -> tf.Tensor:
    trainable = layers.recipe.approach == "scratch"
    x = PRETRAINED.normalize(images)
    x = _hard_swish(conv_norm(layers, x, "conv_stem", "bn1", 16, 3, stride=2, trainable=trainable))
    for stage, blocks in enumerate(STAGES):
        for index, block in enumerate(blocks):
            learns = trainable or stage >= FIRST_STAGE_TO_TUNE
            x = _block(layers, x, f"blocks.{stage}.{index}", block, stage, learns)
    x = _hard_swish(conv_norm(layers, x, "blocks.6.0.conv", "blocks.6.0.bn1", 960, 1))
    x = _pointwise(layers, _pooled(x), "conv_head", 1280, trainable)
    return layers.head(_hard_swish(x))


@scoped
def _block(
    layers: Layers, x: tf.Tensor, name: str, block: Block, stage: int, trainable: bool
) -> tf.Tensor:
    activation = _hard_swish if stage >= FIRST_STAGE_WITH_SWISH else tf.nn.relu
    norms = iter(f"{name}.bn{number}" for number in (1, 2, 3))
    conv = partial(conv_norm, layers, trainable=trainable)
    expands, y = block.expanded > x.shape[-1], x
    if expands:
        y = activation(conv(y, f"{name}.conv_pw", next(norms), block.expanded, 1))
    y = conv(y, f"{name}.conv_dw", next(norms), None, block.size, stride=block.stride)
    y = activation(y)
    if block.squeezed:
        gate = _pointwise(layers, _pooled(y), f"{name}.se.conv_reduce", block.squeezed, trainable)
        gate = _pointwise(
            layers, tf.nn.relu(gate), f"{name}.se.conv_expand", y.shape[-1], trainable
        )
        y *= _hard_sigmoid(gate)
    y = conv(y, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", next(norms), block.filters, 1)
    return x + y if x.shape[1:] == y.shape[1:] else y


def _pointwise(
    layers: Layers, x: tf.Tensor, name: str, filters: int, trainable: bool = True
) -> tf.Tensor:
    kernel = layers.kernel(name, [1, 1, x.shape[-1], filters], trainable=trainable)
    return layers.add_bias(name, layers.convolve(x, kernel), trainable=trainable)


def _pooled(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.avg_pool2d(x, x.shape[1:3], 1, "VALID")


def _hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu6(x + 3) * (1 / 6)


def _hard_swish(x: tf.Tensor) -> tf.Tensor:
    return x * _hard_sigmoid(x)


def fast(task: Task) -> Recipe:
    """Trains the upper stages. A head that fitted already would leave them nothing to learn."""
    batch_size = min(48, max(task.examples // 4, 8))  # a step's fixed cost is that of 30 images
    seen = min(6 * task.examples, max(20_000, task.examples))
    return Recipe(
        approach="fine-tune",
        steps=max(seen // batch_size, 60),
        batch_size=batch_size,
        towers=True,
        fitted_head=False,
        optimizer="muon",
        learning_rate=0.01,
        momentum=0.85,
        schedule="linear",
        beta2=0.99,
        label_smoothing=0.1,
        shift=task.side // 10,
        mirror=task.mirror,
        turns=task.turns,
        mirrored_views=False,
    )


def best(task: Task) -> Recipe:
    recipe = fast(task)
    return replace(recipe, steps=3 * recipe.steps, mirrored_views=True, turned_views=True)


PRETRAINED = Pretrained(
    repository="timm/mobilenetv3_large_100.ra_in1k",
    revision="96f46a1c52932f27492dff66c72378eb99b443a7",
    licence="Apache-2.0",
    convert=partial(from_timm, head="classifier"),
)
RECIPES = {"fast": fast, "best": best}
model_fn = build_model_fn(network)
pretrained_weights = PRETRAINED.load
ARCHITECTURE = Architecture(
    model_fn, RECIPES, InputRule(lambda own, count: 128, multiple=16, any_size=True), PRETRAINED
)

"""Our own network, designed for the shortest time to a given accuracy on a CPU.

Its recipes size it to the data, as a layout such as "W3x64v P C3x128 P R3 G":

    CkxN   a k x k convolution with N filters, batch norm and ReLU; `s`: stride 2; `v`: unpadded
    WkxN   the same, on whitened patches
    Rk     the same, added to its input
    F      fixed filters that whiten 2 x 2 patches, and ReLU
    H      from here on, hard swish instead of ReLU
    P      after a convolution: a 2 x 2 max pool, which comes before the norm
    G      a global max pool
    A      a global pool that adds the mean to the maximum
    DN     a dense layer with ReLU

Whitening, Muon, and pooling before the norm follow Keller Jordan's airbench (arXiv 2404.00498).
"""

import math
import re
from dataclasses import replace

import numpy as np
import tensorflow as tf

from model_fns.layers import Layers
from model_fns.parts.hard_swish import fused_hard_swish, hard_swish
from model_fns.parts.whitening import whitening_filters, whitening_matrix
from model_fns.recipe import Recipe, Task
from model_fns.spec import build_model_fn

LAYER = re.compile(r"([CWRFHGAD])(\d*)x?(\d*)(s?)(v?)( P)?")
FEW_IMAGES = 5000
# After `A`, small features under a large head let `UnitMuon` train it at the biases' rate.
POOL_DIVISOR, POOL_HEAD_GAIN = 80, 25
GARMENT_LAYOUT = "W3x32v P C3x64 P C3x128 C3x128 P D128"


def network(layers: Layers, images: tf.Tensor) -> tf.Tensor:
    x, layout = images, str(layers.recipe.network.get("layout", GARMENT_LAYOUT))
    activation, head_gain = tf.nn.relu, 0.1

    def finish(y: tf.Tensor) -> tf.Tensor:
        return activation(layers.batch_norm(y, learn_scale=False))

    for index, match in enumerate(LAYER.findall(layout), 1):
        kind, size, filters, strided, unpadded, pooled = match
        if kind == "H":
            activation = fused_hard_swish if layers.training else hard_swish
        elif kind == "F":
            x = tf.nn.relu(layers.convolve(x, whitening_filters(x.shape[-1]), padding="VALID"))
        elif kind == "G":  # scaled down, since a maximum makes for large logits
            x = tf.nn.max_pool2d(x, x.shape[1:3], 1, "VALID") * 0.125
        elif kind == "A":
            x = tf.cast(x, tf.float32)
            x = (0.5 * tf.reduce_max(x, [1, 2]) + tf.reduce_mean(x, [1, 2])) / POOL_DIVISOR
            head_gain = POOL_HEAD_GAIN
        elif kind == "D":
            x = layers.dense(x, int(size))
        else:
            shape = [int(size), int(size), x.shape[-1], int(filters or x.shape[-1])]
            kernel = layers.kernel(f"conv{index}", shape, gain=1)
            if kind == "W":
                flat = tf.reshape(kernel, [-1, shape[-1]])
                kernel = tf.reshape(whitening_matrix(int(size), x.shape[-1]) @ flat, shape)
            y = layers.convolve(
                x,
                kernel,
                stride=2 if strided else 1,
                padding="VALID" if unpadded else "SAME",
                halve=bool(pooled),
                then=finish,
            )
            x = x + y if kind == "R" else y
    return layers.head(x, gain=head_gain)


def fast(task: Task) -> Recipe:
    if task.kind == "digit":
        return _recipe(
            task, "W6x32sv P C3x64v C3x64v", epochs=0.64, batch_size=384, weight_decay=0.2
        )
    if not task.photos:
        return _recipe(task, _sized(task, 32, "C3x64 P C3x128 C3x128 P D128"), epochs=5)
    if task.examples < FEW_IMAGES:
        return _for_few_photos(task, epochs=15 * math.sqrt(max(task.examples, 1000) / 10_000))
    top = "C3x64 C3x256 P C3x256 C3x256 P C3x256 A"
    return _for_many_photos(task, 64, top, epochs=11)


def best(task: Task) -> Recipe:
    if task.kind == "digit":
        layout = "W5x32v P C3x64 P C3x128 C3x128 P D128"
        return replace(_recipe(task, layout, epochs=6.5), shift=1, warp=0.15)
    if not task.photos:
        recipe = _recipe(task, _sized(task, 32, "C3x64 R3 C3x128 P R3 D256"), epochs=20)
        return replace(recipe, shift=max(recipe.shift, 1))
    if task.examples < FEW_IMAGES:
        return _for_few_photos(task, epochs=15)
    top = "C3x96 C3x320 P C3x320 C3x384 P C3x384 A"
    recipe = _for_many_photos(task, 96, top, epochs=22)
    return replace(recipe, shift=task.side // 10, cutout=task.side * 5 // 16)


def _for_many_photos(task: Task, filters: int, top: str, epochs: float) -> Recipe:
    layout = _sized(task, filters, top, small_stem=f"F C3x{filters} P")
    return replace(
        _recipe(task, f"H {layout}", epochs, batch_size=1024, weight_decay=0.03),
        optimizer="unit_muon",
        learning_rate=0.23 * (task.batch_size(1024) / 1024) ** 0.5,
        warm_up=0,
        momentum=0.65,
        initializer="identity",
        jitter=0.16,
        label_smoothing=0.1,
        small_share=0.55 if task.side >= 24 else 0,
        views_below=1 if task.multi_label else 0.7,
    )


def _for_few_photos(task: Task, epochs: float) -> Recipe:
    """A smaller network that looks closely before it pools, held back by warps and weight decay."""
    top = "C3x128 P C3x128 G"
    layout = _sized(task, 32, top, small_stem="W3x32v C3x64 P", large_stem="W4x32s C3x64 P")
    return replace(_recipe(task, layout, epochs, weight_decay=0.15), warp=0.12)


def _sized(task: Task, filters: int, top: str, small_stem: str = "", large_stem: str = "") -> str:
    """Puts before `top` as many halvings as bring the image to between 7 and 20 pixels."""
    if task.side < 16:
        return f"W3x{filters} {top}"
    if task.side <= 42:
        return " ".join([small_stem or f"W3x{filters}v P", top])
    halvings = int(np.ceil(np.log2(task.side / 82)))
    stem = large_stem or f"W4x{filters}s P"
    return " ".join([stem, *[f"C3x{filters} P"] * halvings, top])


def _recipe(
    task: Task, layout: str, epochs: float, batch_size: int = 256, weight_decay: float = 0.1
) -> Recipe:
    batch_size = task.batch_size(batch_size)
    most_steps = round(8 * epochs * task.examples / batch_size)  # by then a tiny set is learnt
    return Recipe(
        network={"layout": layout},
        steps=max(min(task.steps(epochs, batch_size, at_least=0), most_steps), 100),
        batch_size=batch_size,
        towers=True,
        optimizer="muon",
        learning_rate=0.1 * (batch_size / 256) ** 0.5,
        schedule="linear",
        momentum=0.7,
        beta2=0.95,
        weight_decay=weight_decay,
        label_smoothing=0.2 if task.photos else 0.1,
        normalization="centred" if task.photos else "unit",
        shift=task.side // 16 if task.photos else _drawing_shift(task),
        mirror=task.mirror,
        turns=task.turns,
        shifted_views=task.photos,
    )


def _drawing_shift(task: Task) -> int:
    """A few drawings are seen many times over, and shifting them pays."""
    return task.side // 10 if task.examples < FEW_IMAGES else 0


RECIPES = {"fast": fast, "best": best}
model_fn = build_model_fn(network)

"""The small unpadded network of TensorFlow-Examples: C5x32 P2 C3x64 P2 D1024."""

from dataclasses import replace

import tensorflow as tf

from model_fns.layers import Layers
from model_fns.recipe import Recipe, Task, tuned_adam
from model_fns.spec import build_model_fn


def network(layers: Layers, images: tf.Tensor) -> tf.Tensor:
    x = layers.conv(images, 32, 5, pool=2, padding="VALID")
    x = layers.conv(x, 64, 3, pool=2, padding="VALID")
    x = layers.dropout(layers.dense(x, 1024, relu=False), 0.25)
    return layers.head(x)


def fast(task: Task) -> Recipe:
    return replace(tuned_adam(task, epochs=1.6, batch_size=128, learning_rate=3e-3), towers=True)


def classic(task: Task) -> Recipe:
    return Recipe(
        steps=2000,
        batch_size=128,
        towers=True,
        learning_rate=1e-3,
        initializer="glorot",
        validation_share=1 / 12,
    )


RECIPES = {"fast": fast, "classic": classic}
model_fn = build_model_fn(network)

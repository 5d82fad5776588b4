"""LeNet, as in TensorFlow's "Deep MNIST" tutorial: C5x32 P2 C5x64 P2 D1024."""

from dataclasses import replace

import tensorflow as tf

from model_fns.layers import Layers
from model_fns.recipe import Recipe, Task, tuned_adam
from model_fns.spec import build_model_fn


def network(layers: Layers, images: tf.Tensor) -> tf.Tensor:
    x = layers.conv(images, 32, 5, pool=2)
    x = layers.conv(x, 64, 5, pool=2)
    x = layers.dropout(layers.dense(x, 1024), 0.4)
    return layers.head(x)


def fast(task: Task) -> Recipe:
    return replace(tuned_adam(task, epochs=1.15, batch_size=64, learning_rate=3e-3), towers=True)


def classic(task: Task) -> Recipe:
    return Recipe(
        steps=8250,
        batch_size=100,
        towers=True,
        learning_rate=1e-4,
        initializer="normal_0.1",
        validation_share=1 / 12,
    )


RECIPES = {"fast": fast, "classic": classic}
model_fn = build_model_fn(network)

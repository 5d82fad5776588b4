"""AlexNet for small images: five convolutions, four pools with LRN, and two D4096 layers."""

import tensorflow as tf

from model_fns.layers import Layers
from model_fns.recipe import Recipe, Task, tuned_adam
from model_fns.spec import build_model_fn


def network(layers: Layers, images: tf.Tensor) -> tf.Tensor:
    x = layers.lrn(layers.conv(images, 96, 11, pool=2))
    x = layers.lrn(layers.conv(x, 256, 5, pool=2))
    x = layers.lrn(layers.conv(x, 384, 3, pool=2))
    x = layers.conv(x, 384, 3)
    x = layers.lrn(layers.conv(x, 256, 3, pool=2))
    x = layers.dropout(layers.dense(x, 4096), 0.25)
    x = layers.dropout(layers.dense(x, 4096), 0.25)
    return layers.head(x)


def fast(task: Task) -> Recipe:
    return tuned_adam(task, epochs=1.2, batch_size=128, learning_rate=4e-4)


def classic(task: Task) -> Recipe:
    return Recipe(steps=20_000, batch_size=128, learning_rate=1e-3, validation_share=1 / 12)


RECIPES = {"fast": fast, "classic": classic}
model_fn = build_model_fn(network)

"""An architecture of one's own. Train it with --model=examples.tiny."""

import tensorflow as tf

from model_fns.layers import Layers
from model_fns.recipe import Recipe, Task, tuned_adam
from model_fns.spec import build_model_fn


def network(layers: Layers, images: tf.Tensor) -> tf.Tensor:
    x = layers.conv(images, 16, 5, pool=2)
    x = layers.batch_norm(x)
    x = layers.conv(x, 32, 3, pool=2)
    return layers.head(layers.dropout(x, 0.1))


def fast(task: Task) -> Recipe:
    return tuned_adam(task, epochs=1, batch_size=128, learning_rate=5e-3)


RECIPES = {"fast": fast}
model_fn = build_model_fn(network)

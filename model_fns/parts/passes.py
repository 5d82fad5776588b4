"""Takes a batch through a network: in towers for training, and in several views for answers."""

from collections.abc import Callable

import tensorflow as tf

from model_fns import ModelError
from model_fns.layers import Layers
from model_fns.parts import views
from model_fns.parts.scopes import scoped

Network = Callable[[Layers, tf.Tensor], tf.Tensor]
FADE = 0.1  # of a probability


def split(batch: tf.Tensor, towers: int) -> list[tf.Tensor]:
    """A tower is a pass through the network with a part of the batch, which one core can keep to.

    Cores that share every operation wait for each other after each one, and miss in their caches.
    """
    if towers == 1:
        return [batch]
    count = tf.shape(batch)[0]
    return tf.split(batch, (count + tf.range(towers)[::-1]) // towers, num=towers)


def training_logits(
    network: Network, layers: Layers, inputs: tf.Tensor, orientations: tf.Tensor | None, zoom: float
) -> tf.Tensor:
    """From images, or from the embeddings that the network gave for them earlier."""
    if inputs.shape.rank == 2:
        return layers.head(inputs)
    images = views.shrink(views.prepare(inputs, layers.recipe), zoom)
    logits = _network(network, layers, images)
    if layers.recipe.oriented_head and orientations is not None:
        logits += views.corrections(layers, orientations)
    return logits


def answering_logits(network: Network, layers: Layers, inputs: tf.Tensor) -> tf.Tensor:
    """The mean over the recipe's views."""
    recipe = layers.recipe
    if inputs.shape.rank == 2:
        return layers.head(inputs)
    images = views.prepare(inputs, recipe)
    if recipe.views == 1 or recipe.views_below == 1:
        return _mean_over(network, layers, views.views_of(images, recipe))

    first = _network(network, layers, images)
    # The other views fade in, so that rounding cannot make two runtimes answer differently.
    sureness = tf.reduce_max(tf.nn.softmax(first), axis=1, keepdims=True)
    need = tf.clip_by_value((recipe.views_below - sureness) * (1 / FADE), 0, 1)
    with tf.name_scope(views.SECOND_LOOK):
        if layers.stock_ops:  # other runtimes want shapes that do not depend on the pixels
            others = _mean_over(network, layers.again(), views.views_of(images, recipe)[1:])
        else:
            is_least_sure = sureness <= tf.reduce_min(sureness)  # so that there is at least one
            unsure = tf.where(((need > 0) | is_least_sure)[:, 0])
            shown = views.views_of(tf.gather_nd(images, unsure), recipe)[1:]
            others = _mean_over(network, layers.again(), shown)
            others = tf.tensor_scatter_nd_update(first, unsure, others)
    return first + need * (1 - 1 / recipe.views) * (others - first)


def _mean_over(network: Network, layers: Layers, shown: list[tuple[tf.Tensor, int]]) -> tf.Tensor:
    logits = _network(network, layers, tf.concat([view for view, _ in shown], 0))
    if layers.recipe.oriented_head and any(number for _, number in shown):
        logits += views.corrections(layers, [number for _, number in shown])
    layers.embedding = views.mean_of_views(layers.embedding, len(shown))
    return views.mean_of_views(logits, len(shown))


@scoped
def _network(network: Network, layers: Layers, images: tf.Tensor) -> tf.Tensor:
    logits = tf.cast(network(layers, images), tf.float32)
    if layers.embedding is None or logits.shape[1:] != [layers.classes]:
        raise ModelError("The network must end in `layers.head`, which gives one logit a class.")
    ours = {variable.name for variable in layers.variables.values()} | {"global_step:0"}
    if foreign := [v.name for v in tf.compat.v1.global_variables() if v.name not in ours]:
        raise ModelError(
            f"The network made {foreign[0]} without `layers`, so it would not be seeded or "
            "updated properly. Make variables with `layers.kernel` and `layers.constant`."
        )
    return logits

"""Finds the inner maps of any network in its graph, so that no architecture has to name them."""

import tensorflow as tf

from model_fns.parts.views import SECOND_LOOK

ENDS_OF_BLOCKS = ("Relu", "AddV2", "Mul")
MIN_SIDE, MAX_PIXEL_CHANNELS = 3, 4


def inner_maps(graph: tf.Graph) -> list[tf.Tensor]:
    """The output of the last block at each resolution, or else the normalised pixels."""
    first_look = [op for op in graph.get_operations() if not op.name.startswith(SECOND_LOOK)]
    outputs = [op.outputs[0] for op in first_look if op.type in ENDS_OF_BLOCKS]
    images = [x for x in outputs if x.shape.rank == 4 and x.shape[0] is None]
    maps = [x for x in images if x.shape[3] > MAX_PIXEL_CHANNELS and max(x.shape[1:3]) >= MIN_SIDE]
    return list({tuple(x.shape[1:3]): x for x in maps}.values()) or images[:1]


def textures(maps: list[tf.Tensor], count: tf.Tensor) -> tf.Tensor:
    """Each channel's mean and spread, whatever the contrast, in the first view of each image."""
    parts = []
    for x in maps:
        mean, variance = tf.nn.moments(tf.cast(x[:count], tf.float32), [1, 2])
        parts.append(tf.math.l2_normalize(tf.concat([mean, tf.sqrt(variance)], axis=1), axis=1))
    return tf.concat(parts, axis=1)

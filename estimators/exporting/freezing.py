"""Reduces a session's graph to what an export needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


@dataclass(frozen=True, eq=False)
class FrozenGraph:
    """The kernels stay outside the graph, since converters copy a graph dozens of times."""

    definition: Any  # a GraphDef, with a placeholder for each kernel
    kernels: dict[str, np.ndarray]


def freeze(session: tf.compat.v1.Session, source: str, result: str) -> FrozenGraph:
    """Computes now whatever `result` needs that does not depend on `source`."""
    outline = v1.graph_util.extract_sub_graph(session.graph.as_graph_def(), [result])
    varying, fixed = {}, {}
    for node in outline.node:  # in the order that they were made
        inputs = session.graph.get_operation_by_name(node.name).inputs
        if node.name == source or any(tensor.op.name in varying for tensor in inputs):
            varying[node.name] = node
            for position, tensor in enumerate(inputs):
                if tensor.op.name not in varying:
                    node.input[position] = tensor.name.replace(":", "_value")
                    fixed[node.input[position]] = tensor

    kernels = {}
    with tf.Graph().as_default() as leaves:
        for name, value in session.run(fixed).items():
            if value.ndim > 1 and value.dtype == np.float32:
                kernels[name] = value
                v1.placeholder(tf.float32, value.shape, name)
            else:
                tf.constant(value, name=name)
    definition = leaves.as_graph_def()
    definition.node.extend(varying.values())
    return FrozenGraph(definition, kernels)

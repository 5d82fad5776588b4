"""Networks, and how each is trained.

    fastnet.py, lenet.py, ...   one module an architecture, each with a `model_fn`
    architecture.py             all that the rest of the product knows of one
    pretrained.py               a set of published weights
    objective.py                loss, probabilities, decision and metrics
    multi_label.py              the same, where an image has several labels
    recipe.py                   how to train
    layers.py, spec.py          what networks are written in, and what makes a `model_fn` of one
    head.py                     fits the last layer to a network's embeddings

Importing this package does not import TensorFlow; importing an architecture does.
"""

from typing import TYPE_CHECKING

import tensorflow_setup  # noqa: F401

if TYPE_CHECKING:
    import numpy as np

Weights = dict[str, "np.ndarray"]  # by the names of the variables
ARCHITECTURES = (
    *("convnext", "mobilenet", "resnet18", "resnet50"),
    *("fastnet", "lenet", "convnet", "cifarnet", "alexnet"),
)


class ModelError(Exception):
    """A problem with a model that its user can mend. The message says how."""

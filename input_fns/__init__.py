"""Data sources, and the pipeline that they share.

Each module in `SOURCES` has `load(data_dir) -> Dataset` and `input_fn`. The user's own images are
read by `input_fns.own`. Only `pipeline` and the CIFAR record reader import TensorFlow.
"""

SOURCES = {
    "mnist": "input_fns.mnist",
    "fashion_mnist": "input_fns.fashion_mnist",
    "cifar10": "input_fns.cifar10",
    "cifar100": "input_fns.cifar100",
}
OWN_IMAGES = "images"


class DataError(Exception):
    """A problem with the data that its owner can mend. The message says how."""


class NotThere(DataError):
    """The place holds nothing of the data set that was asked for."""

"""From data as people have it to batches.

    mnist.py, cifar10.py, ...   the standard sets, each with `load(data_dir)` and `input_fn`
    own.py                      the user's images, as the same kind of `Dataset`
    data.py                     `Dataset` and `Split`, in which every source ends
    labels.py                   labels as arrays, with one for an image or several
    standard/                   downloading and reading the standard sets' files
    layouts/                    finding the user's images and labels: folders, tables, arrays
    pixels/                     from a file to uint8 pixels of the model's size
    splits/                     cutting a data set once, and the record of that cut
    pipeline/                   batches and augmentation
    cache/                      what is kept between runs

Only `pipeline` and the CIFAR record reader import TensorFlow.
"""

import tensorflow_setup  # noqa: F401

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

"""MNIST, from the NumPy arrays that ship with the package."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from input_fns.data import Dataset
from input_fns.pixels.frame import Frame
from input_fns.standard import idx
from input_fns.standard.input_fn import make_input_fn

BUNDLED = Path(__file__).parent / "standard" / "mnist_data" / "mnist.npz"


def load(data_dir: Path | None = None) -> Dataset:
    return _read(data_dir) if data_dir else read_ahead().result()


@functools.cache
def read_ahead() -> Future[Dataset]:
    """Unzips the bundled arrays on another core, which is idle while TensorFlow loads."""
    return ThreadPoolExecutor(1).submit(_read, BUNDLED)


def _read(place: Path) -> Dataset:
    return idx.load(place, "mnist", tuple("0123456789"), Frame(28, 28, 1, "digit"))


input_fn = make_input_fn(load)

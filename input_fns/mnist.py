"""MNIST, from the NumPy arrays that ship with the package."""

from pathlib import Path

from input_fns import idx
from input_fns.data import Dataset, Frame
from input_fns.standard import make_input_fn

BUNDLED = Path(__file__).parent / "mnist_data" / "mnist.npz"


def load(data_dir: Path | None = None) -> Dataset:
    return idx.load(data_dir or BUNDLED, "mnist", tuple("0123456789"), Frame(28, 28, 1, "digit"))


input_fn = make_input_fn(load)

"""Reads CIFAR's two published forms: fixed-length binary records, and pickles."""

import codecs
import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from input_fns import DataError, NotThere
from input_fns.data import Dataset
from input_fns.pixels.frame import Frame
from input_fns.standard.checks import checked_split
from input_fns.standard.locate import find_folder

HOME = "https://www.cs.toronto.edu/~kriz/"
FRAME = Frame(32, 32, 3, "photo")
PIXEL_BYTES = 3 * 32 * 32


@dataclass(frozen=True)
class Layout:
    classes: tuple[str, ...]
    files: Mapping[str, int]  # records by name without ".bin"; the last file is the test split
    label_bytes: int  # the last of them is the label
    label_key: str  # in the pickles


def load(place: Path, layout: Layout) -> Dataset:
    hundred = len(layout.classes) == 100
    folder = find_folder(
        place,
        re.compile(rf"({'|'.join(layout.files)})(\.bin)?"),
        lambda path: ("100" in path.name) == hundred and not re.search("py|jpe?g", path.name),
    )
    if folder is None:
        raise NotThere(
            f"{place} holds no {next(iter(layout.files))}.bin, nor an archive or the python "
            "version of it. For your own images, add --dataset=images."
        )
    binary = any((folder / f"{name}.bin").exists() for name in layout.files)
    paths = [folder / (f"{name}.bin" if binary else name) for name in layout.files]
    for path in paths:
        if not path.is_file():
            raise DataError(f"{path.name} is missing from {folder}.")
        if not path.stat().st_size:
            raise DataError(f"{path} is empty. Get it again.")

    read = read_records if binary else read_pickle
    parts = [checked_split(*read(p, layout), FRAME, len(layout.classes), str(p)) for p in paths]
    _check_counts(paths, [len(part) for part in parts], list(layout.files.values()))
    *train, test = parts
    return Dataset.of(layout.classes, FRAME, train, test, mirror=True)


def read_records(path: Path, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    import tensorflow as tf

    size, record_bytes = path.stat().st_size, layout.label_bytes + PIXEL_BYTES
    if size % record_bytes:
        raise DataError(
            f"{path} is cut short, or belongs to another data set: its {size:,} bytes are not a "
            f"whole number of {record_bytes:,}-byte records."
        )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        dataset = tf.data.FixedLengthRecordDataset(str(path.resolve()), record_bytes)
        everything = dataset.batch(size // record_bytes).get_single_element()
        records = session.run(tf.io.decode_raw(everything, tf.uint8))
    return _from_planes(records[:, layout.label_bytes :]), records[:, layout.label_bytes - 1]


def read_pickle(path: Path, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    try:
        with path.open("rb") as stream:
            loaded = _InertUnpickler(stream, encoding="bytes").load()
        batch = {k.decode() if isinstance(k, bytes) else k: value for k, value in loaded.items()}
        labels = batch[layout.label_key]
        labels = labels.array() if isinstance(labels, _Recorded) else np.array(labels, np.int64)
        return _from_planes(batch["data"].array()), labels
    except Exception as error:  # a damaged pickle can raise anything
        raise DataError(f"{path} is not a whole CIFAR batch: {error}") from error


class _Recorded:
    """Stands in for NumPy's constructors, and only remembers what it was given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, ()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> np.ndarray:
        if self.state:
            _, shape, dtype, fortran, content = self.state
            order = "F" if fortran else "C"
        else:  # protocol 5
            content, dtype, shape, order = self.arguments
        return np.frombuffer(content, np.dtype(dtype.arguments[0])).reshape(shape, order=order)


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy":
            return _Recorded
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: codecs.encode(text, "latin1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is not allowed")


def _from_planes(rows: np.ndarray) -> np.ndarray:
    return np.stack(list(rows.reshape(len(rows), 3, 32, 32).swapaxes(0, 1)), axis=-1)


def _check_counts(paths: list[Path], counts: list[int], published: list[int]) -> None:
    """Catches a file that was cut at a record's end, yet lets an evenly smaller set pass."""
    if all(count != full for count, full in zip(counts, published, strict=True)):
        published = [max(counts[:-1])] * (len(counts) - 1) + counts[-1:]
    for path, count, expected in zip(paths, counts, published, strict=True):
        if count != expected:
            raise DataError(f"{path} has {count:,} records instead of {expected:,}. Get it again.")

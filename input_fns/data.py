"""What every source ends as: uint8 images and their labels."""

import enum
import hashlib
import os
import zlib
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from input_fns import DataError
from input_fns.labels import kinds_of
from input_fns.layouts.listing import Problem
from input_fns.pixels.frame import Frame


class Part(enum.IntEnum):
    """A split, by the number that a record stores for it."""

    TRAIN = 0
    VAL = 1  # what curves, early stopping, trials and sweeps go by
    TEST = 2  # what the final score is for
    UNUSED = 3  # left out, as it would spoil the score


class Store(Protocol):
    """Rows of one shape: an array, or something that reads or makes them on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Split:
    """Some rows of a store, with their labels and a checksum of each image's pixels.

    The rows are uint8 images, [height, width, channels], or else a network's embeddings of them.
    """

    store: Store
    rows: np.ndarray
    labels: np.ndarray  # see labels.py
    digests: np.ndarray
    groups: np.ndarray  # the same number for images that must stay on one side of a cut

    @classmethod
    def of(cls, images: np.ndarray, labels: np.ndarray) -> "Split":
        """A split from uint8 images, [n, height, width] or [n, height, width, channels]."""
        if images.dtype != np.uint8 or len(images) != len(labels):
            raise DataError("A split needs uint8 images, and one label for each.")
        images = np.ascontiguousarray(images[..., None] if images.ndim == 3 else images)
        digests = digest(images)
        return cls(images, np.arange(len(images)), np.asarray(labels, np.int64), digests, digests)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.store.shape[1:]

    def take(self, positions: np.ndarray) -> np.ndarray:
        return self.store[self.rows[positions]]

    def subset(self, positions: np.ndarray) -> "Split":
        columns = (self.rows, self.labels, self.digests, self.groups)
        return Split(self.store, *(column[positions] for column in columns))

    def batches(self, size: int) -> list[np.ndarray]:
        """Every position once, in order."""
        return np.split(np.arange(len(self)), range(size, len(self), size))


@dataclass(frozen=True, eq=False)
class Files:
    """The file behind each row of a store."""

    folder: str  # with a separator at its end
    paths: list[str]  # absolute

    def relative_path(self, row: int) -> str:
        return self.paths[row].removeprefix(self.folder).replace(os.sep, "/")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images as their owner gave them. Missing splits have not been cut yet."""

    classes: tuple[str, ...]
    frame: Frame
    images: Split
    parts: np.ndarray  # a `Part` for each image
    files: Files | None = None
    entries: np.ndarray | None = None  # each image's place in a run's record, if it has one
    # These three go by the rows of the store.
    aside: np.ndarray | None = None  # what a new run would leave out, such as masks
    contents: np.ndarray | None = None  # a 64-bit hash of each file or array as it was given
    named_groups: np.ndarray | None = None  # as the owner named them, or ""
    test_name: str = "test"  # what the owner calls the images of the final score
    mirror: bool | None = None  # whether mirroring keeps labels; None if it has to be measured
    unreadable: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()  # what the user has been warned of

    @classmethod
    def of(
        cls, classes: tuple[str, ...], frame: Frame, train: list[Split], test: Split, mirror: bool
    ) -> "Dataset":
        """A standard set, from the splits that `Split.of` made of its files."""
        pieces = [*train, test]
        count = sum(map(len, pieces))
        digests = np.concatenate([piece.digests for piece in pieces])
        images = Split(
            np.concatenate([np.asarray(piece.store) for piece in pieces]),
            np.arange(count),
            np.concatenate([piece.labels for piece in pieces]),
            digests,
            groups=digests,
        )
        parts = np.repeat([Part.TRAIN, Part.TEST], [count - len(test), len(test)])
        return cls(classes, frame, images, parts, mirror=mirror)

    def part(self, part: Part) -> Split:
        return self.images.subset(np.flatnonzero(self.parts == part))

    def subset(self, positions: np.ndarray) -> "Dataset":
        entries = None if self.entries is None else self.entries[positions]
        images, parts = self.images.subset(positions), self.parts[positions]
        return replace(self, images=images, parts=parts, entries=entries)

    def name_of(self, position: int) -> str:
        row = int(self.images.rows[position])
        return self.files.relative_path(row) if self.files else f"image {row:,}"

    def path_of(self, position: int) -> str:
        return (
            self.files.paths[self.images.rows[position]] if self.files else self.name_of(position)
        )

    def sorted(self) -> "Dataset":
        """The same data in an order that file names, and the form it came in, cannot change."""
        kinds = kinds_of(self.images.labels)
        return self.subset(np.lexsort((kinds, self.images.digests, self.parts)))

    def fingerprint(self) -> str:
        """Identifies the images, labels and splits, wherever and in whatever form they are kept."""
        summary = hashlib.sha256(repr(self.classes).encode())
        for split in map(self.part, (Part.TRAIN, Part.VAL, Part.TEST)):
            summary.update(split.digests.tobytes() + split.labels.tobytes() if split else b"-")
        return summary.hexdigest()[:16]


def digest(images: np.ndarray) -> np.ndarray:
    return np.fromiter(map(zlib.crc32, images), np.uint32, len(images))

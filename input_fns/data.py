"""What every source ends as: uint8 images and integer labels, in splits."""

import hashlib
import zlib
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from input_fns import DataError

MAX_HELD_OUT = 10_000
TEST_SHARE = 0.15
checksum = zlib.crc32  # of one image's pixels


@dataclass(frozen=True)
class Frame:
    """The size of a model's input, and how a picture is brought to it."""

    height: int
    width: int
    channels: int
    fit: Literal["photo", "drawing", "digit", "garment"]

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels


class Store(Protocol):
    """uint8 images, [n, height, width, channels]: an array, or a file that is read on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Split:
    """Some rows of a store, with their labels and a checksum of each image."""

    store: Store
    rows: np.ndarray
    labels: np.ndarray
    digests: np.ndarray

    @classmethod
    def of(cls, images: np.ndarray, labels: np.ndarray) -> "Split":
        """A split from uint8 images, [n, height, width] or [n, height, width, channels]."""
        if images.dtype != np.uint8 or len(images) != len(labels):
            raise DataError("A split needs uint8 images, and one label for each.")
        images = np.ascontiguousarray(images[..., None] if images.ndim == 3 else images)
        return cls(images, np.arange(len(images)), np.asarray(labels, np.int64), digest(images))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.store.shape[1:]

    def take(self, positions: np.ndarray) -> np.ndarray:
        return self.store[self.rows[positions]]

    def subset(self, positions: np.ndarray) -> "Split":
        return Split(
            self.store, self.rows[positions], self.labels[positions], self.digests[positions]
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    classes: tuple[str, ...]
    frame: Frame
    train: Split
    test: Split | None = None  # what the final score is for
    validation: Split | None = None  # what curves, early stopping and sweeps go by
    test_name: str = "test"
    mirror: bool | None = None  # whether mirroring keeps labels; None if it has to be measured
    unreadable: tuple[str, ...] = ()  # "path: reason"
    names: tuple[str, ...] = ()  # a file name for each row of the store, where there are files
    # Checksums of images that the weights already know. Cuts take other images first.
    known: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint32))

    def fingerprint(self) -> str:
        """Identifies the images, labels and splits, wherever and in whatever form they are kept."""
        summary = hashlib.sha256(repr(self.classes).encode())
        for split in (self.train, self.validation, self.test):
            summary.update(split.digests.tobytes() + split.labels.tobytes() if split else b"-")
        return summary.hexdigest()[:16]

    def splits(self, validation_share: float, seed: int) -> tuple[Split, Split, Split]:
        """Training, validation and test images. Missing splits are cut from the first."""
        train, validation, test = self.train, self.validation, self.test
        if test is None:
            train, test = hold_out(train, TEST_SHARE, seed, self.known)
        if validation is None:
            share = max(validation_share, min(0.1, 500 / len(train)))
            train, validation = hold_out(train, share, seed + 1, self.known)
        return train, validation, test

    def sorted(self) -> "Dataset":
        """The same data in an order that file names, and the form it came in, cannot change."""

        def in_order(split: Split) -> Split:
            return split.subset(np.lexsort((split.labels, split.digests)))

        return replace(
            self,
            train=in_order(self.train),
            test=self.test and in_order(self.test),
            validation=self.validation and in_order(self.validation),
        )


def digest(images: np.ndarray) -> np.ndarray:
    return np.fromiter(map(checksum, images), np.uint32, len(images))


def hold_out(split: Split, share: float, seed: int, avoid: ArrayLike = ()) -> tuple[Split, Split]:
    """Cuts `share` of each class off. Identical images stay together, and each class keeps one."""
    share = min(share, MAX_HELD_OUT / len(split))
    digests, first, group = np.unique(split.digests, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(first))
    labels = split.labels[first[shuffled]]
    by_class = shuffled[np.lexsort((np.isin(digests[shuffled], avoid), labels))]
    sizes = np.bincount(labels)
    # Rounding the running total keeps the whole exact.
    quotas = np.diff(np.round(np.cumsum(sizes) * share), prepend=0)
    quotas = np.minimum(np.maximum(quotas, 1), sizes - 1)
    rank = np.arange(len(first)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = np.isin(group, by_class[rank < np.repeat(quotas, sizes)])
    if not held.any():
        raise DataError(
            "There are too few different images to hold some out for validation and testing. "
            "Give each class at least three."
        )
    return split.subset(np.flatnonzero(~held)), split.subset(np.flatnonzero(held))


def checked_split(
    images: np.ndarray, labels: np.ndarray, frame: Frame, classes: int, origin: str
) -> Split:
    """A split of a standard data set, or an error that names `origin` and what is wrong."""
    if images.shape[1:] not in (frame.shape, frame.shape[:2]) or images.dtype != np.uint8:
        raise DataError(
            f"{origin} holds {images.dtype} images of shape {images.shape[1:]}, but this data "
            f"set's are uint8 and {frame.shape}. For other images, use --dataset=images."
        )
    if labels.shape != (len(images),) or not len(images):
        raise DataError(f"{origin} has {len(images):,} images and {labels.size:,} labels.")
    wrong = np.flatnonzero(~np.isin(labels, np.arange(classes)))
    if wrong.size:
        raise DataError(
            f"{origin}: example {wrong[0]:,} has the label {labels[wrong[0]]}, "
            f"which is out of the range 0 to {classes - 1}."
        )
    return Split.of(images, labels)

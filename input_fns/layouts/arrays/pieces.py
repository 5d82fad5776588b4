"""From arrays of images and of labels, in whatever file they came, to a `Listing`."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from input_fns import DataError
from input_fns.layouts.arrays.stack import Stack
from input_fns.layouts.listing import Listing, clean, joined

MIN_FLAT_PIXELS = 36


@dataclass(frozen=True, eq=False)
class Piece:
    origin: str  # for messages
    split: str
    images: np.ndarray
    labels: list[str]
    groups: list[str] | None = None


def listing_of(pieces: list[Piece], place: Path, layout: str, sources: list[Path]) -> Listing:
    listing, parts = Listing(place, layout, sources=sources), []
    for piece in pieces:
        parts.append(as_images(piece.images, piece.origin))
        count = len(parts[-1])
        if len(piece.labels) != count:
            raise DataError(
                f"{piece.origin} has {count:,} images, for {len(piece.labels):,} labels."
            )
        if piece.groups is not None and len(piece.groups) != count:
            raise DataError(f"{piece.origin} needs one group for each of its {count:,} images.")
        listing.labels += piece.labels
        listing.splits += [piece.split] * count
        listing.groups += piece.groups or [""] * count
    if len({part.shape[1:] for part in parts}) > 1:
        raise DataError(f"The arrays of {place} hold images of different shapes.")
    listing.arrays = Stack(parts)
    return listing


def as_images(images: np.ndarray, origin: str) -> np.ndarray:
    """A view of shape [n, height, width, channels]."""
    is_numeric = images.dtype.kind in "buif" and images.size > 0
    if is_numeric and images.ndim == 2 and is_flat_image(images.shape[1]):
        images = _unflattened(images)
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim == 4 and images.shape[3] > 4 and images.shape[1] in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if not is_numeric or images.ndim != 4 or images.shape[3] > 4:
        raise DataError(
            f"{origin} is {images.dtype} of shape {images.shape}. Images must be numbers of shape "
            "[n, height, width] or [n, height, width, channels]."
        )
    return images


def is_flat_image(pixels: int) -> bool:
    """Whether so many numbers make a square, in grey or in colour."""
    squares = (channels * math.isqrt(pixels // channels) ** 2 for channels in (1, 3))
    return pixels >= MIN_FLAT_PIXELS and pixels in squares


def names_of(labels: np.ndarray, classes: np.ndarray | None, origin: str) -> list[str]:
    """From whole numbers, names, or a row of flags for each image."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim == 2 and labels.dtype.kind in "buif" and np.isin(labels, (0, 1)).all():
        names = np.array(names_of(np.arange(labels.shape[1]), classes, origin))
        rows, row_of = np.unique(labels.astype(bool), axis=0, return_inverse=True)
        texts = [joined(names[row].tolist()) for row in rows]
        return [texts[row] for row in row_of.tolist()]
    is_text = labels.dtype.kind in "SU"
    if labels.ndim != 1 or not (
        is_text or (labels.dtype.kind in "buif" and not (labels % 1).any())
    ):
        raise DataError(f"{origin} must hold a whole number, a name or a row of 0 and 1 an image.")
    if not is_text:
        labels = labels.astype(np.int64)
        if classes is not None:
            if labels.min() < 0 or labels.max() >= len(classes):
                raise DataError(f"{origin} has a label out of the range 0 to {len(classes) - 1}.")
            labels = classes[labels]
    text = np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    return [clean(str(name)) for name in text.tolist()]


def upright(images: np.ndarray, path: Path) -> np.ndarray:
    """EMNIST stores its images column by column."""
    is_emnist = path.name.lower().startswith("emnist")
    return as_images(images, str(path)).swapaxes(1, 2) if is_emnist else images


def with_mapped_names(labels: list[str], mapping: Path) -> list[str]:
    """EMNIST's mapping.txt has a line for each label, with the code of its character."""
    if not mapping.is_file():
        return labels
    try:
        table = np.loadtxt(mapping, np.int64, usecols=(0, 1), ndmin=2).tolist()
        character_of = {str(label): chr(code) for label, code in table}
    except ValueError as error:
        raise DataError(f"{mapping} must hold a label and a character code a line.") from error
    return [character_of.get(label, label) for label in labels]


def _unflattened(rows: np.ndarray) -> np.ndarray:
    """Colour comes pixel by pixel or plane by plane. The right way gives smoother pictures."""
    side = math.isqrt(rows.shape[1])
    if side * side == rows.shape[1]:
        return rows.reshape(-1, side, side)
    side = math.isqrt(rows.shape[1] // 3)
    ways = rows.reshape(-1, side, side, 3), rows.reshape(-1, 3, side, side).transpose(0, 2, 3, 1)
    return min(ways, key=lambda way: abs(np.diff(way[:64].astype(np.float32), axis=1)).mean())

"""Looks at a sample of the training images, for a first idea of the frame that suits them."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from PIL import Image

from input_fns import DataError
from input_fns.layouts.listing import Listing
from input_fns.pixels.decode import (
    Picture,
    Unreadable,
    from_array,
    opened,
    read_picture,
    refuse_unless_damaged,
)
from input_fns.pixels.facts import FACTS, fit_and_note, frame_that_suits
from input_fns.pixels.fit import border
from input_fns.pixels.frame import Frame
from input_fns.pixels.scale import Scale
from tensorflow_setup import CORES

SAMPLE_SIZE, MAX_SAMPLE, MAX_FILES_TO_SORT = 64, 1000, 50_000
THUMBNAIL = 32
LARGE_SIDE = 256  # a larger JPEG is decoded smaller, and so counts as about twice this


@dataclass(frozen=True)
class Survey:
    count: int  # of training images
    frame: Frame  # of the typical size. Decoding every image can still change channels and scales

    @property
    def drawings(self) -> bool:
        return self.frame.fit == "drawing"


def survey(listing: Listing) -> Survey:
    training = np.flatnonzero(np.array(listing.splits) == "train")
    training = training if training.size else np.arange(len(listing.labels))
    if listing.paths and len(training) <= MAX_FILES_TO_SORT:
        # By size, so that the names of the files and the order of a table's rows change nothing.
        training = training[
            np.argsort([_size(listing.paths[row]) for row in training], kind="stable")
        ]
    rows = training[_sample(np.array(listing.labels)[training])][:MAX_SAMPLE].tolist()
    frame = _look(listing, rows, ())
    if frame.scales:  # the tones have to be judged again, on the set's own scale
        frame = _look(listing, rows, frame.scales)
    return Survey(len(training), frame)


def _look(listing: Listing, rows: list[int], scales: tuple[Scale, ...]) -> Frame:
    def glance(row: int) -> tuple[tuple[int, int], bool, tuple] | None:
        with contextlib.suppress(Unreadable):
            picture = _open(listing, row, scales)
            _, facts = fit_and_note(picture, Frame(1, 1, 1, "whole"))
            return picture.image.size, _is_drawing(picture.image), facts
        return None

    with ThreadPoolExecutor(CORES) as pool:
        glances = list(filter(None, pool.map(glance, rows)))
    if not glances:
        raise DataError(f"Found no readable images in {listing.place}, such as {listing.paths[0]}.")
    sizes, drawings, facts = zip(*glances, strict=True)
    widths, heights = np.array(sizes).T
    # By a mean of logarithms, upright and level photographs in equal numbers make a square.
    side = float(np.median(np.sqrt(widths * heights)))
    ratio = float(np.exp(np.log(widths / heights).mean() / 2))
    height, width = max(1, round(side / ratio)), max(1, round(side * ratio))
    frame = Frame(height, width, 1, "drawing" if np.mean(drawings) >= 0.5 else "whole")
    return frame_that_suits(frame, np.array(list(facts), FACTS))


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def _sample(names: np.ndarray) -> np.ndarray:
    """Positions from every class, evenly spaced."""
    _, labels, counts = np.unique(names, return_inverse=True, return_counts=True)
    each = -(-SAMPLE_SIZE // len(counts))
    starts = np.cumsum(counts) - counts
    picks = starts[:, None] + (2 * np.arange(each) + 1) * counts[:, None] // (2 * each)
    return np.argsort(labels, kind="stable")[np.unique(picks)]


def _open(listing: Listing, row: int, scales: tuple[Scale, ...]) -> Picture:
    if listing.arrays is not None:
        return from_array(listing.arrays[np.array([row])][0], scales)
    try:
        with opened(listing.paths[row]) as stream:
            return read_picture(stream, LARGE_SIDE // 2 + 16, scales)
    except Unreadable as failure:
        refuse_unless_damaged(listing.paths[row], failure)
        raise


def _is_drawing(image: Image.Image) -> bool:
    """Drawings have few tones. So do, for our purposes, small objects on a blank ground.

    Tones are counted over the image's own range: a lake seen from above is flat, but no drawing.
    """
    thumbnail = image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.NEAREST).convert("L")
    grey = np.asarray(thumbnail, np.float32)
    contrast = float(np.ptp(grey))
    grey = (grey - grey.min()) * (255 / max(contrast, 1))
    tones = np.sort(np.bincount((grey // 8).astype(int).ravel(), minlength=32))
    edge = border(grey)
    blank_ground = np.mean(abs(edge - np.median(edge)) <= 4) > 0.6
    few_tones = tones[-3:].sum() > 0.75 * grey.size
    return bool(contrast > 32 and (few_tones or (max(image.size) <= 64 and blank_ground)))

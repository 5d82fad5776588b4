"""Looks at a sample of the images, to choose defaults that suit them."""

import contextlib
from dataclasses import dataclass

import numpy as np
from PIL import Image

from input_fns import DataError
from input_fns.data import Frame
from input_fns.decode import Unreadable, border, open_image, refuse_unless_damaged, to_image
from input_fns.own.listing import Listing

SAMPLE_SIZE = 64
MIN_SIDE = 16
THUMBNAIL = 32


@dataclass(frozen=True)
class Survey:
    count: int
    height: int  # medians; large JPEG files count as somewhat smaller than they are
    width: int
    colour: bool
    photos: bool

    def frame(self, largest: int, size: int | None = None) -> Frame:
        """A frame whose longer side is `size`, or else the images' own up to `largest`."""
        channels = 3 if self.colour else 1
        own = min(self.height, self.width) if self.photos else max(self.height, self.width)
        side = size or max(MIN_SIDE, min(own, largest))
        if self.photos:
            return Frame(side, side, channels, "photo")
        height, width = (
            max(min(side, MIN_SIDE), round(s * side / own)) for s in (self.height, self.width)
        )
        return Frame(height, width, channels, "drawing")


def survey(listing: Listing) -> Survey:
    sizes, thumbnails = [], []
    for row in _sample(listing):
        with contextlib.suppress(Unreadable):
            image = _open(listing, row)
            sizes.append((image.height, image.width))
            small = image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.NEAREST)
            thumbnails.append(np.asarray(small.convert("RGB"), np.int16))
    if not thumbnails:
        raise DataError(f"Found no readable images in {listing.place}, such as {listing.paths[0]}.")
    height, width = np.median(sizes, axis=0).astype(int).tolist()
    colour = any(np.ptp(pixels, axis=2).max() > 8 for pixels in thumbnails)
    small = max(height, width) <= 64
    drawings = np.mean([_is_drawing(pixels.mean(2), small) for pixels in thumbnails])
    return Survey(len(listing.labels), height, width, colour, photos=bool(drawings < 0.5))


def _sample(listing: Listing) -> list[int]:
    """Rows from every class, evenly spaced."""
    _, labels, counts = np.unique(listing.labels, return_inverse=True, return_counts=True)
    each = -(-SAMPLE_SIZE // len(counts))
    starts = np.cumsum(counts) - counts
    picks = starts[:, None] + (np.arange(each) / each * counts[:, None]).astype(int)
    return np.argsort(labels, kind="stable")[np.unique(picks)].tolist()


def _open(listing: Listing, row: int) -> Image.Image:
    if listing.arrays is not None:
        return to_image(listing.arrays[row])
    try:
        return open_image(listing.paths[row], 144)
    except Unreadable as failure:
        refuse_unless_damaged(listing.paths[row], failure)
        raise


def _is_drawing(grey: np.ndarray, small: bool) -> bool:
    """Drawings have few tones. So do, for our purposes, small objects on a blank ground."""
    tones = np.sort(np.bincount((grey // 8).astype(int).ravel(), minlength=32))
    edge = border(grey)
    blank_ground = np.mean(abs(edge - np.median(edge)) <= 4) > 0.6
    return bool(tones[-3:].sum() > 0.75 * grey.size or (small and blank_ground))

"""All the images of a listing at a frame's size: files through the cache, and arrays in memory."""

import math
import os
from dataclasses import dataclass

import numpy as np

from input_fns.cache.rows import CachedRows, key_of
from input_fns.data import Store, digest
from input_fns.layouts.arrays.stack import Stack
from input_fns.layouts.listing import Listing
from input_fns.pixels.decode import Unreadable, from_array
from input_fns.pixels.decode_many import decode_many
from input_fns.pixels.facts import FACTS, fit_and_note
from input_fns.pixels.fit import fit
from input_fns.pixels.frame import Frame
from input_fns.progress import progress

DECODER_VERSION = 4  # raise it when `decode` starts to give other pixels
BYTES_A_BATCH, MAX_BYTES_KEPT = 2**22, 2**29


@dataclass(frozen=True, eq=False)
class Decoded:
    store: Store
    facts: np.ndarray  # for each row
    failures: dict[int, Unreadable]  # these rows must not be read


def decode_listing(listing: Listing, frame: Frame) -> Decoded:
    if listing.arrays is None:
        return _decode_files(listing, frame)
    return _fit_arrays(listing.arrays, frame)


def _decode_files(listing: Listing, frame: Frame) -> Decoded:
    """Decodes only what the cache lacks. A failure is never remembered."""
    stamps = np.fromiter(map(_stamp, listing.paths), np.uint64, len(listing.paths))
    name, recipe = f"{listing.place.name}-{frame}", f"{DECODER_VERSION} {frame!r}"
    store = CachedRows("images", name, recipe, stamps, frame.shape, np.uint8, FACTS)
    failures: dict[int, Unreadable] = {}
    missing, done = store.missing(), 0
    with (
        decode_many([listing.paths[row] for row in missing], frame) as chunks,
        store.adding() as add,
        progress("Decoding", len(missing)) as advance,
    ):
        for chunk in chunks:
            rows = missing[done : done + len(chunk.images)]
            read = np.delete(np.arange(len(rows)), list(chunk.failures))
            add(rows[read], chunk.images[read], chunk.facts[read])
            failures |= {int(rows[position]): why for position, why in chunk.failures.items()}
            done += len(rows)
            advance(len(rows))
    return Decoded(store, store.notes, failures)


def _stamp(path: str) -> int:
    """A number that changes whenever the file may have."""
    try:
        status = os.stat(path)
    except OSError:  # decoding reports it
        return 0
    state = f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return key_of(os.fsencode(state))


def _fit_arrays(arrays: Stack, frame: Frame) -> Decoded:
    """A batch at a time, since they may be mapped from a file that is larger than memory."""
    facts, row_bytes = np.zeros(len(arrays), FACTS), math.prod(frame.shape)
    ready = arrays.dtype == np.uint8 and arrays.shape[1:] == frame.shape
    ready = ready and frame.fit not in ("digit", "garment")
    given_bytes = math.prod(arrays.shape[1:]) * arrays.dtype.itemsize
    keeps = not ready and row_bytes <= given_bytes and row_bytes * len(arrays) <= MAX_BYTES_KEPT
    kept = np.empty((len(arrays) if keeps else 0, *frame.shape), np.uint8)
    size = max(1, BYTES_A_BATCH // given_bytes)
    with progress("Reading", len(arrays)) as advance:
        for rows in np.split(np.arange(len(arrays)), range(size, len(arrays), size)):
            batch = arrays[rows]
            if ready:
                facts["digest"][rows], facts["depth"][rows] = digest(batch), -1
            else:
                for row, values in zip(rows, batch, strict=True):
                    pixels, facts[row] = fit_and_note(from_array(values, frame.scales), frame)
                    if keeps:
                        kept[row] = pixels
            facts["content"][rows] = [key_of(values.tobytes()) for values in batch]
            advance(len(rows))
    return Decoded(arrays if ready else kept if keeps else _Resized(arrays, frame), facts, {})


@dataclass(frozen=True, eq=False)
class _Resized:
    """Arrays that are resized as they are read, since the result may not fit in memory."""

    arrays: Stack
    frame: Frame

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.arrays), *self.frame.shape

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        pictures = (from_array(values, self.frame.scales) for values in self.arrays[rows])
        return np.stack([fit(picture.image, self.frame) for picture in pictures])

"""Finds segmentation masks among photographs.

A family of files is suspected by its names, and convicted by its pixels: its members have a few
flat tones, and the photographs that they are named after do not.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from input_fns.layouts.listing import Listing
from input_fns.layouts.tree import may_be_an_image
from input_fns.pixels.decode import Unreadable, opened, read_picture

USUAL_WORDS = r"masks?|seg(mentations?|mented)?|gt|ground.?truth|labels?|annotations?|trimaps?"
NAMES_TO_SAMPLE, FILES_TO_OPEN = 300, 5
TONES, FLAT_SHARE = 6, 0.9


def set_masks_aside(listing: Listing) -> None:
    start = len(str(listing.place))
    for family in _suspects(listing.paths, start):
        rows = listing.rows_in_use()
        members = [row for row in rows if family.search(listing.paths[row], start)]
        others = [listing.paths[row] for row in sorted(set(rows).difference(members))]
        pictures = [row for row in members if may_be_an_image(listing.paths[row])]
        some = [listing.paths[row] for row in _spread(pictures, FILES_TO_OPEN)]
        if some and 2 * sum(_is_a_mask(path, family, others) for path in some) > len(some):
            example = os.path.relpath(some[0], listing.place)
            note = f"Not using {len(members):,} file(s) such as {example}: they are masks."
            listing.set_aside(members, note)


def _suspects(paths: list[str], start: int) -> Iterator[re.Pattern[str]]:
    """Patterns for the usual words, and for whatever is added to another file's name."""
    endings, usual = set(), re.compile(rf"(?i)(?<![a-z])({USUAL_WORDS})(?![a-z])")
    rows = _spread(range(len(paths)), NAMES_TO_SAMPLE)
    for row in rows:
        stem = os.path.splitext(paths[row])[0]
        for neighbour in paths[max(row - 2, 0) : row + 3]:
            added = neighbour[len(stem) :]
            if neighbour != paths[row] and neighbour.startswith(stem) and len(added) < 30:
                endings.add(added)
    if any(usual.search(paths[row], start) for row in rows):
        yield usual
    for ending in sorted(ending for ending in endings if not re.search(r"[\d/\\]", ending)):
        yield re.compile(f"{re.escape(ending)}$")


def _is_a_mask(path: str, family: re.Pattern[str], others: list[str]) -> bool:
    core = os.path.splitext(family.sub("", os.path.basename(path)))[0].strip("_-. ")
    core = re.split(r"__|--", core)[0]  # X_mask_1 is a second mask of X
    original = next((other for other in others if core in os.path.basename(other)), None)
    return original is not None and _is_flat(path) and not _is_flat(original)


def _is_flat(path: str) -> bool:
    with contextlib.suppress(Unreadable), opened(path) as stream:
        image = read_picture(stream, 64).image.resize((64, 64), Image.Resampling.NEAREST)
        counts = np.bincount(np.asarray(image.convert("L")).ravel() // 4)
        return bool(np.sort(counts)[-TONES:].sum() >= FLAT_SHARE * counts.sum())
    return False


def _spread(rows: Sequence[int], count: int) -> Sequence[int]:
    """The stride is odd, since a photograph and its mask take turns."""
    return rows[:: len(rows) // count | 1]

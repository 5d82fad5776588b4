"""Works out which of the user's images belong together, and which the weights have seen."""

from dataclasses import dataclass

import numpy as np

from input_fns.data import Dataset, Part
from input_fns.labels import UNKNOWN_CLASS, kinds_of, texts_of
from input_fns.layouts.listing import natural_order
from input_fns.progress import progress
from input_fns.splits.alignment import SIDE, thumbnails
from input_fns.splits.copies import join_copies
from input_fns.splits.groups import Groups
from input_fns.splits.scenes import join_scenes, palettes
from input_fns.splits.seen import Seen

BYTES_A_BATCH = 2**21
# For more images, and smaller ones, a thorough search would take as long as training.
THOROUGH_UP_TO, SMALL_SIDE = 30_000, 64


@dataclass(frozen=True, eq=False)
class Kinship:
    """One entry an image, but for the thumbnails, which go by the rows of the store."""

    copies: np.ndarray  # the same number for copies, and for the images of a group that was named
    scenes: np.ndarray  # the same, with the frames of one scene joined too
    seen: np.ndarray  # the weights have trained on it, or on a copy
    contradictions: list[np.ndarray]  # the positions of identical images under several labels
    thumbnails: np.ndarray


def find_kinship(dataset: Dataset, seen: Seen) -> Kinship:
    images, count = dataset.images, len(dataset.images)
    small, colours = _look_at(dataset)
    kinds = kinds_of(images.labels)
    numbers = dict(zip(texts_of(images.labels, dataset.classes), kinds.tolist(), strict=True))
    earlier_labels = [numbers.get(name, UNKNOWN_CLASS) for name in seen.thumbnail_classes.tolist()]
    labels = np.concatenate([kinds, earlier_labels]).astype(np.int64)

    groups = Groups(len(labels))  # the images, and after them those that were seen earlier
    identical = _identical(dataset, kinds)
    groups.join_equal(identical, np.arange(count))
    distinct = np.sort(np.unique(identical, return_index=True)[1])
    among = np.concatenate([distinct, count + np.flatnonzero(labels[count:] != UNKNOWN_CLASS)])
    with progress("Looking for copies", len(among)) as advance:
        everything = np.concatenate([small, seen.thumbnails]) if seen.thumbnails.size else small
        thorough = len(among) <= THOROUGH_UP_TO or max(dataset.frame.shape) > SMALL_SIDE
        join_copies(everything, labels, among, groups, thorough, advance)
    leaders = groups.leaders()
    known = np.concatenate([leaders[:count][seen.among(dataset)], leaders[count:]])
    was_seen = np.isin(leaders[:count], known)

    if dataset.named_groups is not None:
        names = dataset.named_groups[images.rows]
        groups.join_equal(names[names != ""], np.flatnonzero(names != ""))
    copies = groups.leaders(range(count))
    if dataset.named_groups is None:  # else the owner has said what belongs together
        runs = kinds * len(Part) + dataset.parts
        join_scenes(colours, runs, _by_name(dataset, runs), groups)

    by_row = np.zeros((images.store.shape[0], SIDE, SIDE), np.uint8)
    by_row[images.rows] = small
    contradictions = _contradictions(identical, kinds)
    return Kinship(copies, groups.leaders(range(count)), was_seen, contradictions, by_row)


def _look_at(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    images, small, colours = dataset.images, [], []
    with progress("Comparing", len(images)) as advance:
        for positions in images.batches(max(1, BYTES_A_BATCH // int(np.prod(images.row_shape)))):
            pixels = images.take(positions)
            small.append(thumbnails(pixels))
            colours.append(palettes(pixels))
            advance(len(positions))
    return np.concatenate(small), np.concatenate(colours)


def _identical(dataset: Dataset, kinds: np.ndarray) -> np.ndarray:
    """For each image, the first with the same pixels. In a large set, checksums can coincide."""
    images = dataset.images
    _, first, same_as = np.unique(images.digests, return_index=True, return_inverse=True)
    identical = first[same_as]
    for position in np.flatnonzero(kinds != kinds[identical]):
        one, other = images.take(np.array([position, identical[position]]))
        if not np.array_equal(one, other):
            identical[position] = position
    return identical


def _contradictions(identical: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    disputed = np.flatnonzero(np.isin(identical, identical[labels != labels[identical]]))
    disputed = disputed[np.argsort(identical[disputed], kind="stable")]
    ends = np.flatnonzero(np.diff(identical[disputed])) + 1
    return np.split(disputed, ends) if disputed.size else []


def _by_name(dataset: Dataset, runs: np.ndarray) -> np.ndarray:
    """Arrays have no names, so they keep their order."""
    rows = dataset.images.rows
    if files := dataset.files:
        keys = [natural_order(files.paths[row][len(files.folder) :]) for row in rows.tolist()]
        order = np.array(sorted(range(len(rows)), key=keys.__getitem__))
    else:
        order = np.argsort(rows)
    return order[np.argsort(runs[order], kind="stable")]

"""Finds a record's images in the data as it is now, and names what has changed."""

import collections
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from input_fns.data import Dataset, Part
from input_fns.labels import UNKNOWN_CLASS, differ, is_known, texts_of
from input_fns.splits.record import Record, relative_paths

NOT_FOUND = -1


@dataclass(frozen=True)
class Difference:
    part: Part
    text: str  # names the image, and says what became of it


@dataclass(frozen=True, eq=False)
class Match:
    dataset: Dataset  # the recorded images that remain, in their splits, with today's labels
    given_parts: np.ndarray  # the splits that their owner has them in
    added: int
    differences: list[Difference]


def match(record: Record, now: Dataset) -> Match:
    paths = relative_paths(now)
    positions = _positions(record, now, paths)
    found = positions != NOT_FOUND
    labels = np.full_like(record.labels, UNKNOWN_CLASS)
    labels[found] = now.images.labels[positions[found]]
    unclaimed = np.delete(np.arange(len(now.images)), positions[found])
    left_out = ~is_known(now.images.labels) & np.isin(now.images.digests, record.digests)  # copies
    if now.aside is not None:
        left_out |= now.aside[now.images.rows]
    unclaimed = unclaimed[~left_out[unclaimed]]
    new_files = {paths[position] for position in unclaimed} if paths else set()

    differences, rewritten = [], 0
    for entry in np.flatnonzero(differ(labels, record.labels)):
        name = record.paths[entry] if record.paths else f"Image {entry:,} of the record"
        if found[entry]:
            both = np.stack([record.labels[entry], labels[entry]])
            old, new = texts_of(both, now.classes)
            new = f"'{new}'" if is_known(both)[1] else "a class that the run lacks"
            what = f"is relabelled from '{old}' to {new}"
        elif name in new_files:
            what, rewritten = "has changed", rewritten + 1
        else:
            what = "is missing, or cannot be read"
        differences.append(Difference(Part(record.parts[entry]), f"{name} {what}"))

    kept = is_known(labels)
    # The recorded digests decide the augmentation, whatever today's decoder makes of the files.
    images = now.images.subset(positions[kept])
    images = replace(images, digests=record.digests[kept], groups=record.groups[kept])
    remaining = replace(now, images=images, parts=record.parts[kept], test_name=record.test_name)
    remaining = replace(remaining, entries=np.flatnonzero(kept))
    return Match(remaining, now.parts[positions[kept]], len(unclaimed) - rewritten, differences)


def _positions(record: Record, now: Dataset, paths: list[str]) -> np.ndarray:
    """Where each recorded image is now. It is the same image if its file or its pixels are."""
    images = now.images
    same_pixels = np.array_equal(record.digests, images.digests)
    if same_pixels and np.array_equal(record.labels, images.labels) and record.paths == paths:
        return np.arange(len(record))

    texts = np.where(is_known(images.labels), texts_of(images.labels, now.classes), "?")
    columns = {
        "digest": (record.digests.tolist(), images.digests.tolist()),
        "label": (texts_of(record.labels, now.classes).tolist(), texts.tolist()),
    }
    if record.paths and now.files:
        columns["path"] = (record.paths, paths)
    if record.contents.size and now.contents is not None:
        columns["content"] = (record.contents.tolist(), now.contents[images.rows].tolist())
    positions = np.full(len(record), NOT_FOUND)
    surest_first = [
        ("path", "content"),
        ("path", "digest"),  # only its metadata was edited
        ("content", "label"),  # renamed
        ("digest", "label"),  # in another layout
        ("content",),
        ("digest",),
    ]
    for names in surest_first:
        if NOT_FOUND in positions and all(name in columns for name in names):
            recorded = list(zip(*(columns[name][0] for name in names), strict=True))
            current = list(zip(*(columns[name][1] for name in names), strict=True))
            _pair_off(recorded, current, positions)
    return positions


def _pair_off(
    recorded: Sequence[Hashable], current: Sequence[Hashable], positions: np.ndarray
) -> None:
    """Gives each entry that has no position yet a free one with the same key."""
    free = collections.defaultdict(list)
    taken = positions[positions != NOT_FOUND]
    for position in np.delete(np.arange(len(current)), taken)[::-1].tolist():
        free[current[position]].append(position)
    for entry in np.flatnonzero(positions == NOT_FOUND).tolist():
        if candidates := free.get(recorded[entry]):
            positions[entry] = candidates.pop()

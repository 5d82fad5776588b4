"""The user's own images, as a `Dataset`."""

import collections
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from input_fns import DataError
from input_fns.data import Dataset, Files, Part, Split
from input_fns.labels import is_known, numbered
from input_fns.layouts.listing import Listing, Problem, in_words, joined, natural_order, parts_of
from input_fns.pixels.decode import refuse_unless_damaged
from input_fns.pixels.facts import frame_that_suits
from input_fns.pixels.frame import Frame
from input_fns.pixels.store import Decoded, decode_listing

MAX_CLASSES, MAX_LABELS = 5000, 1000  # the second where an image can have several
COPIED_SHARE = 0.8


def load(listing: Listing, frame: Frame, *, adapt: bool = False) -> Dataset:
    """A data set to train on. With no test split, `val` is kept for the final score.

    With `adapt`, the frame's channels and scales are those that all the training images call for.
    """
    limit = MAX_LABELS if listing.multi_label else MAX_CLASSES
    if len(listing.class_names()) > limit:
        raise DataError(f"{listing.place} has over {limit:,} classes, which is the limit.")
    decoded = _decode_strictly(listing, frame)
    readable = _readable(decoded)
    given = np.array(listing.splits)[readable]
    if adapt:
        better = frame_that_suits(frame, decoded.facts[readable[given == "train"]])
        if better != frame:
            return load(listing, better)

    if not listing.multi_label and not listing.typed:
        readable = _without_classes_of_copies(listing, readable, decoded.facts["digest"])
        given = np.array(listing.splits)[readable]
    trained = _classes_among(np.array(listing.labels, object)[readable[given == "train"]])
    if len(trained) < 2:
        found = f"only the class '{trained.pop()}'" if trained else "no training images"
        raise DataError(
            f"{listing.place} has {found}. A classifier needs at least two classes: point "
            "--data_dir at the folder that holds one folder for each."
        )
    names = np.array(_spelled_as(listing, trained), object)[readable]
    used = np.ones(len(readable), bool)
    for part in ("val", "test"):  # such as test/unknown, which holds images without labels
        if part in given and trained.isdisjoint(_classes_among(names[given == part])):
            listing.notes.append(
                f"Not using the {part} split: it has none of the training classes."
            )
            used &= given != part
    classes = tuple(sorted(_classes_among(names[used]), key=natural_order))
    if untrained := sorted(set(classes) - trained):
        listing.notes.append(f"No training images for {', '.join(untrained)}.")
    labels = numbered(names[used].tolist(), classes, listing.multi_label)
    return _dataset(listing, frame, decoded, readable[used], classes, labels).sorted()


def load_as(listing: Listing, frame: Frame, classes: Sequence[str]) -> Dataset:
    """Every readable image, under a trained model's classes. Others are `UNKNOWN_CLASS`."""
    decoded = decode_listing(listing, frame)
    readable = _readable(decoded)
    labels = numbered(_spelled_as(listing, set(classes)), classes, listing.multi_label)[readable]
    return _dataset(listing, frame, decoded, readable, tuple(classes), labels)


def resized(dataset: Dataset, listing: Listing, frame: Frame) -> Dataset:
    """The same images in the same order and splits, in another frame."""
    decoded, rows = _decode_strictly(listing, frame), dataset.images.rows
    if lost := sorted(set(rows.tolist()) & decoded.failures.keys()):
        raise DataError(f"{listing.paths[lost[0]]} changed while it was being read. Try again.")
    images = replace(dataset.images, store=decoded.store, digests=decoded.facts["digest"][rows])
    return replace(dataset, frame=frame, images=images)


def _decode_strictly(listing: Listing, frame: Frame) -> Decoded:
    decoded = decode_listing(listing, frame)
    for row, failure in decoded.failures.items():
        refuse_unless_damaged(listing.paths[row], failure)
    return decoded


def _readable(decoded: Decoded) -> np.ndarray:
    return np.delete(np.arange(len(decoded.facts)), list(decoded.failures))


def _dataset(
    listing: Listing,
    frame: Frame,
    decoded: Decoded,
    rows: np.ndarray,
    classes: tuple[str, ...],
    labels: np.ndarray,
) -> Dataset:
    given = np.array(listing.splits)[rows]
    aside = np.isin(np.arange(len(listing.labels)), list(listing.aside))
    labelled = given[is_known(labels) & ~aside[rows]]
    test_name = "val" if "val" in labelled and "test" not in labelled else "test"
    parts = np.select([given == test_name, given == "train"], [Part.TEST, Part.TRAIN], Part.VAL)
    files = None
    if listing.arrays is None:
        folder = listing.place if listing.place.is_dir() else listing.place.parent
        files = Files(os.path.join(folder, ""), listing.paths)
    digests = decoded.facts["digest"][rows]
    problems = [
        Problem(listing.paths[row], in_words(listing.labels[row]), str(why))
        for row, why in decoded.failures.items()
        if not aside[row]
    ]
    return Dataset(
        classes,
        frame,
        Split(decoded.store, rows, labels, digests, groups=digests),
        parts,
        files,
        aside=aside if listing.aside else None,
        contents=decoded.facts["content"],
        named_groups=np.array(listing.groups) if any(listing.groups) else None,
        test_name=test_name,
        unreadable=(*listing.unreadable, *problems),
    )


def _classes_among(labels: np.ndarray) -> set[str]:
    return {name for label in set(labels.tolist()) for name in parts_of(label)}


def _spelled_as(listing: Listing, known: set[str]) -> list[str]:
    """Lets test/Cat mean train/cat, unless letter case tells two known classes apart."""
    folded = {name.casefold(): name for name in known}
    if len(folded) < len(known):
        return listing.labels
    spelling = {
        label: joined(folded.get(name.casefold(), name) for name in parts_of(label))
        for label in set(listing.labels)
    }
    return [spelling[label] for label in listing.labels]


def _without_classes_of_copies(
    listing: Listing, rows: np.ndarray, digests: np.ndarray
) -> np.ndarray:
    """A folder such as `all` holds the images of several classes, and is none itself."""
    _, same_as, counts = np.unique(digests[rows], return_inverse=True, return_counts=True)
    holders = collections.defaultdict(set)
    for row in rows[counts[same_as] > 1].tolist():
        holders[digests[row]].add(listing.labels[row])
    others = collections.defaultdict(list)  # for each shared image of a class, who else has it
    for row in rows[counts[same_as] > 1].tolist():
        if sharing := holders[digests[row]] - {listing.labels[row]}:
            others[listing.labels[row]].append(sharing)
    sizes, copies = collections.Counter(listing.labels), set()
    for name, sharing_each in others.items():
        wholes = set.intersection(*sharing_each)  # `all`, as `cat` sees it
        if sum(bool(sharing - wholes) for sharing in sharing_each) >= COPIED_SHARE * sizes[name]:
            copies.add(name)
    if len(sizes) - len(copies) < 2:
        return rows
    for name in sorted(copies):
        listing.notes.append(
            f"Not using the {sizes[name]:,} file(s) of '{name}': they are copies of other classes."
        )
    return rows[[listing.labels[row] not in copies for row in rows.tolist()]] if copies else rows

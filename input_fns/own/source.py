"""From a `Listing` to a `Dataset`."""

from collections.abc import Sequence

import numpy as np

from input_fns import DataError
from input_fns.data import Dataset, Frame, Split, Store, digest
from input_fns.decode import fit, to_image
from input_fns.own.cache import decoded
from input_fns.own.listing import Listing, natural_order

MAX_CLASSES = 5000


def load(listing: Listing, frame: Frame) -> Dataset:
    """A data set to train on. With no test split, `val` is kept for the final score."""
    if len(set(listing.labels)) > MAX_CLASSES:
        raise DataError(f"{listing.place} has over {MAX_CLASSES:,} classes, which is the limit.")
    images, unreadable = _decode(listing, frame)
    labels, parts = np.array(listing.labels)[images.rows], np.array(listing.splits)[images.rows]
    trained = set(labels[parts == "train"].tolist())
    if len(trained) < 2:
        found = f"only the class '{trained.pop()}'" if trained else "no training images"
        raise DataError(
            f"{listing.place} has {found}. A classifier needs at least two classes: point "
            "--data_dir at the folder that holds one folder for each."
        )
    names = _spelled_as(labels.tolist(), trained)
    for part in ("val", "test"):  # such as test/unknown, which holds images without labels
        inside = parts == part
        if inside.any() and trained.isdisjoint(np.array(names)[inside].tolist()):
            listing.notes.append(
                f"Not using the {part} split: it has none of the training classes."
            )
            images, parts = images.subset(np.flatnonzero(~inside)), parts[~inside]
            names = np.array(names)[~inside].tolist()
    classes = tuple(sorted(set(names), key=natural_order))
    if untrained := sorted(set(classes) - trained):
        listing.notes.append(f"No training images for {', '.join(untrained)}.")
    everything = _labelled(images, names, classes)
    train, val, test = (
        everything.subset(np.flatnonzero(parts == part)) for part in ("train", "val", "test")
    )
    return Dataset(
        classes,
        frame,
        train,
        test=test or val or None,
        validation=val if val and test else None,
        test_name="val" if val and not test else "test",
        unreadable=unreadable,
        names=tuple(listing.paths),
    ).sorted()


def load_for_scoring(listing: Listing, frame: Frame, classes: Sequence[str]) -> Dataset:
    """One split, as `train`, under a model's classes: `test`, or else `val`, or else everything."""
    images, unreadable = _decode(listing, frame)
    known = set(classes)
    names = _spelled_as(listing.labels, known)
    labelled = {part for part, name in zip(listing.splits, names, strict=True) if name in known}
    part = next((part for part in ("test", "val") if part in (labelled or listing.splits)), "train")
    images = images.subset(np.flatnonzero(np.array(listing.splits)[images.rows] == part))
    if not images:
        raise DataError(f"Found no readable images in {listing.place}.")
    names = [names[row] for row in images.rows]
    if unknown := sorted(set(names) - known):
        raise DataError(
            f"{listing.place} has classes that the model does not know: {', '.join(unknown[:10])}. "
            f"It knows {', '.join(classes[:20])}{', ...' * (len(classes) > 20)}."
        )
    split = _labelled(images, names, classes)
    return Dataset(
        tuple(classes),
        frame,
        split,
        test_name="all" if part == "train" else part,
        unreadable=unreadable,
        names=tuple(listing.paths),
    )


def _decode(listing: Listing, frame: Frame) -> tuple[Split, tuple[str, ...]]:
    """The readable images, as yet without labels, and what is wrong with the others."""
    store: Store
    if listing.arrays is None:
        store, digests, failures = decoded(listing.place, listing.paths, frame)
    else:
        images = listing.arrays
        if images.shape[1:] != frame.shape or frame.fit in ("digit", "garment"):
            images = np.stack([fit(to_image(image), frame) for image in images])
        store, digests, failures = images, digest(np.ascontiguousarray(images)), {}
    rows = np.delete(np.arange(len(digests)), list(failures))
    problems = [f"{listing.paths[row]}: {reason}" for row, reason in failures.items()]
    return Split(store, rows, np.zeros_like(rows), digests[rows]), (*listing.unreadable, *problems)


def _spelled_as(names: list[str], known: set[str]) -> list[str]:
    """Lets test/Cat mean train/cat, unless letter case tells two known classes apart."""
    folded = {name.casefold(): name for name in known}
    if len(folded) < len(known):
        return names
    return [name if name in known else folded.get(name.casefold(), name) for name in names]


def _labelled(images: Split, names: list[str], classes: Sequence[str]) -> Split:
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[name] for name in names], np.int64)
    return Split(images.store, images.rows, labels, images.digests)

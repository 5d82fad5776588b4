"""Cuts the user's images so that nothing which the weights see, nor a copy of it, is scored."""

from dataclasses import replace

import numpy as np

from input_fns import DataError
from input_fns.data import Dataset, Part, Split
from input_fns.labels import present
from input_fns.splits.cut import cut
from input_fns.splits.kinship import Kinship
from input_fns.splits.seen import Seen

MAX_NAMED = 10
CHANCE_MATCHES = 0.005  # the checksums of different images can be equal


def honest_cut(
    dataset: Dataset, kinship: Kinship, validation_share: float, seed: int
) -> tuple[Dataset, list[str]]:
    """The data set with its groups and all its parts, and what the user should know of them."""
    parts, notes = dataset.parts.copy(), []

    def leave_out(chosen: np.ndarray, reason: str) -> None:
        if chosen.any():
            parts[chosen] = Part.UNUSED
            notes.append(f"Leaving out {chosen.sum():,} {reason}.")

    def repeat(part: Part, other: Part) -> np.ndarray:
        return (parts == part) & np.isin(kinship.copies, kinship.copies[parts == other])

    leave_out(*_contradictions(dataset, kinship))
    akin = "repeat, or share a group with," if dataset.named_groups is not None else "repeat"
    leave_out(repeat(Part.TRAIN, Part.TEST), f"training image(s) that {akin} test images")
    leave_out(repeat(Part.VAL, Part.TEST), f"validation image(s) that {akin} test images")
    leave_out(repeat(Part.VAL, Part.TRAIN), f"validation image(s) that {akin} training images")
    _require_training_images(dataset, parts, notes)

    seen = np.isin(kinship.scenes, kinship.scenes[kinship.seen])
    test_was_given = Part.TEST in parts
    dataset = replace(dataset, parts=parts, images=_with_groups(dataset, kinship))
    parts = cut(dataset, validation_share, seed, seen).parts
    if test_was_given:
        leave_out(kinship.seen & (parts == Part.TEST), "test image(s) that the weights have seen")
    elif (known := seen & (parts == Part.TEST)).any():
        parts[known] = Part.TRAIN
        notes.append(
            f"The weights have seen most of these images, so only {np.sum(parts == Part.TEST):,} "
            "are left to score."
        )
    return replace(dataset, parts=parts), notes


def scorable(dataset: Dataset, kinship: Kinship) -> tuple[Dataset, list[str]]:
    """Of images that are all to be scored, marks those that the weights have seen as unused."""
    disputed, reason = _contradictions(dataset, kinship)
    notes = [f"Leaving out {disputed.sum():,} {reason}."] if disputed.any() else []
    if kinship.seen.any():
        notes.append(
            f"The model was trained on {kinship.seen.sum():,} of these {len(kinship.seen):,} "
            "images, or on copies of them. They are not scored."
        )
    parts = np.where(kinship.seen, Part.UNUSED, dataset.parts)
    dataset = replace(dataset, parts=parts, images=_with_groups(dataset, kinship))
    return dataset.subset(np.flatnonzero(kinship.seen | ~disputed)), notes


def without_seen_tests(published: Dataset, seen: Seen) -> Dataset:
    """A published test split stays whole, unless the weights have trained on it in folds."""
    known = seen.among(published) & (published.parts == Part.TEST)
    if known.sum() <= CHANCE_MATCHES * np.sum(published.parts == Part.TEST):
        return published
    return replace(published, parts=np.where(known, Part.UNUSED, published.parts))


def describe_groups(dataset: Dataset) -> str | None:
    _, sizes = np.unique(dataset.images.groups, return_counts=True)
    if sizes.max() == 1:
        return None
    why = "copies or frames of one scene" if dataset.named_groups is None else "named, or copies"
    together, groups = sizes[sizes > 1].sum(), np.sum(sizes > 1)
    return f"Keeping {together:,} images together in {groups:,} group(s): {why}."


def _contradictions(dataset: Dataset, kinship: Kinship) -> tuple[np.ndarray, str]:
    disputed = np.zeros(len(dataset.parts), bool)
    for same in kinship.contradictions:
        disputed[same] = True
    named = [
        " = ".join(map(dataset.name_of, same[:4])) for same in kinship.contradictions[:MAX_NAMED]
    ]
    named += ["..."] if len(kinship.contradictions) > MAX_NAMED else []
    return disputed, f"identical images that have different labels: {'; '.join(named)}"


def _with_groups(dataset: Dataset, kinship: Kinship) -> Split:
    """A group goes by its least digest, which the order of the files cannot change."""
    least = np.full(kinship.scenes.max() + 1, 2**32 - 1, np.uint32)
    np.minimum.at(least, kinship.scenes, dataset.images.digests)
    return replace(dataset.images, groups=least[kinship.scenes])


def _require_training_images(dataset: Dataset, parts: np.ndarray, notes: list[str]) -> None:
    labels = dataset.images.labels
    emptied = np.setdiff1d(
        present(labels[dataset.parts == Part.TRAIN]), present(labels[parts == Part.TRAIN])
    )
    if emptied.size:
        raise DataError(
            f"No training images are left for '{dataset.classes[emptied[0]]}'. {' '.join(notes)} "
            "Mend the labels or the splits, or point --data_dir at the training images alone."
        )

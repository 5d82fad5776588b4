"""Labels as arrays: a class's number for each image or, with several labels, a row of 0 and 1."""

from collections.abc import Sequence

import numpy as np

from input_fns.layouts.listing import parts_of

UNKNOWN_CLASS = -1  # where a trained model lacks an image's class. It fills the whole row
MIN_STRATUM = 20


def numbered(names: list[str], classes: Sequence[str], multi_label: bool) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(classes)}
    if not multi_label:
        return np.array([numbers.get(name, UNKNOWN_CLASS) for name in names], np.int64)
    kinds = {name: kind for kind, name in enumerate(dict.fromkeys(names))}
    rows = np.zeros((len(kinds), len(classes)), np.int8)
    for name, kind in kinds.items():
        if all(part in numbers for part in parts_of(name)):
            rows[kind, [numbers[part] for part in parts_of(name)]] = 1
        else:
            rows[kind] = UNKNOWN_CLASS
    return rows[[kinds[name] for name in names]]


def is_known(labels: np.ndarray) -> np.ndarray:
    return (labels if labels.ndim == 1 else labels[:, 0]) != UNKNOWN_CLASS


def differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return one != other if one.ndim == 1 else (one != other).any(axis=1)


def has_class(labels: np.ndarray, number: int) -> np.ndarray:
    return labels == number if labels.ndim == 1 else labels[:, number] == 1


def present(labels: np.ndarray) -> np.ndarray:
    """The classes that any of these images has."""
    return np.unique(labels) if labels.ndim == 1 else np.flatnonzero(labels.any(axis=0))


def kinds_of(labels: np.ndarray) -> np.ndarray:
    """A number for each image, which is the same where all the labels are."""
    if labels.ndim == 1:
        return labels
    packed = np.packbits(np.column_stack([labels > 0, ~is_known(labels)]), axis=1)
    return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]


def strata_of(labels: np.ndarray) -> np.ndarray:
    """What a cut keeps in proportion. Rare combinations go together, by their rarest label."""
    kinds = kinds_of(labels)
    if labels.ndim == 1 or not len(labels):
        return kinds
    rarest_first = np.argsort(labels.sum(axis=0), kind="stable")
    pooled = kinds.max() + 1 + labels[:, rarest_first].argmax(axis=1)
    strata = np.where(np.bincount(kinds)[kinds] < MIN_STRATUM, pooled, kinds)
    return np.unique(strata, return_inverse=True)[1]


def texts_of(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Each image's label in words. Several have semicolons between them."""
    if labels.ndim == 1:
        return np.array(classes, object)[labels]
    _, first, kinds = np.unique(kinds_of(labels), return_index=True, return_inverse=True)
    texts = [";".join(classes[n] for n in np.flatnonzero(row > 0)) for row in labels[first]]
    return np.array(texts, object)[kinds]

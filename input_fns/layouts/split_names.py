"""Tells which split a name stands for, and which folders are the splits of a data set."""

import re
from collections.abc import Collection

from input_fns import DataError
from input_fns.layouts.tree import Folder, Tree

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "eval": "val",
    "test": "test",
    "testing": "test",
    "t10k": "test",
}
FILLER = {"set", "sets", "data", "dataset", "split", "image", "images", "img", "imgs"}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"t10k|[A-Z]?[a-z]+|[A-Z]+|\d+|[^\W\d_]+", name)]


def split_named_in(name: str) -> str | None:
    """The split in a name such as "training_set" or "trainLabels"."""
    return next((SPLIT_NAMES[word] for word in words_of(name) if word in SPLIT_NAMES), None)


def rest_of(name: str) -> str:
    """What else it says: "seg" for both "seg_train" and "seg_test", and "" for "test_set"."""
    return " ".join(word for word in words_of(name) if word not in (*SPLIT_NAMES, *FILLER))


def split_folders(
    tree: Tree, parent: Folder, classes: Collection[str] = ()
) -> tuple[dict[str, str], dict[str, str]]:
    """The folders that are the splits, and those that only sound like one, with their splits."""
    names = tree.with_images(parent)
    worded = {n: split for n in names if n not in classes and (split := split_named_in(n))}
    if not _are_splits(tree, parent, worded):
        return {}, {}
    training = _plainest(tree, parent, [n for n, split in worded.items() if split == "train"])
    style = rest_of(training or _plainest_first(list(worded))[0])
    chosen = {}
    for split in ("train", "val", "test"):
        claiming = [name for name, own in worded.items() if own == split]
        alike = [name for name in claiming if rest_of(name) in ("", style)]
        if name := _plainest(tree, parent, alike or claiming):
            chosen[name] = split
    return chosen, {name: split for name, split in worded.items() if name not in chosen}


def _are_splits(tree: Tree, parent: Folder, worded: dict[str, str]) -> bool:
    """`train` can also be a class of vehicles, and `test tube` one of glassware."""
    nested = {name for name in worded if tree.with_images((*parent, name))}
    styles = {(rest_of(name), split) for name, split in worded.items()}
    if len(styles) > len(dict(styles)) or len({worded[name] for name in nested}) > 1:
        return True  # two splits that are named in one style, or that both hold classes
    plain = [name for name in worded if not rest_of(name)]
    others = [name for name in tree.with_images(parent) if name not in worded]
    if not others:
        return bool(plain or nested)
    if unsure := [name for name in nested if name.lower() in SPLIT_NAMES]:
        raise DataError(
            f"Cannot tell whether {tree.root.joinpath(*parent, unsure[0])} is a split, or a class "
            f"like {', '.join(others[:5])}. If it is a split, point --data_dir at it; if it is a "
            "class, rename it."
        )
    return False


def _plainest(tree: Tree, parent: Folder, names: list[str]) -> str | None:
    """Of the folders that name one split: `train` before `train_set`, and that before `train_2`."""
    names = _plainest_first(names)
    if len(names) > 1 and _plainness(names[0]) == _plainness(names[1]):
        raise DataError(
            f"Both {names[0]} and {names[1]} in {tree.root.joinpath(*parent)} could be the "
            f"{split_named_in(names[0])} split. Point --data_dir at one, or rename the other."
        )
    return names[0] if names else None


def _plainest_first(names: list[str]) -> list[str]:
    return sorted(names, key=_plainness)


def _plainness(name: str) -> tuple[bool, bool]:
    return bool(rest_of(name)), name.lower() not in SPLIT_NAMES

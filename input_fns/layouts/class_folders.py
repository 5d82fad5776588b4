"""Reads a folder for each class, with or without folders for the splits."""

import re

from input_fns import DataError
from input_fns.layouts.listing import BY_FOLDER, Hints, Listing, clean, some_of
from input_fns.layouts.split_names import SPLIT_NAMES, split_folders
from input_fns.layouts.tree import Folder, Tree


def read(tree: Tree, hints: Hints) -> Listing | None:
    root = _holder_of_classes(tree, (), hints)
    splits, strays = split_folders(tree, root, hints.classes)
    listing = Listing(tree.root.joinpath(*root), "class folders", why_unused="in no class folder")
    for name, split in splits.items():
        _add_classes(listing, tree, (*root, name), split, hints)
    if not splits:
        _refuse_two_levels(tree, root, hints)
        _add_classes(listing, tree, root, "", hints)
    elif listing.labels:
        listing.layout += f" in {', '.join(splits)}"
    if not listing.labels:
        return None
    for name, split in strays.items():
        first = len(listing.labels)
        _add_classes(listing, tree, (*root, name), split, hints)
        if rows := range(first, len(listing.labels)):
            why = f"the splits are {', '.join(splits)}"
            listing.set_aside(rows, f"Not using {len(rows):,} file(s) in {name}: {why}.")
    return listing


def _holder_of_classes(tree: Tree, folder: Folder, hints: Hints) -> Folder:
    """Goes down through folders such as `images`, which only wrap the others."""
    while len(inside := tree.with_images(folder)) == 1 and inside[0] not in hints.classes:
        is_a_split = inside[0].lower() in SPLIT_NAMES and inside[0] not in folder
        wraps = tree.with_images((*folder, inside[0]))
        if is_a_split or not wraps or (folder and inside[0] != folder[-1]):
            break
        folder = (*folder, inside[0])
    return folder


def _refuse_two_levels(tree: Tree, root: Folder, hints: Hints) -> None:
    """With color/cat, color/dog, grey/cat and grey/dog, either level could be the classes."""
    outer = tree.with_images(root)
    if len(outer) < 2 or hints.classes or BY_FOLDER in (hints.group_by, hints.label_column):
        return
    inner = tree.with_images((*root, outer[0]))
    are_names = not any(name.lower() in SPLIT_NAMES or re.search(r"\d", name) for name in inner)
    if len(inner) > 1 and are_names and all(tree.with_images((*root, n)) == inner for n in outer):
        raise DataError(
            f"The classes could be {some_of(outer)}: pass --label_column={BY_FOLDER}.\nOr they "
            f"could be {some_of(inner)}: pass --data_dir={tree.root.joinpath(*root, outer[0])}."
        )


def _add_classes(listing: Listing, tree: Tree, parent: Folder, split: str, hints: Hints) -> None:
    """Without a `split`, there can be one inside each class, as in cat/train."""
    if parent and tree.with_images(parent) == [parent[-1]]:  # as seg_train/seg_train
        parent = (*parent, parent[-1])
    depth, classes = len(parent), set(tree.with_images(parent))
    folders = [
        folder
        for folder, names in tree.folders.items()
        if names and folder[:depth] == parent and len(folder) > depth and folder[depth] in classes
    ]
    inner = [SPLIT_NAMES.get("".join(folder[depth + 1 :][:1]).lower(), "") for folder in folders]
    splits_inside = not split and all(inner) and len(set(inner)) > 1
    if splits_inside:
        listing.layout += ", each with its splits"
    for folder, inner_split in zip(folders, inner, strict=True):
        label, *below = map(clean, folder[depth:])
        if splits_inside:
            below.pop(0)
        group = below[0] if below and hints.group_by == BY_FOLDER else ""
        paths = tree.files_in(folder)
        own_split = inner_split if splits_inside else split or "train"
        listing.add(paths, [label] * len(paths), own_split, group)

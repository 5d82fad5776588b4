"""Reads an .npz, or a folder of .npy files, which are mapped and so can be of any size."""

from pathlib import Path

import numpy as np

from input_fns import DataError
from input_fns.layouts.arrays.npz import map_npy, read_npz
from input_fns.layouts.arrays.pieces import Piece, listing_of, names_of
from input_fns.layouts.families import one_family
from input_fns.layouts.listing import Hints, Listing, clean
from input_fns.layouts.split_names import SPLIT_NAMES, split_named_in, words_of
from input_fns.layouts.tree import Tree

SUFFIXES = (".npz", ".npy")
IMAGE_KEYS = {"x", "images", "image", "data", "imgs", "features", "arr0"}
LABEL_KEYS = {"y", "labels", "label", "target", "targets", "arr1"}
GROUP_KEYS = {"group", "groups"}
CLASS_KEYS = ("classes", "class_names", "label_names")
MIN_IMAGES_A_CLASS_FILE = 5  # more than a single image has channels


def read(tree: Tree, hints: Hints, chosen: Path | None = None) -> Listing | None:
    if chosen and chosen.suffix.lower() == ".npz":
        pieces = _pieces(read_npz(chosen), chosen, hints)
        return listing_of(pieces, chosen, "NumPy arrays", [chosen])
    files = tree.ending_in((".npy",))
    for folder in tree.folders:
        if len(folder) == 1 and folder[0].lower() in SPLIT_NAMES:
            files += tree.in_folder(folder, (".npy",))
    if files:
        arrays = {"_".join(p.relative_to(tree.root).with_suffix("").parts): p for p in files}
        mapped = {key: map_npy(path) for key, path in arrays.items()}
        pieces = _one_a_class(mapped, tree.root) or _pieces(mapped, tree.root, hints)
        return listing_of(pieces, tree.root, "NumPy arrays", files)
    if not (files := one_family(tree.ending_in((".npz",)), None, lambda path: path.stem)):
        return None
    pieces = []
    for path in files:
        split = split_named_in(path.stem) if len(files) > 1 else None
        pieces += _pieces(read_npz(path), path, hints, split or "train")
    return listing_of(pieces, files[0], "NumPy arrays", files)


def _pieces(
    arrays: dict[str, np.ndarray], place: Path, hints: Hints, default_split: str = "train"
) -> list[Piece]:
    images, labels, groups = {}, {}, {}
    for key in arrays:
        split, kind = split_named_in(key) or default_split, _kind(key)
        if kind in IMAGE_KEYS:
            images[split] = key
        elif kind == _kind(hints.label_column) or (not hints.label_column and kind in LABEL_KEYS):
            labels[split] = key
        elif kind == _kind(hints.group_by) or (not hints.group_by and kind in GROUP_KEYS):
            groups[split] = key
    if not labels or labels.keys() - images.keys() or images.keys() - labels.keys() - {"test"}:
        raise DataError(
            f"{place} must hold images and labels as x and y, or as x_train, y_train, x_test and "
            f"y_test. It has {', '.join(list(arrays)[:20]) or 'nothing'}."
        )
    classes = next((arrays[key] for key in CLASS_KEYS if key in arrays), None)
    pieces = []
    for split, key in images.items():
        names, named_groups = [""] * len(arrays[key]), None
        if split in labels:
            names = names_of(arrays[labels[split]], classes, f"{labels[split]} of {place}")
        if split in groups:
            named_groups = [str(group) for group in arrays[groups[split]].ravel().tolist()]
        pieces.append(Piece(f"{key} of {place}", split, arrays[key], names, named_groups))
    return pieces


def _one_a_class(arrays: dict[str, np.ndarray], place: Path) -> list[Piece]:
    """cat.npy and dog.npy, as Quick, Draw! has them."""
    if len(arrays) < 2 or any(_kind(key) in IMAGE_KEYS | LABEL_KEYS for key in arrays):
        return []
    for array in arrays.values():
        is_one_picture = array.ndim == 3 and array.shape[2] <= 4
        if array.ndim < 2 or len(array) < MIN_IMAGES_A_CLASS_FILE or is_one_picture:
            return []
    return [
        Piece(f"{key}.npy in {place}", "train", array, [clean(key)] * len(array))
        for key, array in arrays.items()
    ]


def _kind(key: str) -> str | None:
    return "".join(word for word in words_of(key) if word not in SPLIT_NAMES) if key else None

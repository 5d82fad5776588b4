"""Reads the sets that come as MNIST does: four IDX files, or a Keras-style .npz."""

import re
from pathlib import Path

from input_fns import DataError, NotThere
from input_fns.data import Dataset
from input_fns.layouts.arrays.idx_files import read_idx
from input_fns.layouts.arrays.npz import read_npz
from input_fns.pixels.frame import Frame
from input_fns.standard.checks import checked_split
from input_fns.standard.locate import find_folder

IDX_NAME = r"(train|t10k)-(images|labels)[-.]idx[13][-.]ubyte(\.gz)?"


def load(place: Path, name: str, classes: tuple[str, ...], frame: Frame) -> Dataset:
    npz_name = name.replace("_", "[-_]") + r"\.npz"
    if place.suffix != ".npz":
        folder = find_folder(
            place,
            re.compile(f"{IDX_NAME}|{npz_name}"),
            # MNIST and Fashion-MNIST give their files the same names.
            lambda path: ("fashion" in str(path.relative_to(place)).lower()) == ("fashion" in name),
        )
        if folder is None:
            raise NotThere(
                f"{place} holds neither train-images-idx3-ubyte and its three companions nor "
                f"{name}.npz. For your own images, add --dataset=images."
            )
        below = str(folder.relative_to(place)).lower() if folder.is_relative_to(place) else ""
        if "mnist" in below and ("fashion" in below) != ("fashion" in name):
            raise DataError(
                f"{folder} seems to hold another set than {name}. If not, point --data_dir at it."
            )
        place = next((p for p in folder.iterdir() if re.fullmatch(npz_name, p.name)), folder)

    splits = []
    arrays = read_npz(place) if place.suffix == ".npz" else None
    for split, prefix in (("train", "train"), ("test", "t10k")):
        if arrays is None:
            files = _file(place, f"{prefix}-images-idx3"), _file(place, f"{prefix}-labels-idx1")
            images, labels = map(read_idx, files)
            origin = f"{files[0]} with {files[1].name}"
        elif {f"x_{split}", f"y_{split}"} <= arrays.keys():
            images, labels = arrays[f"x_{split}"], arrays[f"y_{split}"].ravel()
            origin = f"x_{split} and y_{split} of {place}"
        else:
            raise NotThere(f"{place} lacks x_{split} or y_{split}; it has {', '.join(arrays)}.")
        splits.append(checked_split(images, labels, frame, len(classes), origin))
    train, test = splits
    return Dataset.of(classes, frame, [train], test, mirror=False)


def _file(folder: Path, stem: str) -> Path:
    pattern = stem.replace("-idx", "[-.]idx") + "[-.]ubyte*"
    for path in sorted([*folder.glob(pattern), *folder.glob(f"{pattern}/{pattern}")]):
        if path.is_file() and re.fullmatch(IDX_NAME, path.name):
            return path
    raise DataError(f"{stem}-ubyte (plain or .gz) is missing from {folder}.")

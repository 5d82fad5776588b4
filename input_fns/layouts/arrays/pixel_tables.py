"""Reads tables with a row for each image and a column for each pixel, as on Kaggle."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from input_fns import DataError
from input_fns.layouts.arrays.pieces import (
    Piece,
    is_flat_image,
    listing_of,
    upright,
    with_mapped_names,
)
from input_fns.layouts.families import one_family
from input_fns.layouts.listing import Hints, Listing, clean
from input_fns.layouts.split_names import split_named_in
from input_fns.layouts.tables.columns import LABEL_HEADINGS
from input_fns.layouts.tables.sheet import heading
from input_fns.layouts.text import decode_text
from input_fns.layouts.tree import IMAGE_SUFFIXES, Tree

SUFFIXES = (".csv", ".tsv")
PIXEL_HEADING = re.compile(r"(?i)[a-z]*[_ ]?\d+([x_]\d+)?")
NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?")
MAX_BYTES, BYTES_TO_PROBE = 2**31, 2**20


@dataclass(frozen=True)
class _Shape:
    separator: str
    lines_above: int
    header: list[str]
    pixels: list[int]
    others: list[int]


def read(tree: Tree, hints: Hints, chosen: Path | None = None) -> Listing | None:
    if chosen and not _shape_of(chosen):
        return None
    shapes = {path: shape for path in tree.ending_in(SUFFIXES) if (shape := _shape_of(path))}
    files = one_family([p for p in shapes if shapes[p].others], chosen, lambda path: path.stem)
    pieces, notes = [], list[str]()
    for path in files:
        split = (split_named_in(path.stem) if len(files) > 1 else None) or "train"
        if (column := _label_column(shapes[path], hints, path, split)) is not None:
            pieces.append(_piece(path, shapes[path], column, split, notes))
    if not pieces:
        return None
    listing = listing_of(pieces, tree.root, "a table with a column for each pixel", files)
    listing.notes += notes
    return listing


def _shape_of(path: Path) -> _Shape | None:
    with path.open("rb") as file:
        start = file.read(BYTES_TO_PROBE)
    lines = []
    with contextlib.suppress(DataError):  # it is only cut in the middle of a character
        lines = decode_text(start, path)[0].splitlines()[:20]
    for separator in ",;\t":
        rows = [[cell.strip(' "') for cell in line.split(separator)] for line in lines]
        wide = [number for number, row in enumerate(rows) if sum(map(bool, row)) > 30]
        if len(wide) < 2:
            continue
        top, below = rows[wide[0]], rows[wide[1]]
        top = top[: max(column for column, cell in enumerate(top) if cell) + 1]
        numbers = [cell for cell in top if NUMBER.fullmatch(cell)]
        is_header = len(set(top)) == len(top) or 2 * len(numbers) < len(top)
        if is_header:
            pixels = [column for column, cell in enumerate(top) if PIXEL_HEADING.fullmatch(cell)]
            pixels.sort(key=lambda column: [int(n) for n in re.findall(r"\d+", top[column])])
        else:
            pixels = list(range(len(top)))
        if not is_flat_image(len(pixels)):
            pixels = _without_the_label(pixels, [rows[number] for number in wide[1:-1]])
        is_numeric = len(below) >= len(top) and all(NUMBER.fullmatch(below[c]) for c in pixels)
        names_files = any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in below)
        if is_flat_image(len(pixels)) and is_numeric and not names_files:
            others = sorted(set(range(len(top))).difference(pixels))
            return _Shape(separator, wide[0] + is_header, top if is_header else [], pixels, others)
    return None


def _without_the_label(columns: list[int], rows: list[list[str]]) -> list[int]:
    """With no heading to tell, it is at the end where the neighbouring cells differ more."""
    if len(columns) < 4:
        return []
    first, last = (
        sum(_gap(row[columns[end]], row[columns[inner]]) for row in rows if len(row) > columns[-1])
        for end, inner in ((0, 1), (-1, -2))
    )
    return columns[1:] if first >= last else columns[:-1]


def _gap(one: str, other: str) -> float:
    both_numbers = NUMBER.fullmatch(one) and NUMBER.fullmatch(other)
    return abs(float(one) - float(other)) if both_numbers else np.inf


def _label_column(shape: _Shape, hints: Hints, path: Path, split: str) -> int | None:
    names = {c: heading(shape.header[c]) if shape.header else str(c + 1) for c in shape.others}
    wanted = [heading(hints.label_column)] if hints.label_column else LABEL_HEADINGS
    found = [column for column, name in names.items() if name in wanted]
    if not hints.label_column:
        found = found or [c for c, name in names.items() if name not in ("", "id", "index")]
    if len(found) == 1 or (not found and split != "train"):
        return found[0] if found else None
    choices = "".join(f"\n  --label_column={name}" for name in names.values() if name)
    raise DataError(f"Cannot tell which column of {path} holds the labels. Choose one:{choices}")


def _piece(path: Path, shape: _Shape, label_column: int, split: str, notes: list[str]) -> Piece:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is over 2 GiB, which is the limit for a table of pixels.")
    text, remarks = decode_text(path.read_bytes(), path)
    lines = [line for line in text.splitlines()[shape.lines_above :] if line.strip(' ,;\t"')]
    notes += remarks
    form: dict[str, Any] = {"delimiter": shape.separator, "quotechar": '"', "comments": None}
    try:
        try:
            pixels = np.loadtxt(lines, np.uint8, usecols=shape.pixels, ndmin=2, **form)
        except ValueError:
            pixels = np.loadtxt(lines, np.float32, usecols=shape.pixels, ndmin=2, **form)
        labels = np.loadtxt(lines, str, usecols=label_column, ndmin=1, **form).tolist()
    except ValueError as error:
        raise DataError(f"Cannot read the pixels of {path}: {error}") from error
    labels = [re.sub(r"^(\d+)\.0*$", r"\1", clean(label)) for label in labels]
    mapping = path.with_name(f"{path.stem.rpartition('-')[0]}-mapping.txt")
    return Piece(str(path), split, upright(pixels, path), with_mapped_names(labels, mapping))

"""Reads IDX files, the format of MNIST and of its many successors."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from input_fns import DataError
from input_fns.layouts.arrays.pieces import Piece, listing_of, names_of, upright, with_mapped_names
from input_fns.layouts.families import one_family
from input_fns.layouts.listing import Hints, Listing
from input_fns.layouts.split_names import split_named_in
from input_fns.layouts.tree import Tree

SUFFIXES = ("ubyte", "-int", ".idx", ".gz")
NAME = re.compile(r"(?i)(.*?)[-_.]?(images|labels)[-_.]idx\d?([-_.](ubyte|int))?(\.gz)?")
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
MAX_BYTES = 2**32


def read(tree: Tree, hints: Hints, chosen: Path | None = None) -> Listing | None:
    names = {p: name for p in tree.ending_in(SUFFIXES, depth=1) if (name := NAME.fullmatch(p.name))}
    if not (files := one_family(list(names), chosen, lambda path: names[path][1])):
        return None
    # A file can be there both zipped and plain.
    by_role = {(split_named_in(names[p][1]) or "train", names[p][2].lower()): p for p in files}
    pieces = []
    for split in dict.fromkeys(split for split, _ in by_role):
        images, labels = by_role.get((split, "images")), by_role.get((split, "labels"))
        if not images or not labels:
            missing = "labels" if images else "images"
            raise DataError(f"{images or labels} has no file of {missing} beside it.")
        values = read_idx(labels)
        values = values[:, 0] if values.ndim == 2 and values.max() > 1 else values  # as in QMNIST
        mapping = labels.with_name(f"{names[labels][1].rpartition('-')[0]}-mapping.txt")
        classes = with_mapped_names(names_of(values, None, str(labels)), mapping)
        pieces.append(Piece(str(images), split, upright(read_idx(images), images), classes))
        files += [mapping] if mapping.is_file() else []
    return listing_of(pieces, tree.root, "IDX files", files)


def read_idx(path: Path) -> np.ndarray:
    """Browsers often unzip a file and keep its name, so the content decides."""
    with path.open("rb") as file:
        is_zipped = file.read(2) == b"\x1f\x8b"
    try:
        with gzip.open(path) if is_zipped else path.open("rb") as stream:
            if not (start := stream.read(4)):
                raise DataError(f"{path} is empty. Get it again.")
            if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in TYPES or start[3] > 4:
                raise DataError(f"{path} is not an IDX file of images or labels.")
            shape = struct.unpack(f">{start[3]}I", stream.read(4 * start[3]))
            dtype = np.dtype(TYPES[start[2]])
            if (size := math.prod(shape) * dtype.itemsize) > MAX_BYTES:
                raise DataError(f"{path} promises over 4 GiB, which is the limit for an IDX file.")
            content = stream.read(size + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error, struct.error) as error:
        raise DataError(f"{path} is cut short or damaged. Get it again.") from error
    if len(content) != size or not size or not shape:
        raise DataError(
            f"{path} is cut short or damaged: its header promises {size:,} bytes, "
            f"and it has {'more' if len(content) > size else f'{len(content):,}'}."
        )
    return np.frombuffer(content, dtype).reshape(shape)

"""Reads Parquet files with the images inside, as the Hugging Face hub gives them.

They are written out once, as image files and a table for each split.
"""

import collections
import json
import re
from functools import partial
from pathlib import Path
from typing import Any

from input_fns import DataError
from input_fns.cache.folder import made_once, stamp_of
from input_fns.layouts.families import one_family
from input_fns.layouts.listing import Hints, Listing
from input_fns.layouts.split_names import split_named_in
from input_fns.layouts.tables import reader
from input_fns.layouts.tables.formats import open_parquet, parquet_records
from input_fns.layouts.tree import Tree
from input_fns.progress import progress

SUFFIXES = (".parquet",)


def read(tree: Tree, hints: Hints, chosen: Path | None = None) -> Listing | None:
    files = [path for path in tree.ending_in(SUFFIXES, depth=2) if _image_column(path)]
    files = one_family(files, chosen, lambda path: _name_without_shard(path, tree.root))
    if not files:
        return None
    identity, size = " ".join(map(stamp_of, files)), sum(path.stat().st_size for path in files)
    folder = made_once(tree.root.name, identity, size, partial(_write_out, files))
    listing = reader.read(Tree(folder), hints)
    if not listing:
        raise DataError(f"{files[0]} has no column of labels beside its images.")
    listing.layout, listing.sources = "Parquet files with the images inside", files
    return listing


def _name_without_shard(path: Path, root: Path) -> str:
    return re.sub(r"-?\d+(-of-\d+.*)?(?=\.parquet)", "", path.relative_to(root).as_posix())


def _image_column(path: Path) -> str:
    for column in open_parquet(path).schema_arrow:
        if re.fullmatch(r"(large_)?binary|struct<.*bytes: (large_)?binary.*>", str(column.type)):
            return str(column.name)
    return ""


def _write_out(files: list[Path], folder: Path) -> None:
    counts: collections.Counter[str] = collections.Counter()
    total = sum(open_parquet(path).metadata.num_rows for path in files)
    with progress("Unpacking", total) as advance:
        for path in files:
            split = split_named_in(path.stem) or split_named_in(path.parent.name) or "train"
            column = _image_column(path)
            (folder / split).mkdir(exist_ok=True)
            with (folder / split / "metadata.jsonl").open("a", encoding="utf-8") as table:
                for record in parquet_records(path):
                    name = _write_image(record.pop(column), folder / split, counts[split])
                    print(json.dumps(record | {"file_name": name}, default=_nothing), file=table)
                    counts[split] += 1
                    advance(1)


def _write_image(value: Any, folder: Path, row: int) -> str:
    image = value if isinstance(value, dict) else {"bytes": value}
    own_name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", image.get("path") or "image.jpg")[-1])
    name = f"{row:07}-{own_name[-50:]}"
    (folder / name).write_bytes(image["bytes"] or b"")
    return name


def _nothing(_: object) -> None:
    """For further images, dates and the like, which are no labels."""

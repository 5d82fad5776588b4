"""Reads tables of paths and labels: one, or one for each split."""

import collections
import contextlib
import os
import re
from dataclasses import replace
from pathlib import Path

from input_fns import DataError
from input_fns.layouts.listing import (
    BY_FOLDER,
    Hints,
    Listing,
    Problem,
    clean,
    in_words,
    joined,
    parts_of,
)
from input_fns.layouts.split_names import SPLIT_NAMES, split_folders, split_named_in
from input_fns.layouts.tables.columns import LABEL_HEADINGS, Columns, find_columns
from input_fns.layouts.tables.file_index import FileIndex
from input_fns.layouts.tables.formats import TABLE_SUFFIXES, pages_of
from input_fns.layouts.tables.sheet import Sheet, sheet_of
from input_fns.layouts.tree import Tree

MAX_TABLES_A_FOLDER = 20  # of one format; more are notes on single images
UNUSED = "unused"  # as a split, in a run's own splits.csv


def read(tree: Tree, hints: Hints, by_folders: Listing | None = None) -> Listing | None:
    """Beside class folders, a table may hold only splits or groups."""
    if not (paths := candidates(tree)):
        return None
    index, sheets = FileIndex(tree), []
    for path in paths:
        with contextlib.suppress(DataError):  # it may be any kind of file
            sheets += _sheets_of(path, index)
    return _list(sheets, index, tree.root, hints, by_folders)


def read_one(path: Path, hints: Hints) -> tuple[Listing, list[str]]:
    """The listing, and all the files of the folders that it draws on."""
    index = FileIndex(Tree(path.parent))
    if not (sheets := _sheets_of(path, index)):
        raise DataError(
            f"No column of {path} names files in or below {path.parent}. "
            "It needs one column of image paths and one of labels."
        )
    if not (listing := _list(sheets, index, path, hints, None)):
        raise DataError(f"{path} has no column of labels beside its paths.")
    return listing, sorted(index.known)


def candidates(tree: Tree) -> list[Path]:
    """Those at the top, in the splits' folders, and in folders without images."""
    unused = set(tree.with_images(()))
    try:
        unused -= split_folders(tree, ())[0].keys()
    except DataError:  # the tables may yet settle it
        unused = {name for name in unused if not split_named_in(name)}
    found = collections.defaultdict(list)
    for folder in tree.folders:
        if not folder or (len(folder) == 1 and folder[0] not in unused):
            for path in tree.in_folder(folder, TABLE_SUFFIXES):
                if not re.search("submission|readme|licen[cs]e", path.name.lower()):
                    found[folder, path.suffix].append(path)
    return [path for paths in found.values() if len(paths) <= MAX_TABLES_A_FOLDER for path in paths]


def _sheets_of(path: Path, index: FileIndex) -> list[Sheet]:
    return [sheet for page in pages_of(path) if (sheet := sheet_of(page, path, index))]


def _list(
    sheets: list[Sheet], index: FileIndex, place: Path, hints: Hints, by_folders: Listing | None
) -> Listing | None:
    classes = set(by_folders.labels) if by_folders else set()
    columns = _columns_of_each(sheets, hints, classes)
    used = [sheet for sheet in sheets if columns[sheet].labels]
    if not used and by_folders:
        used = [
            s for s in sheets if s.split or (columns[s].split, columns[s].group) != (None, None)
        ]
    if not used:
        return None
    if len(used) == 1 and not (by_folders and used[0].split):
        columns[only := replace(used[0], split=None)] = columns[used[0]]
        used = [only]
    splits = [sheet.split for sheet in used]
    if len(used) > 1 and (None in splits or len(set(splits)) < len(splits)):
        if by_folders and not columns[used[0]].labels:
            return None
        choices = "".join(f"\n  --data_dir={sheet.path}" for sheet in used)
        raise DataError(f"{place} has several tables that list its images. Choose one:{choices}")
    sources = list(dict.fromkeys(sheet.path for sheet in used))
    names = ", ".join(os.path.relpath(path, index.root) for path in sources)
    listing = Listing(place, f"the table(s) {names}", typed=True, sources=sources)
    listing.label_column = ",".join(map(used[0].name_of, columns[used[0]].labels))
    listing.why_unused = "in no table with labels"
    for sheet in used:
        _add_rows(listing, sheet, columns[sheet], index, hints)
    if by_folders and not columns[used[0]].labels:
        label_of = dict(zip(by_folders.paths, by_folders.labels, strict=True))
        listing.labels = [label_of.get(path, "") for path in listing.paths]
    return listing


def _columns_of_each(sheets: list[Sheet], hints: Hints, classes: set[str]) -> dict[Sheet, Columns]:
    """A test table has its labels where the training table has them, or else has none."""
    columns, name = {}, ""
    for sheet in sorted(sheets, key=lambda sheet: sheet.split != "train"):
        has_own = set(sheet.headings) & set(LABEL_HEADINGS) or sheet.split not in ("val", "test")
        own = hints if has_own or not name else replace(hints, label_column=name)
        columns[sheet] = find_columns(sheet, own, classes)
        if sheet.split == "train" and len(columns[sheet].labels) == 1:
            name = sheet.name_of(columns[sheet].labels[0])
    return columns


def _add_rows(
    listing: Listing, sheet: Sheet, columns: Columns, index: FileIndex, hints: Hints
) -> None:
    _refuse_open_quotes(sheet, columns, index)
    blank, folder = [""] * len(sheet.lines), sheet.path.parent
    groups = blank if columns.group is None else sheet.columns[columns.group]
    rows = zip(
        sheet.lines,
        sheet.columns[sheet.path_column],
        columns.labels_of(sheet),
        _splits(sheet, columns),
        groups,
        strict=True,
    )
    first_rows: dict[tuple[str, str], int] = {}
    repeated = 0
    for line, cell, label, split, group in rows:
        if split == UNUSED:
            continue
        found = index.matches(cell, folder, split)
        if len(found) != 1:
            where = f"{sheet.path}, line {line}"
            if found:
                raise DataError(
                    f"{where}: '{cell}' could be {found[0]} or {found[1]}. Give its path."
                )
            listing.unreadable.append(
                Problem(cell, in_words(label), f"there is no such file ({where})")
            )
            continue
        row = first_rows.setdefault((found[0], split), len(listing.paths))
        if row < len(listing.paths):
            repeated += listing.labels[row] == label
            listing.labels[row] = _both(listing.labels[row], label, hints, sheet, line, cell)
            continue
        if hints.group_by == BY_FOLDER and columns.group is None:
            group = clean(os.path.basename(os.path.dirname(found[0])))
        listing.paths.append(found[0])
        listing.labels.append(label)
        listing.splits.append(split)
        listing.groups.append(group.casefold())
    listing.notes += sheet.notes
    if repeated:
        listing.notes.append(
            f"{repeated:,} row(s) of {sheet.path.name} repeat others, and count once."
        )


def _both(first: str, second: str, hints: Hints, sheet: Sheet, line: int, cell: str) -> str:
    """The label of a file that two rows name."""
    if first == second or not first or not second:
        return first or second
    if not hints.multi_label and not hints.model_is_multi_label:
        earlier, later = in_words(first), in_words(second)
        raise DataError(
            f"{sheet.path}, line {line}: {cell} is '{later}', but '{earlier}' further up. If an "
            "image can have several labels, pass --multi_label. If not, remove one of the rows."
        )
    return joined([*parts_of(first), *parts_of(second)])


def _splits(sheet: Sheet, columns: Columns) -> list[str]:
    if columns.split is None:
        return [sheet.split or "train"] * len(sheet.lines)
    cells = sheet.columns[columns.split]
    split_of = {cell: (SPLIT_NAMES | {UNUSED: UNUSED}).get(cell.lower(), "") for cell in set(cells)}
    splits = [split_of[cell] for cell in cells]
    if "" in splits:
        line = sheet.lines[splits.index("")]
        raise DataError(f"{sheet.path}, line {line}: the split must be train, val or test.")
    return splits


def _refuse_open_quotes(sheet: Sheet, columns: Columns, index: FileIndex) -> None:
    """A quote that is never closed swallows the rows after it."""
    for column, cells in enumerate(sheet.columns):
        if "\n" not in "".join(cells):
            continue
        for line, cell in zip(sheet.lines, cells, strict=True):
            swallowed = re.split("[,;\t|\n]", cell)[1:] if "\n" in cell else []
            names_files = any(index.matches(part, sheet.path.parent) for part in swallowed)
            if swallowed and (column in columns.labels or names_files):
                raise DataError(
                    f"{sheet.path}, line {line}: a cell runs over several rows. Close its quote."
                )

"""Settles what is read where there are both class folders and tables."""

import re
from dataclasses import replace

from input_fns import DataError
from input_fns.layouts.listing import BY_FOLDER, Hints, Listing, some_of
from input_fns.layouts.tables.columns import LABEL_HEADINGS
from input_fns.layouts.tables.sheet import heading
from input_fns.layouts.tree import Tree


def reconcile(by_folders: Listing, by_tables: Listing, tree: Tree, hints: Hints) -> Listing:
    rows = zip(by_folders.labels, by_folders.splits, strict=True)
    classes = {label for label, split in rows if split == "train"}
    label_of = dict(zip(by_folders.paths, by_folders.labels, strict=True))
    pairs = zip(map(label_of.get, by_tables.paths), by_tables.labels, strict=True)
    shared = {(ours, theirs) for ours, theirs in pairs if ours in classes and theirs}
    agree = len(shared) == len(dict(shared)) == len({theirs for _, theirs in shared})
    is_wrapped = by_folders.place != tree.root
    if agree and "train" not in by_tables.splits:
        return _with_held_out_images(by_folders, by_tables, classes)
    if hints.label_column not in ("", BY_FOLDER) or not shared:
        return by_tables
    if not agree:
        are_batches = all(re.search(r"\d", name) for name in classes)  # as images/part_1
        if is_wrapped and (are_batches or heading(by_tables.label_column) in LABEL_HEADINGS):
            return by_tables
        raise DataError(
            f"The folders in {tree.root} and {some_of(p.name for p in by_tables.sources)} give "
            f"different labels.\n  The folders: {some_of(classes)}. For these, pass "
            f"--label_column={BY_FOLDER}.\n  The table: {some_of(by_tables.labels)}. For these, "
            f"pass --label_column={by_tables.label_column}."
        )
    if is_wrapped or len(set(by_tables.splits)) > len(set(by_folders.splits)):
        return by_tables
    if any(by_tables.groups) and not any(by_folders.groups):
        group_of = dict(zip(by_tables.paths, by_tables.groups, strict=True))
        by_folders.groups = [group_of.get(path, "") for path in by_folders.paths]
    return replace(by_folders, sources=by_tables.sources)


def _with_held_out_images(by_folders: Listing, by_tables: Listing, classes: set[str]) -> Listing:
    """The folders hold the training images, and a table names or labels some others."""
    row_of = {path: row for row, path in enumerate(by_folders.paths)}
    entries = zip(by_tables.paths, by_tables.labels, by_tables.splits, strict=True)
    known = [(path, label, split) for path, label, split in entries if label in classes]
    for path, label, split in known:
        if path in row_of:
            by_folders.labels[row_of[path]], by_folders.splits[row_of[path]] = label, split
        else:
            by_folders.add([path], [label], split)
    if known:
        by_folders.layout += f", and {by_tables.layout}"
        by_folders.sources = by_tables.sources
    return by_folders

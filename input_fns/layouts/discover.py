"""From `--data_dir` to a `Listing`, whichever layout is there. Three rules hold for all of them:

1. Every file is accounted for: used, or left out for a stated reason.
2. Where two readings are plausible, it refuses, shows both, and says what chooses.
3. Classes that cannot be what the user meant are never trained on.
"""

import collections
import os
from pathlib import Path

from input_fns import DataError
from input_fns.layouts import (
    archives,
    class_folders,
    file_names,
    folders_and_tables,
    labels,
    parquet,
)
from input_fns.layouts.arrays import idx_files, numpy_files, pixel_tables
from input_fns.layouts.listing import BY_FOLDER, Hints, Listing, some_of
from input_fns.layouts.masks import set_masks_aside
from input_fns.layouts.tables import reader as tables
from input_fns.layouts.tables.formats import TABLE_SUFFIXES
from input_fns.layouts.tree import IMAGE_SUFFIXES, Tree, may_be_an_image

PACKED = (numpy_files, idx_files, pixel_tables, parquet)  # their files hold many images each
MAX_NOTES_ON_FOLDERS = 5


def list_images(place: Path, hints: Hints = Hints()) -> Listing:
    """The images that a new run takes, and their labels."""
    return list_everything(place, hints).in_use()


def list_everything(place: Path, hints: Hints = Hints()) -> Listing:
    """With the images that the rules have set aside."""
    place = Path(os.path.abspath(place))
    if not place.exists():
        raise DataError(f"{place} does not exist.")
    listing = _read_folder(place, hints) if place.is_dir() else _read_file(place, hints)
    if hints.group_by and not any(listing.groups):
        by_folder = hints.group_by == BY_FOLDER
        wanted = "subfolders in its classes" if by_folder else "column of that name"
        raise DataError(f"Cannot use --group_by={hints.group_by}: {place} has no {wanted}.")
    return labels.settle(listing, hints)


def _read_file(path: Path, hints: Hints) -> Listing:
    if archives.is_archive(path):
        return _read_folder(archives.unpack(path), hints)
    beside = Tree(path.parent, deep=False)
    for reader in PACKED:
        is_its_kind = path.name.lower().endswith(reader.SUFFIXES)
        if is_its_kind and (listing := reader.read(beside, hints, chosen=path)):
            return listing
    if not path.name.lower().endswith(TABLE_SUFFIXES):
        raise DataError(f"{path} is not a folder, an archive, a table or a file of arrays.")
    listing, nearby = tables.read_one(path, hints)
    images = [name for name in nearby if name.lower().endswith(IMAGE_SUFFIXES)]
    _account_for(images, listing, path.parent)
    return listing


def _read_folder(place: Path, hints: Hints) -> Listing:
    tree = Tree(place).unwrapped()
    listing = _of_folders_and_tables(tree, hints) or _of_other_layouts(tree, hints)
    if not listing:
        return _last_resort(tree, place, hints)
    if hints.label_column not in ("", BY_FOLDER) and not listing.sources:
        raise DataError(f"Cannot use --label_column={hints.label_column}: {place} has no table.")
    listing.notes += [f"Not following {link}: it leads back up." for link in tree.circular_links]
    if listing.sources or tree.above or len(listing.paths) < sum(map(len, tree.folders.values())):
        _account_for(tree.above + tree.files, listing, tree.root)
    return listing


def _of_folders_and_tables(tree: Tree, hints: Hints) -> Listing | None:
    try:
        by_folders = class_folders.read(tree, hints)
    except DataError:
        if by_tables := tables.read(tree, hints):
            return by_tables
        raise
    if by_folders:
        set_masks_aside(by_folders)
    if not by_folders or len(by_folders.in_use().class_names()) < 2:
        return tables.read(tree, hints)
    by_tables = tables.read(tree, hints, by_folders)
    return (
        folders_and_tables.reconcile(by_folders, by_tables, tree, hints)
        if by_tables
        else by_folders
    )


def _of_other_layouts(tree: Tree, hints: Hints) -> Listing | None:
    found = [listing for reader in PACKED if (listing := reader.read(tree, hints))]
    if len(found) > 1:
        choices = "".join(f"\n  {one.layout}: --data_dir={one.sources[0]}" for one in found)
        raise DataError(f"{tree.root} can be read in several ways. Choose one:{choices}")
    return found[0] if found else file_names.read(tree, hints)


def _last_resort(tree: Tree, place: Path, hints: Hints) -> Listing:
    """An archive, a single class (which can be scored), or else the likeliest cause."""
    if len(inside := tree.ending_in(archives.ARCHIVES)) == 1:
        return _read_file(inside[0], hints)
    for table in tables.candidates(tree)[:1]:
        if table.suffix.lower() != ".txt" and not hints.classes:
            return _read_file(table, hints)
    if listing := class_folders.read(Tree(place), hints):
        return listing
    raise DataError(
        f"Found no labelled images in {place}. Put each class in a folder of its own, or "
        "add a table of paths and labels."
    )


def _account_for(files: list[str], listing: Listing, root: Path) -> None:
    used = {*listing.paths, *map(str, listing.sources)}
    unused = [path for path in files if path not in used]
    if others := [os.path.basename(path) for path in unused if not may_be_an_image(path)]:
        listing.notes.append(f"Not using {len(others):,} other file(s): {some_of(others)}.")
    by_folder = collections.Counter(os.path.dirname(p) for p in unused if may_be_an_image(p))
    if len(by_folder) > MAX_NOTES_ON_FOLDERS:
        by_folder = collections.Counter({os.path.commonpath(list(by_folder)): by_folder.total()})
    for folder, count in by_folder.items():
        name = root.name if folder == str(root) else os.path.relpath(folder, root)
        listing.notes.append(f"Not using {count:,} file(s) in {name}: {listing.why_unused}.")

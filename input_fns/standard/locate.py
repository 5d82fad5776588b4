"""Finds a standard data set's files, given their folder, its parent, an archive or one of them."""

import re
from collections.abc import Callable
from pathlib import Path

from input_fns import DataError
from input_fns.layouts.archives import is_archive, unpack


def find_folder(
    place: Path, wanted: re.Pattern[str], likely: Callable[[Path], bool]
) -> Path | None:
    """The nearest folder with wanted files. `likely` picks among several, and among archives."""
    if not place.exists():
        raise DataError(f"{place} does not exist.")
    if place.is_file():
        if is_archive(place):
            return _unpack(place, wanted)
        return place.parent if wanted.fullmatch(place.name) else None
    for depth in ("*", "*/*", "*/*/*"):
        files = [
            path for path in place.glob(depth) if wanted.fullmatch(path.name) and path.is_file()
        ]
        # Some archives hold each file in a folder of the same name.
        folders = sorted(
            {f.parent.parent if wanted.fullmatch(f.parent.name) else f.parent for f in files}
        )
        if len(folders) > 1:
            folders = [folder for folder in folders if likely(folder)] or folders
        if len(folders) > 1:
            listed = " and ".join(map(str, folders))
            raise DataError(f"Both {listed} could hold the data. Point --data_dir at one.")
        if folders:
            return folders[0]
    archives = sorted(filter(is_archive, place.iterdir()))
    for archive in sorted(archives, key=lambda path: not likely(path)):
        if folder := _unpack(archive, wanted):
            return folder
    return None


def _unpack(archive: Path, wanted: re.Pattern[str]) -> Path | None:
    folder = unpack(archive, only=wanted)
    return folder if any(folder.iterdir()) else None

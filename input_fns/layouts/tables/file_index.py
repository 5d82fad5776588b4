"""Joins the cells of a table to files, however the cells spell their paths."""

import collections
import functools
import os
import re
import urllib.parse
from pathlib import Path

from input_fns.layouts.listing import clean
from input_fns.layouts.split_names import split_named_in
from input_fns.layouts.tree import Tree, may_be_an_image

UPLOADED = re.compile(r"(?:^|/)upload/(?:\d+/)?((?:[0-9a-f]{8}-)?([^/]+))$")  # by Label Studio
SERVED = re.compile(r"/data/local-files/\?d=(.+)|^\w+://[^/]+/([^?]+)")

Entry = tuple[list[str], str]  # the folders on the way to a file, and its path


class FileIndex:
    def __init__(self, tree: Tree) -> None:
        self._tree, self.root = tree, tree.root
        self.known = set(tree.files) if tree.is_walked else set()
        self._listed: set[str] = set()

    def matches(self, cell: str, folder: Path, split: str | None = None) -> list[str]:
        """The files that a cell of a table in `folder` could mean."""
        if (plain := f"{folder}{os.sep}{cell}") in self.known:
            return [plain]
        cell = cell.replace("\\", "/")
        if self._exists(exact := os.path.normpath(os.path.join(folder, cell))):
            return [exact]
        found = self._ending_in(cell) or self._of_an_address(cell)
        if len(found) > 1:  # 1.png in train.csv means train/1.png
            start = os.path.join(folder, "")
            found = [entry for entry in found if entry[1].startswith(start)] or found
            wanted = split or "train"
            found = [entry for entry in found if wanted in map(split_named_in, entry[0])] or found
        return [path for _, path in found]

    def _exists(self, path: str) -> bool:
        """Listing a folder once is quicker than asking after each of its files."""
        if path in self.known:
            return True
        if not os.path.isfile(path):
            return False
        if (folder := os.path.dirname(path)) not in self._listed:
            self._listed.add(folder)
            self.known.update(Tree(Path(folder), deep=False).files)
        return True

    def _ending_in(self, cell: str) -> list[Entry]:
        parts = [part for part in cell.casefold().split("/") if part not in ("", ".", "..")]
        by_shared_folders = collections.defaultdict(list)
        for folders, path in self._by_name.get(_key(parts[-1]), []) if parts else []:
            # One must end the other: cats/1.jpg is never dogs/1.jpg.
            shared = min(len(folders), len(parts) - 1)
            if not shared or folders[-shared:] == parts[-1 - shared : -1]:
                by_shared_folders[shared].append((folders, path))
        return by_shared_folders[max(by_shared_folders, default=0)]

    def _of_an_address(self, cell: str) -> list[Entry]:
        """A labelling tool names its own copy of a file, in folders that the user never had."""
        if uploaded := UPLOADED.search(urllib.parse.unquote(cell)):
            with_prefix, name = uploaded.groups()
            return self._ending_in(with_prefix) or self._by_upload_name.get(name.casefold(), [])
        if served := SERVED.search(cell):
            path = urllib.parse.unquote(served[1] or served[2])
            return self._ending_in(path) or self._ending_in(path.rpartition("/")[2])
        return []

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Entry]]:
        index = collections.defaultdict(list)
        for folder, names in self._tree.folders.items():
            folders = [clean(name).casefold() for name in folder]
            for name, path in zip(names, self._tree.files_in(folder), strict=True):
                if may_be_an_image(name := clean(name).casefold()):
                    for key in {name, _key(name.rpartition(".")[0] or name)}:
                        index[key].append((folders, path))
        return index

    @functools.cached_property
    def _by_upload_name(self) -> dict[str, list[Entry]]:
        """An upload loses its name's spaces and brackets."""
        index: dict[str, list[Entry]] = collections.defaultdict(list)
        for name, entries in self._by_name.items():
            index[re.sub(r"[^-\w.]", "", name.replace(" ", "_"))] += entries
        return index


def _key(name: str) -> str:
    """Spreadsheets drop an id's leading zeros."""
    return name.lstrip("0") or "0" if name.isdigit() else name

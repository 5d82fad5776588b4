"""The files below a folder. It is walked once, and every reader looks at the result."""

import functools
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "icon\r"}
# Decoding goes by content. These only tell a folder of images from one of other things.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".heic", ".heif", ".avif", ".ppm", ".pgm", ".pbm", ".pnm", ".mpo"),
)
OTHER_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".xls", ".ods", ".parquet", ".xml"),
    *(".md", ".pdf", ".py", ".ipynb", ".yaml", ".yml", ".mat", ".npy", ".npz", ".zip", ".gz"),
    "ubyte",
)
PAPERWORK = re.compile(r"(?i)^(readme|licen[cs]e|citation)|\.(md|pdf|py|ipynb)$")

Folder = tuple[str, ...]  # the way to it from the root


class Tree:
    def __init__(self, root: Path, *, deep: bool = True) -> None:
        self.root, self._deep = root, deep
        self.circular_links: list[str] = []
        self.above: list[str] = []  # files beside the folders that wrap this one

    @functools.cached_property
    def folders(self) -> dict[Folder, list[str]]:
        """The names of the files in each. Folders and files are in order of name."""
        return dict(self._walk(str(self.root), (), (os.path.realpath(self.root),)))

    @functools.cached_property
    def files(self) -> list[str]:
        return [path for folder in self.folders for path in self.files_in(folder)]

    @property
    def is_walked(self) -> bool:
        return "folders" in vars(self)

    def files_in(self, folder: Folder) -> list[str]:
        start = os.path.join(self.root, *folder, "")
        return [start + name for name in self.folders[folder]]

    def in_folder(self, folder: Folder, suffixes: tuple[str, ...]) -> list[Path]:
        names = (name for name in self.folders[folder] if name.lower().endswith(suffixes))
        return [Path(self.root, *folder, name) for name in names]

    def ending_in(self, suffixes: tuple[str, ...], depth: int = 0) -> list[Path]:
        """Such files, in folders no deeper than `depth`."""
        folders = (folder for folder in self.folders if len(folder) <= depth)
        return [path for folder in folders for path in self.in_folder(folder, suffixes)]

    def with_images(self, parent: Folder) -> list[str]:
        """The names of its subfolders that have images, at any depth."""
        return self._children_with_images.get(parent, [])

    def has_loose_images(self, folder: Folder) -> bool:
        return any(map(may_be_an_image, self.folders.get(folder, [])))

    def unwrapped(self) -> "Tree":
        """An archive often unpacks into one folder, which holds what matters."""
        inside = [folder for folder in self.folders if len(folder) == 1]
        if len(inside) != 1 or not all(map(PAPERWORK.search, self.folders[()])):
            return self
        inner = Tree(self.root / inside[0][0])
        inner.folders = {folder[1:]: names for folder, names in self.folders.items() if folder}
        inner.circular_links = self.circular_links
        inner.above = self.above + self.files_in(())
        return inner.unwrapped()

    @functools.cached_property
    def _children_with_images(self) -> dict[Folder, list[str]]:
        children: dict[Folder, dict[str, None]] = {}
        for folder in filter(self.has_loose_images, self.folders):
            for depth, name in enumerate(folder):
                children.setdefault(folder[:depth], {})[name] = None
        return {folder: list(names) for folder, names in children.items()}

    def _walk(
        self, path: str, folder: Folder, above: tuple[str, ...]
    ) -> Iterator[tuple[Folder, list[str]]]:
        """`above` has the real paths of the folders on the way here, with this one's last."""
        files, subfolders = [], []
        with os.scandir(path) as scan:
            for entry in scan:
                if not is_data(entry.name):
                    continue
                if not entry.is_dir():
                    if entry.is_file() or entry.is_symlink():  # a broken link is reported later
                        files.append(entry.name)
                elif self._deep and not _holds_runs(entry.path):
                    subfolders.append(entry)
        below = []
        for entry in sorted(subfolders, key=lambda entry: entry.name):
            real = os.path.join(above[-1], entry.name)
            if entry.is_symlink():
                real = os.path.realpath(entry.path)
                if any(Path(earlier).is_relative_to(real) for earlier in above):
                    self.circular_links.append(entry.path)
                    continue
            try:
                below += list(self._walk(entry.path, (*folder, entry.name), (*above, real)))
            except OSError:  # decoding reports it, with the reason
                files.append(entry.name)
        yield folder, sorted(files)
        yield from below


def files_at(path: str) -> list[str]:
    """The file, or all those below the folder, spelled as it was."""
    if not os.path.isdir(path):
        return [path]
    folders = Tree(Path(path)).folders
    return [os.path.join(path, *folder, name) for folder in folders for name in folders[folder]]


def is_data(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in LITTER


def may_be_an_image(name: str) -> bool:
    return not name.lower().endswith(OTHER_SUFFIXES) and name not in ("README", "LICENSE")


def _holds_runs(folder: str) -> bool:
    """Training with --data_dir=. puts its own output among the data."""
    inside = glob.glob(f"{glob.escape(folder)}/*/") if os.path.basename(folder) == "runs" else []
    markers = [
        os.path.join(run, n) for run in (folder, *inside) for n in ("run.json", "sweep.json")
    ]
    return any(map(os.path.exists, markers))

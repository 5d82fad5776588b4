"""Copies classified files into a folder for each class. It never moves or overwrites one."""

import collections
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from estimators.run.files import PARTIAL, publish, writing_in
from input_fns.cache.rows import key_of

UNSURE, UNFAMILIAR, NO_LABEL = "_unsure", "_unfamiliar", "_no_label"
DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # as Windows sees these names
MAX_NAME = 60  # characters, of up to four bytes each


class FolderOfCopies:
    """A name that is taken gets a number, unless the file under it is the same."""

    def __init__(self, path: Path, flag: str) -> None:
        self.path, self._cure = path, f"Choose another folder for {flag}."
        self._names: dict[str, Iterator[str]] = {}  # yet to be tried, by the name that was wanted
        self._seen: dict[tuple[str, int], Path] = {}  # by that name, and a hash of the content

    def add(self, stem: str, suffix: str, content: bytes) -> Path:
        wanted = stem + suffix
        names = self._names.setdefault(wanted, numbered(stem, suffix))
        key = (wanted, key_of(content))
        with writing_in(self.path, self._cure):
            while key not in self._seen:
                target = self.path / next(names)
                if not os.path.lexists(target):
                    (partial := self.path / PARTIAL).write_bytes(content)
                    publish(partial, target)
                if target.is_file():
                    self._seen.setdefault((wanted, key_of(target.read_bytes())), target)
        return self._seen[key]


class Sorter:
    def __init__(self, folder: Path, classes: tuple[str, ...]) -> None:
        self._folder, self._names = folder, folder_names(classes)
        self._counts: collections.Counter[str] = collections.Counter()
        names = [*self._names.values(), UNSURE, UNFAMILIAR, NO_LABEL]
        self._folders = {name: FolderOfCopies(folder / name, "--sort_into") for name in names}
        self._places = {os.path.abspath(folder / name) for name in names}

    def holds(self, path: str) -> bool:
        return os.path.dirname(os.path.abspath(path)) in self._places

    def place(self, path: str, answers: list[dict[str, Any]], is_sure: bool) -> list[str]:
        """Copies one file, and returns where it went: to one folder for each of its labels."""
        names = [self._names.get(answer["label"], NO_LABEL) for answer in answers]
        if answers[0]["unfamiliar"] or not is_sure:
            names = [UNFAMILIAR if answers[0]["unfamiliar"] else UNSURE]
        self._counts.update(names)
        source, content = Path(path), Path(path).read_bytes()
        return [str(self._folders[name].add(source.stem, source.suffix, content)) for name in names]

    def summary(self) -> str:
        unsure, unfamiliar = self._counts[UNSURE], self._counts[UNFAMILIAR]
        return (
            f"Copied to {self._folder}: {self._counts.total() - unsure - unfamiliar:,} by class, "
            f"{unsure:,} unsure and {unfamiliar:,} unfamiliar."
        )


def folder_names(classes: tuple[str, ...]) -> dict[str, str]:
    """A different plain name for each class, even where a file system ignores letter case."""
    taken, names = {UNSURE, UNFAMILIAR, NO_LABEL}, {}
    for name in classes:
        plain = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$', "_", name[:MAX_NAME]) or "_"
        plain = f"_{plain}" if DEVICES.fullmatch(plain) else plain
        names[name] = next(free for free in numbered(plain, "") if free.casefold() not in taken)
        taken.add(names[name].casefold())
    return names


def numbered(stem: str, suffix: str) -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem}-{number}{suffix}" for number in itertools.count(2))

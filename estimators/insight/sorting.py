"""Copies classified files into a folder for each class. It never moves or overwrites one."""

import collections
import filecmp
import itertools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from estimators.run.files import PARTIAL, publish, writing_in

UNSURE, UNFAMILIAR, NO_LABEL = "_unsure", "_unfamiliar", "_no_label"
DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # as Windows sees these names
MAX_NAME = 60  # characters, of up to four bytes each


class Sorter:
    def __init__(self, folder: Path, classes: tuple[str, ...]) -> None:
        self._folder, self._names = folder, folder_names(classes)
        self._counts: collections.Counter[str] = collections.Counter()

    def place(self, path: str, answers: list[dict[str, Any]], is_sure: bool) -> list[str]:
        """Copies one file, and returns where it went: to one folder for each of its labels."""
        names = [self._names.get(answer["label"], NO_LABEL) for answer in answers]
        if answers[0]["unfamiliar"] or not is_sure:
            names = [UNFAMILIAR if answers[0]["unfamiliar"] else UNSURE]
        self._counts.update(names)
        return [str(self._copy(Path(path), self._folder / name)) for name in names]

    def summary(self) -> str:
        unsure, unfamiliar = self._counts[UNSURE], self._counts[UNFAMILIAR]
        return (
            f"Copied to {self._folder}: {self._counts.total() - unsure - unfamiliar:,} by class, "
            f"{unsure:,} unsure and {unfamiliar:,} unfamiliar."
        )

    def _copy(self, source: Path, folder: Path) -> Path:
        with writing_in(folder, "Choose another folder for --sort_into."):
            for name in numbered(source.stem, source.suffix):
                target = folder / name
                if not target.exists() and not target.is_symlink():
                    break
                if target.is_file() and filecmp.cmp(source, target, shallow=False):
                    return target  # an earlier call has copied it
            partial = folder / PARTIAL
            partial.unlink(missing_ok=True)
            shutil.copyfile(source, partial)
            publish(partial, target)
            shutil.copystat(source, target)
        return target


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

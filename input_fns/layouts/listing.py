"""A labelled collection of images that have not been decoded yet."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from input_fns.layouts.arrays.stack import Stack

BY_FOLDER = "folder"  # as a value of --group_by or --label_column
JOIN = "\x1f"  # stands between the labels of one image
NO_LABEL = JOIN  # an image that is known to have none, as against one that nobody has labelled


@dataclass(frozen=True)
class Hints:
    """What settles how the data is read: the user's flags, and the model that it is for."""

    group_by: str = ""
    label_column: str = ""
    multi_label: bool | None = None
    classes: tuple[str, ...] = ()  # of a model that has been trained already
    model_is_multi_label: bool = False


@dataclass(frozen=True)
class Problem:
    """An image that cannot be used."""

    path: str
    label: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@dataclass
class Listing:
    """One entry an image in `labels`, `splits` and `groups`, and in `paths` or `arrays`."""

    place: Path
    layout: str  # in words, for the user
    labels: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)  # "train", "val" or "test"
    groups: list[str] = field(default_factory=list)  # "" for an image that is in none
    paths: list[str] = field(default_factory=list)
    arrays: Stack | None = None
    multi_label: bool = False
    typed: bool = False  # the labels come from a table, where people make slips
    label_column: str = ""  # as --label_column would name it
    sources: list[Path] = field(default_factory=list)  # the tables or arrays that were read
    why_unused: str = "not part of this layout"  # of any other file
    # Rows that no new run takes. A run that has recorded them goes on with them.
    aside: set[int] = field(default_factory=set)
    unreadable: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, paths: list[str], labels: list[str], split: str, group: str = "") -> None:
        self.paths += paths
        self.labels += labels
        self.splits += [split] * len(paths)
        self.groups += [group] * len(paths)

    def set_aside(self, rows: Iterable[int], note: str) -> None:
        self.aside.update(rows)
        self.notes.append(note)

    def rows_in_use(self) -> Sequence[int]:
        rows = range(len(self.labels))
        return [row for row in rows if row not in self.aside] if self.aside else rows

    def in_use(self) -> "Listing":
        return self.subset(self.rows_in_use())

    def subset(self, rows: Sequence[int]) -> "Listing":
        if len(rows) == len(self.labels):
            return self
        return replace(
            self,
            labels=[self.labels[row] for row in rows],
            splits=[self.splits[row] for row in rows],
            groups=[self.groups[row] for row in rows],
            paths=[self.paths[row] for row in rows] if self.paths else [],
            arrays=self.arrays.subset(rows) if self.arrays else None,
            aside={new for new, old in enumerate(rows) if old in self.aside},
        )

    def description(self) -> str:
        kind = ", with several labels an image" if self.multi_label else ""
        column = f" (labels: column {self.label_column[:60]})" if self.label_column else ""
        return f"Reading {self.layout}{column}: {len(self.labels):,} images{kind}."

    def class_names(self) -> set[str]:
        return {name for label in set(self.labels) for name in parts_of(label)}


def parts_of(label: str) -> list[str]:
    return [name for name in label.split(JOIN) if name]


def in_words(label: str) -> str:
    return ";".join(parts_of(label))


def joined(names: Iterable[str]) -> str:
    return JOIN.join(sorted(set(names) - {""})) or NO_LABEL


def clean(name: str) -> str:
    """One spelling for a name: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode().strip())


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name


def some_of(names: Iterable[str], width: int = 100) -> str:
    """As many as fit in a message."""
    ordered = sorted(set(names), key=natural_order)[:width]
    text = ", ".join(name.replace(JOIN, ";") for name in ordered)
    return textwrap.shorten(text, width, placeholder=" ...") if ", " in text[:width] else text

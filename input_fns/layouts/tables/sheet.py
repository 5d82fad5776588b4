"""Finds a table's shape by what it names: the right separator is the one that yields files."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from input_fns import DataError
from input_fns.layouts.split_names import split_named_in
from input_fns.layouts.tables.file_index import FileIndex
from input_fns.layouts.tables.formats import Page, Row

ROWS_TO_PROBE = 200
PATH_HEADING = re.compile(r"(image|img|file|photo|picture)?s?(name|path|id)?")

Finds = Callable[[str], bool]


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    split: str | None  # that its name, or its folder's, stands for
    header: list[str]  # empty if there is none
    lines: list[int]
    columns: list[tuple[str, ...]]
    path_column: int
    notes: list[str]

    @property
    def headings(self) -> list[str]:
        """One for each column, without case, spaces and punctuation."""
        return [heading(cell) for cell in self.header] or [""] * len(self.columns)

    def name_of(self, column: int) -> str:
        return (self.header[column] if self.header else "") or str(column + 1)


def heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def sheet_of(page: Page, path: Path, index: FileIndex) -> Sheet | None:
    """None if no column names files."""
    finds = functools.cache(lambda cell: bool(cell and index.matches(cell, path.parent)))
    scores = [_best_column(reading(), finds) for reading in page.readings]
    best = max(range(len(scores)), key=lambda number: scores[number][0])
    (score, _), column = scores[best]
    if not score:
        return None
    header, rows = _split_header(_padded(page.readings[best]()), column, finds)
    rows = [row for row in rows if row[1] != header]  # repeated, where tables were pasted together
    notes = list(page.notes)
    if not finds(cell := rows[-1][1][column]) and "." not in cell:  # such as a row of totals
        notes.append(f"Not using line {rows.pop()[0]} of {path.name}: it names no file.")
    split = split_named_in(page.name)
    if path.parent != index.root:
        split = split or split_named_in(path.parent.name)
    columns = list(zip(*(cells for _, cells in rows), strict=True))
    return Sheet(path, split, header, [line for line, _ in rows], columns, column, notes)


def _best_column(reading: Iterator[Row], finds: Finds) -> tuple[tuple[int, int], int]:
    """A score, and the column that names the most files."""
    first_rows: list[Row] = []
    with contextlib.suppress(DataError):  # under the wrong separator, anything can happen
        first_rows.extend(itertools.islice((row for row in reading if any(row[1])), ROWS_TO_PROBE))
    rows = [cells for _, cells in _padded(iter(first_rows))]
    top = next((cells for cells in rows if sum(map(bool, cells)) > 1), ["?"])
    best = (0, 0), 0
    for column, cells in enumerate(zip(*rows, strict=True)):
        found = {cell for cell in set(cells) if finds(cell)}
        # A name with its extension is surer than a bare id. Under an empty first heading, pandas
        # writes row numbers, which can look like ids.
        ids_count = bool(column or top[0])
        score = sum(2 if "." in cell else ids_count for cell in found)
        neighbours = sum(sum(map(bool, row)) > 1 for row in rows if row[column] in found)
        if (score, neighbours) > best[0]:
            best = (score, neighbours), column
    return best


def _padded(reading: Iterator[Row]) -> list[Row]:
    """The rows that hold something, at one width."""
    rows = [row for row in reading if any(row[1])]
    width = max((len(cells) for _, cells in rows), default=0)
    for _, cells in rows:
        if len(cells) < width:
            cells += [""] * (width - len(cells))
    return rows


def _split_header(rows: list[Row], column: int, finds: Finds) -> tuple[list[str], list[Row]]:
    """Drops titles, and separates the header, if there is one, from the data."""
    start = next(n for n, (_, cells) in enumerate(rows) if finds(cells[column]))
    values = {cell for _, cells in rows[start : start + ROWS_TO_PROBE] for cell in cells if cell}
    while start:  # back over rows of data whose files are missing
        cells = rows[start - 1][1]
        named_file = re.search(r"\.[a-zA-Z]{3,4}$", cells[column]) and sum(map(bool, cells)) > 1
        like_data = values.intersection(cells) and not PATH_HEADING.fullmatch(
            heading(cells[column])
        )
        if not named_file and not like_data:
            break
        start -= 1
    above = [cells for _, cells in rows[:start] if sum(map(bool, cells)) > 1]
    return (above[-1] if above else []), rows[start:]

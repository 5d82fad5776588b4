"""Lists a CSV of paths and labels, as spreadsheets save it."""

import collections
import csv
import functools
import io
import os
import re
import unicodedata
from pathlib import Path

import charset_normalizer

from input_fns import DataError
from input_fns.own.listing import SPLIT_NAMES, Listing, clean, split_named_in, walk

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_TABLE_BYTES = 2**30
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251"]
LABEL_HEADINGS = ("label", "labels", "class", "classname", "labelname", "category", "target", "y")
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "usage")
ROWS_TO_PROBE = 200
Row = tuple[int, list[str]]  # line number and cells


class NoLabels(DataError):
    """The table only lists files."""


class FileIndex:
    """Finds the file that a cell means, among those below a table's folder."""

    def __init__(self, table: Path) -> None:
        self._table, self._root = table, str(table.parent)

    def matches(self, cell: str) -> list[str]:
        cell = cell.replace("\\", "/")
        if os.path.isfile(exact := os.path.normpath(os.path.join(self._root, cell))):
            return [exact]
        parts = [part for part in cell.casefold().split("/") if part not in ("", ".", "..")]
        found = []
        for folders, path in self._by_name.get(_key(parts[-1]), []) if parts else []:
            # One must end the other: cats/1.jpg is never dogs/1.jpg.
            shared = min(len(folders), len(parts) - 1)
            if not shared or folders[-shared:] == parts[-1 - shared : -1]:
                found.append((shared, folders, path))
        found = [entry for entry in found if entry[0] == max(found)[0]]
        own = split_named_in(self._table.stem) or "train"  # train.csv means train/1.png
        preferred = [entry for entry in found if own in map(SPLIT_NAMES.get, entry[1])]
        return [path for _, _, path in preferred or found]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[tuple[list[str], str]]]:
        index = collections.defaultdict(list)
        for path in walk(self._root):
            *folders, name = clean(path[len(self._root) :]).casefold().strip("/").split("/")
            stem, suffix = os.path.splitext(name)
            if suffix not in (*TABLE_SUFFIXES, ".xml", ".json"):
                for key in {name, _key(stem)}:
                    index[key].append((folders, path))
        return index


def list_table(table: Path, listing: Listing, split: str = "train") -> None:
    """Adds the table's rows to `listing`, in `split` unless a column says otherwise."""
    index = FileIndex(table)
    rows, path_column = _find_paths(table, index)
    header, rows = _split_header(rows, path_column, index)
    headings = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header]
    split_column = next((headings.index(h) for h in SPLIT_HEADINGS if h in headings), None)
    label_column = _label_column(table, headings, rows, {path_column, split_column})

    seen: dict[str, tuple[int, str]] = {}
    for line, cells in rows:
        cell, label = cells[path_column], cells[label_column]
        where = f"{table}, line {line}"
        if cells == header:  # repeated, where tables were pasted together
            continue
        if "\n" in label or any(index.matches(part) for part in _swallowed(cells)):
            raise DataError(f"{where}: a cell runs over several rows. Is a quote left open?")
        found = index.matches(cell)
        if len(found) > 1:
            raise DataError(f"{where}: '{cell}' could be {found[0]} or {found[1]}. Give its path.")
        if not found or not label:
            problem = "it has no label" if found else "there is no such file"
            listing.unreadable.append(f"{cell} ({where}): {problem}")
            continue
        first_line, first_label = seen.setdefault(found[0], (line, label))
        if first_label != label:
            raise DataError(f"{where}: {cell} is '{label}', but '{first_label}' on {first_line}.")
        part = split if split_column is None else SPLIT_NAMES.get(cells[split_column].lower())
        if part is None:
            raise DataError(f"{where}: the split must be train, val or test.")
        if first_line == line:
            listing.add(found[0], label, part)


def merge_spellings(listing: Listing) -> None:
    """Typed labels vary: "Cat" and "cat." become whichever is commoner. "a" and "A" stay apart."""

    def key(label: str) -> str:
        bare = unicodedata.normalize("NFKC", label).rstrip(".\0")
        return bare.casefold() if len(bare) > 1 else label

    usual: dict[str, str] = {}
    counts = collections.Counter(listing.labels).most_common()
    spelling = {label: usual.setdefault(key(label), label) for label, _ in counts}
    listing.notes += [f"Reading '{a}' as '{b}'." for a, b in spelling.items() if a != b]
    listing.labels = [spelling[label] for label in listing.labels]


def _find_paths(table: Path, index: FileIndex) -> tuple[list[Row], int]:
    """The rows, and the column that names the most files, under whichever separator does so."""
    if table.stat().st_size > MAX_TABLE_BYTES:
        raise DataError(f"{table} is over 1 GiB, which is the limit for a table.")
    decoded = charset_normalizer.from_path(table, cp_isolation=ENCODINGS, threshold=1).best()
    text = str(decoded or "")
    best = (0, ",", 0)
    for separator in ",;\t|":
        rows = _parse(table, text, separator, ROWS_TO_PROBE)
        top = next((cells for _, cells in rows if sum(map(bool, cells)) > 1), ["?"])
        # Under an empty first heading, pandas writes row numbers, which can look like ids.
        for column in range(0 if top[0] else 1, len(rows[0][1]) if rows else 0):
            named = {(cells[column], *index.matches(cells[column])) for _, cells in rows}
            # A name with its extension is surer than a bare id.
            score = sum(1 + ("." in found[0]) for found in named if len(found) > 1)
            if score > best[0]:
                best = (score, separator, column)
    if not best[0]:
        raise DataError(
            f"No column of {table} names files in or below {table.parent}. "
            "It needs one column of image paths and one of labels, saved as CSV."
        )
    return _parse(table, text, best[1]), best[2]


def _parse(table: Path, text: str, separator: str, limit: int | None = None) -> list[Row]:
    """Rows that hold something, padded to one width."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    try:
        for raw in reader:
            cells = [clean(cell) for cell in raw]
            if any(cells):
                rows.append((reader.line_num, cells))
            if len(rows) == limit:
                break
    except csv.Error as error:
        if limit is None:
            raise DataError(f"{table}, line {reader.line_num}: {error}.") from error
    width = max((len(cells) for _, cells in rows), default=0)
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows]


def _split_header(rows: list[Row], column: int, index: FileIndex) -> tuple[list[str], list[Row]]:
    """Drops titles, and separates the header, if there is one, from the data."""
    start = next(n for n, (_, cells) in enumerate(rows) if index.matches(cells[column]))
    values = {cell for _, cells in rows[start:][:ROWS_TO_PROBE] for cell in cells if cell}
    values -= {*LABEL_HEADINGS}
    while start:  # rows of data whose files are missing
        cells = rows[start - 1][1]
        named_file = re.search(r"\.[a-zA-Z]{3,4}$", cells[column]) and sum(map(bool, cells)) > 1
        if not named_file and not values.intersection(cells):
            break
        start -= 1
    above = [cells for _, cells in rows[:start] if sum(map(bool, cells)) > 1]
    return (above[-1] if above else []), rows[start:]


def _label_column(table: Path, headings: list[str], rows: list[Row], taken: set[int | None]) -> int:
    free = [c for c in range(len(rows[0][1])) if c not in taken and any(r[c] for _, r in rows)]
    named = [c for h in LABEL_HEADINGS for c in free if headings and headings[c] == h]
    if headings and not named:
        free = [column for column in free if headings[column]]
    if named or len(free) == 1:
        column = (named or free)[0]
        spilled = (line for line, cells in rows if any(cells[len(_trim(headings or cells)) :]))
        if line := next(spilled, None):
            raise DataError(f"{table}, line {line} has more cells than the header. Add quotes.")
        return column
    if not free:
        raise NoLabels(f"{table} has no column of labels beside its paths.")
    raise DataError(f"Cannot tell which column of {table} holds the labels. Name it 'label'.")


def _swallowed(cells: list[str]) -> list[str]:
    """What would be cells of later rows, if a line break inside a cell is not meant."""
    return [part for cell in cells if "\n" in cell for part in re.split("[,;\t|\n]", cell)[1:]]


def _trim(cells: list[str]) -> list[str]:
    return cells[: max((n + 1 for n, cell in enumerate(cells) if cell), default=0)]


def _key(name: str) -> str:
    """Spreadsheets drop an id's leading zeros."""
    return name.lstrip("0") or "0" if name.isdigit() else name

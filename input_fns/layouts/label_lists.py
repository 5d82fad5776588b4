"""Tells a list of labels, such as `miner;rust`, from one label, such as `golden retriever`."""

import ast
import contextlib
import enum
import re
from collections.abc import Collection

from input_fns import DataError
from input_fns.layouts.listing import JOIN, Hints, Listing, clean, joined

NEVER_IN_NAMES = (";", "|", "；")
OFTEN_IN_NAMES = (",", "、", "，", "+", "&", " and ", " ")
USUALLY_IN_NAMES = ("_", "-", "/")
SEPARATORS = (*NEVER_IN_NAMES, *OFTEN_IN_NAMES, *USUALLY_IN_NAMES)
LIST_MARKS = re.compile("[;|；,、，]")
MAX_LITERAL = 20_000  # characters
FLAGS = re.compile(r"\[?[01](\.0?)?([ ,;|\x1f]+[01](\.0?)?)+ ?\]?")


class Reading(enum.Enum):
    NAMES = enum.auto()
    LISTS = enum.auto()
    EITHER = enum.auto()


def split_lists(listing: Listing, hints: Hints) -> dict[str, str]:
    """For each label that is written as a list, its parts."""
    cells = set(listing.in_use().labels) - {"", *hints.classes}
    if lists := _rows_of_flags(cells):
        return lists
    lists = {cell: joined(parts) for cell in cells if (parts := _literal(cell)) is not None}
    if lists or any(JOIN in cell for cell in cells):
        return lists | {cell: joined(cell.split(JOIN)) for cell in cells if JOIN in cell}
    if hints.classes:
        return _into_classes(cells, hints.classes) if hints.model_is_multi_label else {}
    separator = None if hints.multi_label is False else _separator(cells, listing, hints)
    return _split_all(cells, separator) if separator else {}


def _separator(cells: set[str], listing: Listing, hints: Hints) -> str | None:
    for separator in SEPARATORS:
        reading = _judge(cells, separator, listing.typed)
        if reading == Reading.LISTS or (reading == Reading.EITHER and hints.multi_label):
            return separator
        if reading == Reading.EITHER:
            example = min(cell for cell in cells if len(_parts(cell, separator)) > 1)
            parts = " and ".join(f"'{part}'" for part in _parts(example, separator))
            raise DataError(
                f"In {listing.place}, '{example}' could be one class, or the labels {parts}. For "
                "one class an image pass --nomulti_label, and for several labels --multi_label."
            )
    present = (s for s in (*NEVER_IN_NAMES, *OFTEN_IN_NAMES) if any(s in cell for cell in cells))
    asked = next(present, None) if hints.multi_label else None
    words = [word for cell in cells for word in cell.split()]
    return None if asked == " " and len(words) < 1.5 * len(set(words)) else asked


def _judge(cells: set[str], separator: str, typed: bool) -> Reading:
    """The parts of lists recur: by themselves, and in other company."""
    sets = {frozenset(_parts(cell, separator)) for cell in cells}
    longer, parts = [s for s in sets if len(s) > 1], frozenset().union(*sets)
    uses = sum(map(len, sets)) / max(len(parts), 1)  # of a part, on average
    if longer and separator in NEVER_IN_NAMES:  # but in a taxonomy, every cell has as many parts
        return Reading.LISTS if uses > 1 and len({len(s) for s in sets}) > 1 else Reading.EITHER
    if not longer or uses == 1:
        return Reading.NAMES
    # Two shares of the longer cells: all their parts are labels, or all but one make a label.
    combined = sum(all(frozenset([part]) in sets for part in s) for s in longer) / len(longer)
    extended = sum(any(s - {part} in sets for part in s) for s in longer) / len(longer)
    if separator in USUALLY_IN_NAMES:
        return Reading.EITHER if combined >= 0.5 else Reading.NAMES
    simpler = len(parts) < len(sets)
    if separator == " " and combined >= 0.5 and (not typed or len(longer) == 1):
        return Reading.EITHER  # as orange, juice and orange juice
    if combined == 1 or (simpler and combined >= 0.5):
        return Reading.LISTS
    if typed and simpler and extended >= 0.5:
        return Reading.LISTS if 2 * len(parts) <= len(sets) else Reading.EITHER
    is_like_tags = typed and uses >= 2 and extended > 0
    return Reading.EITHER if combined >= 0.5 or is_like_tags else Reading.NAMES


def _into_classes(cells: set[str], classes: Collection[str]) -> dict[str, str]:
    """By the separator that makes most of them lists of a model's classes."""
    known = {name.casefold() for name in classes}

    def fitting(separator: str) -> int:
        return sum(known.issuperset(_parts(cell.casefold(), separator)) for cell in cells)

    return _split_all(cells, max(SEPARATORS, key=fitting), classes)


def _split_all(cells: set[str], separator: str, classes: Collection[str] = ()) -> dict[str, str]:
    """In a table that was typed, a few lists may have another mark between the same labels."""
    lists = {cell: _parts(cell, separator) for cell in cells}
    known = set(classes) or {part for parts in lists.values() for part in parts}

    def further(part: str) -> list[str]:
        pieces = _parts(LIST_MARKS.sub(";", part), ";")
        return pieces if known.issuperset(pieces) and part not in classes else [part]

    return {
        cell: joined(piece for part in parts for piece in further(part))
        for cell, parts in lists.items()
    }


def _rows_of_flags(cells: set[str]) -> dict[str, str]:
    """Cells such as `0 1 1` or `[0, 1, 1]`, whose labels are positions."""
    if len(cells) < 2 or not all(map(FLAGS.fullmatch, cells)):
        return {}
    rows = {cell: re.findall(r"([01])(?:\.0?)?", cell) for cell in cells}
    if len({len(flags) for flags in rows.values()}) > 1:
        return {}
    return {
        cell: joined(str(position) for position, flag in enumerate(flags) if flag == "1")
        for cell, flags in rows.items()
    }


def _literal(cell: str) -> list[str] | None:
    """The items of a list as Python, NumPy, JSON or Label Studio write it."""
    if not cell.startswith(("[", "{", "(")) or len(cell) > MAX_LITERAL:
        return None
    with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        value = ast.literal_eval(re.sub(r"(?<=['\d])\s+(?=['\d])", ",", cell))
        value = value.get("choices") if isinstance(value, dict) else value
        if isinstance(value, list | tuple | set):
            return [clean(str(item)) for item in value]
    if bare := re.fullmatch(r"\[([^][]*)\]", cell):
        return _parts(bare[1], ",")
    return None


def _parts(cell: str, separator: str) -> list[str]:
    return [part.strip() for part in cell.split(separator) if part.strip()]

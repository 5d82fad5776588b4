"""Decides which of a table's columns hold the labels, the splits and the groups."""

import collections
import re
from dataclasses import dataclass

from input_fns import DataError
from input_fns.layouts.listing import BY_FOLDER, Hints, joined, some_of
from input_fns.layouts.split_names import SPLIT_NAMES
from input_fns.layouts.tables.sheet import Sheet, heading

LABEL_HEADINGS = ("label", "labels", "class", "classname", "labelname", "category", "target", "y")
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "usage")
GROUP_HEADING = "group"
# Of these the label is never guessed to be one.
GEOMETRY = re.compile(
    r"(roi|bbox|box|image|img)?([xywhz](min|max|\d)?|width|height|left|top|right|bottom|size)"
)
BOOKKEEPING = re.compile(
    "id|index|annotator|annotationid|leadtime|(crea|upda)tedat|date|time|notes?"
)
ABOUT_SPLITS = re.compile("k?fold|is(train|training|val|valid|test)|val|valid|test")
YES = re.compile(r"(?i)1([.,]0*)?(e\+0+)?|true|yes|x")
NO = re.compile(r"(?i)0([.,]0*)?(e\+0+)?|-1|false|no|")
ESCAPED = re.compile(r"^'(?=[-=+@])")  # as we write a label that could pass for a formula
FEW_STRAY_CELLS = 0.05
UNLABELLED = "unlabeled"  # Roboflow's column for images that nobody has labelled


@dataclass(frozen=True)
class Columns:
    labels: list[int]  # one, or else a column of flags for each label; none if it only lists files
    split: int | None
    group: int | None

    def labels_of(self, sheet: Sheet) -> list[str]:
        if len(self.labels) < 2:
            cells = sheet.columns[self.labels[0]] if self.labels else [""] * len(sheet.lines)
            label_of = {cell: ESCAPED.sub("", cell) for cell in set(cells)}
            return [label_of[cell] for cell in cells]
        names = [sheet.header[c] if sheet.header else str(n) for n, c in enumerate(self.labels)]
        rows = list(zip(*(sheet.columns[column] for column in self.labels), strict=True))
        labels_by_row = {}
        for row in set(rows):
            given = [name for name, cell in zip(names, row, strict=True) if YES.fullmatch(cell)]
            labels_by_row[row] = "" if UNLABELLED in map(heading, given) else joined(given)
        return [labels_by_row[row] for row in rows]


def find_columns(sheet: Sheet, hints: Hints, likely_classes: set[str]) -> Columns:
    headings = sheet.headings
    values = {c: set(cells) for c, cells in enumerate(sheet.columns) if c != sheet.path_column}
    values = {column: own for column, own in values.items() if any(own)}
    named = _named(sheet, hints.label_column) if hints.label_column not in ("", BY_FOLDER) else []
    free = [column for column in values if column not in named]
    split = next((c for c in free if _holds_splits(headings[c], values[c])), None)
    wanted = heading(hints.group_by or GROUP_HEADING)
    group = next((column for column in free if headings[column] == wanted), None)
    if not hints.group_by and not named and set(free) <= {split, group} and not likely_classes:
        group = None  # it is all that could be the label
    _refuse_spilled_cells(sheet)
    free = [c for c in free if c not in (split, group) and (headings[c] or not sheet.header)]
    if hints.label_column:
        return Columns(named, split, group)
    classes = set(hints.classes) or likely_classes
    return Columns(_label_columns(sheet, {c: values[c] for c in free}, classes), split, group)


def _label_columns(sheet: Sheet, values: dict[int, set[str]], classes: set[str]) -> list[int]:
    """By heading; else by a model's classes; else the one column, or the flags, that could be."""
    headings = sheet.headings
    usual = [h for h in LABEL_HEADINGS if h != "y" or "x" not in (headings[c] for c in values)]
    headed = [column for name in usual for column in values if headings[column] == name]
    if headed and _say_the_same(sheet, headed):
        return headed[:1]
    overlap = {c: len(own & classes) / len(own | classes) for c, own in values.items()}
    flags = [column for column, own in values.items() if _are_flags(own)]
    flags = [column for column in flags if not ABOUT_SPLITS.fullmatch(headings[column])]
    if flags:
        _refuse_stray_cells(sheet, [c for c in values if not _are_flags(values[c])])
    if classes and len(flags) > 1 and classes & {sheet.name_of(column) for column in flags}:
        return flags
    if max(overlap.values(), default=0) >= 0.5:
        return [max(overlap, key=overlap.__getitem__)]
    if len(values) < 2 and not classes:
        return list(values)
    others = [c for c in values if c not in flags and _could_be_labels(sheet, c, values[c])]
    if others and not any(_could_be_labels(sheet, c, values[c]) for c in flags):
        flags = []
    choices = [[column] for column in headed or others] + ([flags] if flags and not headed else [])
    if len(choices) == 1 or (not choices and classes):
        return choices[0] if choices else []
    single = [choice[0] for choice in choices if len(choice) == 1]
    if single and len(single) == len(choices) and _say_the_same(sheet, single):
        return [min(single, key=lambda column: _are_numbers(values[column]))]  # the name
    raise DataError(
        f"Cannot tell which column of {sheet.path} holds the labels. Choose one:"
        + "".join(_offer(sheet, choice) for choice in choices or [[c] for c in values])
        + (f"\n  --label_column={BY_FOLDER}    {some_of(classes, 60)}" if classes else "")
    )


def _named(sheet: Sheet, names: str) -> list[int]:
    """By heading or by number. Several, with commas between them, are columns of flags."""
    numbers = {str(column + 1): column for column in range(len(sheet.columns))}
    numbers |= {name: column for column, name in enumerate(sheet.headings) if name}
    wanted = [names] if heading(names) in sheet.headings else names.split(",")
    if not all(heading(name) in numbers for name in wanted):
        if sheet.split in ("val", "test"):  # which may come without labels
            return []
        columns = ", ".join(map(sheet.name_of, range(len(sheet.columns))))
        raise DataError(
            f"--label_column is {names}, but the columns of {sheet.path} are {columns}."
        )
    chosen = [numbers[heading(name)] for name in wanted]
    if len(chosen) > 1 and not all(_are_flags(set(sheet.columns[column])) for column in chosen):
        raise DataError(f"Several label columns must each hold 0 or 1, and {names} do not.")
    return chosen


def _holds_splits(name: str, values: set[str]) -> bool:
    splits = {SPLIT_NAMES.get(value.lower()) for value in values}
    if name in SPLIT_HEADINGS:
        return splits != {None} or name == "split"
    return len(splits) > 1 and None not in splits and name not in LABEL_HEADINGS


def _are_numbers(values: set[str]) -> bool:
    return all(re.fullmatch(r"[-+\d.,e]*", value) for value in values)


def _are_flags(values: set[str]) -> bool:
    return all(YES.fullmatch(value) or NO.fullmatch(value) for value in values)


def _refuse_stray_cells(sheet: Sheet, columns: list[int]) -> None:
    """One cell such as #N/A must not turn a column of flags into a column of labels."""
    for column in columns:
        counts = collections.Counter(sheet.columns[column])
        stray = [cell for cell in counts if not _are_flags({cell})]
        is_filled = counts[""] < len(sheet.lines) / 2
        if is_filled and sum(counts[cell] for cell in stray) <= FEW_STRAY_CELLS * len(sheet.lines):
            line = sheet.lines[sheet.columns[column].index(stray[0])]
            raise DataError(
                f"{sheet.path}, line {line}: {sheet.name_of(column)} must be 0 or 1, and not "
                f"'{stray[0]}'."
            )


def _could_be_labels(sheet: Sheet, column: int, values: set[str]) -> bool:
    """Labels recur, and are neither all alike nor measurements."""
    name = sheet.headings[column]
    if BOOKKEEPING.fullmatch(name) or ABOUT_SPLITS.fullmatch(name):
        return False
    has_fractions = any(re.search(r"[.,]\d*[1-9]", value) for value in values)
    if _are_numbers(values) and (GEOMETRY.fullmatch(name) or (has_fractions and len(values) > 10)):
        return False
    return 1 < len(values) <= 0.9 * len(sheet.lines)


def _say_the_same(sheet: Sheet, columns: list[int]) -> bool:
    together = set(zip(*(sheet.columns[column] for column in columns), strict=True))
    return all(len(set(sheet.columns[column])) == len(together) for column in columns)


def _offer(sheet: Sheet, columns: list[int]) -> str:
    names = ",".join(map(sheet.name_of, columns))
    examples = some_of(sheet.columns[columns[0]][:1000], 60)
    return f"\n  --label_column={names}    {'a flag for each label' if columns[1:] else examples}"


def _refuse_spilled_cells(sheet: Sheet) -> None:
    width = max((n + 1 for n, cell in enumerate(sheet.header) if cell), default=len(sheet.columns))
    for cells in sheet.columns[width:]:
        if line := next(
            (line for line, cell in zip(sheet.lines, cells, strict=True) if cell), None
        ):
            raise DataError(
                f"{sheet.path}, line {line} has more cells than the header. Add quotes."
            )

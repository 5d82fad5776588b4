"""Opens a table of any format as rows of text."""

import contextlib
import csv
import importlib
import io
import itertools
import json
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from input_fns import DataError
from input_fns.layouts.listing import JOIN, NO_LABEL, clean
from input_fns.layouts.text import decode_text
from input_fns.layouts.tree import IMAGE_SUFFIXES

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".jsonl", ".json", ".parquet", *WORKBOOKS)
MAX_TABLE_BYTES = 2**30
# A path may have spaces, and so may a label. The suffix shows where one ends.
SPACED = re.compile(rf"(?i)(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})|\S+)\s+(.*)")

Row = tuple[int, list[str]]  # line number and cells


@dataclass(frozen=True)
class Page:
    """A file, or one sheet of a workbook. Text has a reading for each possible separator."""

    name: str
    readings: list[Callable[[], Iterator[Row]]]
    notes: list[str] = field(default_factory=list)


class MissingExtra(DataError):
    """The format needs a package that is not installed."""


def pages_of(path: Path) -> list[Page]:
    suffix = path.suffix.lower()
    _require_small(path, path.stat().st_size)
    if suffix in WORKBOOKS:
        return _workbook(path)
    if suffix == ".parquet":
        return [Page(path.stem, [partial(_of_records, list(parquet_records(path)))])]
    text, notes = decode_text(path.read_bytes(), path)
    if suffix in (".json", ".jsonl"):
        return [Page(path.stem, [partial(_of_records, _json_records(text, path))], notes)]
    text = unicodedata.normalize("NFC", text)
    readings = [partial(_separated, text, separator, path) for separator in ",;\t|"]
    return [Page(path.stem, [*readings, partial(_spaced, text)], notes)]


def open_parquet(path: Path) -> Any:
    parquet = _optional("pyarrow.parquet", path)
    try:
        return parquet.ParquetFile(path)
    except (ValueError, OSError) as error:
        raise DataError(f"{path} is cut short, or not a Parquet file. Get it again.") from error


def parquet_records(path: Path) -> Iterator[dict[str, Any]]:
    """The hub stores a class as a number, and its name in the file's metadata."""
    file, names = open_parquet(path), {}
    with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        for column, feature in features.items():
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if "names" in feature:
                names[column] = dict(enumerate(feature["names"]))
    try:
        for batch in file.iter_batches(batch_size=64):
            for record in batch.to_pylist():
                for column, name_of in names.items():
                    value = record.get(column)
                    is_list = isinstance(value, list)
                    record[column] = [*map(name_of.get, value)] if is_list else name_of.get(value)
                yield record
    except (ValueError, OSError) as error:
        raise DataError(f"{path} is damaged ({error}). Get it again.") from error


def _separated(text: str, separator: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise DataError(f"{path}, line {reader.line_num}: {error}.") from error


def _spaced(text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        match = SPACED.fullmatch(line := line.strip())
        yield number, [cell.strip('"') for cell in (match.groups() if match else [line])]


def _workbook(path: Path) -> list[Page]:
    calamine = _optional("python_calamine", path)
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as zipped:
        _require_small(path, sum(entry.file_size for entry in zipped.infolist()))
    try:
        with calamine.CalamineWorkbook.from_path(str(path)) as book:
            sheets = {n: book.get_sheet_by_name(n).to_python(False) for n in book.sheet_names}
    except calamine.CalamineError as error:
        raise DataError(f"Cannot read {path} ({error}). Save it as CSV UTF-8.") from error
    return [
        Page(name if len(sheets) > 1 else path.stem, [partial(_of_values, rows)])
        for name, rows in sheets.items()
    ]


def _json_records(text: str, path: Path) -> list[dict[str, Any]]:
    try:
        if text.lstrip().startswith("["):
            records = json.loads(text)
        else:
            records = [json.loads(line) for line in re.split("[\r\n]+", text) if line.strip()]
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} must hold one JSON object for each image ({error}).") from error
    if not all(isinstance(record, dict) for record in records):
        raise DataError(f"{path} must hold one JSON object for each image.")
    return [flat for record in records for flat in _label_studio_rows(record)]


def _label_studio_rows(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Its full export nests the choices. Any other record stays as it is."""
    try:
        answers = [
            {r.get("from_name", "choice"): r["value"]["choices"] for r in annotation["result"]}
            for annotation in task["annotations"]
        ]
        return [task["data"] | by_question for by_question in answers or [{}]]
    except (KeyError, TypeError):
        return [task]


def _of_records(records: list[dict[str, Any]]) -> Iterator[Row]:
    header = list(dict.fromkeys(key for record in records for key in record))
    values = ([record.get(key) for key in header] for record in records)
    return _of_values(itertools.chain([header], values), first=0)


def _of_values(rows: Iterable[list[Any]], first: int = 1) -> Iterator[Row]:
    for number, values in enumerate(rows, first):
        yield number, [_text(value) for value in values]


def _text(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("choices", value.get("path"))
    if isinstance(value, list):
        return JOIN.join(map(_text, value)) or NO_LABEL
    if value is None or value != value:  # NaN
        return ""
    return clean(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def _require_small(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise DataError(f"{path} holds over 1 GiB, which is the limit for a table.")


def _optional(module: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"Reading {path} needs {module.partition('.')[0]}. In the project's folder, run: "
            'pip install ".[tables]"'
        ) from error

"""`predict`: classifies files and folders."""

import contextlib
import csv
import json
import sys
from collections.abc import Generator
from typing import Any

from estimators.console import UserError, say
from estimators.inference.model import Model
from estimators.run.directory import Run
from estimators.spreadsheet import path_cell, text_cell
from flags import Options
from input_fns.pixels.given import items_of


def predict(images: Any, options: Options) -> Generator[dict[str, Any], None, None]:
    run, items = Run.named_by(options), items_of(images)
    if not items:
        raise UserError("There are no files to classify in what was given.")
    with Model(run) as model:
        yield from model.rows(items, options.get("top_k"))


def main(paths: list[str], options: Options) -> int:
    with contextlib.closing(predict(paths, options)) as rows:  # which stops the decoders
        return _print(rows, options)


def _print(rows: Generator[dict[str, Any], None, None], options: Options) -> int:
    table, failed = csv.writer(sys.stdout, lineterminator="\n"), 0
    for count, row in enumerate(rows):
        if not count and not options.get("json"):
            table.writerow(["path", "label", "probability"])
        if "error" in row:
            failed += 1
            say(f"Cannot read {row['path']}: {row['error']}.")
        elif options.get("json"):
            print(json.dumps(row))
        else:
            probability = f"{row['probability']:.6f}"
            table.writerow([path_cell(row["path"]), text_cell(row["label"] or ""), probability])
        if count % 16 == 0:
            sys.stdout.flush()
    return 1 if failed else 0

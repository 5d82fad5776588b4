"""`predict`: classifies files and folders."""

import contextlib
import csv
import io
import json
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

from estimators.console import UserError, command_line, say
from estimators.inference.model import Answer, Model, Row
from estimators.insight.sorting import FolderOfCopies, Sorter
from estimators.run.directory import Run
from estimators.spreadsheet import answer_cells
from flags import Options
from input_fns.pixels.given import items_of

HEAT_MAP_SUFFIX = ".heat.png"
SURE = 0.8  # a calibrated probability; four in five of the answers at it are right


def predict(images: Any, options: Options) -> Generator[Row, None, None]:
    run = Run.named_by(options)
    sorted_to, maps_to = (
        Path(options[name]).expanduser() if name in options else None
        for name in ("sort_into", "explain")
    )
    sorter = Sorter(sorted_to, run.settings.classes) if sorted_to else None
    items = _without_earlier_output(items_of(images, run.settings.frame), sorter)
    if not items:
        raise UserError("There are no files to classify in what was given.")
    if sorted_to and not all(isinstance(item, str) for item in items):
        raise UserError("sort_into copies files, so it needs their paths.")
    heat_maps = FolderOfCopies(maps_to, "--explain") if maps_to else None
    tells_unfamiliar = bool(sorter or options.get("json"))  # which the CSV has no column for
    with (
        Model(run, tells_unfamiliar=tells_unfamiliar) as model,
        contextlib.closing(model.answers(items)) as answers,
    ):
        if sorter and not model.familiarity:
            resume = command_line(model_dir=run.folder)
            say(f"This run cannot tell unfamiliar images yet. To let it, run: {resume}")
        for item, answer in zip(items, answers, strict=True):
            written: Row = {}
            if sorter and not answer.error:
                certainty = run.settings.objective.certainty(answer.probabilities)
                is_sure = certainty >= options.get("min_probability", SURE)
                written["copies"] = sorter.place(item, model.rows(answer), is_sure)
            if heat_maps and not answer.error:
                written["heat_map"] = _write_heat_map(model, item, answer, heat_maps)
            yield from (row | written for row in model.rows(answer, options.get("top_k")))
    if sorter:
        say(sorter.summary())


def _without_earlier_output(items: list[Any], sorter: Sorter | None) -> list[Any]:
    """Heat maps and sorted copies can lie inside the folder that is read."""

    def is_output(path: str) -> bool:
        return path.endswith(HEAT_MAP_SUFFIX) or bool(sorter and sorter.holds(path))

    kept = [item for item in items if not (isinstance(item, str) and is_output(item))]
    if len(kept) < len(items):
        say(f"Passing over {len(items) - len(kept):,} heat map(s), or file(s) that are sorted.")
    return kept


def _write_heat_map(model: Model, item: Any, answer: Answer, folder: FolderOfCopies) -> str:
    stem = os.path.basename(item) if isinstance(item, str) else str(answer.name["index"])
    model.explained(item, answer)[1].save(stream := io.BytesIO(), "PNG", compress_level=1)
    return str(folder.add(stem, HEAT_MAP_SUFFIX, stream.getvalue()))


def main(paths: list[str], options: Options) -> int:
    with contextlib.closing(predict(paths, options)) as rows:  # which stops the decoders
        return _print(rows, options)


def _print(rows: Generator[Row, None, None], options: Options) -> int:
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
            table.writerow(answer_cells(row))
        if count % 16 == 0:
            sys.stdout.flush()
    return 1 if failed else 0

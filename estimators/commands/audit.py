"""`audit`: lists likely wrong labels, copies, outliers and unreadable files. It changes none."""

import collections
import csv
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from estimators.console import UserError, command_line, require, say
from estimators.run.files import write_atomically, writing_in
from estimators.spreadsheet import path_cell, text_cell
from flags import Options, UsageError
from input_fns import OWN_IMAGES
from input_fns.labels import texts_of
from input_fns.splits.kinship import find_kinship
from input_fns.splits.seen import Seen

HEADER = ("path", "label", "finding", "detail")


def audit(options: Options) -> list[dict[str, Any]]:
    if "data_dir" not in options:
        raise UsageError("audit needs the data, as in: estimators audit photos")
    page = Path(options["output"]).expanduser() if "output" in options else None
    if page:
        require("report", "jinja2")
        if page.suffix.lower() not in (".html", ".htm"):
            raise UserError("--output must end in .html. The CSV goes to standard output.")

    from estimators.inference.embeddings import Embedder
    from estimators.insight import audit as look_for
    from estimators.planning.choice import STRONG
    from estimators.planning.new_run import NewRun
    from estimators.planning.planner import with_absolute_paths
    from estimators.training.start import first_weights

    new = NewRun(with_absolute_paths(options) | {"dataset": OWN_IMAGES})
    settings, dataset = new.uncut(STRONG)
    copies = find_kinship(replace(dataset, named_groups=None), Seen())
    groups = copies.scenes if dataset.named_groups is None else find_kinship(dataset, Seen()).scenes
    with Embedder(settings, first_weights(settings), settings.precision) as embedder:
        embedded = embedder.embed(replace(dataset.images, groups=groups))
    findings = [
        *look_for.wrong_labels(embedded, settings),
        *look_for.copies(dataset, copies),
        *look_for.outliers(replace(embedded, groups=copies.copies)),
    ]
    labels = texts_of(dataset.images.labels, dataset.classes)
    rows = [
        (dataset.path_of(f.position), labels[f.position], f.kind, look_for.detail_of(f, dataset))
        for f in findings
    ]
    rows += [(bad.path, bad.label, "unreadable", bad.reason) for bad in dataset.unreadable]
    counts = collections.Counter(row[2] for row in rows)
    say(f"Found {', '.join(f'{counts[kind]:,} {kind}' for kind in look_for.FINDINGS)}.")
    if page:
        from estimators.web.audit import render

        kept = {"multi_label": options["multi_label"]} if "multi_label" in options else {}
        name = os.path.basename(settings.data_dir or "")
        command = command_line("train", "corrected.csv", **kept)
        with writing_in(page.parent, "Choose another place with --output."):
            write_atomically(page, render(name, dataset, findings, command))
        say(f"Open {page} to accept or reject each suggestion.")
    result: list[dict[str, Any]] = [dict(zip(HEADER, row, strict=True)) for row in rows]
    if not dataset.files:
        for row, finding in zip(result, findings, strict=False):
            row["index"] = int(dataset.images.rows[finding.position])
    return result


def main(paths: list[str], options: Options) -> int:
    rows, table = audit(options), csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(HEADER)
    for row in rows:
        detail = path_cell(row["detail"]) if row["finding"] == "copy" else text_cell(row["detail"])
        table.writerow([path_cell(row["path"]), text_cell(row["label"]), row["finding"], detail])
    return 0

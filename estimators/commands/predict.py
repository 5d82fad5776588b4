"""`predict`: classifies files and folders."""

import csv
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from estimators import machine
from estimators.console import UserError, say
from estimators.run.directory import Run
from flags import Options
from input_fns.decode_many import decode_many
from input_fns.own.listing import walk

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", " ")


def predict(paths: list[str], options: Options) -> Iterator[dict[str, Any]]:
    run = Run.named_by(options)
    files = [file for path in paths for file in (walk(path) if os.path.isdir(path) else [path])]
    if not files:
        raise UserError(f"There are no files in {', '.join(paths)}.")
    chunks = decode_many(files, run.settings.frame)  # these decode while TensorFlow loads
    machine.load_tensorflow()
    from estimators.inference.classifier import Classifier

    names, classes = iter(files), run.settings.classes
    with Classifier(run.settings, run.snapshot()) as classifier:
        for images, failures in chunks:
            probabilities = classifier.run(images)
            ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, : options.get("top_k", 1)]
            for position, labels in enumerate(ranked.tolist()):
                path = next(names)
                if position in failures:
                    yield {"path": path, "error": str(failures[position])}
                    continue
                for label in labels:
                    probability = round(float(probabilities[position, label]), 6)
                    yield {"path": path, "label": classes[label], "probability": probability}


def main(paths: list[str], options: Options) -> int:
    table, failed = csv.writer(sys.stdout, lineterminator="\n"), 0
    for count, row in enumerate(predict(paths, options)):
        if not count and not options.get("json"):
            table.writerow(["path", "label", "probability"])
        if "error" in row:
            failed += 1
            say(f"Cannot read {row['path']}: {row['error']}.")
        elif options.get("json"):
            print(json.dumps(row))
        else:
            # Spreadsheets take these starts for a formula. With "./" the path still works.
            path = "./" * row["path"].startswith(FORMULA_STARTS) + row["path"]
            label = "'" * row["label"].startswith(FORMULA_STARTS) + row["label"]
            table.writerow([path, label, f"{row['probability']:.6f}"])
        if count % 16 == 0:
            sys.stdout.flush()
    return 1 if failed else 0

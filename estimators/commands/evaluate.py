"""`evaluate`: scores a run, on its own data or on other data."""

import json
import os
from collections.abc import Mapping
from typing import Any

from estimators import datasets, machine
from estimators.run.directory import Run


def evaluate(options: Mapping[str, Any]) -> dict[str, Any]:
    run = Run.named_by(options)
    data_dir = os.path.expanduser(options["data_dir"]) if "data_dir" in options else None
    dataset, split = datasets.load_for_scoring(run.settings, data_dir)
    machine.load_tensorflow()
    from estimators.inference.scoring import score

    return score(run, dataset, split).summary


def main(paths: list[str], options: Mapping[str, Any]) -> int:
    summary = evaluate(options)
    if options.get("json"):
        print(json.dumps(summary))
        return 0
    from estimators.inference.scoring import headline

    print(headline(summary), "", "precision   recall  images  class", sep="\n")
    for row in summary["classes"]:
        precision, recall = (
            "-" if row[key] is None else f"{row[key]:.2%}" for key in ("precision", "recall")
        )
        print(f"{precision:>9}{recall:>9}{row['examples']:>8,}  {row['name']}")
    return 0

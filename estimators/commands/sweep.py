"""`sweep`: searches hyperparameters on the validation split."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from estimators.console import UserError, aligned, command_line, require, say
from estimators.run.files import exclusive, read_json, require_unused, validated, write_atomically
from estimators.run.settings import Settings
from estimators.sweeping.space import default_space, parse_space
from estimators.training.tf_config import read_job
from flags import FLAGS, Options, UsageError, check
from input_fns.data import Part, Split
from model_fns.parts.metrics import wilson

OPTIONS = "sweep.json"
DEFAULT_TRIALS = 20


def main(paths: list[str], options: Options) -> int:
    require("sweep", "optuna")
    if len(read_job().addresses) > 1:
        raise UserError("A sweep runs on one machine. Unset TF_CONFIG.")
    from estimators.planning.planner import with_absolute_paths
    from estimators.sweeping.base import base_plan, sweep_folder
    from estimators.sweeping.search import search

    given = {
        k: v for k, v in with_absolute_paths(options).items() if k not in ("model_dir", "json")
    }
    parse_space(given.get("space", ""), given)  # to refuse a bad one at once
    folder = Path(options["model_dir"]).expanduser() if "model_dir" in options else None
    if folder := folder or sweep_folder(given):
        given = _with_saved_options(folder, given)
    base = base_plan(folder, given)
    settings = base.run.settings
    if not folder:  # the model has only now been chosen
        folder = sweep_folder(given | {"model": settings.model})
        assert folder
        given = _with_saved_options(folder, given)
    given["model"] = settings.model
    space = (
        parse_space(given["space"], given) if "space" in given else default_space(settings, given)
    )

    with exclusive(folder):
        write_atomically(folder / OPTIONS, json.dumps(given, indent=2))
        ranked = search(folder, base, space, given)
    fixed = {k: v for k, v in given.items() if k not in ("trials", "space")}
    best = ranked[0]
    command = command_line(
        **fixed | best["params"], model_dir=f"{folder if folder.name else folder.absolute()}-best"
    )
    notes = _ties(ranked, base.dataset.part(Part.VAL), settings)
    for note in notes:
        say(note)
    if options.get("json"):
        print(json.dumps({"trials": ranked, "best": best, "command": command, "notes": notes}))
    else:
        print(_table(ranked, list(space), f"validation {settings.objective.aim}"))
        print(f"\nTo train and score the best settings:\n  {command}")
    return 0


def _with_saved_options(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    if not (folder / OPTIONS).exists():
        require_unused(folder, "sweep")
        return {"trials": DEFAULT_TRIALS} | given
    saved = _read_options(folder / OPTIONS)
    for name, value in given.items():
        if name not in ("trials", "data_dir") and saved.get(name) != value:
            raise UserError(
                f"{folder} holds a sweep with other settings: --{name} is {value}, but was "
                f"{saved.get(name, 'not set')}. Leave that out, or choose another --model_dir."
            )
    return {"trials": DEFAULT_TRIALS} | saved | given


def _read_options(path: Path) -> dict[str, Any]:
    cure = "Restore it, or choose another --model_dir."
    saved = validated(read_json(path, cure), dict[str, Any], path, cure)
    try:
        return check("sweep", {name: value for name, value in saved.items() if name in FLAGS})
    except UsageError as error:
        raise UserError(f"{path} is damaged ({error}) {cure}") from error


def _ties(ranked: list[dict[str, Any]], validation: Split, settings: Settings) -> list[str]:
    """Says which trials lie within the best one's 95% interval."""
    weights = settings.objective.weights(validation.labels)
    by_group = np.bincount(np.unique(validation.groups, return_inverse=True)[1], weights)
    low, _ = wilson(ranked[0]["accuracy"] or 0, by_group.sum() ** 2 / np.square(by_group).sum())
    tied = [str(trial["trial"]) for trial in ranked if (trial["accuracy"] or -1) >= low]
    if len(tied) < 2:
        return []
    return [f"{len(validation):,} validation images cannot tell trials {', '.join(tied)} apart."]


def _table(ranked: list[dict[str, Any]], names: list[str], figure: str) -> str:
    rows = [["rank", "trial", "state", figure, *names]]
    for rank, trial in enumerate(ranked, 1):
        accuracy = "-" if trial["accuracy"] is None else f"{trial['accuracy']:.1%}"
        values = [f"{trial['params'][name]:g}" for name in names]
        rows.append([str(rank), str(trial["trial"]), trial["state"], accuracy, *values])
    return aligned(rows)

"""`sweep`: searches hyperparameters on the validation split."""

import json
from pathlib import Path
from typing import Any

from estimators.console import UserError, command_line, require
from estimators.run.directory import default_folder
from estimators.run.files import exclusive, require_unused, write_atomically
from estimators.sweeping.space import default_space, parse_space
from estimators.training.plan import NewRun, with_absolute_paths
from estimators.training.tf_config import read_job
from flags import Options

OPTIONS = "sweep.json"
DEFAULT_TRIALS = 20


def main(paths: list[str], options: Options) -> int:
    require("sweep", "optuna")
    if len(read_job().addresses) > 1:
        raise UserError("A sweep runs on one machine. Unset TF_CONFIG.")
    given = {
        k: v for k, v in with_absolute_paths(options).items() if k not in ("model_dir", "json")
    }
    parse_space(given.get("space", ""), given)  # to refuse a bad one at once
    if "model_dir" in options:
        folder = Path(options["model_dir"]).expanduser()
    else:
        new = NewRun(given)
        default = default_folder(new.model, new.dataset_name, given.get("data_dir"))
        folder, given["model"] = default.with_name(f"sweep-{default.name}"), new.model
    given = _with_saved_options(folder, given)
    settings, dataset = NewRun(given).resolve()
    if given.setdefault("fingerprint", settings.fingerprint) != settings.fingerprint:
        raise UserError(f"The data has changed since {folder} began. Choose another --model_dir.")
    space = (
        parse_space(given["space"], given) if "space" in given else default_space(settings, given)
    )

    from estimators.sweeping.search import search

    with exclusive(folder):
        write_atomically(folder / OPTIONS, json.dumps(given, indent=2))
        ranked = search(folder, settings, dataset, space, given)
    fixed = {k: v for k, v in given.items() if k not in ("trials", "space", "fingerprint")}
    best = ranked[0]
    command = command_line(
        **fixed | best["params"], model_dir=f"{folder if folder.name else folder.absolute()}-best"
    )
    if options.get("json"):
        print(json.dumps({"trials": ranked, "best": best, "command": command}))
    else:
        print(_table(ranked, list(space)), "", "To train and score the best settings:", sep="\n")
        print(f"  {command}")
    return 0


def _with_saved_options(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    if not (folder / OPTIONS).exists():
        require_unused(folder, "sweep")
        return {"trials": DEFAULT_TRIALS} | given
    saved: dict[str, Any] = json.loads((folder / OPTIONS).read_bytes())
    for name, value in given.items():
        if name not in ("trials", "data_dir") and saved.get(name) != value:
            raise UserError(
                f"{folder} holds a sweep with other settings: --{name} is {value}, but was "
                f"{saved.get(name, 'not set')}. Leave that out, or choose another --model_dir."
            )
    return saved | given


def _table(ranked: list[dict[str, Any]], names: list[str]) -> str:
    rows = [["rank", "trial", "state", "validation", *names]]
    for rank, trial in enumerate(ranked, 1):
        accuracy = "-" if trial["accuracy"] is None else f"{trial['accuracy']:.2%}"
        values = [f"{trial['params'][name]:g}" for name in names]
        rows.append([str(rank), str(trial["trial"]), trial["state"], accuracy, *values])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)

"""Turns options into a `Plan`. Nothing here writes to the model directory."""

import os
import time
from dataclasses import replace
from pathlib import Path

from estimators.console import UserError, say
from estimators.planning import resume
from estimators.planning.choice import choose, named_model
from estimators.planning.new_run import NewRun
from estimators.planning.workspace import Workspace
from estimators.run.data import DataChanged
from estimators.run.directory import (
    RECORD,
    SPLITS,
    Run,
    default_folder,
    folder_of_chosen_model,
    saved_settings,
)
from estimators.run.files import require_unused
from estimators.run.plan import Plan
from estimators.training.cluster import Cluster
from estimators.training.tf_config import Job
from flags import LENGTHS, Options, check


def make_plan(options: Options, job: Job = Job(), began: float | None = None) -> Plan:
    """How a run starts:

    1. The directory is --model_dir, or else is named after the model and the data.
    2. If it holds a run, that goes on under its saved settings and on its recorded images.
    3. But a run with no checkpoint has nothing to lose, as after a first try that diverged. Other
       flags or other data then replace its own, and the flags that were left out are kept.
    4. Otherwise the run is new, and whatever the flags leave open is chosen from the data. If that
       includes the model, the directory has no name until then.
    """
    options = with_absolute_paths(options)
    workspace = Workspace(options, job.rank, began or time.monotonic())
    if job.workers > 1 and "folds" in options:
        raise UserError("--folds runs on one machine. Unset TF_CONFIG.")
    if job.rank and workspace.limited:
        _await_the_chiefs_plan(options, job)
    folder = _folder(options)
    if folder and (saved := saved_settings(folder)):
        return _plan_existing(Run(folder, saved), options, job, workspace)
    if folder:
        _require_free(folder, job)
        return choose(NewRun(options, job), folder, workspace)
    plan = choose(NewRun(options, job), None, workspace)
    if not job.rank and (saved := saved_settings(plan.run.folder)):
        raise UserError(
            f"The best model is {saved.model}, but {plan.run.folder} holds a run of it already. "
            f"Add --model={saved.model} to go on with that one, or choose another --model_dir."
        )
    _require_free(plan.run.folder, job)
    return plan


def with_absolute_paths(options: Options) -> dict:
    """So that a run can be resumed from any working directory."""
    given = [name for name in ("data_dir", "warm_start_from") if options.get(name)]
    return dict(options) | {n: os.path.abspath(os.path.expanduser(options[n])) for n in given}


def _folder(options: Options) -> Path | None:
    if "model_dir" in options:
        return Path(options["model_dir"]).expanduser()
    dataset, data_dir = options.get("dataset", "mnist"), options.get("data_dir")
    if model := named_model(options):
        return default_folder(model, dataset, data_dir)
    return folder_of_chosen_model(dataset, data_dir)


def _await_the_chiefs_plan(options: Options, job: Job) -> None:
    """Two clocks would give two plans, so the other workers read the chief's."""

    def is_saved() -> bool:
        folder = _folder(options)
        return bool(folder and saved_settings(folder))

    Cluster(job).wait_for_chief(unless=is_saved, seconds_more=options["time_limit"])
    if not is_saved():
        raise UserError("With --time_limit, every worker must see the same --model_dir.")


def _require_free(folder: Path, job: Job) -> None:
    if not job.rank:  # another worker may find there what the chief has just written
        require_unused(folder, "run", ours=(RECORD, SPLITS))


def _plan_existing(run: Run, options: Options, job: Job, workspace: Workspace) -> Plan:
    if run.has_progress():
        return resume.plan(run, options, job)
    old = run.settings
    if not resume.conflicts(old, options):
        try:
            return resume.plan(run, options, job)
        except DataChanged:
            pass
    resume.refuse_conflicts(run, {name: options.get(name) for name in ("model", "dataset")})
    say(f"{run.folder} has no checkpoint yet, so it starts again with these changes.")

    kept = dict(old.flags)
    if any(name in options for name in LENGTHS):
        kept = {name: value for name, value in kept.items() if name not in LENGTHS}
    same_size = "image_size" not in options
    flags = check("train", kept | dict(options))
    new = NewRun(flags, job, old.frame if same_size else None)
    if "time_limit" in kept:
        workspace = Workspace(flags, job.rank, time.monotonic())
    return replace(choose(new, run.folder, workspace, old.model), saved=old)

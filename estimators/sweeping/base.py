"""The run that a sweep's trials vary: its directory, its data and its recipe."""

import time
from dataclasses import replace
from pathlib import Path

from estimators.console import UserError
from estimators.planning.choice import choose, named_model
from estimators.planning.new_run import NewRun, task_for
from estimators.planning.overrides import override
from estimators.planning.workspace import Workspace
from estimators.run.data import find_recorded
from estimators.run.directory import RUNS, Run, default_folder, saved_settings
from estimators.run.plan import Plan
from estimators.sweeping.space import SEARCHABLE
from flags import Options
from model_fns import ARCHITECTURES
from model_fns.architecture import load_architecture


def trial_folder(folder: Path, number: int) -> Path:
    return folder / f"trial-{number:03}"


def sweep_folder(options: Options) -> Path | None:
    """The default one. None if the model has yet to be chosen, and no earlier sweep chose it."""

    def folder_for(model: str) -> Path:
        run = default_folder(model, options.get("dataset", "mnist"), options.get("data_dir"))
        return RUNS / f"sweep-{run.name}"

    if model := named_model(options):
        return folder_for(model)
    return next(filter(Path.exists, map(folder_for, ARCHITECTURES)), None)


def base_plan(folder: Path | None, options: Options) -> Plan:
    """Once a sweep has begun, its first trial's record says which images it is about."""
    first = saved_settings(trial_folder(folder, 0)) if folder else None
    if not folder or not first:
        return choose(NewRun(options), folder, Workspace(options, 0, time.monotonic()))

    run = Run(trial_folder(folder, 0), replace(first, data_dir=options.get("data_dir")))
    recorded = find_recorded(run)
    if not recorded.can_train():
        raise UserError(f"The data has changed since {folder} began. Choose another --model_dir.")
    # The trial's own recipe has been laid over with what it searched.
    task = task_for(recorded.given_for_training, recorded.now.dataset)
    usual = load_architecture(first.model).recipes[first.recipe_name](task)
    searched = {name: getattr(usual, name) for name in (*SEARCHABLE, "steps")}
    settings = replace(run.settings, checkpoint_steps=options.get("checkpoint_steps"))
    settings = settings.with_recipe(**searched)
    return Plan(Run(folder, override(settings, options)), recorded.record, recorded.now.dataset)

"""Runs the trials of a sweep with Optuna. Each trial is an ordinary run in a folder of its own."""

import dataclasses
import math
import sqlite3
from pathlib import Path
from typing import Any

import optuna
import tensorflow as tf
from optuna.trial import FrozenTrial, TrialState
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from estimators.console import Interrupted, UserError, command_line, say
from estimators.planning.overrides import override, with_hardware
from estimators.run.checkpoints import Checkpoints
from estimators.run.directory import Run, saved_settings
from estimators.run.files import plain_path
from estimators.run.history import Validated
from estimators.run.plan import Plan
from estimators.sweeping.base import trial_folder
from estimators.sweeping.space import Range, Space
from estimators.training.control import Diverged
from estimators.training.tf_config import Job
from estimators.training.trainer import fit
from flags import Options

VALIDATIONS_A_TRIAL = 4
RANDOM_TRIALS = 4  # before the sampler and the pruner start to go by results
STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "diverged"}


def search(folder: Path, plan: Plan, space: Space, options: Options) -> list[dict[str, Any]]:
    """Runs or resumes the study, and returns its trials, best first."""
    base = plan.run.settings
    if isinstance(sizes := space.get("batch_size", (1,)), Range):
        sizes = (sizes.high,)
    override(base, {"batch_size": max(sizes)})  # refuses one too large, before any trial
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    connect = {"creator": lambda: sqlite3.connect(folder / "study.db")}  # no URL to escape
    study = optuna.create_study(
        storage=optuna.storages.RDBStorage("sqlite://", engine_kwargs=connect),
        study_name="sweep",
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=RANDOM_TRIALS),
        load_if_exists=True,
    )
    while len(done := [t for t in study.trials if t.state.is_finished()]) < options["trials"]:
        # Seeded by trial, so that a resumed sweep does not draw its first values again.
        seed = base.seed + len(done)
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        cut_short = study.get_trials(states=[TrialState.RUNNING])
        trial = optuna.Trial(study, cut_short[0]._trial_id) if cut_short else study.ask()
        params = {name: _suggest(trial, name, values) for name, values in space.items()}
        say(f"\nTrial {trial.number} of {options['trials']}: {params}")
        settings = with_hardware(override(base, {**options, **params}), Job())
        run = Run(trial_folder(folder, trial.number), settings)
        try:
            _run_trial(trial, Plan(run, plan.record, plan.dataset), params)
        except Interrupted as stop:
            resume = command_line("sweep", model_dir=folder)
            raise Interrupted(stop.signal, f"Stopped and saved. To resume:\n  {resume}") from None
        for loser in _ranked(study)[1:]:
            Checkpoints(trial_folder(folder, loser.number)).remove_all()

    ranked = _ranked(study)
    if ranked[0].state == TrialState.FAIL:
        raise UserError("Every trial diverged. Search lower learning rates, in a new --model_dir.")
    return [
        {
            "trial": trial.number,
            "state": STATES[trial.state],
            "accuracy": trial.value,
            "params": {name: _rounded(value) for name, value in trial.params.items()},
            "model_dir": str(trial_folder(folder, trial.number)),
        }
        for trial in ranked
    ]


def _run_trial(trial: optuna.Trial, plan: Plan, params: dict[str, float]) -> None:
    run = plan.run
    every = run.settings.checkpoint_steps or math.ceil(
        run.settings.recipe.steps / VALIDATIONS_A_TRIAL
    )
    if not run.settings.patience:  # which counts validations
        run = Run(run.folder, dataclasses.replace(run.settings, checkpoint_steps=every))
    if saved := saved_settings(run.folder):  # a trial that was cut short goes on as it began
        settings = dataclasses.replace(saved, data_dir=run.settings.data_dir)
        run = Run(run.folder, settings if saved.hardware else with_hardware(settings, Job()))
    steps, pruned = run.settings.recipe.steps, False

    def should_prune(point: Validated) -> bool:
        nonlocal pruned
        # Trials differ in batch size, so they are compared by their share of the way.
        share = round(VALIDATIONS_A_TRIAL * point.step / steps)
        if share and share not in trial.study.trials[trial.number].intermediate_values:
            trial.report(point.merit, share)
        # A high learning rate looks bad until it has started to fall.
        pruned = steps <= 2 * point.step < 2 * steps and trial.should_prune()
        return pruned

    try:
        # A kill can have come between a validation and the verdict on it.
        if not any(map(should_prune, run.history().validation[-1:])):
            fit(dataclasses.replace(plan, run=run, saved=saved), should_prune=should_prune)
        state = TrialState.PRUNED if pruned else TrialState.COMPLETE
    except Diverged:
        say("This trial diverged.")
        state = TrialState.FAIL
    with tf.Graph().as_default(), plain_path(run.folder) as folder:
        events = tf.compat.v1.summary.FileWriter(str(folder), filename_suffix=".hparams")
        events.add_summary(hparams_pb(params, run.folder.name).SerializeToString())
        events.close()
    used = run.validation_of_used_weights()
    value = used.merit if used and state == TrialState.COMPLETE else None
    trial.study.tell(trial, value, state)


def _suggest(trial: optuna.Trial, name: str, values: Range | tuple[float, ...]) -> float:
    if not isinstance(values, Range):
        return _rounded(trial.suggest_categorical(name, values))
    if name == "batch_size":
        return trial.suggest_int(name, int(values.low), int(values.high), log=True)
    return _rounded(trial.suggest_float(name, values.low, values.high, log=values.low > 0))


def _rounded(value: float) -> float:
    """To three digits, so that the printed command trains exactly what the trial did."""
    return value if isinstance(value, int) else float(f"{value:.3g}")


def _ranked(study: optuna.Study) -> list[FrozenTrial]:
    finished = study.get_trials(states=list(STATES))
    return sorted(
        finished, key=lambda trial: (list(STATES).index(trial.state), -(trial.value or 0))
    )

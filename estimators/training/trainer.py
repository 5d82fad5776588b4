"""Carries out a plan, as the chief or as another worker."""

import contextlib
import shutil
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimators import machine
from estimators.console import Interrupted, UserError, command_line, say
from estimators.run.checkpoints import FROZEN, LATEST
from estimators.run.clock import Clock
from estimators.run.directory import Run, saved_settings
from estimators.run.files import ReadOnly, exclusive, plain_path
from estimators.run.history import History, Validated
from estimators.run.plan import Plan, Start
from estimators.run.settings import Settings
from estimators.training.cluster import Cluster
from estimators.training.control import ControlHook
from estimators.training.cross_validation import cross_validate
from estimators.training.estimator import train_and_evaluate
from estimators.training.events import Events
from estimators.training.more_steps import STEPS_THAT_PAY, MoreSteps
from estimators.training.progress import ProgressHook, introduce
from estimators.training.signals import StopRequest, stop_on_signals
from estimators.training.start import make_start
from estimators.training.tf_config import Job
from estimators.training.validation import Abandoned, Validation

Pruner = Callable[[Validated], bool]
# How TensorFlow reports a full, read-only or failing disk, and a lack of memory.
FILE_ERRORS = (
    tf.errors.ResourceExhaustedError,
    tf.errors.PermissionDeniedError,
    tf.errors.FailedPreconditionError,
    tf.errors.OutOfRangeError,
    tf.errors.UnknownError,
)


def fit(plan: Plan, job: Job = Job(), should_prune: Pruner = lambda _: False) -> None:
    """Trains until the run is finished, stops early, or is interrupted."""
    run, cluster = plan.run, Cluster(job)
    if not cluster.is_chief:
        _follow(plan, cluster)
        return
    # Before the directory is made, so that a failure to get the weights leaves nothing.
    start = plan.start or (None if plan.saved or plan.trained else make_start(run, plan.dataset))
    try:
        with exclusive(run.folder):
            if saved_settings(run.folder) != plan.saved:
                raise UserError(f"Another process has just started a run in {run.folder}.")
            _lead(plan, start, cluster, should_prune)
    except ReadOnly:
        if not plan.saved or not run.is_finished():
            raise
        say(f"{run.folder} is finished.")
    except (OSError, *FILE_ERRORS) as error:
        cause = machine.cause_of(error)
        cure = "Lower --batch_size" if "OOM" in cause else "Mend that, then run it again"
        raise UserError(
            f"Training in {run.folder} stopped: {cause}. Its checkpoints are whole. {cure}."
        ) from error


def _lead(plan: Plan, start: Start | None, cluster: Cluster, should_prune: Pruner) -> None:
    run, settings, files = plan.run, plan.run.settings, plan.dataset.files
    history, step = run.recover()
    unvalidated = step > 0 and settings.validates_at(step) and not history.at(step)
    unvalidated = unvalidated and (not settings.folds or step == settings.recipe.steps)
    finished = run.ends_at(step, history) and not unvalidated
    if settings != plan.saved or not finished:
        run.save(plan.record, files.folder if files else None)
    clock = Clock(run.folder, plan.began)
    adopts = plan.trained and not cluster.others  # else the others are waiting to train
    if plan.trained and adopts:
        run.adopt(plan.trained)
        clock.save()
    if plan.workspace:
        shutil.rmtree(plan.workspace, ignore_errors=True)
    if settings.recipe.approach == "frozen" and not (step and run.checkpoints.read(FROZEN, 0)):
        start = start or make_start(run, plan.dataset)
        run.checkpoints.write(FROZEN, start.given | {"global_step": np.array(0)})
    if finished and not plan.name:
        say(f"{run.folder} is finished, at step {step:,}. {_how_to_go_on(settings, step)}")
    if finished or adopts:
        return

    start = start or make_start(run, plan.dataset)
    if plan.name:
        say(f"Training {plan.name}")
    else:
        introduce(run, len(start.validation), step, restarted=plan.saved is not None)
    cross_validate(plan, start, fit)

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(plain_path(run.folder))
        stop = stack.enter_context(stop_on_signals())
        stack.callback(tf.compat.v1.summary.FileWriterCache.clear)
        events, eval_events = (Events(str(f), step) for f in (folder, folder / "eval"))
        progress = ProgressHook(settings.recipe, step, history, events)
        stack.callback(progress.close)
        validation = Validation(
            plan,
            folder,
            start.validation,
            history,
            eval_events,
            None if cluster.others else stop,  # workers stop only together, after a step
            should_prune,
        )
        control = ControlHook(run, step, history, stop, cluster, validation, clock.save)
        with contextlib.suppress(Abandoned):
            if unvalidated:
                validation.validate(step)
            if step < settings.recipe.steps and not validation.wants_to_stop:
                hooks: list[Any] = [progress, control]
                is_long = settings.recipe.steps - step >= STEPS_THAT_PAY
                if is_long and not cluster.others:  # workers feed each step their reasons to stop
                    hooks.append(MoreSteps([progress, control]))
                train_and_evaluate(
                    settings,
                    folder,
                    cluster.job,
                    start.train,
                    start.weights,
                    hooks,
                    validation.spec,
                )
    _conclude(run, stop, control.step, cluster)
    if control.step < settings.recipe.steps and history.out_of_patience(settings.patience):
        say(f"Stopped early at step {control.step:,}: no gain in {settings.patience} validations.")


def _follow(plan: Plan, cluster: Cluster) -> None:
    """A worker other than the chief, which only reads the model directory."""
    run = plan.run
    start = plan.start or (None if run.is_finished() else make_start(run, plan.dataset))
    if not cluster.wait_for_chief(unless=run.is_finished) or not start:
        say(f"{run.folder} is finished.")
        return
    step = max(run.checkpoints.steps(LATEST), default=0)
    with plain_path(run.folder) as folder, stop_on_signals() as stop:
        control = ControlHook(run, step, History(folder), stop, cluster, None)
        unused = tf.estimator.EvalSpec(lambda: None)
        train_and_evaluate(
            run.settings, folder, cluster.job, start.train, start.weights, [control], unused
        )
    _conclude(run, stop, control.step, cluster)


def _conclude(run: Run, stop: StopRequest, step: int, cluster: Cluster) -> None:
    if not cluster.is_chief or stop.signal:
        cluster.linger()
    if stop.signal:
        resume = command_line(model_dir=run.folder)
        raise Interrupted(
            stop.signal, f"Stopped and saved at step {step:,}. To resume:\n  {resume}"
        )


def _how_to_go_on(settings: Settings, step: int) -> str:
    if settings.folds:
        return "Its folds were scored at this length, so a longer run needs a new --model_dir."
    if step < settings.recipe.steps:
        return "It stopped early; raise --patience to go on."
    return "Raise --epochs or --train_steps to go on."

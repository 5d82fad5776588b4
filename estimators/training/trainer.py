"""Carries out a plan, as the chief or as another worker."""

import contextlib
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from estimators import machine
from estimators.console import Interrupted, UserError, command_line, say
from estimators.run.checkpoints import LATEST, Weights
from estimators.run.directory import Run, saved_settings
from estimators.run.files import exclusive, plain_path
from estimators.run.history import History, Point
from estimators.run.settings import Settings
from estimators.training.cluster import Cluster
from estimators.training.control import ControlHook
from estimators.training.estimator import make_estimator, train_and_evaluate
from estimators.training.events import Events
from estimators.training.plan import Plan
from estimators.training.progress import ProgressHook, introduce
from estimators.training.signals import StopRequest, stop_on_signals
from estimators.training.tf_config import Job
from estimators.training.validation import Abandoned, Validation
from estimators.training.warm_start import initial_weights
from input_fns.data import Split

Pruner = Callable[[Point], bool]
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
    settings = run.settings
    train, validation, _ = plan.dataset.splits(settings.recipe.validation_share, settings.seed)
    if settings.recipe.batch_size < len(job.addresses):
        raise UserError(f"--batch_size must be at least the {len(job.addresses)} workers.")
    if not cluster.is_chief:
        _follow(run, train, cluster)
        return

    weights = {} if run.checkpoints.steps(LATEST) else initial_weights(settings, train)
    with exclusive(run.folder):
        if saved_settings(run.folder) != plan.saved:
            raise UserError(f"Another process has just started a run in {run.folder}.")
        try:
            _lead(plan, train, validation, weights, cluster, should_prune)
        except (OSError, *FILE_ERRORS) as error:
            cause = machine.cause_of(error)
            cure = "Lower --batch_size" if "OOM" in cause else "Mend that, then run it again"
            raise UserError(
                f"Training in {run.folder} stopped: {cause}. Its checkpoints are whole. {cure}."
            ) from error


def _lead(
    plan: Plan,
    train: Split,
    held_out: Split,
    weights: Weights,
    cluster: Cluster,
    should_prune: Pruner,
) -> None:
    run, settings = plan.run, plan.run.settings
    history, start = run.recover()
    if settings != plan.saved:
        run.save_settings()
    if not start:
        run.save_known_images(np.union1d(plan.dataset.known, train.digests))
    unvalidated = start > 0 and settings.validates_at(start) and not history.at(start)
    if _finished(settings, start, history) and not unvalidated:
        say(f"{run.folder} is finished, at step {start:,}. {_how_to_go_on(settings, start)}")
        return
    introduce(run, len(held_out), start, restarted=plan.saved is not None)

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(plain_path(run.folder))
        stop = stack.enter_context(stop_on_signals())
        stack.callback(tf.compat.v1.summary.FileWriterCache.clear)
        events, eval_events = (Events(str(f), start) for f in (folder, folder / "eval"))
        progress = ProgressHook(settings.recipe, start, history, events)
        stack.callback(progress.close)
        validator = make_estimator(settings, folder, {}, None)
        validation = Validation(
            validator,
            run,
            held_out,
            history,
            eval_events,
            None if cluster.others else stop,  # workers stop only together, after a step
            should_prune,
        )
        control = ControlHook(run, start, history, stop, cluster, validation)
        with contextlib.suppress(Abandoned):
            if unvalidated:
                validation.evaluate()
            if start < settings.recipe.steps and not validation.wants_to_stop:
                estimator = make_estimator(settings, folder, weights, cluster)
                estimator.evaluate = validator.evaluate  # whose threads are not set for towers
                train_and_evaluate(estimator, settings, train, [progress, control], validation.spec)
    _conclude(run, stop, control.step, cluster)
    if control.step < settings.recipe.steps and history.out_of_patience(settings.patience):
        say(f"Stopped early at step {control.step:,}: no gain in {settings.patience} validations.")


def _follow(run: Run, train: Split, cluster: Cluster) -> None:
    """A worker other than the chief, which only reads the model directory."""
    settings = run.settings

    def finished() -> bool:
        newest = max(run.checkpoints.steps(LATEST), default=0)
        done = _finished(settings, newest, run.history())
        return done and bool(run.checkpoints.read(LATEST, newest))

    if not cluster.wait_for_chief(unless=finished):
        say(f"{run.folder} is finished.")
        return
    start = max(run.checkpoints.steps(LATEST), default=0)
    weights = {} if start else initial_weights(settings, train)
    with plain_path(run.folder) as folder, stop_on_signals() as stop:
        control = ControlHook(run, start, History(folder), stop, cluster, None)
        unused = tf.estimator.EvalSpec(lambda: None)
        train_and_evaluate(
            make_estimator(settings, folder, weights, cluster), settings, train, [control], unused
        )
    _conclude(run, stop, control.step, cluster)


def _finished(settings: Settings, step: int, history: History) -> bool:
    return step >= settings.recipe.steps or history.out_of_patience(settings.patience)


def _conclude(run: Run, stop: StopRequest, step: int, cluster: Cluster) -> None:
    if not cluster.is_chief or stop.signal:
        cluster.linger()
    if stop.signal:
        resume = command_line(model_dir=run.folder)
        raise Interrupted(
            stop.signal, f"Stopped and saved at step {step:,}. To resume:\n  {resume}"
        )


def _how_to_go_on(settings: Settings, step: int) -> str:
    if step < settings.recipe.steps:
        return "It stopped early; raise --patience to go on."
    return "Raise --epochs or --train_steps to go on."

"""Shows how training goes: in the terminal, in TensorBoard and in the run's history."""

import math
import textwrap
import time
from typing import Any

import tensorflow as tf
from tqdm import tqdm

from estimators.console import say
from estimators.run.checkpoints import LATEST
from estimators.run.directory import Run
from estimators.run.history import History, Point
from estimators.training.events import Events
from estimators.training.internals import training_loss
from input_fns import OWN_IMAGES
from model_fns.recipe import Recipe

v1 = tf.compat.v1
MAX_STEPS_A_POINT = 100
SECONDS_BETWEEN_LINES, STEPS_TO_FIND_THE_PACE = 10, 5
BAR = "{percentage:3.0f}% |{bar}| step {n:,}/{total:,}{postfix}"


def introduce(run: Run, held_out: int, start: int, restarted: bool) -> None:
    settings, recipe = run.settings, run.settings.recipe
    device = settings.hardware.device if settings.hardware else "CPU"
    augmented = "mirrored" if recipe.mirror else "not mirrored"
    augmented += " and turned" if recipe.turns else ""
    checked = f"{held_out:,} more for validation"
    if settings.folds:
        checked = f"scored in {settings.folds} folds first"
    say(
        f"Training {settings.model} ({settings.recipe_name} recipe, {settings.precision} on the "
        f"{device}) in {run.folder}\n{settings.train_examples:,} images of {settings.frame} in "
        f"{len(settings.classes)} classes, {augmented}; {checked}\n"
        f"{recipe.steps:,} steps of {recipe.batch_size} images ({settings.epochs:.1f} epochs)"
    )
    if settings.dataset == OWN_IMAGES:
        say(f"Classes: {textwrap.shorten(', '.join(settings.classes), 200, placeholder=' ...')}")
    if start:
        say(f"Resuming from {LATEST}-{start}, the newest whole checkpoint.")
    elif restarted:
        say("Starting from step 0: the run stopped before its first checkpoint.")


class ProgressHook(tf.estimator.SessionRunHook):
    def __init__(self, recipe: Recipe, start: int, history: History, events: Events) -> None:
        self._recipe, self._history, self._events = recipe, history, events
        self._step = self._start = start
        self._interval = min(math.ceil(recipe.steps / 50), MAX_STEPS_A_POINT)
        self._window: list[tuple[float, float, float]] = []  # loss, accuracy, seconds
        self._bar: tqdm[Any] | None = None

    def begin(self) -> None:
        reported = [v1.get_collection(name)[0] for name in ("accuracy", "learning_rate")]
        self._fetches = tf.estimator.SessionRunArgs([training_loss(), *reported])

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        if not self._start:
            # A run whose first steps differ names a plain pass, as its own are inside a branch.
            shown = v1.get_collection("shown")
            self._events.add_graph(shown[0] if shown else training_loss())
        self._bar = tqdm(
            total=self._recipe.steps, initial=self._start, bar_format=BAR, disable=None, leave=False
        )
        self._last_line = time.perf_counter()

    def before_run(self, run_context: Any) -> Any:
        self._step_began = time.perf_counter()  # on Windows, `monotonic` can miss a whole step
        return self._fetches

    def after_run(self, run_context: Any, run_values: Any) -> None:
        loss, accuracy, rate = map(float, run_values.results)
        self._step += 1
        if self._step == self._start + 1:
            self._began = time.perf_counter()
        self._window.append((loss, accuracy, time.perf_counter() - self._step_began))
        loss, accuracy, seconds = (sum(c) / len(c) for c in zip(*self._window, strict=True))
        speed = self._recipe.batch_size / seconds
        point_due = self._step % self._interval == 0 or self._step == self._recipe.steps
        self._show(f"loss {loss:.3f}, {speed:,.0f} images/s")
        if point_due and math.isfinite(loss):
            examples = len(self._window) * self._recipe.batch_size
            self._history.training.append(Point(self._step, loss, accuracy, examples))
            scalars = {"loss": loss, "accuracy": accuracy, "learning_rate": rate}
            self._events.add_scalars(self._step, scalars | {"images_per_second": speed})
            self._window.clear()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _show(self, status: str) -> None:
        assert self._bar is not None
        now, recipe, taken = time.perf_counter(), self._recipe, self._step - self._start
        if taken > 1:  # the first step compiles the graph, and says nothing of the pace
            timed = recipe.work(self._step) - recipe.work(self._start + 1)
            to_do = recipe.work(recipe.steps) - recipe.work(self._step)
            status += f", {tqdm.format_interval((now - self._began) / timed * to_do)} left"
        first_line = taken == max(self._interval, STEPS_TO_FIND_THE_PACE)
        if not self._bar.disable:
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update()
        elif first_line or (taken > 1 and now - self._last_line > SECONDS_BETWEEN_LINES):
            self._last_line = now
            say(f"step {self._step:,}/{recipe.steps:,}, {status}")
            self._events.flush()

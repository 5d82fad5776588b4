"""Measures how fast this machine takes a plan's steps, and fits their number to a time limit."""

import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimators.inference.classifier import Classifier
from estimators.planning.workspace import Workspace
from estimators.run.directory import Snapshot
from estimators.run.files import plain_path
from estimators.run.plan import Plan
from estimators.run.settings import Settings
from estimators.training.estimator import train_and_evaluate
from estimators.training.start import first_weights, head_examples
from estimators.training.tf_config import Job
from input_fns.data import Part, Split
from model_fns import Weights

SECONDS_OF_STEPS, WARM_UP_STEPS = 0.7, 2
SHARE_TO_USE = 0.95  # of the time that is left, as the pace drifts


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    set_up: float  # building the training graph
    step: float
    load: float  # building the network for inference
    image: float  # scoring one


def pace_of(plan: Plan, workspace: Workspace) -> Pace:
    settings = plan.run.settings
    name = f"pace {settings.with_recipe(steps=1).to_json()}"
    return Pace(
        *workspace.remember(name, lambda: _measure(settings, plan.dataset.part(Part.TRAIN)))
    )


def seconds_for(plan: Plan, pace: Pace, steps: int) -> float:
    """From the plan to the printed score."""
    settings = plan.run.settings.with_recipe(steps=steps)
    _, validated, scored = (int(np.sum(plan.dataset.parts == part)) for part in list(Part)[:3])
    validations = -(-steps // settings.validation_steps)
    seconds = pace.set_up + settings.recipe.work(steps) * pace.step
    seconds += pace.load + scored * pace.image
    seconds += validations * (pace.load + validated * pace.image)
    has_weights = settings.recipe.approach != "scratch" or settings.warm_start_from
    if has_weights and settings.recipe.fitted_head:
        seconds += 2 * pace.load + head_examples(settings) * pace.image / settings.recipe.views
    return seconds


def steps_within(plan: Plan, pace: Pace, seconds: float, most: int) -> int:
    """The most steps that fit, or 0."""
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        if seconds_for(plan, pace, middle) <= SHARE_TO_USE * seconds:
            low = middle
        else:
            high = middle - 1
    return low


def inference_pace(
    settings: Settings, weights: Weights, images: Split, precision: str, output: str
) -> tuple[float, float]:
    """The seconds until a network first answers, and then for each image."""
    began = time.perf_counter()
    with Classifier(settings, Snapshot(weights, ""), precision=precision, many=True) as network:
        pixels = images.take(np.resize(np.arange(len(images)), 2 * network.batch_size))
        network.run(pixels, output)
        ready = time.perf_counter()
        network.run(pixels, output)
    once = time.perf_counter() - ready
    return max(ready - began - once, 0), once / len(pixels)


def _measure(settings: Settings, train: Split) -> list[float]:
    """On the run's own first weights: random ones can overflow where batch norm is frozen."""
    weights = first_weights(settings)
    watch, began = _Stopwatch(), time.perf_counter()
    settings = settings.with_recipe(learning_rate=1e-9, small_share=0)
    with tempfile.TemporaryDirectory() as scratch, plain_path(Path(scratch)) as folder:
        unused = tf.estimator.EvalSpec(lambda: None)
        train_and_evaluate(settings, folder, Job(), train, weights, [watch], unused)
    step = statistics.median(np.diff(watch.ends[WARM_UP_STEPS - 1 :]))
    load, image = inference_pace(settings, watch.weights, train, "float32", "logits")
    return [watch.ends[0] - began, float(step), load, image]


class _Stopwatch(tf.estimator.SessionRunHook):
    def begin(self) -> None:
        self.ends: list[float] = []
        variables = tf.compat.v1.global_variables()
        self._variables = {v.name.removesuffix(":0"): v.read_value() for v in variables}

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self.ends.append(time.perf_counter())
        timed = self.ends[WARM_UP_STEPS - 1 :]
        if len(timed) > 2 and timed[-1] - timed[0] > SECONDS_OF_STEPS:
            self.weights: Weights = run_context.session.run(self._variables)
            run_context.request_stop()

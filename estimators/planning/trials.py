"""Tries one candidate for a new run, and says how it did on images that it has not trained on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from estimators.console import Interrupted, indented, say
from estimators.planning.workspace import Workspace
from estimators.run.directory import Run, saved_settings
from estimators.run.plan import Plan
from estimators.run.settings import Settings
from estimators.training.start import make_start
from estimators.training.trainer import fit
from input_fns.data import Part
from model_fns.head import some_of


@dataclass(frozen=True, eq=False)
class Outcome:
    plan: Plan
    name: str
    merit: float  # the objective's, on as many images as can tell
    loss: float
    on_validation: float  # the same, on the images that every candidate is tried on
    examples: int  # behind `merit`
    evidence: float  # what they count for, where a few of a rare class weigh as much as many

    @property
    def error(self) -> float:
        return 1 - self.merit

    def beats(self, other: "Outcome") -> bool:
        if self.plan.start and other.plan.start:  # on the same images, the loss is the finer gauge
            return self.loss < other.loss
        # A lead of under one standard error, on a few validation images, is mostly luck.
        count = self.evidence + 2  # with one more right and one more wrong, as 8 of 8 is no proof
        merit = (self.merit * self.evidence + 1) / count
        doubt = math.sqrt(merit * (1 - merit) / count)
        return merit - doubt > other.merit and self.on_validation >= other.on_validation


def try_frozen(plan: Plan, at_most: int | None = None) -> Outcome:
    """Fits the head. Each training image validates it, by being left out with its group."""
    settings, dataset = plan.run.settings, plan.dataset
    name = f"frozen {_describe(settings)}"
    if at_most and settings.train_examples > at_most:
        rows = np.flatnonzero(dataset.parts == Part.TRAIN)
        order = np.argsort(dataset.images.groups[rows], kind="stable")
        some = rows[some_of(dataset.images.labels[rows], order, at_most, settings.objective)]
        dataset = dataset.subset(np.append(some, np.flatnonzero(dataset.parts == Part.VAL)[:1]))
        name += f", on {at_most} images"
    with indented():
        start = make_start(plan.run, dataset, fit_a_head=True)
    assert start.head and start.held_out
    objective, validation = settings.objective, start.validation
    on_validation = start.head.logits(validation.take(np.arange(len(validation))))
    labels = np.concatenate([start.held_out.labels, validation.labels])
    logits = np.concatenate([start.head.held_out_logits, on_validation])
    losses = objective.judge(logits, labels).losses
    outcome = Outcome(
        replace(plan, start=start),
        name,
        objective.merit(logits, labels),
        float(np.average(losses, weights=objective.weights(labels))),
        objective.merit(on_validation, validation.labels),
        len(labels),
        objective.effective_count(labels),
    )
    return _announced(outcome)


def try_training(plan: Plan, steps: int, workspace: Workspace) -> Outcome:
    """An ordinary run in the cache. If it wins, its weights become the model's."""
    settings = plan.run.settings.with_recipe(steps=steps)
    name = f"{_describe(settings)}, {steps:,} steps"
    trial = Run(workspace.folder_for(settings), replace(settings, folds=None))
    try:
        with indented():
            fit(Plan(trial, plan.record, plan.dataset, saved_settings(trial.folder), name=name))
    except Interrupted as stop:
        raise Interrupted(stop.signal, "Stopped in a trial. The same command goes on.") from None
    point = trial.validation_of_used_weights()
    assert point
    winner = replace(plan, run=Run(plan.run.folder, settings), trained=trial.folder)
    figures = point.merit, point.loss, point.merit, point.examples, point.evidence
    return _announced(Outcome(winner, name, *figures))


def _describe(settings: Settings) -> str:
    views = settings.recipe.views if settings.recipe.approach == "frozen" else 1
    return f"{settings.model} at {settings.frame}" + (f" in {views} views" if views > 1 else "")


def _announced(outcome: Outcome) -> Outcome:
    figure = outcome.plan.run.settings.objective.aim
    say(
        f"Tried {outcome.name}: {figure} {outcome.merit:.1%}, loss {outcome.loss:.3f} "
        f"on {outcome.examples:,} held-out images"
    )
    return outcome

"""Moves a trained run's decision: to the best thresholds, and to the recall that was asked for."""

from dataclasses import replace

import numpy as np

from estimators.console import say
from estimators.inference.scoring import Scorer
from estimators.run.directory import Run
from estimators.run.files import exclusive
from estimators.run.folds import load_folds
from estimators.run.plan import Plan
from estimators.run.settings import Settings
from estimators.training.start import make_start
from input_fns.data import Part
from input_fns.labels import has_class

SHORTFALL_NOTE = "--min_recall rests on only"


def settle_decision(plan: Plan) -> Run:
    run, settings = plan.run, plan.run.settings
    wanted = settings.wanted_recall()
    if not wanted and not settings.objective.multi_label:
        return run
    notes = tuple(note for note in settings.notes if not note.startswith(SHORTFALL_NOTE))
    plain = replace(settings, objective=settings.objective.with_offsets(()), notes=notes)
    logits, labels = _held_out(replace(plan, run=Run(run.folder, plain)))
    offsets = plain.objective.best_offsets(logits, labels, wanted)
    if wanted and wanted[1]:
        notes += _tell_the_cost(plain, logits, labels, offsets, *wanted)
    objective = plain.objective.with_offsets(tuple(offsets.tolist()) if offsets.any() else ())
    moved = Run(run.folder, replace(plain, objective=objective, notes=notes))
    if moved != run:
        with exclusive(run.folder):
            moved.save_settings()
    return moved


def _tell_the_cost(
    settings: Settings,
    logits: np.ndarray,
    labels: np.ndarray,
    offsets: np.ndarray,
    label: int,
    recall: float,
) -> tuple[str, ...]:
    """Returns a note, if there are too few images to be sure of the recall."""
    objective, name = settings.objective, settings.classes[label]
    is_own, usual = has_class(labels, label), objective.best_offsets(logits, labels, None)
    before, after = (objective.gives(logits + own, label) for own in (usual, offsets))
    factor = np.exp(offsets[label] - usual[label])
    say(
        f"For a recall of {recall:.0%}, the odds of '{name}' are multiplied by "
        f"{factor:.3g}. On held-out images that finds {after[is_own].sum():,} of "
        f"{is_own.sum():,} instead of {before[is_own].sum():,}, with false alarms on "
        f"{after[~is_own].mean():.1%} of the others instead of {before[~is_own].mean():.1%}."
    )
    if (assured := is_own.sum() / (is_own.sum() + 1)) >= recall:
        return ()
    note = (
        f"{SHORTFALL_NOTE} {is_own.sum()} held-out image(s) of '{name}', which assure a recall "
        f"of {assured:.0%}. A run with --folds holds out every image."
    )
    say(note)
    return (note,)


def _held_out(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """The calibrated logits, and the labels, of images that the weights have not been fitted to."""
    run, settings = plan.run, plan.run.settings
    if settings.folds:
        folds = load_folds(run.folder, settings.folds)
        return folds.logits, plan.record.labels[folds.entries]
    snapshot, validation = run.snapshot(quietly=True), plan.dataset.part(Part.VAL)
    with Scorer(settings, snapshot) as scorer:
        logits, labels = list(scorer.logits(validation)), [validation.labels]
    if settings.recipe.approach == "frozen" and not settings.warm_start_from:
        start = plan.start or make_start(run, plan.dataset, fit_a_head=True)
        assert start.head and start.held_out
        logits.append(start.head.held_out_logits / snapshot.temperature)
        labels.append(start.held_out.labels)
    return np.concatenate(logits), np.concatenate(labels)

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
    offsets = 0 - plain.objective.thresholds(logits, labels)
    if wanted and wanted[1]:
        more, shortfall = _for_recall(plain, logits + offsets, labels, *wanted)
        offsets, notes = offsets + more, notes + shortfall
    objective = plain.objective.with_offsets(
        tuple(offsets.round(4).tolist()) if offsets.any() else ()
    )
    moved = Run(run.folder, replace(plain, objective=objective, notes=notes))
    if moved != run:
        with exclusive(run.folder):
            moved.save_settings()
    return moved


def _for_recall(
    settings: Settings, logits: np.ndarray, labels: np.ndarray, label: int, recall: float
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The offsets, and a note if there are too few images to be sure of them."""
    objective, name = settings.objective, settings.classes[label]
    is_own = has_class(labels, label)
    offsets = np.zeros(len(settings.classes))
    offsets[label] = round(objective.offset_for_recall(logits, labels, label, recall), 4)
    before, after = (objective.gives(logits + o, label) for o in (0, offsets))
    say(
        f"For a recall of {recall:.0%}, the odds of '{name}' are multiplied by "
        f"{np.exp(offsets[label]):.3g}. On held-out images that finds {after[is_own].sum():,} of "
        f"{is_own.sum():,} instead of {before[is_own].sum():,}, with false alarms on "
        f"{after[~is_own].mean():.1%} of the others instead of {before[~is_own].mean():.1%}."
    )
    if (assured := is_own.sum() / (is_own.sum() + 1)) >= recall:
        return offsets, ()
    note = (
        f"{SHORTFALL_NOTE} {is_own.sum()} held-out image(s) of '{name}', which assure a recall "
        f"of {assured:.0%}. A run with --folds holds out every image."
    )
    say(note)
    return offsets, (note,)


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

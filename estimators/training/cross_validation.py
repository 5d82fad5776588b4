"""Scores every image by a model that was trained without its fold. It resumes fold by fold."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from estimators.console import Interrupted, command_line, indented, say
from estimators.inference.scoring import Scorer
from estimators.run.directory import Run, saved_settings
from estimators.run.folds import HeldOut, fold_file, save_fold
from estimators.run.plan import Plan
from estimators.training.start import Start, fit_a_head_to
from input_fns.data import Part
from input_fns.splits.cut import cut
from input_fns.splits.record import Record


def cross_validate(plan: Plan, start: Start, fit: Callable[[Plan], None]) -> None:
    run, count, entries = plan.run, plan.run.settings.folds or 0, plan.dataset.entries
    assert entries is not None
    for fold in range(count):
        folder = fold_file(run.folder, fold).with_suffix("")
        if not fold_file(run.folder, fold).exists():
            say(f"Fold {fold + 1} of {count}")
            held = plan.record.folds[entries] == fold
            if run.settings.recipe.approach == "frozen":
                logits, temperature = _by_a_head(plan, start, held), 1.0
            else:
                with indented():
                    logits, temperature = _by_a_run(plan, folder, held, fit)
            save_fold(run.folder, fold, HeldOut(entries[held], logits, temperature))
        shutil.rmtree(folder, ignore_errors=True)


def _by_a_head(plan: Plan, start: Start, held: np.ndarray) -> np.ndarray:
    """The embeddings are at hand, and a head calibrates itself as it is fitted."""
    held = held[plan.dataset.parts == Part.TRAIN]
    head, _ = fit_a_head_to(
        start.train.subset(np.flatnonzero(~held)), plan.run.settings, start.given
    )
    return head.logits(start.train.take(np.flatnonzero(held)))


def _by_a_run(
    plan: Plan, folder: Path, held: np.ndarray, fit: Callable[[Plan], None]
) -> tuple[np.ndarray, float]:
    whole = plan.run.settings
    parts = np.where(held, Part.TEST, plan.dataset.parts)
    dataset = cut(replace(plan.dataset, parts=parts), whole.recipe.validation_share, whole.seed)
    examples = int(np.sum(dataset.parts == Part.TRAIN))
    settings = replace(whole, folds=None, train_examples=examples)
    settings = settings.with_recipe(
        steps=max(1, whole.recipe.steps * examples // whole.train_examples)
    )
    run, saved = Run(folder, settings), saved_settings(folder)
    if saved and (saved.flags, saved.fingerprint) != (whole.flags, whole.fingerprint):
        shutil.rmtree(folder)  # the run has started again since, with other flags or data
        saved = None
    try:
        fit(Plan(run, Record.of(dataset, plan.record.seen), dataset, saved, name=folder.name))
    except Interrupted as stop:
        resume = command_line(model_dir=plan.run.folder)
        raise Interrupted(
            stop.signal, f"Stopped and saved in a fold. To resume:\n  {resume}"
        ) from None
    with Scorer(settings, run.snapshot()) as scorer:
        logits = np.concatenate(list(scorer.logits(dataset.part(Part.TEST))))
    return logits, scorer.snapshot.temperature

"""Finds what is wrong with a set of labelled images, from a frozen network's features."""

from dataclasses import dataclass, replace

import numpy as np

from estimators.console import command_line
from estimators.inference.scoring import Scores
from estimators.insight.familiarity import Familiarity
from estimators.run.plan import Plan
from estimators.run.settings import Settings
from estimators.training.start import fit_a_head_to
from flags import READING_FLAGS
from input_fns import OWN_IMAGES
from input_fns.data import Dataset, Part, Split
from input_fns.labels import differ, texts_of
from input_fns.splits.cut import assign_folds
from input_fns.splits.kinship import Kinship
from model_fns.head import MAX_EXAMPLES_TO_VALIDATE

FINDINGS = ("wrong_label", "copy", "outlier", "unreadable")
FOLDS = 5
ODDS_TO_LIST, ODDS_TO_CORRECT, ODDS_TO_MENTION = (
    1.5,
    3.0,
    20.0,
)  # of the likelier label, over the given one
OUTLYING, MAX_KNOWN, ROWS_A_BATCH = 5.0, 2000, 1000  # the first in robust standard deviations


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    position: int  # in the data set
    label: np.ndarray | None = None  # the likelier one
    original: int | None = None  # of a copy


def wrong_labels(embedded: Split, settings: Settings) -> list[Finding]:
    """Each image is judged by a head that has seen neither it nor its copies.

    Wrong labels also mislead that head, so it is fitted again with the plainest ones corrected.
    """
    objective, given = settings.objective, embedded.labels
    likelier, doubt = objective.doubts(_held_out_logits(embedded, settings), given)
    corrected = given.copy()
    corrected[doubt > np.log(ODDS_TO_CORRECT)] = likelier[doubt > np.log(ODDS_TO_CORRECT)]
    logits = _held_out_logits(replace(embedded, labels=corrected), settings)
    likelier, doubt = objective.doubts(logits, given)
    return [
        Finding("wrong_label", int(position), likelier[position])
        for position in np.argsort(-doubt, kind="stable")
        if doubt[position] > np.log(ODDS_TO_LIST)
    ]


def copies(dataset: Dataset, kinship: Kinship) -> list[Finding]:
    """All but the first of each set of copies. Those under another label or split come first."""
    images, by_name = dataset.images, np.argsort(dataset.images.rows)
    _, first, same_as = np.unique(kinship.copies[by_name], return_index=True, return_inverse=True)
    originals = by_name[first[same_as]]
    copied, originals = by_name[by_name != originals], originals[by_name != originals]
    weight = 4 * differ(images.labels[copied], images.labels[originals])
    weight += 2 * (images.digests[copied] == images.digests[originals])
    weight += dataset.parts[copied] != dataset.parts[originals]
    order = np.argsort(-weight, kind="stable")
    return [Finding("copy", int(copied[n]), original=int(originals[n])) for n in order]


def outliers(embedded: Split) -> list[Finding]:
    """Images that are much further from every other than is usual in this set."""
    known = embedded.subset(np.arange(0, len(embedded), -(-len(embedded) // MAX_KNOWN)))
    familiarity = Familiarity.of(known.take(np.arange(len(known))))
    distances = np.concatenate(
        [
            familiarity.distances(embedded.take(rows), embedded.groups[rows, None] == known.groups)
            for rows in embedded.batches(ROWS_A_BATCH)
        ]
    )
    usual = np.median(distances)
    limit = usual + OUTLYING * 1.48 * np.median(abs(distances - usual))
    furthest_first = np.argsort(-distances, kind="stable")
    return [Finding("outlier", int(n)) for n in furthest_first if distances[n] > limit]


def invitation_to_audit(plan: Plan, scores: Scores) -> str:
    """One line, if what training has come across is worth a look."""
    settings, dataset = plan.run.settings, plan.dataset
    if settings.dataset != OWN_IMAGES:
        return ""
    doubtful = np.sum(~scores.verdicts.hits & (scores.verdicts.losses > np.log(ODDS_TO_MENTION)))
    if plan.start and plan.start.head and plan.start.held_out:
        logits, labels = plan.start.head.held_out_logits, plan.start.held_out.labels
        doubtful += np.sum(settings.objective.doubts(logits, labels)[1] > np.log(ODDS_TO_MENTION))
    counts = {
        "doubtful label(s)": doubtful,
        "copies": np.sum(dataset.parts == Part.UNUSED),
        "unreadable file(s)": len(dataset.unreadable),
    }
    if not (found := [f"{count:,} {what}" for what, count in counts.items() if count]):
        return ""
    reading = {name: settings.flags[name] for name in READING_FLAGS if name in settings.flags}
    command = command_line("audit", str(settings.data_dir), **reading, output="audit.html")
    return f"To look at {' and '.join(found)}: {command}"


def detail_of(finding: Finding, dataset: Dataset) -> str:
    if finding.label is not None:
        return str(texts_of(np.array([finding.label]), dataset.classes)[0])
    return "" if finding.original is None else dataset.path_of(finding.original)


def _held_out_logits(embedded: Split, settings: Settings) -> np.ndarray:
    if len(embedded) <= MAX_EXAMPLES_TO_VALIDATE:
        return fit_a_head_to(embedded, settings, {})[0].held_out_logits
    logits = np.zeros((len(embedded), len(settings.classes)), np.float32)
    folds = assign_folds(embedded, FOLDS, settings.seed)
    for fold in range(FOLDS):
        head, _ = fit_a_head_to(embedded.subset(np.flatnonzero(folds != fold)), settings, {})
        held = np.flatnonzero(folds == fold)
        for rows in np.array_split(held, -(-len(held) // ROWS_A_BATCH)):
            logits[rows] = head.logits(embedded.take(rows))
    return logits

"""Finds what is wrong with a set of labelled images, from a frozen network's features."""

from dataclasses import dataclass

import numpy as np

from estimators.console import command_line
from estimators.inference.scoring import Scores
from estimators.insight.familiarity import LENIENCY, Space
from estimators.run.plan import Plan
from estimators.run.settings import Settings
from estimators.training.start import HEAD_EXAMPLES_A_CLASS
from flags import READING_FLAGS
from input_fns import OWN_IMAGES
from input_fns.data import Dataset, Part, Split
from input_fns.labels import differ, has_class, present, texts_of
from input_fns.splits.cut import assign_folds
from input_fns.splits.kinship import Kinship
from model_fns.head import MAX_EXAMPLES_TO_VALIDATE, Head, fit_head

FINDINGS = ("wrong_label", "copy", "outlier", "unreadable")
FOLDS, MAX_TO_FIT = 3, 4000  # for a set that is too large to leave out each image in turn
ROUNDS, ROUNDS_IN_FOLDS = 4, 2
ODDS_TO_LIST, ODDS_TO_MENTION = 1.5, 20.0  # against the given label
FELLOW_OUTLIERS = 4  # strays often come together, and must not vouch for each other
NO_WHITENING = 1000  # which would make room for the outliers themselves
OUTLYING, MAX_KNOWN, ROWS_A_BATCH = 3.0, 2000, 1000  # the first in robust standard deviations


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    position: int  # in the data set
    label: np.ndarray | None = None  # the likelier one
    original: int | None = None  # of a copy


def wrong_labels(embedded: Split, settings: Settings) -> list[Finding]:
    """Each image is judged by a head that has seen neither it nor its copies.

    Wrong labels also mislead that head, so it is fitted again to what each image probably is.
    """
    objective, given, classes = settings.objective, embedded.labels, len(settings.classes)
    targets = objective.targets(given, classes)
    for _ in range(ROUNDS if len(embedded) <= MAX_EXAMPLES_TO_VALIDATE else ROUNDS_IN_FOLDS):
        logits = _held_out_logits(embedded, targets, settings)
        targets = objective.probabilities(logits + objective.evidence_of(given, classes))
    likelier, doubt = objective.doubts(logits, given)
    shares = () if objective.multi_label else objective.for_labels(given, classes, None).shares
    if shares:  # that a class is rare is no reason to doubt it
        _, in_an_even_mix = objective.doubts(logits - np.log(shares), given)
        doubt[in_an_even_mix <= np.log(ODDS_TO_LIST)] = -np.inf
    for number in present(given):  # without its one group, a head knows nothing of a class
        if len(np.unique(embedded.groups[members := has_class(given, number)])) == 1:
            doubt[members] = -np.inf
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
    excess, half = np.zeros(len(embedded)), embedded.row_shape[0] // 2
    depths = slice(None, half), slice(half, None)  # the network's middle, and its end
    skip = min(FELLOW_OUTLIERS, len(known) // 10)
    for depth, leniency in zip(depths, LENIENCY, strict=True):
        space = Space.of(known.take(np.arange(len(known)))[:, depth], NO_WHITENING)
        distances = np.concatenate(
            [
                space.distances(
                    embedded.take(rows)[:, depth], embedded.groups[rows, None] == known.groups, skip
                )
                for rows in embedded.batches(ROWS_A_BATCH)
            ]
        )
        distances = np.nan_to_num(distances, posinf=0)  # too few images are not its copies
        usual = np.median(distances)
        deviation = 1.48 * np.median(abs(distances - usual)) + 1e-9
        excess = np.maximum(excess, (distances - usual) / deviation - leniency)
    furthest_first = np.argsort(-excess, kind="stable")
    return [Finding("outlier", int(n)) for n in furthest_first if excess[n] > OUTLYING]


def invitation_to_audit(plan: Plan, scores: Scores) -> str:
    """One line, if what training has come across is worth a look."""
    settings, dataset = plan.run.settings, plan.dataset
    if settings.dataset != OWN_IMAGES:
        return ""
    judged = [scores.verdicts]
    if plan.start and plan.start.head and plan.start.held_out:
        logits, labels = plan.start.head.held_out_logits, plan.start.held_out.labels
        judged.append(settings.objective.judge(logits, labels))
    # A model that is unsure of every class casts no doubt on a label.
    doubtful = sum(
        np.sum(~one.hits & (one.losses > np.log(ODDS_TO_MENTION)) & (one.confidence > 0.5))
        for one in judged
    )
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


def _held_out_logits(embedded: Split, targets: np.ndarray, settings: Settings) -> np.ndarray:
    def fitted_to(rows: np.ndarray) -> Head:
        some = embedded.subset(rows)
        return fit_head(
            some.take,
            some.labels,
            some.groups,
            len(settings.classes),
            settings.objective,
            settings.recipe.embedding_blocks,
            targets=targets[rows],
        )

    if len(embedded) <= MAX_EXAMPLES_TO_VALIDATE:
        return fitted_to(np.arange(len(embedded))).held_out_logits
    logits, folds = np.zeros_like(targets), assign_folds(embedded, FOLDS, settings.seed)
    limit = max(MAX_TO_FIT, HEAD_EXAMPLES_A_CLASS * len(settings.classes))
    for fold in range(FOLDS):
        head = fitted_to(
            np.random.default_rng(fold).permutation(np.flatnonzero(folds != fold))[:limit]
        )
        held = np.flatnonzero(folds == fold)
        for rows in np.array_split(held, 1 + len(held) // ROWS_A_BATCH):
            logits[rows] = head.logits(embedded.take(rows))
    return logits

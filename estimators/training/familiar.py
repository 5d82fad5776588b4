"""Saves what a finished run's own kind of image looks like, so that it can tell other kinds."""

import contextlib

import numpy as np

from estimators.inference.scoring import Scorer
from estimators.insight.familiarity import Familiarity
from estimators.run.files import ReadOnly, writing_in
from estimators.run.plan import Plan
from estimators.training.start import make_start
from input_fns.data import Part, Split

KNOWN_IMAGES = {"frozen": 1000, "fine-tune": 300, "scratch": 500}  # the first are at hand
MAX_TO_SET_THE_LIMIT, ENOUGH_TO_SET_THE_LIMIT = 300, 40
HELD_BACK = 4  # one in so many groups of training images, where those have to help set it


def remember_its_images(plan: Plan, scorer: Scorer) -> None:
    run, approach = plan.run, plan.run.settings.recipe.approach
    if Familiarity.load(run.folder, scorer.snapshot.name):
        return
    train, validation = plan.dataset.part(Part.TRAIN), plan.dataset.part(Part.VAL)
    if approach == "frozen":
        start = plan.start or make_start(run, plan.dataset)
        train, validation = start.train, start.validation
    train = _some(train, max(KNOWN_IMAGES[approach], 3 * len(run.settings.classes)))
    validation = _some(validation, MAX_TO_SET_THE_LIMIT)
    held_out = [validation] if validation else []
    # A network that has learnt from its images finds them more alike than it will find new ones.
    if approach == "frozen" or len(validation) < ENOUGH_TO_SET_THE_LIMIT:
        is_held = np.unique(train.groups, return_inverse=True)[1] % HELD_BACK == 1
        held_out += [train.subset(np.flatnonzero(is_held))] if is_held.any() else []
        train = train.subset(np.flatnonzero(~is_held))
    middle, end = map(np.concatenate, zip(*map(scorer.features, held_out), strict=True))
    familiarity = Familiarity.of(scorer.features(train), (middle, end), scorer.snapshot.name)
    with contextlib.suppress(ReadOnly), writing_in(run.folder, ""):
        familiarity.save(run.folder)


def _some(split: Split, count: int) -> Split:
    return split.subset(np.sort(np.random.default_rng(0).permutation(len(split))[:count]))

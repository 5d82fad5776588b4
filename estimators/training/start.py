"""Makes what a run starts from: its first weights, and what its steps read."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from estimators.console import UserError
from estimators.inference.classifier import Classifier
from estimators.inference.embeddings import Embedder
from estimators.run.checkpoints import FROZEN, LATEST, OPTIMIZER_STATE
from estimators.run.directory import Run, Snapshot
from estimators.run.plan import Start
from estimators.run.settings import Settings
from input_fns.data import Dataset, Part, Split
from model_fns import Weights
from model_fns.architecture import load_architecture
from model_fns.head import Head, fit_head, some_of
from model_fns.pretrained import NotDownloaded

HEAD_EXAMPLES, HEAD_EXAMPLES_A_CLASS = 2000, 10


def make_start(run: Run, dataset: Dataset, *, fit_a_head: bool = False) -> Start:
    """It only reads the model directory, which may not exist yet."""
    settings, resumes = run.settings, bool(run.checkpoints.steps(LATEST))
    train, validation = dataset.part(Part.TRAIN), dataset.part(Part.VAL)
    if settings.recipe.approach == "frozen":
        given = (resumes and run.checkpoints.read(FROZEN, 0)) or first_weights(settings)
        with Embedder(settings, given, settings.precision) as embedder:
            train, validation = embedder.embed(train), embedder.embed(validation)
        if resumes and not fit_a_head:
            return Start(train, validation, given)
        head, held_out = fit_a_head_to(train, settings, given)
        return Start(train, validation, given, head, held_out, head.weights(standardizes=True))

    if resumes or not (given := first_weights(settings)):
        return Start(train, validation)
    one_view = replace(settings, recipe=settings.recipe.with_one_view())
    if "head/kernel" in given or not settings.recipe.fitted_head:
        with Classifier(one_view, Snapshot(given, "initial")):  # which checks that they fit
            return Start(train, validation, given, weights=given)
    with Embedder(one_view, given, settings.precision) as embedder:
        head, held_out = fit_a_head_to(embedder.embed(_sample(settings, train)), settings, given)
    return Start(train, validation, given, head, held_out, given | head.weights(standardizes=False))


def fit_a_head_to(embedded: Split, settings: Settings, given: Weights) -> tuple[Head, Split]:
    """The head, and the images that were left out in turn. It builds on any head that is given."""
    sample, earlier = _sample(settings, embedded), None
    if "head/gain" in given:
        earlier = given["head/kernel"] * given["head/gain"][:, None]
    head = fit_head(
        sample.take,
        sample.labels,
        sample.groups,
        len(settings.classes),
        settings.objective,
        settings.recipe.embedding_blocks,
        earlier,
    )
    return head, sample.subset(head.checked)


def first_weights(settings: Settings) -> Weights:
    """An earlier run's or pretrained ones, with a head only if it has this run's classes."""
    origin = Path(settings.warm_start_from) if settings.warm_start_from else None
    pretrained = load_architecture(settings.model).pretrained
    keeps_head = False
    if origin and not origin.is_file():
        parent = Run.open(origin)
        weights = parent.snapshot().weights
        same_kind = parent.settings.objective.multi_label == settings.objective.multi_label
        keeps_head = same_kind and parent.settings.classes == settings.classes
    elif origin and not pretrained:
        raise UserError(f"For {settings.model}, --warm_start_from takes a run's directory.")
    elif pretrained and (origin or settings.recipe.approach != "scratch"):
        try:
            weights = pretrained.load(origin)
        except NotDownloaded as error:
            raise NotDownloaded(
                f"{error} and pass it as --model={settings.model} --warm_start_from=FILE, or train "
                "from scratch with --model=fastnet."
            ) from error
    else:
        return {}
    weights.pop("head/by_orientation", None)  # this run may show other orientations
    return {
        name: values
        for name, values in weights.items()
        if not OPTIMIZER_STATE.fullmatch(name) and (keeps_head or not name.startswith("head/"))
    }


def head_examples(settings: Settings) -> int:
    """How many images a new head is fitted to. Before fine-tuning, a fair start is enough."""
    if settings.recipe.approach == "frozen":
        return settings.train_examples
    enough = max(HEAD_EXAMPLES, HEAD_EXAMPLES_A_CLASS * len(settings.classes))
    return min(settings.train_examples, enough)


def _sample(settings: Settings, train: Split) -> Split:
    order = np.random.default_rng(settings.seed).permutation(len(train))
    return train.subset(some_of(train.labels, order, head_examples(settings), settings.objective))

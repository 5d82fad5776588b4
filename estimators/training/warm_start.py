"""The weights that a run starts from, when they are not random."""

from pathlib import Path

import numpy as np

from estimators.console import UserError, say
from estimators.inference.classifier import Classifier
from estimators.run.checkpoints import OPTIMIZER_STATE, Weights
from estimators.run.directory import Run, Snapshot
from estimators.run.settings import Settings
from input_fns.data import Split
from model_fns import load_architecture

HEAD_EXAMPLES, HEAD_EXAMPLES_A_CLASS = 2000, 10
HEAD_STEPS = 200


def initial_weights(settings: Settings, train: Split) -> Weights:
    """Pretrained or earlier weights, under a head that is already fitted to the new classes."""
    origin = Path(settings.warm_start_from) if settings.warm_start_from else None
    architecture = load_architecture(settings.model)
    if origin and not origin.is_file():
        parent = Run.open(origin)
        weights, keep_head = parent.snapshot().weights, parent.settings.classes == settings.classes
    elif origin and not hasattr(architecture, "pretrained_weights"):
        raise UserError(f"For {settings.model}, --warm_start_from takes a run's directory.")
    elif origin or settings.recipe.pretrained:
        weights, keep_head = architecture.pretrained_weights(origin), False
    else:
        return {}

    weights = {
        name: values
        for name, values in weights.items()
        if not OPTIMIZER_STATE.fullmatch(name) and (keep_head or not name.startswith("head/"))
    }
    one_view = settings.with_recipe(mirrored_views=False, shifted_views=False)
    with Classifier(
        one_view, Snapshot(weights, "initial"), precision=settings.precision, new_head=not keep_head
    ) as network:
        if keep_head:
            return weights
        say("Fitting a new head to the network's features.")
        sample = train.subset(_balanced_sample(train.labels, len(settings.classes), settings.seed))
        features = network.run_split(sample, "embedding")
    return weights | fit_head(features, sample.labels, len(settings.classes))


def fit_head(features: np.ndarray, labels: np.ndarray, classes: int) -> Weights:
    """Logistic regression with a ridge penalty, by accelerated gradient descent."""
    mean = features.mean(0)
    scale = np.linalg.norm(features - mean) / np.sqrt(len(features)) + 1e-12
    inputs = (features - mean) / scale
    targets = np.eye(classes, dtype=np.float32)[labels]
    penalty = 0.03 / len(inputs)
    step = 1 / (np.linalg.eigvalsh(inputs.T @ inputs)[-1] / len(inputs) / 2 + penalty)
    kernel = previous = np.zeros((inputs.shape[1], classes), np.float32)
    for count in range(HEAD_STEPS):
        ahead = kernel + count / (count + 3) * (kernel - previous)
        logits = inputs @ ahead
        odds = np.exp(logits - logits.max(1, keepdims=True))
        errors = odds / odds.sum(1, keepdims=True) - targets
        previous, kernel = (
            kernel,
            ahead - step * (inputs.T @ errors / len(inputs) + penalty * ahead),
        )
    return {"head/kernel": kernel / scale, "head/bias": -mean @ kernel / scale}


def _balanced_sample(labels: np.ndarray, classes: int, seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(labels))
    each = max(HEAD_EXAMPLES // classes, HEAD_EXAMPLES_A_CLASS)
    return np.concatenate([order[labels[order] == label][:each] for label in range(classes)])

"""A trained network, ready for images. By default it computes in float32, as exports do."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from estimators import machine
from estimators.console import UserError
from estimators.inference.freezing import FrozenGraph, freeze
from estimators.run.directory import Snapshot
from estimators.run.settings import Settings
from input_fns.data import Split
from model_fns import load_architecture
from model_fns.spec import assign_weights

v1 = tf.compat.v1
INPUT, OUTPUT = "images", "probabilities"
PIXELS_A_BATCH = 2**18  # enough for efficient products, few enough for the processor's cache


class Classifier:
    def __init__(
        self,
        settings: Settings,
        snapshot: Snapshot,
        *,
        portable: bool = False,  # only operations that every runtime has
        precision: str = "float32",
        new_head: bool = False,  # the snapshot has none, and only embeddings will be asked for
    ) -> None:
        self._batch_size = inference_batch_size(settings)
        weights = snapshot.weights
        params = settings.model_params(
            stock_ops=portable or machine.has_gpu(),
            precision=precision,
            temperature=snapshot.temperature,
        )
        with tf.Graph().as_default():
            self._images = v1.placeholder(tf.uint8, [None, *settings.frame.shape], INPUT)
            model_fn = load_architecture(settings.model).model_fn
            spec = model_fn(self._images, None, tf.estimator.ModeKeys.PREDICT, params, None)
            self._outputs = spec.predictions
            tf.identity(self._outputs["probabilities"], OUTPUT)
            variables = v1.global_variables()
            for variable in variables:
                name = variable.op.name
                fits = name in weights and variable.shape == weights[name].shape
                if not fits and not (new_head and name.startswith("head/")):
                    raise UserError(
                        f"The weights do not fit {settings.model} on these images: it needs "
                        f"{name} of shape {variable.shape}. The network or image size differs."
                    )
            self._session = v1.Session(config=machine.session_config())
            assign_weights(self._session, variables, weights)

    def __enter__(self) -> "Classifier":
        return self

    def __exit__(self, *_: Any) -> None:
        self._session.close()

    def run(self, images: np.ndarray, output: str = "probabilities") -> np.ndarray:
        """One row an image of "probabilities", "logits" or "embedding"."""
        return np.concatenate(
            [self._run(images[rows], output) for rows in self._batches(len(images))]
        )

    def run_split(self, split: Split, output: str) -> np.ndarray:
        return np.concatenate(list(self.stream(split, output)))

    def stream(self, split: Split, output: str) -> Iterator[np.ndarray]:
        return (self._run(split.take(rows), output) for rows in self._batches(len(split)))

    def frozen(self) -> FrozenGraph:
        return freeze(self._session, INPUT, OUTPUT)

    def _run(self, images: np.ndarray, output: str) -> np.ndarray:
        return np.asarray(self._session.run(self._outputs[output], {self._images: images}))

    def _batches(self, count: int) -> list[np.ndarray]:
        return np.split(np.arange(count), range(self._batch_size, count, self._batch_size))


def inference_batch_size(settings: Settings) -> int:
    recipe, frame = settings.recipe, settings.frame
    pixels = max(recipe.resize**2, frame.height * frame.width) * recipe.views
    return int(np.clip(PIXELS_A_BATCH // pixels, 8, 250))

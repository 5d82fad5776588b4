"""A trained network, ready for images. By default it computes in float32, as exports do."""

import collections
import functools
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from estimators import machine
from estimators.console import UserError
from estimators.inference.maps import inner_maps, textures
from estimators.run.directory import Snapshot
from estimators.run.settings import Settings
from model_fns.architecture import load_architecture
from model_fns.spec import assign_weights

v1 = tf.compat.v1
INPUT, OUTPUT = "images", "probabilities"
FILES_SIGNATURE, FILES_INPUT = "serving_files", "files"  # for JPEG and PNG, in a SavedModel
PIXELS_A_BATCH = 2**18  # enough for efficient products, few enough for the processor's cache


class Classifier:
    def __init__(
        self,
        settings: Settings,
        snapshot: Snapshot,
        *,
        portable: bool = False,  # only operations that every runtime has
        precision: str = "float32",
        many: bool = False,  # there are batches enough to give each core its own
        on_cpu: bool = False,  # a GPU rounds its products to fewer digits
        head_only: bool = False,  # it takes embeddings
    ) -> None:
        self.batch_size = inference_batch_size(settings)
        self._weights, self._on_cpu = snapshot.weights, on_cpu
        self._lanes = machine.count_lanes() if many else 1
        params = settings.model_params(
            stock_ops=portable or machine.has_gpu(),
            precision=precision,
            fixed_weights=True,
            temperature=snapshot.temperature,
        )
        with tf.Graph().as_default() as self._graph:
            if head_only:
                key, shape = "embedding", [None, len(self._weights["head/kernel"])]
                self._inputs = v1.placeholder(tf.float32, shape)
            else:
                key, shape = "image", [None, *settings.frame.shape]
                self._inputs = v1.placeholder(tf.uint8, shape, INPUT)
            model_fn = load_architecture(settings.model).model_fn
            spec = model_fn({key: self._inputs}, None, tf.estimator.ModeKeys.PREDICT, params, None)
            self.outputs: dict[str, tf.Tensor] = spec.predictions
            tf.identity(self.outputs["probabilities"], OUTPUT)
            self._variables = v1.global_variables()
        self.maps = [] if head_only else inner_maps(self._graph)
        self._is_frozen = settings.recipe.approach == "frozen"
        self._check_weights(settings.model)

    def __enter__(self) -> "Classifier":
        return self

    def __exit__(self, *_: Any) -> None:
        if "session" in vars(self):
            self.session.close()

    def run(self, images: np.ndarray, output: str = "probabilities") -> np.ndarray:
        """One row an image of "probabilities", "logits" or "embedding"."""
        return self._run(images, [self.outputs[output]])[0]

    def run_with_features(
        self, images: np.ndarray
    ) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """The probabilities, and features from the network's middle and from its end."""
        probabilities, middle, end = self._run(images, self._probabilities_and_features)
        return probabilities, (middle, end)

    @functools.cached_property
    def _probabilities_and_features(self) -> list[tf.Tensor]:
        probabilities, embedding = self.outputs["probabilities"], self.outputs["embedding"]
        with self._graph.as_default():
            if not self._is_frozen:
                return [probabilities, textures(self.maps, tf.shape(embedding)[0]), embedding]
            half = embedding.shape[1] // 2  # its embedding joins several depths, in their order
            return [probabilities, embedding[:, :half], embedding[:, half:]]

    def _run(self, images: np.ndarray, tensors: list[tf.Tensor]) -> list[np.ndarray]:
        count = self._lanes * math.ceil(len(images) / self.batch_size / self._lanes)
        batches = np.array_split(images, min(count, len(images)))
        results = self._stream(batches, tensors)
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def stream(self, batches: Iterable[np.ndarray], output: str) -> Iterator[np.ndarray]:
        """The output for each batch, in order."""
        return self._stream(batches, self.outputs[output])

    def compute(self, tensors: Any, images: np.ndarray, feeds: dict | None = None) -> Any:
        return self.session.run(tensors, {self._inputs: images} | (feeds or {}))

    def _stream(self, batches: Iterable[np.ndarray], tensors: Any) -> Iterator[Any]:
        if self._lanes == 1:
            yield from (self.compute(tensors, batch) for batch in batches)
            return
        session, pending = self.session, collections.deque[Future[Any]]()
        with ThreadPoolExecutor(self._lanes) as pool:
            for batch in batches:
                pending.append(pool.submit(session.run, tensors, {self._inputs: batch}))
                if len(pending) > self._lanes:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    @functools.cached_property
    def session(self) -> tf.compat.v1.Session:
        config = machine.session_config(self._lanes, on_cpu=self._on_cpu)
        if self._lanes > 1:
            config.inter_op_parallelism_threads = -1  # each pass stays on the thread that asked
            config.use_per_session_threads = False
        session = v1.Session(graph=self._graph, config=config)
        assign_weights(session, self._variables, self._weights)
        with self._graph.as_default():
            derived = v1.local_variables()
        values = (
            session.run({v.op.name: v.initializer.inputs[1] for v in derived}) if derived else {}
        )
        assign_weights(session, derived, values)
        return session

    def _check_weights(self, model: str) -> None:
        """Weights without a head will do, for embeddings."""
        for variable in self._variables:
            name = variable.op.name
            if name.startswith("head/") and "head/kernel" not in self._weights:
                continue
            if name not in self._weights or variable.shape != self._weights[name].shape:
                raise UserError(
                    f"The weights do not fit {model} on these images: it needs {name} of shape "
                    f"{variable.shape}. The network or image size differs."
                )


def inference_batch_size(settings: Settings) -> int:
    recipe, frame = settings.recipe, settings.frame
    enlarged = int(recipe.network.get("resize", 0))
    views_at_once = recipe.views if recipe.views_below == 1 else 2  # as most images get only one
    pixels = max(enlarged**2, frame.height * frame.width) * views_at_once
    return int(np.clip(PIXELS_A_BATCH // pixels, 2, 250))

"""Passes each image through a network once, and keeps what its head would read in the cache."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimators import machine
from estimators.inference.classifier import Classifier
from estimators.run.directory import Snapshot
from estimators.run.settings import Settings
from input_fns.cache.rows import CachedRows, key_of
from input_fns.data import Split
from input_fns.progress import progress
from model_fns import Weights


class Embedder:
    def __init__(self, settings: Settings, weights: Weights, precision: str) -> None:
        below = {n: w for n, w in weights.items() if not n.startswith(("head/", "global_step"))}
        snapshot = Snapshot(below, "embedder")
        self._network = Classifier(settings, snapshot, precision=precision, many=True)
        self._title = f"Looking through {settings.model} at {settings.frame}"
        self._name = f"{Path(settings.data_dir or '').name}-{settings.model}-{settings.frame}"
        self._identity = _identity(self._network.outputs["embedding"], below)

    def __enter__(self) -> "Embedder":
        return self

    def __exit__(self, *_: Any) -> None:
        self._network.__exit__()

    def embed(self, images: Split) -> Split:
        """The same split, with embeddings for rows. They are found again by the images' pixels."""
        if not images:
            return images
        size, width = self._network.batch_size, self._network.outputs["embedding"].shape[1]
        pixels = (image for rows in images.batches(size) for image in images.take(rows))
        keys = np.fromiter((key_of(image.tobytes()) for image in pixels), np.uint64, len(images))
        store = CachedRows("features", self._name, self._identity, keys, (width,), np.float32)
        if (missing := store.missing()).size:
            batches = np.split(missing, range(size, len(missing), size))
            # Always a full batch: its size can change the rounding, and the cache must not.
            full = (images.take(np.resize(rows, size)) for rows in batches)
            with store.adding() as add, progress(self._title, len(missing)) as advance:
                for rows, embeddings in zip(
                    batches, self._network.stream(full, "embedding"), strict=True
                ):
                    add(rows, embeddings[: len(rows)], None)
                    advance(len(rows))
        return replace(images, store=store, rows=np.arange(len(images)))

    def run(self, images: np.ndarray) -> np.ndarray:
        """Embeddings that are not worth keeping."""
        return self._network.run(images, "embedding")


def _identity(embedding: tf.Tensor, weights: Weights) -> str:
    """A hash of all that decides an embedding, beside the image."""
    graph = embedding.graph.as_graph_def()
    needed = tf.compat.v1.graph_util.extract_sub_graph(graph, [embedding.op.name])
    summary = hashlib.sha256(needed.SerializeToString(deterministic=True))
    for name in sorted(weights):
        summary.update(np.ascontiguousarray(weights[name]).data)
    return f"{summary.hexdigest()} {machine.instructions()} {machine.has_gpu()}"

"""Tells a model's own kind of image from any other, by distance in its features."""

import io
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from estimators.run.files import write_atomically
from input_fns import DataError
from input_fns.layouts.arrays.npz import read_npz

FILE = "familiar.npz"
PASSING_SHARE = 0.95
MAX_FEATURES = 1024


@dataclass(frozen=True, eq=False)
class Familiarity:
    mean: np.ndarray
    gain: np.ndarray
    known: np.ndarray  # some training images, as points
    limit: float = math.inf
    checkpoint: str = ""  # whose features these are

    @classmethod
    def of(cls, embeddings: np.ndarray) -> "Familiarity":
        spread = embeddings.std(0)
        gain = 1 / (spread + 0.1 * spread.mean() + 1e-12)
        scaling = cls(embeddings.mean(0), gain, np.zeros(0))
        return replace(scaling, known=scaling.points(embeddings))

    @classmethod
    def load(cls, folder: Path, checkpoint: str) -> "Familiarity | None":
        try:
            arrays = read_npz(folder / FILE)
            limit, of_weights = float(arrays["limit"]), str(arrays["checkpoint"])
            saved = cls(arrays["mean"], arrays["gain"], arrays["known"], limit, of_weights)
        except (DataError, KeyError):  # the next `train` makes it again
            return None
        return saved if saved.checkpoint == checkpoint else None

    def save(self, folder: Path) -> None:
        stream = io.BytesIO()
        np.savez(stream, **vars(self))
        write_atomically(folder / FILE, stream.getvalue())

    def points(self, embeddings: np.ndarray) -> np.ndarray:
        points = (embeddings - self.mean) * self.gain
        return points[:, :: math.ceil(points.shape[1] / MAX_FEATURES)].astype(np.float32)

    def distances(self, embeddings: np.ndarray, related: np.ndarray | None = None) -> np.ndarray:
        """To the nearest known image, leaving out those marked as `related` to each."""
        points = self.points(embeddings)
        squares = np.square(self.known).sum(1) - 2 * points @ self.known.T
        if related is not None:
            squares[related] = np.inf
        return np.sqrt(np.maximum(squares.min(1) + np.square(points).sum(1), 0))

    def is_unfamiliar(self, embeddings: np.ndarray) -> np.ndarray:
        return self.distances(embeddings) > self.limit


def limit_for(distances: np.ndarray) -> float:
    """A new image is as likely to fall in any of the n + 1 gaps between these."""
    rank = min(math.ceil(PASSING_SHARE * (len(distances) + 1)), len(distances))
    return float(np.sort(distances)[rank - 1])

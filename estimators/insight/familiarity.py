"""Tells a model's own kind of image from any other, by distance in its features.

There are two distances. The middle of a network notices another camera or material, and its end
another subject. An image is as strange as the larger of them says.
"""

import io
import math
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from estimators.run.files import write_atomically
from input_fns import DataError
from input_fns.layouts.arrays.npz import read_npz

FILE = "familiar.npz"
PASSING_SHARE = 0.95
MAX_FEATURES = 512
LENIENCY = np.array([0, 1])  # at the end, where a set's own images vary more
SHRINKAGE = 3  # of the whitening, in mean variances; a few hundred images cannot support more

Features = tuple[np.ndarray, np.ndarray]  # of the middle and of the end, with a row an image


@dataclass(frozen=True, eq=False)
class Space:
    """Features, scaled so that a direction in which the known images hardly vary counts most."""

    mean: np.ndarray
    whitening: np.ndarray
    known: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, shrinkage: float = SHRINKAGE) -> "Space":
        features = _thinned(features)
        mean, spread = features.mean(0), features.std(0)
        gain = 1 / (spread + 0.1 * spread.mean() + 1e-12)
        scaled = (features - mean) * gain
        variances, directions = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        lengths = np.sqrt(abs(variances) + shrinkage * variances.mean() + 1e-12)
        return cls(mean, gain[:, None] * directions / lengths, scaled @ directions / lengths)

    def distances(
        self, features: np.ndarray, related: np.ndarray | None = None, skip: int = 0
    ) -> np.ndarray:
        """To the nearest known image but `skip`, and but those marked as `related` to each."""
        points = (_thinned(features) - self.mean) @ self.whitening
        squares = np.square(self.known).sum(1) - 2 * points @ self.known.T
        if related is not None:
            squares[related] = np.inf
        nearest = np.partition(squares, skip, axis=1)[:, skip]
        return np.sqrt(np.maximum(nearest + np.square(points).sum(1), 0))


@dataclass(frozen=True, eq=False)
class Familiarity:
    spaces: list[Space]
    limits: np.ndarray  # of the distance in each
    checkpoint: str  # whose features these are

    @classmethod
    def of(cls, known: Features, held_out: Features, checkpoint: str) -> "Familiarity":
        """Together, the two limits let `PASSING_SHARE` of new images by."""
        unlimited = cls([Space.of(features) for features in known], np.zeros(2), checkpoint)
        distances = unlimited._distances(held_out)
        usual, high = np.quantile(distances, [0.5, 0.9], axis=0)
        unit = high - usual + 1e-6
        excess = np.sort(((distances - usual) / unit - LENIENCY).max(1))
        # A new image is as likely to fall in any of the n + 1 gaps between the held-out ones.
        rank = min(math.ceil(PASSING_SHARE * (len(excess) + 1)), len(excess))
        return replace(unlimited, limits=usual + (excess[rank - 1] + LENIENCY) * unit)

    @classmethod
    def load(cls, folder: Path, checkpoint: str) -> "Familiarity | None":
        try:
            arrays = read_npz(folder / FILE)
            spaces = [Space(*(arrays[f"{f.name}{n}"] for f in fields(Space))) for n in (0, 1)]
            saved = cls(spaces, arrays["limits"], str(arrays["checkpoint"]))
        except (DataError, KeyError):  # the next `train` makes it again
            return None
        return saved if saved.checkpoint == checkpoint else None

    def save(self, folder: Path) -> None:
        arrays = {
            f"{name}{number}": values
            for number, space in enumerate(self.spaces)
            for name, values in vars(space).items()
        }
        np.savez(stream := io.BytesIO(), limits=self.limits, checkpoint=self.checkpoint, **arrays)
        write_atomically(folder / FILE, stream.getvalue())

    def is_unfamiliar(self, features: Features) -> np.ndarray:
        return (self._distances(features) > self.limits).any(1)

    def _distances(self, features: Features) -> np.ndarray:
        pairs = zip(self.spaces, features, strict=True)
        return np.stack([space.distances(own) for space, own in pairs], axis=1)


def _thinned(features: np.ndarray) -> np.ndarray:
    return features[:, :: math.ceil(features.shape[1] / MAX_FEATURES)]

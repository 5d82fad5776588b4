"""Shows where in an image a network found its reasons for a class.

At each of the network's resolutions, a place's share is the positive part of its features times
their gradient, and the resolutions are averaged. It is a variant of LayerCAM (Jiang et al., 2021).
"""

from dataclasses import replace

import numpy as np
import tensorflow as tf
from PIL import Image

from estimators.inference.classifier import Classifier
from estimators.run.directory import Snapshot
from estimators.run.settings import Settings
from input_fns.splits.alignment import resampling

BLUR = 1 / 10  # of the image
MIN_PLACES = 64  # of a map. In a coarser one, every place sees most of the image
HOT, GLOW, DIMMED = np.array([255, 70, 0]), 0.65, 0.55


class Explainer:
    def __init__(self, settings: Settings, snapshot: Snapshot) -> None:
        self._settings = replace(settings, recipe=settings.recipe.with_one_view())
        self._network = Classifier(self._settings, snapshot, portable=True)
        logits = self._network.outputs["logits"]
        with logits.graph.as_default():
            self._directions = tf.compat.v1.placeholder(tf.float32, logits.shape)
            self._shares = _shares(logits, self._network.maps, self._directions)

    def close(self) -> None:
        self._network.__exit__()

    def heat(self, images: np.ndarray, labels: list[int]) -> np.ndarray:
        """For each image and a class of it, a map from 0 to 1 of the image's size."""
        directions = np.zeros((len(labels), len(self._settings.classes)), np.float32)
        directions[np.arange(len(labels)), labels] = 1
        if not self._settings.objective.multi_label:  # what speaks for every class speaks for none
            directions -= 1 / directions.shape[1]
        heat, size = np.zeros(images.shape[:3], np.float32), self._network.batch_size
        for start in range(0, len(images), size):
            part, seen = slice(start, start + size), self._seen_part(heat)
            feeds = {self._directions: directions[part]}
            for shares in self._network.compute(self._shares, images[part], feeds):
                seen[part] += _up_to_one(_spread_over(shares, *seen.shape[1:]))
        return _up_to_one(heat - np.median(heat, (1, 2), keepdims=True))

    def _seen_part(self, heat: np.ndarray) -> np.ndarray:
        side, (_, height, width) = self._settings.recipe.crop, heat.shape
        if not side or side >= min(height, width):
            return heat
        top, left = (height - side) // 2, (width - side) // 2
        return heat[:, top : top + side, left : left + side]


def overlay(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    """The picture, dimmed but for a glow where the heat is."""
    strength = Image.fromarray(heat).resize(picture.size, Image.Resampling.BICUBIC)
    share = np.clip(np.asarray(strength), 0, 1)[..., None]
    pixels = np.asarray(picture.convert("RGB")) * (DIMMED + (1 - DIMMED) * share)
    return Image.fromarray((pixels * (1 - GLOW * share) + HOT * GLOW * share).astype(np.uint8))


def _shares(logits: tf.Tensor, maps: list[tf.Tensor], directions: tf.Tensor) -> list[tf.Tensor]:
    maps = [x for x in maps if x.shape[1] * x.shape[2] >= MIN_PLACES] or maps[:1]
    gradients = tf.gradients(logits, maps, directions, unconnected_gradients="zero")
    return [
        tf.reduce_sum(tf.nn.relu(gradient * (x - tf.reduce_mean(x, [1, 2], keepdims=True))), axis=3)
        for x, gradient in zip(maps, gradients, strict=True)
    ]


def _up_to_one(heat: np.ndarray) -> np.ndarray:
    return np.maximum(heat, 0) / (heat.max((1, 2), keepdims=True) + 1e-20)


def _spread_over(shares: np.ndarray, height: int, width: int) -> np.ndarray:
    _, rows, columns = shares.shape
    reach = BLUR * np.sqrt(rows * columns)
    down, across = (
        resampling(*sides, max(1.0, reach)) for sides in ((rows, height), (columns, width))
    )
    return down @ shares @ across.T

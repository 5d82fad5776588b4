"""Measures whether mirroring an image keeps its label.

If it does, the images of a class look as likely one way round as the other. So a small classifier
tries to tell each class from its mirror image. It succeeds on letters, digits and arrows, whether
drawn or photographed, and does no better than chance on animals and vehicles.
"""

import numpy as np
from PIL import Image

from input_fns.data import Split
from input_fns.decode import to_image

SIDE, PATCH, FILTERS = 24, 5, 16
MAX_EACH_CLASS, MIN_EACH_CLASS, MAX_IN_ALL = 100, 40, 1000
TELLING_ACCURACY = 0.8


def mirror_keeps_labels(split: Split) -> bool:
    # A copy of an image would give away which way round it is.
    split = split.subset(np.unique(split.digests, return_index=True)[1])
    classes = np.unique(split.labels)
    each = int(np.clip(MAX_IN_ALL // len(classes), MIN_EACH_CLASS, MAX_EACH_CLASS))
    for label in classes:
        images = split.take(np.flatnonzero(split.labels == label)[:each])
        grey = np.stack([_thumbnail(image) for image in images])
        if _leave_one_out(_features(grey) - _features(grey[:, :, ::-1])) >= TELLING_ACCURACY:
            return False
    return True


def _thumbnail(image: np.ndarray) -> np.ndarray:
    grey = to_image(image).convert("L")
    pixels = np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32)
    return (pixels - pixels.mean()) / (pixels.std() + 1)


def _features(grey: np.ndarray) -> np.ndarray:
    """Responses of random filters, by quadrant and as their peak anywhere, for either polarity."""
    filters = np.random.default_rng(0).standard_normal((PATCH * PATCH, FILTERS), np.float32)
    patches = np.lib.stride_tricks.sliding_window_view(grey, (1, PATCH, PATCH))
    responses = patches.reshape(-1, PATCH * PATCH) @ (filters - filters.mean(0))
    half = (SIDE - PATCH + 1) // 2
    responses = responses.reshape(len(grey), 2, half, 2, half, FILTERS)
    strengths = abs(responses)
    everywhere = responses.reshape(len(grey), -1, FILTERS)
    parts = [strengths.mean(2).mean(3), strengths.reshape(everywhere.shape).max(1)]
    parts += [(everywhere * everywhere * everywhere).mean(1)]
    return np.concatenate([part.reshape(len(grey), -1) for part in parts], axis=1)


def _leave_one_out(differences: np.ndarray) -> float:
    """How often ridge regression on the other images tells which way round an image is."""
    scaled = differences / (np.sqrt((differences**2).mean(0)) + 1e-6)
    gram = scaled @ scaled.T / scaled.shape[1]
    inverse = np.linalg.inv(gram + 0.3 * np.eye(len(gram)))
    return float(np.mean(1 - inverse.sum(1) / np.diag(inverse) > 1e-6))

"""Filters that even out a patch's spectrum: amplitude falls with frequency, and hue varies little.

Using that rule, and not the data's own covariance, needs no pass over the data.
"""

import numpy as np

# One over the usual amplitude in centred photographs, of a 2 x 2 patch's mean, its two edges and
# its diagonal, and of brightness, red against blue, and green against both.
PATTERN_GAINS, COLOUR_GAINS = (0.32, 1.7, 1.7, 4.2), (1.0, 4.5, 8.0)


def whitening_matrix(size: int, channels: int) -> np.ndarray:
    """To multiply a flattened kernel by, so that it learns as if it saw whitened patches."""
    basis = np.kron(_cosines(size), _cosines(size))
    gains = np.hypot(*np.indices((size, size))).ravel() / size + 0.06
    grey = np.full((channels, channels), 1 / channels)
    gains = np.sqrt(gains) if channels == 1 else gains
    matrix = np.kron(basis * gains @ basis.T, grey + 4 * (np.eye(channels) - grey))
    return (matrix / np.sqrt((matrix**2).sum(0).mean())).astype(np.float32)


def whitening_filters(channels: int) -> np.ndarray:
    """A 2 x 2 kernel with every filter in both signs, so that a ReLU after it loses nothing."""
    patterns = np.kron(_cosines(2), _cosines(2)) * PATTERN_GAINS
    filters = np.kron(patterns, _cosines(channels) * COLOUR_GAINS[:channels])
    return np.hstack([filters, -filters]).reshape(2, 2, channels, -1).astype(np.float32)


def _cosines(size: int) -> np.ndarray:
    """The discrete cosine basis, a column a frequency."""
    index = np.arange(size)
    cosines = np.cos(np.pi * (index[:, None] + 0.5) * index / size)
    return cosines / np.linalg.norm(cosines, axis=0)

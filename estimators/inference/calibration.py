"""Temperature scaling (Guo et al., 2017), so that a probability of 0.9 is right 9 times in 10.

Label smoothing makes a network too modest, and long training without it too sure.
"""

import numpy as np

TEMPERATURES = np.geomspace(1 / 8, 8, 85, dtype=np.float32)
MAX_EXAMPLES = 2000
PRIOR_SPREAD = 0.5  # of the logarithm; a handful of images, all right, must not bring certainty


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits that gives the lowest cross-entropy. It changes no ranking."""
    rows = np.arange(0, len(labels), -(-len(labels) // MAX_EXAMPLES))
    shifted = logits[rows] - logits[rows].max(1, keepdims=True)
    of_truth = shifted[np.arange(len(rows)), labels[rows]].sum()
    losses = [np.log(np.exp(shifted / t).sum(1)).sum() - of_truth / t for t in TEMPERATURES]
    prior = (np.log(TEMPERATURES) / PRIOR_SPREAD) ** 2 / 2
    return round(float(TEMPERATURES[np.argmin(losses + prior)]), 3)

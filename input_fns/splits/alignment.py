"""Compares the fine detail of two thumbnails, after bringing them into line.

A pose is a [3, 2] matrix that takes a point (x, y, 1) of one thumbnail to its place in the other.
Both axes run from -1 to 1.
"""

import functools

import numpy as np

SIDE = 24
_AXIS = (np.arange(SIDE, dtype=np.float32) + 0.5) * (2 / SIDE) - 1
POINTS = np.array([(x, y, 1) for y in _AXIS for x in _AXIS], np.float32)
BLURS, ROUNDS_A_BLUR = (2.5, 1.3), 3  # coarse first, to reach further
MARGIN = 0.1  # is left out, as crops and turns spoil it


def thumbnails(images: np.ndarray) -> np.ndarray:
    """Grey uint8 [n, SIDE, SIDE] at full contrast, from uint8 [n, height, width, channels]."""
    _, height, width, channels = images.shape
    rows = resampling(height, SIDE) @ images.reshape(len(images), height, -1).astype(np.float32)
    grey = rows @ np.repeat(resampling(width, SIDE), channels, axis=1).T / channels
    low, high = grey.min((1, 2), keepdims=True), grey.max((1, 2), keepdims=True)
    return ((grey - low) * (255 / np.maximum(high - low, 1)) + 0.5).astype(np.uint8)


@functools.cache
def resampling(source: int, target: int, blur: float = 1.0) -> np.ndarray:
    """The [target, source] matrix that resizes one axis, with a triangular filter."""
    centres = (np.arange(target) + 0.5) * (source / target) - 0.5
    reach = blur * max(1, source / target)
    weights = np.maximum(0, 1 - abs(np.arange(source) - centres[:, None]) / reach)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def aligned(moving: np.ndarray, fixed: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Better poses, by Lucas and Kanade's steps. It takes one pair and one pose a row."""
    away_from_edges = (abs(POINTS[:, :2]).max(1) < 1 - 2 * MARGIN)[:, None]
    for blur in BLURS:
        source, target = (_band(images, blur, 3 * blur) for images in (moving, fixed))
        down, across = (
            g.reshape(len(fixed), -1, 1) for g in np.gradient(target, 2 / SIDE, axis=(1, 2))
        )
        slopes = np.concatenate([across * POINTS, down * POINTS], axis=2) * away_from_edges
        curvature = slopes.swapaxes(1, 2) @ slopes
        damping = 1e-3 * (np.trace(curvature, axis1=1, axis2=2) + 1)
        inverse = np.linalg.inv(curvature + damping[:, None, None] * np.eye(6, dtype=np.float32))
        target = target.reshape(len(fixed), -1)
        for _ in range(ROUNDS_A_BLUR):
            seen, shared = warped(source, poses)
            size = np.linalg.norm(target * shared, axis=1, keepdims=True)
            errors = (_unit(target, shared) - _unit(seen, shared)) * size
            steps = 1.3 * inverse @ (errors[:, None] @ slopes).swapaxes(1, 2)
            steps = np.clip(steps.reshape(-1, 2, 3).swapaxes(1, 2), -0.1, 0.1)
            poses = poses + steps @ poses[:, :2]
    return poses


def mismatch(moving: np.ndarray, fixed: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """0 for the same detail, and about 1 for unrelated images."""
    seen, shared = warped(_band(moving, 1.3, 2.5), poses)
    target = _band(fixed, 1.3, 2.5).reshape(len(fixed), -1)
    # Faint detail counts as much as strong edges, which look-alikes share.
    units = (_unit(rows, shared) for rows in (seen, target))
    one, other = (_unit(rows / (abs(rows) + 0.02), shared) for rows in units)
    return 1 - (one * other).sum(1)


def warped(images: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image under its pose as a row, and which of its pixels both thumbnails cover."""
    x, y = (poses[:, :, axis] @ POINTS.T for axis in (0, 1))
    shared = (np.maximum(abs(x), abs(y)) < 1 - MARGIN) & (abs(POINTS[:, :2]).max(1) < 1 - MARGIN)
    x, y = (np.clip((axis + 1) * (SIDE / 2) - 0.5, 0, SIDE - 1.001) for axis in (x, y))
    left, top = np.floor(x), np.floor(y)
    corners = (top * SIDE + left).astype(np.int32) + SIDE * SIDE * np.arange(len(images))[:, None]
    flat, x, y = images.ravel(), x - left, y - top
    upper = flat[corners] * (1 - x) + flat[corners + 1] * x
    lower = flat[corners + SIDE] * (1 - x) + flat[corners + SIDE + 1] * x
    return upper * (1 - y) + lower * y, shared


def _band(images: np.ndarray, finest: float, coarsest: float) -> np.ndarray:
    fine, coarse = (resampling(SIDE, SIDE, blur) for blur in (finest, coarsest))
    return fine @ images @ fine.T - coarse @ images @ coarse.T


def _unit(rows: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Over the shared pixels, a mean of zero and a length of one."""
    count = np.maximum(shared.sum(1, keepdims=True, dtype=np.float32), 1)
    rows = (rows - (rows * shared).sum(1, keepdims=True) / count) * shared
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-3)

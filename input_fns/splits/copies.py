"""Finds near copies: resized, recompressed, brightened, cropped, mirrored or turned.

A coarse search tries each thumbnail in many poses against the others of its class. Each likely pair
is then aligned, and its fine detail compared. How close is close enough depends on the class: where
any two images are much alike, as digits or solar cells are, a copy must be all but exact.
"""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from input_fns.splits.alignment import SIDE, aligned, mismatch, resampling, warped
from input_fns.splits.groups import Groups

COARSE_SIDE = 8
ZOOMS_AND_ANGLES = ((1, 0), (0.87, 0), (1.15, 0), *itertools.product((0.9, 1.1), (-0.18, 0.18)))
RIGID_POSES = 8  # the first so many: quarter turns and mirrors, with no zoom
LIKELY = 0.6  # a candidate's coarse gap, as a share of the usual one in its class
MAX_MISMATCH = 0.4  # in a class whose images have nothing in common
USUAL_PAIRS, ROUNDS = 24, 4
THOROUGH_BLOCK, QUICK_BLOCK = 1024, 256  # so that the time grows with the set, and no faster


def join_copies(
    thumbnails: np.ndarray,
    labels: np.ndarray,
    among: np.ndarray,  # the positions to look at
    groups: Groups,
    thorough: bool,  # else crops and tilts are not looked for
    advance: Callable[[int], None],
) -> None:
    by_class = among[np.argsort(labels[among], kind="stable")]
    for rows in np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1):
        if len(rows) > 1:
            usual = _usual(thumbnails[rows[:: -(-len(rows) // (4 * USUAL_PAIRS))]])
            for block in _blocks(thumbnails, rows, THOROUGH_BLOCK if thorough else QUICK_BLOCK):
                _search(thumbnails[block].astype(np.float32), block, usual, thorough, groups)
                advance(len(block))


def _usual(sample: np.ndarray) -> tuple[float, float]:
    """The coarse gap and the mismatch between two images of a class that are not related."""
    if len(sample) < 6:  # too few to tell, and perhaps all copies
        return 0.5, 0.7
    images = sample.astype(np.float32)
    gaps, pose_of = _coarse_gaps(images, thorough=False)
    some = np.arange(0, len(images), -(-len(images) // USUAL_PAIRS))
    middling = np.argsort(gaps[some], axis=1)[:, 2 * len(images) // 3]
    moving, fixed = images[some], images[middling]
    fine = mismatch(moving, fixed, aligned(moving, fixed, pose_of(some, middling)))
    return float(np.median(gaps[some, middling])), min(float(np.median(fine)), 1.0)


def _search(
    images: np.ndarray, rows: np.ndarray, usual: tuple[float, float], thorough: bool, groups: Groups
) -> None:
    """In each round, every group that has just grown tries its likeliest outsiders."""
    usual_gap, usual_mismatch = usual
    limit = MAX_MISMATCH * usual_mismatch**3
    likely = usual_gap * (LIKELY if thorough else LIKELY / 4)
    gaps, pose_of = _coarse_gaps(images, thorough)
    searching = np.arange(len(rows))
    for round_ in range(ROUNDS):
        leaders = groups.leaders(rows.tolist())
        gaps[leaders[:, None] == leaders] = np.inf
        searching = np.flatnonzero(np.isin(leaders, leaders[searching]))
        nearest = gaps[searching].argmin(1)
        order = np.argsort(gaps[searching, nearest], kind="stable")
        if round_ > 1:  # one try a group
            order = order[np.unique(leaders[searching[order]], return_index=True)[1]]
        order = order[gaps[searching[order], nearest[order]] < likely]
        pairs = np.unique(np.sort(np.stack([searching[order], nearest[order]]), axis=0), axis=1)
        if not pairs.size:
            return
        one, other = pairs
        gaps[one, other] = gaps[other, one] = np.inf
        poses = pose_of(one, other)
        errors = mismatch(images[one], images[other], poses)
        if (unsure := np.flatnonzero(errors >= limit)).size and thorough:
            moving, fixed = images[one[unsure]], images[other[unsure]]
            errors[unsure] = mismatch(moving, fixed, aligned(moving, fixed, poses[unsure]))
        searching = one[errors < limit]
        for pair in rows[pairs[:, errors < limit]].T.tolist():
            groups.join(*pair)


def _coarse_gaps(
    images: np.ndarray, thorough: bool
) -> tuple[np.ndarray, Callable[[np.ndarray, np.ndarray], np.ndarray]]:
    """Each pair's gap in its best pose, and a function that gives that pose."""
    poses, describers = _poses()
    count = len(poses) if thorough else RIGID_POSES
    views = images.reshape(len(images), -1) @ describers[:count]
    views /= np.linalg.norm(views, axis=2, keepdims=True) + 1e-3
    best = np.full((len(images), len(images)), -1, np.float32)
    for view in views:
        np.maximum(best, view @ views[0].T, out=best)

    def pose_of(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return poses[np.einsum("pic,ic->pi", views[:, one], views[0, other]).argmax(0)]

    return 1 - np.maximum(best, best.T), pose_of


@functools.cache
def _poses() -> tuple[np.ndarray, np.ndarray]:
    """The poses to try, and for each the matrix from a thumbnail to its coarse description."""
    inner = resampling(SIDE, COARSE_SIDE + 2)[1:-1]
    smooth = resampling(COARSE_SIDE, COARSE_SIDE, blur=3.0)
    describe = np.kron(inner, inner) - 0.8 * np.kron(smooth @ inner, smooth @ inner)
    describe = (describe - describe.mean(0)).reshape(-1, SIDE, SIDE)

    poses, describers = [], []
    for (zoom, angle), quarter, mirror in itertools.product(ZOOMS_AND_ANGLES, range(4), (1, -1)):
        cosine, sine = np.cos(angle + quarter * np.pi / 2), np.sin(angle + quarter * np.pi / 2)
        linear = zoom * np.array([[cosine * mirror, sine], [-sine * mirror, cosine]])
        pose, inverse = (
            np.vstack([m, [0, 0]]).astype(np.float32) for m in (linear, np.linalg.inv(linear))
        )
        poses.append(pose)
        # Moving the filters the other way comes to the same as moving the image.
        describers.append(warped(describe, inverse[None])[0].T)
    return np.stack(poses), np.stack(describers)


def _blocks(thumbnails: np.ndarray, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Halves a large class again and again, by measures that mirrors and turns do not change."""
    if len(rows) <= size:
        yield rows
        return
    folded = resampling(SIDE, 6)[:3] + resampling(SIDE, 6)[:2:-1]
    pieces = np.array_split(rows, -(-len(rows) // 4096))
    measures = np.concatenate(
        [folded @ thumbnails[piece].astype(np.float32) @ folded.T for piece in pieces]
    )
    measures = (measures + measures.swapaxes(1, 2)).reshape(len(rows), -1)
    measures -= measures.mean(1, keepdims=True)
    pending = [np.arange(len(rows))]
    while pending:
        if len(part := pending.pop()) <= size:
            yield rows[part]
        else:
            widest = measures[part, measures[part].std(0).argmax()]
            pending += np.array_split(part[np.argsort(widest, kind="stable")], 2)

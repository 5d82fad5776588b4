"""Random changes to a batch of images, from uniform draws that the caller makes."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

DRAWS = 8  # for each image
GREY = 120


@dataclass(frozen=True)
class Augmentation:
    crop: int = 0  # the side of a random square; 0 for the whole image
    shift: int = 0  # pixels; the edge is reflected
    mirror: bool = False
    turns: bool = False  # upside down too and, if the image is square, by a quarter
    warp: float = 0.0  # the largest rotation (radians), zoom and shear
    jitter: float = 0.0  # at 1, brightness by up to 63 and contrast from 0.2 to 1.8, unclipped
    cutout: int = 0  # the side of a square that is painted grey, and may reach over the edge

    def orientations(self, shape: tuple[int, ...], phases: np.ndarray) -> np.ndarray:
        """For each image, 1 if it is mirrored, plus 2 for each quarter turn after that.

        An image's phase goes up by one each epoch. Going through the orientations in turn teaches
        more than chance would (airbench).
        """
        mirrored, rest = (phases % 2, phases // 2) if self.mirror else (0 * phases, phases)
        quarters = rest % 4 if shape[1] == shape[2] else rest % 2 * 2
        return mirrored + 2 * quarters if self.turns else mirrored

    def apply(self, images: np.ndarray, draws: np.ndarray, orientations: np.ndarray) -> np.ndarray:
        """All but the warp."""
        if self.crop or self.shift:
            images = _move(images, self, draws[:, :2])
        if self.mirror:
            _mirror(images, orientations % 2 == 1)
        if self.turns:
            _turn(images, orientations // 2)
        if self.cutout:  # on a warp's draws, as no recipe has both
            _cut_out(images, self.cutout, draws[:, 4:6])
        if self.jitter:
            images = _jitter(images, self.jitter * (2 * draws[:, 2:4] - 1))
        return images

    def warps(self, shape: tuple[int, ...], draws: np.ndarray) -> np.ndarray:
        """Random linear maps about the image's centre, as projective transforms."""
        linear = np.eye(2) + self.warp * (2 * draws[:, 4:].reshape(-1, 2, 2) - 1)
        centre = (np.array([shape[2], shape[1]]) - 1) / 2
        affine = np.concatenate([linear, (centre - linear @ centre)[..., None]], axis=2)
        transforms = np.zeros((len(draws), 8), np.float32)
        transforms[:, :6] = affine.reshape(-1, 6)
        return transforms


def warp(images: tf.Tensor, transforms: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=transforms,
        output_shape=images.shape[1:3],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )


def _move(images: np.ndarray, change: Augmentation, draws: np.ndarray) -> np.ndarray:
    """Crops and shifts each image by its two uniform draws."""
    count, height, width, channels = images.shape
    if change.crop:
        height = width = change.crop
    if change.shift:
        margin = (change.shift, change.shift)
        images = np.pad(images, [(0, 0), margin, margin, (0, 0)], "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(images, (1, height, width, channels))
    top, left = (draws * windows.shape[1:3]).astype(int).T
    return windows[np.arange(count), top, left, 0, 0]


def _mirror(images: np.ndarray, chosen: np.ndarray) -> None:
    pixels = images.view(f"V{images.shape[3]}")  # whole pixels move faster than their bytes
    pixels[chosen] = pixels[chosen, :, ::-1]


def _turn(images: np.ndarray, quarters: np.ndarray) -> None:
    for count in np.unique(quarters[quarters > 0]):
        images[quarters == count] = np.rot90(images[quarters == count], count, (1, 2))


def _cut_out(images: np.ndarray, side: int, draws: np.ndarray) -> None:
    corners = (draws * images.shape[1:3]).astype(int) - side // 2
    for image, (top, left) in zip(images, corners.tolist(), strict=True):
        image[max(top, 0) : top + side, max(left, 0) : left + side] = GREY


def _jitter(images: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    brightness, contrast = 63 * amounts[:, :1], 1 + 0.8 * amounts[:, 1:]
    pixels = images.astype(np.float32)
    count, height, width, channels = images.shape
    rows = pixels.reshape(count, height, -1)  # NumPy is slow along an axis as short as the channels
    means = rows.sum(1).reshape(count, width, channels).sum(1) / (height * width)
    rows *= contrast[:, None]
    rows += np.tile(means * (1 - contrast) + brightness, width)[:, None]
    return pixels

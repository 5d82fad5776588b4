"""A stride-1 convolution with `pad` zeros on each side, as a product of Fourier transforms.

On small maps with many channels this is a quarter of the arithmetic, and it avoids oneDNN's slow
filter gradient. Unlike Winograd's transforms, Fourier's lose no accuracy in bfloat16.

All of it is real. For complex a, b and c, Re(abc) is 4/3 of the sum of Re(aw) Re(bw) Re(cw) over
the three cube roots of unity w. So a frequency and its conjugate cost three real terms in all.
"""

import functools
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

MIN_PIXELS_BY_AXIS = 100


@dataclass(frozen=True, eq=False)
class _Bases:
    """Matrices to apply in turn: from pixels and kernel taps to terms, and from terms to pixels."""

    from_image: list[np.ndarray]
    from_kernel: list[np.ndarray]
    to_image: list[np.ndarray]


def pays(x: tf.Tensor, kernel: tf.Tensor, pad: int, batch_size: int, training: bool) -> bool:
    """Compares multiplications an image, with memory traffic counted at its measured price."""
    _, height, width, channels = x.shape
    size, _, _, filters = kernel.shape
    outputs = (height + 2 * pad - size + 1) * (width + 2 * pad - size + 1)
    terms = 1.5 * (height + pad) * (width + pad)
    products = channels * filters * (1 + 48 / batch_size)
    # By axis, larger maps come in reach. With small batches their kernels' terms only cost memory.
    reach = min(height * width, 2 * (height + width) + 20) if batch_size > 32 else height * width
    transforms = (reach + 64) * (channels + filters)
    direct = outputs * size * size * channels * filters
    # Forwards, oneDNN's convolution beats its matrix product. Its filter gradient does not.
    return bool(terms * (products + transforms) < direct * (1.2 if training else 0.6))


def transform_kernel(kernel: tf.Tensor, height: int, width: int, pad: int) -> tf.Tensor:
    size, _, channels, filters = kernel.shape
    terms = _apply(_bases(height, width, size, pad).from_kernel, kernel)
    return tf.reshape(terms, [-1, channels, filters])


def convolve(x: tf.Tensor, kernel_terms: tf.Tensor, size: int, pad: int) -> tf.Tensor:
    """It takes and gives maps as [height, width, batch, channels]."""
    height, width, _, channels = x.shape
    terms, _, filters = kernel_terms.shape
    bases = _bases(height, width, size, pad)
    image_terms = tf.reshape(_apply(bases.from_image, x), [terms, -1, channels])
    pixels = _apply(bases.to_image, tf.matmul(image_terms, kernel_terms))
    growth = 2 * pad - size + 1
    return tf.reshape(pixels, [height + growth, width + growth, -1, filters])


def max_pool(x: tf.Tensor) -> tf.Tensor:
    """A 2 x 2 pool of such maps, which takes the batch for more channels."""
    height, width, _, channels = x.shape
    pooled = tf.nn.max_pool2d(tf.reshape(x, [1, height, width, -1]), 2, 2, "VALID")
    return tf.reshape(pooled, [height // 2, width // 2, -1, channels])


def batch_inside(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow drops this and a `batch_first` just before it, as they cancel."""
    return tf.transpose(x, [1, 2, 0, 3])


def batch_first(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [2, 0, 1, 3])


def _apply(matrices: list[np.ndarray], x: tf.Tensor) -> tf.Tensor:
    """Multiplies along the leading axes of `x`. A stack of matrices takes one slice each."""
    for matrix in matrices:
        columns = tf.reshape(x, [*matrix.shape[:-2], matrix.shape[-1], -1])
        x = tf.matmul(tf.constant(matrix.astype(x.dtype.as_numpy_dtype)), columns)
    return x


@functools.cache
def _bases(height: int, width: int, size: int, pad: int) -> _Bases:
    shape = np.array([height, width])
    positions = (
        [-np.arange(side) for side in shape],
        [np.arange(size) - pad] * 2,
        [np.arange(side) for side in shape + 2 * pad - size + 1],
    )
    make = _by_axis if height * width >= MIN_PIXELS_BY_AXIS else _at_once
    return make(shape + pad, *positions)  # both edges share one margin of zeros


def _at_once(
    period: np.ndarray, inputs: list[np.ndarray], taps: list[np.ndarray], outputs: list[np.ndarray]
) -> _Bases:
    """The fewest terms, in one pass."""
    terms: list[tuple[float, ...]] = []
    for frequency in np.ndindex(*period):
        conjugate = tuple(-np.array(frequency) % period)
        if frequency == conjugate:
            terms.append((*frequency, 0, 1))
        elif frequency < conjugate:
            terms += [(*frequency, third / 3, 8 / 3) for third in range(3)]
    frequencies, phases, weights = np.split(np.array(terms), [2, 3], axis=1)

    def waves(axes: list[np.ndarray]) -> np.ndarray:
        grid = np.reshape(np.meshgrid(*axes, indexing="ij"), (2, -1))
        return np.cos(2 * np.pi * (frequencies / period @ grid + phases))

    return _Bases([waves(inputs)], [waves(taps)], [(waves(outputs) * weights / period.prod()).T])


def _by_axis(
    period: np.ndarray, inputs: list[np.ndarray], taps: list[np.ndarray], outputs: list[np.ndarray]
) -> _Bases:
    """A few more terms, in two far cheaper passes: cos(a + b) = cos a cos b - sin a sin b."""
    down = np.arange(period[0] // 2 + 1) / period[0]
    across, phases = np.indices((period[1], 3)).reshape(2, -1, 1) / [[[period[1]]], [[3]]]

    def waves(axes: list[np.ndarray]) -> list[np.ndarray]:
        a, b = 2 * np.pi * np.outer(down, axes[0]), 2 * np.pi * (across * axes[1] + phases)
        first = np.hstack([np.cos(a), np.sin(a)]).reshape(2 * len(down), -1)
        return [first, np.stack([np.hstack([np.cos(b), -np.sin(b)])] * len(down))]

    first, second = waves(outputs)
    weights = np.where(np.isin(down, (0, 0.5)), 4 / 3, 8 / 3) / period.prod()
    forth = [waves(inputs), waves(taps), [first * np.repeat(weights, 2)[:, None], second]]
    if period[0] % 2 == 0:
        rows = [[np.zeros(1), axes[1]] for axes in (inputs, taps, outputs)]
        row = _at_once(np.array([1, period[1]]), *rows)
        along = row.from_image[0], row.from_kernel[0], row.to_image[0].T * (3 / 4 * period[1])
        forth = list(map(_real_rows_joined, forth, along))
    from_image, from_kernel, (first, second) = forth
    return _Bases(from_image, from_kernel, [second.swapaxes(1, 2), first.T])


def _real_rows_joined(passes: list[np.ndarray], along: np.ndarray) -> list[np.ndarray]:
    """The lowest and highest frequency have no sine and half the terms, so they share a slice."""
    first, second = (matrix.copy() for matrix in passes)
    first[1] = first[-2]
    both = np.kron(np.eye(2), along)
    second[0] = np.pad(both, [(0, second.shape[1] - len(both)), (0, 0)])
    return [first[:-2], second[:-1]]

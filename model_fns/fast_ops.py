"""Faster equivalents of `tf.nn.conv2d` and `tf.nn.lrn`, built from matrix products."""

import functools

import numpy as np
import tensorflow as tf

LRN_RADIUS, LRN_ALPHA, LRN_BETA = 4, 0.001 / 9, 0.75


def lrn(x: tf.Tensor, training: bool = True) -> tf.Tensor:
    """Local response normalisation with bias 1; a banded matrix sums each window."""
    channels = x.shape[-1]
    index = np.arange(channels)
    band = tf.constant((abs(index[:, None] - index) <= LRN_RADIUS) * LRN_ALPHA, x.dtype)

    def normalize(rows: tf.Tensor):  # type: ignore[no-untyped-def]
        root = tf.math.rsqrt(1 + tf.matmul(tf.square(rows), band))
        scale = root * tf.sqrt(root)  # the power of -0.75, without the slow `pow`
        result = rows * scale

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            spread = tf.matmul(upstream * result * tf.square(root), band * (2 * LRN_BETA))
            return upstream * scale - rows * spread

        return result, gradient

    rows = tf.reshape(x, [-1, channels])
    # A SavedModel cannot hold this custom gradient, and has no use for it.
    rows = tf.custom_gradient(normalize)(rows) if training else normalize(rows)[0]
    return tf.reshape(rows, [-1, *x.shape[1:]])


def spectral_conv(x: tf.Tensor, kernel: tf.Tensor, pad: int) -> tf.Tensor:
    """A stride-1 convolution with `pad` zeros on each side, as a product of Fourier transforms.

    On small maps with many channels this is a quarter of the arithmetic, and it avoids oneDNN's
    slow filter gradient. Unlike Winograd's transforms, Fourier's lose no accuracy in bfloat16.
    """
    _, height, width, channels = x.shape
    size, _, _, filters = kernel.shape
    out_height, out_width = height + 2 * pad - size + 1, width + 2 * pad - size + 1
    from_image, from_kernel, to_image = (
        tf.constant(basis.astype(x.dtype.as_numpy_dtype))
        for basis in _fourier_bases(height, width, size, pad)
    )
    terms = from_image.shape[0]

    pixels = tf.transpose(tf.reshape(x, [-1, height * width, channels]), [1, 0, 2])
    image_terms = tf.matmul(from_image, tf.reshape(pixels, [height * width, -1]))
    kernel_terms = tf.matmul(from_kernel, tf.reshape(kernel, [size * size, -1]))
    products = tf.matmul(
        tf.reshape(image_terms, [terms, -1, channels]),
        tf.reshape(kernel_terms, [terms, channels, filters]),
    )
    pixels = tf.matmul(to_image, tf.reshape(products, [terms, -1]))
    pixels = tf.transpose(tf.reshape(pixels, [out_height * out_width, -1, filters]), [1, 0, 2])
    return tf.reshape(pixels, [-1, out_height, out_width, filters])


def spectral_pays(
    x: tf.Tensor, kernel: tf.Tensor, pad: int, batch_size: int, training: bool
) -> bool:
    """Compares multiplications an image, with memory traffic counted at its measured price."""
    _, height, width, channels = x.shape
    size, _, _, filters = kernel.shape
    outputs = (height + 2 * pad - size + 1) * (width + 2 * pad - size + 1)
    terms = 1.5 * (height + pad) * (width + pad)
    products = channels * filters * (1 + 48 / batch_size)
    transforms = (height * width + 64) * (channels + filters)
    direct = outputs * size * size * channels * filters
    # Forwards, oneDNN's convolution beats its matrix product. Its filter gradient does not.
    return bool(terms * (products + transforms) < direct * (1.2 if training else 0.6))


@functools.cache
def _fourier_bases(height: int, width: int, size: int, pad: int) -> tuple[np.ndarray, ...]:
    """Matrices from pixels and from kernel taps to real terms, and from terms back to pixels.

    For complex a, b and c, Re(abc) is 4/3 of the sum of Re(aw) Re(bw) Re(cw) over the three cube
    roots of unity w. So a frequency and its conjugate cost three real products between them.
    """
    period = np.array([height + pad, width + pad])  # both edges share one margin of zeros
    terms: list[tuple[float, ...]] = []
    for frequency in np.ndindex(*period):
        conjugate = tuple(-np.array(frequency) % period)
        if frequency == conjugate:
            terms.append((*frequency, 0, 1))
        elif frequency < conjugate:
            terms += [(*frequency, third / 3, 8 / 3) for third in range(3)]
    frequencies, phases, weights = np.split(np.array(terms), [2, 3], axis=1)

    def waves(positions: np.ndarray) -> np.ndarray:
        return np.cos(2 * np.pi * (frequencies / period @ positions.reshape(2, -1) + phases))

    growth = 2 * pad - size + 1
    outputs = waves(np.indices((height + growth, width + growth))) * weights / period.prod()
    return waves(-np.indices((height, width))), waves(np.indices((size, size)) - pad), outputs.T

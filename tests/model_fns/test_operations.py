import numpy as np
import pytest
import tensorflow as tf

from estimators import machine
from model_fns import optimizers, spectral
from model_fns.layers import Layers
from model_fns.lrn import lrn
from model_fns.recipe import Recipe

needs_bfloat16 = pytest.mark.skipif(not machine.can_compute_bfloat16(), reason="no bfloat16 here")
PRECISIONS = [(tf.float32, 1e-5), pytest.param(tf.bfloat16, 3e-2, marks=needs_bfloat16)]


def assert_same(ours, stock, shapes, dtype, tolerance, scale=1):
    """Compares the value, and the gradient for each input, by relative error."""
    random = np.random.default_rng(0)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = [tf.constant(scale * (random.normal(size=s) + 0.3), tf.float32) for s in shapes]
        expected = stock(*inputs)
        actual = tf.cast(ours(*[tf.cast(x, dtype) for x in inputs]), tf.float32)
        upstream = tf.constant(random.normal(size=expected.shape), tf.float32)
        session.run(tf.compat.v1.global_variables_initializer())
        results = session.run([[y, *tf.gradients(y, inputs, upstream)] for y in (actual, expected)])
    for got, wanted in zip(*results):
        assert got.shape == wanted.shape
        assert np.linalg.norm(got - wanted) < tolerance * np.linalg.norm(wanted)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_lrn(dtype, tolerance):
    def stock(x):
        return tf.nn.lrn(x, 4, bias=1, alpha=0.001 / 9, beta=0.75)

    # Large values, or the normalisation would be too slight to tell from none.
    assert_same(lrn, stock, [(2, 3, 3, 24)], dtype, tolerance, scale=50)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize(
    ("height", "width", "size", "padding"),
    [
        (14, 14, 5, "SAME"),
        (10, 13, 3, "SAME"),
        (12, 11, 5, "VALID"),
        (4, 7, 3, "SAME"),
        (1, 2, 5, "SAME"),
        (6, 5, 3, "VALID"),
    ],
)
def test_spectral_convolution(height, width, size, padding, dtype, tolerance):
    def ours(x, kernel):
        pad = size // 2 * (padding == "SAME")
        terms = spectral.transform_kernel(kernel, height, width, pad)
        return spectral.convolve(x, terms, size, pad)

    assert_same(
        ours,
        lambda x, kernel: tf.nn.conv2d(x, kernel, 1, padding),
        [(3, height, width, 6), (size, size, 6, 5)],
        dtype,
        tolerance,
    )


@pytest.mark.parametrize("shape", [(3, 1, 96, 96), (3, 3, 96, 96)])
def test_a_users_own_kernel_is_convolved_as_usual(shape):
    layers = Layers(10, Recipe(), True, 0, tf.float32, stock_ops=False)
    kernel = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_same(
        lambda x: layers.convolve(x, kernel),
        lambda x: tf.nn.conv2d(x, kernel, 1, "SAME"),
        [(2, 4, 4, 96)],
        tf.float32,
        1e-5,
    )


def test_batch_norm_after_a_dense_layer():
    def stock(x):
        mean, variance = tf.nn.moments(x, 0)
        return (x - mean) / tf.sqrt(variance + 1e-5)

    layers = Layers(10, Recipe(), True, 0, tf.float32, stock_ops=False)
    assert_same(layers.batch_norm, stock, [(6, 4)], tf.float32, 1e-4)


def test_pooling_before_bias_and_relu():
    layers = Layers(10, Recipe(initializer="normal_0.1"), True, 0, tf.float32, stock_ops=False)

    def stock(x):
        stock.result = layers.conv(x, 8, 3, pool=3)
        kernel, bias = layers.variables.values()
        return tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME") + bias), 3, 2, "SAME")

    assert_same(lambda _: stock.result, stock, [(2, 7, 7, 3)], tf.float32, 1e-5)


@pytest.mark.parametrize("shape", [(200, 32), (16, 64)])
def test_orthogonalize_keeps_directions_and_evens_their_sizes(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), False)
    matrix = left * np.geomspace(1e-3, 1e-4, min(shape)) @ right
    result = optimizers.orthogonalize(tf.constant(matrix, tf.float32)).numpy()
    in_basis = left.T @ result @ right.T
    np.testing.assert_allclose(in_basis, np.diag(in_basis.diagonal()), atol=1e-3)
    assert in_basis.diagonal().min() > 0.6 and in_basis.diagonal().max() < 1.3


def test_linear_schedule_never_wastes_a_step():
    for steps in (1, 2, 100):
        recipe = Recipe(steps=steps, learning_rate=1.0, schedule="linear")
        rates = optimizers.scheduled_rate(recipe, tf.range(steps + 1)).numpy()
        assert rates[:-1].min() > 0 and rates.max() == 1 and rates[-1] == 0

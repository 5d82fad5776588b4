import numpy as np
import pytest
import tensorflow as tf

from estimators import machine
from model_fns.layers import Layers
from model_fns.parts import optimizers, spectral
from model_fns.parts.depthwise import fixed_depthwise
from model_fns.parts.hard_swish import fused_hard_swish
from model_fns.parts.lrn import lrn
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
        (15, 15, 3, "SAME"),
        (11, 12, 3, "SAME"),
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
        return spectral.batch_first(spectral.convolve(spectral.batch_inside(x), terms, size, pad))

    assert_same(
        ours,
        lambda x, kernel: tf.nn.conv2d(x, kernel, 1, padding),
        [(3, height, width, 6), (size, size, 6, 5)],
        dtype,
        tolerance,
    )


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_hard_swish(dtype, tolerance):
    def stock(x):
        return x * tf.clip_by_value(x / 4 + 0.5, 0, 1)

    assert_same(fused_hard_swish, stock, [(50, 50)], dtype, tolerance)


def test_a_pool_and_a_norm_can_follow_a_fourier_product_in_its_own_layout():
    def block(x, kernel, stock_ops):
        def norm(y):
            return tf.compat.v1.nn.fused_batch_norm(y, tf.ones(96), tf.zeros(96))[0]

        layers = Layers(10, Recipe(), True, 0, tf.float32, stock_ops)
        y = layers.convolve(x, kernel, halve=True, then=norm)
        assert stock_ops or y.op.type == "Transpose"
        return y

    assert_same(
        lambda x, kernel: block(x, kernel, stock_ops=False),
        lambda x, kernel: block(x, kernel, stock_ops=True),
        [(3, 7, 6, 96), (3, 3, 96, 96)],
        tf.float32,
        1e-4,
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


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize(
    ("height", "width", "size", "stride", "padding"),
    [(6, 5, 3, 1, "SAME"), (12, 9, 5, 2, "VALID"), (10, 11, 3, 2, "VALID")],
)
def test_fixed_depthwise(height, width, size, stride, padding, dtype, tolerance):
    kernel = np.random.default_rng(0).standard_normal((size, size, 8, 1), np.float32)
    assert_same(
        lambda x: fixed_depthwise(x, tf.cast(kernel, dtype), stride, padding),
        lambda x: tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], padding),
        [(2, height, width, 8)],
        dtype,
        tolerance,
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
    result = optimizers.orthogonalize(tf.constant(matrix, tf.float32), 3).numpy()
    in_basis = left.T @ result @ right.T
    np.testing.assert_allclose(in_basis, np.diag(in_basis.diagonal()), atol=1e-3)
    assert in_basis.diagonal().min() > 0.6 and in_basis.diagonal().max() < 1.3


def test_linear_schedule_never_wastes_a_step():
    for steps in (1, 2, 100):
        recipe = Recipe(steps=steps, learning_rate=1.0, schedule="linear")
        rates = optimizers.scheduled_rate(recipe, tf.range(steps + 1)).numpy()
        assert rates[:-1].min() > 0 and rates.max() == 1 and rates[-1] == 0


def two_steps(recipe):
    """The weights before and after each of two steps, under a gradient that is fixed."""
    random = np.random.default_rng(0)
    shapes = {"conv/kernel": (3, 3, 4, 8), "conv/bias": (8,), "head/kernel": (8, 2)}
    slopes = {name: random.normal(size=shape).astype("f") for name, shape in shapes.items()}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        weights = {name: tf.Variable(tf.ones(shape), name=name) for name, shape in shapes.items()}
        loss = sum(tf.reduce_sum(weights[name] * slopes[name]) for name in shapes)
        rate = tf.constant(recipe.learning_rate)
        step = optimizers.make_optimizer(recipe, rate, tf.float32).minimize(loss)
        session.run(tf.compat.v1.global_variables_initializer())
        session.run(step)
        first = session.run(weights)
        session.run(step)
        return slopes, first, session.run(weights)


def test_weight_decay_shrinks_kernels_and_leaves_biases():
    slopes, first, _ = two_steps(Recipe(learning_rate=0.1, weight_decay=0.5))
    for name, slope in slopes.items():
        kept = 0.95 if "kernel" in name else 1
        np.testing.assert_allclose(first[name], kept - 0.1 * np.sign(slope), atol=1e-3)


def test_muon_steps_along_the_orthogonalised_gradient_and_leaves_the_rest_to_adam():
    slopes, first, second = two_steps(Recipe(optimizer="muon", learning_rate=0.1, weight_decay=0.5))
    left, _, right = np.linalg.svd(slopes["conv/kernel"].reshape(36, 8), False)
    for before, after in ((1, first["conv/kernel"]), (first["conv/kernel"], second["conv/kernel"])):
        direction = (0.95 * before - after).reshape(36, 8) / 0.1
        in_basis = left.T @ direction @ right.T
        np.testing.assert_allclose(in_basis, np.diag(in_basis.diagonal()), atol=1e-3)
        assert in_basis.diagonal().min() > 0.6 and in_basis.diagonal().max() < 1.3
    for name in ("conv/bias", "head/kernel"):
        np.testing.assert_allclose(first[name], 1 - 0.02 * np.sign(slopes[name]), atol=1e-3)

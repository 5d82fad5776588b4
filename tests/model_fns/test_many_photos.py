from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from model_fns import fastnet
from model_fns.parts.whitening import whitening_filters
from model_fns.recipe import Recipe, Task
from model_fns.spec import build_model_fn
from tests import staged_model

v1 = tf.compat.v1
TASK = Task(50_000, 32, 32, 3, 10, "photo", mirror=True)
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3))


def test_early_steps_see_small_images_and_filters_keep_their_length():
    def network(layers, images):
        x = layers.convolve(images, layers.kernel("first", [3, 3, 3, 4], gain=50))
        return layers.head(tf.reduce_max(x, [1, 2])) + [1000 * images.shape[1], 0]

    recipe = Recipe(steps=10, small_share=0.2, optimizer="unit_muon", learning_rate=1e-4)
    with tf.Graph().as_default(), v1.Session() as session:
        params = {"recipe": recipe, "classes": 2, "towers": 2}
        spec = build_model_fn(network)(tf.constant(PIXELS), [1] * 8, "train", params, None)
        session.run(v1.global_variables_initializer())
        logits = [session.run([spec.predictions["logits"], spec.train_op])[0] for _ in range(4)]
        [kernel] = session.run(v1.trainable_variables("first"))
    assert [round(step[0, 0] / 1000) for step in logits] == [24, 24, 32, 32]
    assert np.square(kernel).sum() == pytest.approx(4, rel=1e-2)
    assert [recipe.work(steps) for steps in (0, 1, 10)] == [0, 0.5625, 9.125]


def test_only_unsure_images_get_more_views_in_any_runtime():
    usual = staged_model.fast(TASK)

    def answers(recipe, **params):
        with tf.Graph().as_default(), v1.Session() as session:
            params["recipe"] = recipe
            spec = fastnet.model_fn(tf.constant(PIXELS), None, "infer", params, None)
            session.run(v1.global_variables_initializer())
            [head] = v1.trainable_variables("head/kernel")
            session.run(head.assign(head * 3))
            return session.run(spec.predictions["logits"])

    one, six = answers(usual.with_one_view()), answers(replace(usual, views_below=1))
    assert abs(one - six).max(1).min() > 1e-3
    assert np.allclose(answers(replace(usual, views_below=0.05)), one, atol=1e-4)
    sureness = tf.nn.softmax(one).numpy().max(1)
    assert sureness.max() < 0.89
    assert np.allclose(answers(replace(usual, views_below=0.99)), six, atol=1e-4)
    halfway = replace(usual, views_below=float(np.median(sureness)))
    mixed = answers(halfway)
    assert np.isclose(mixed, one, atol=1e-5).all(1).sum() == 4
    assert np.allclose(mixed, answers(halfway, stock_ops=True), atol=1e-4)


@pytest.mark.parametrize("channels", [1, 3])
def test_whitening_filters_lose_nothing(channels):
    filters = whitening_filters(channels).reshape(4 * channels, -1)
    assert np.linalg.matrix_rank(filters) == 4 * channels
    assert np.allclose(filters.sum(1), 0, atol=1e-4)


def test_a_warm_start_keeps_an_optimizer_that_suits_its_parents_network():
    few = fastnet.fast(replace(TASK, examples=1000))
    recipe = fastnet.fast(TASK).with_network_of(few)
    assert (recipe.network, recipe.optimizer, recipe.small_steps) == (few.network, "muon", 0)

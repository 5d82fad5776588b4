import numpy as np
import pytest
import tensorflow as tf

from model_fns.architecture import load_architecture
from model_fns.head import fit_head
from model_fns.objective import Objective
from model_fns.spec import assign_weights
from tests import made_up_weights


@pytest.mark.parametrize("name", ["convnext", "mobilenet", "resnet18", "resnet50"])
def test_logits_equal_timms(name):
    architecture, stored = load_architecture(name), made_up_weights.stored(name)
    weights = architecture.pretrained.load(made_up_weights.write(name, "weights.safetensors"))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        images = tf.constant(made_up_weights.images())
        spec = architecture.model_fn(images, None, "infer", {"classes": 1000}, None)
        assign_weights(session, tf.compat.v1.global_variables(), weights)
        logits = session.run(spec.predictions["logits"])[:, :20]
    expected = np.array(stored["logits"])
    assert architecture.pretrained.repository == f"timm/{stored['name']}"
    assert abs(logits - expected).max() < 1e-3 * abs(expected[0] - expected[1]).max()


def test_the_heads_accuracy_is_that_on_groups_that_it_has_not_seen():
    random = np.random.default_rng(0)
    scenes, labels = random.normal(size=(60, 200)), np.arange(60) % 2
    copies = (scenes.repeat(3, 0) + 0.1 * random.normal(size=(180, 200))).astype(np.float32)

    def accuracy(embeddings, groups):
        head = fit_head(embeddings.__getitem__, labels.repeat(3), groups, 2, Objective())
        return np.mean(head.held_out_logits.argmax(1) == labels.repeat(3))

    assert accuracy(copies, np.arange(180)) == 1  # each copy gives the others away
    assert accuracy(copies, np.arange(180) // 3) < 0.7
    copies[:, :20] += 3 * labels.repeat(3)[:, None]
    assert accuracy(copies, np.arange(180) // 3) > 0.95


def test_a_head_learns_from_every_image_of_a_large_set_a_batch_at_a_time(monkeypatch):
    random, labels = np.random.default_rng(0), np.arange(3000) % 3
    embeddings = (random.normal(size=(3000, 40)) + np.eye(3, 40)[labels]).astype(np.float32)
    asked = []

    def logits(rows_in_memory):
        def take(rows):
            asked.append(rows)
            return embeddings[rows]

        asked.clear()
        monkeypatch.setattr("model_fns.head.MAX_ROWS_IN_MEMORY", rows_in_memory)
        return fit_head(take, labels, np.arange(3000), 3, Objective()).logits(embeddings)

    monkeypatch.setattr("model_fns.head.MAX_EXAMPLES_TO_VALIDATE", 300)
    at_once, in_batches = logits(3000), logits(800)
    assert max(map(len, asked)) <= 800 and len(np.unique(np.concatenate(asked))) == 3000
    assert np.mean(at_once.argmax(1) == in_batches.argmax(1)) > 0.96

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image

import estimators
from estimators.inference import classifier
from flags import UsageError
from input_fns import DataError
from input_fns.layouts.in_memory import place_for
from tests.helpers import as_supplied, digits, listed, load, same_weights

BRIEF = {"model": "examples.tiny", "train_steps": 3, "mirror": False}


def test_every_form_of_data_is_the_folders(rows, clean):
    paths, names = [f"data/{path}" for path, _ in rows], [name for _, name in rows]
    opened = [Image.open(path) for path in paths]
    arrays = [np.array(Image.open(path)) for path in paths]
    for data in (
        (paths, names),
        (opened, pd.Series(names)),
        (map(Image.fromarray, arrays), np.array(names)),
        (arrays, names),
        (np.stack(arrays), pd.get_dummies(names)),
        ([Path(path).read_bytes() for path in paths], names),
        (pd.DataFrame({"file": map(Path, paths), "colour": pd.Categorical(names)}),),
    ):
        assert load(place_for(*data)).fingerprint() == clean

    score = estimators.train("data", model_dir="a", **BRIEF)
    again = estimators.train(np.stack(arrays), names, model_dir="b", **BRIEF)
    assert same_weights("a", "b") and score["loss"] == again["loss"]
    assert estimators.evaluate("b") == again


def test_labels_as_lists_of_flags_or_as_tensors():
    images, numbers = digits()["x_test"][:6], [0, 1, 2, 0, 1, 2]
    for labels in (
        np.eye(3)[numbers].tolist(),
        list(np.eye(3, dtype=bool)[numbers]),
        tf.constant(numbers),
    ):
        assert listed(place_for(images, labels)).labels == list("012012")


def test_a_loaded_model_takes_any_form_and_is_built_once(digit_run, monkeypatch):
    image = as_supplied(digits()["x_test"][0])
    image.save("seven.png")
    model = estimators.load(digit_run)
    [expected] = model.predict("seven.png")
    assert expected.pop("path") == "seven.png" and expected["label"] == "7"

    monkeypatch.setattr(classifier, "Classifier", None)
    array, content = np.array(image), Path("seven.png").read_bytes()
    forms = [image, array, array[None], array / 255, [content], Image.open("seven.png")]
    for form in [*forms, pd.DataFrame({"n": [3], "picture": [image.convert("RGB")]})]:
        assert model.predict(form) == [{"index": 0} | expected]
    assert [row.get("label") for row in model.predict([b"no image", "seven.png"])] == [None, "7"]
    assert [row["label"] for row in model.predict(digits()["x_test"][:2].reshape(2, -1))] == [
        "7",
        "2",
    ]
    embeddings = model.embeddings([image, "seven.png"])
    assert embeddings.ndim == 2 and np.allclose(*embeddings, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: estimators.train(data_dir=np.zeros((9, 8, 8))), "cannot be of the type ndarray"),
        (lambda _: estimators.train(np.zeros((9, 8, 8))), "need their labels"),
        (lambda _: estimators.train(np.zeros((9, 8, 8)), [0, 1]), "9 images, for 2 labels"),
        (lambda _: estimators.train([1, 2], [0, 1]), "Image 0 is int"),
        (lambda _: estimators.train(pd.DataFrame({"a": ["b.png"]})), "one column of images"),
        (lambda run: estimators.predict(run, 7), "must be a path, an array.* not int"),
        (lambda run: estimators.predict(run, np.zeros(5)), r"shape \(5,\)"),
        (lambda run: estimators.predict(np.zeros((8, 8)), run), "model_dir cannot be"),
    ],
)
def test_a_wrong_argument_gets_a_sentence(digit_run, call, message):
    with pytest.raises((DataError, UsageError), match=message):
        call(digit_run)

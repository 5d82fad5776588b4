import csv
import io
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import estimators
from estimators.inference.scoring import _decided_by_the_other_folds
from model_fns.multi_label import MultiLabel
from tests.helpers import photograph, save, saved_settings, write_lines

NAMES = ("blue", "green", "red")


def marked(number):
    """A photograph with a patch for each bit of its number, and the patches' names."""
    image, names = photograph(number).resize((32, 32)), []
    for bit, name in enumerate(NAMES):
        if number >> bit & 1:
            image.paste(Image.new("RGB", (10, 10), name), (11 * bit, number % 19))
            names.append(name)
    return image, names


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("marked"), ["image,labels"]
    for number in range(160):
        image, names = marked(number)
        save(image, folder / f"{number}.png")
        lines.append(f"{number}.png,{' '.join(names)}")
    write_lines(folder / "train.csv", lines)
    return folder


def test_every_command_gives_each_image_its_labels(cli, table):
    assert cli("train", table).refused("20 images", "--multi_label")
    flags = ["--multi_label", "--model=fastnet", "--nomirror", "--model_dir=run", "--json"]
    outcome = cli("train", table, *flags, "--train_steps=100")
    assert "column labels): 160 images, with several labels an image" in outcome.err
    score = outcome.json
    assert [row["name"] for row in score["classes"]] == list(NAMES)
    assert min(score["accuracy"], score["macro_f1"], score["mean_average_precision"]) > 0.9
    assert cli("evaluate", "--model_dir=run", "--json").json == score
    assert "exact matches" in cli("evaluate", "--model_dir=run").out
    assert "/5.png,blue;red," in Path("run/splits.csv").read_text()

    files = [table / f"{number}.png" for number in (5, 0, 2)]
    rows = list(csv.DictReader(io.StringIO(cli("predict", "--model_dir=run", *files).out)))
    given = sorted((Path(row["path"]).stem, row["label"]) for row in rows)
    assert given == [("0", ""), ("2", "green"), ("5", "blue"), ("5", "red")]

    fresh, names = zip(*map(marked, range(200, 216)))
    assert estimators.evaluate("run", fresh, names)["accuracy"] > 0.8
    assert "mean average precision" in estimators.report("run").read_text()

    import onnxruntime

    session = onnxruntime.InferenceSession(estimators.export("run", format="onnx"))
    [exported] = session.run(None, {"images": np.stack(fresh)})
    assert abs(exported - estimators.load("run").probabilities(fresh)).max() < 1e-4
    assert json.loads(session.get_modelmeta().custom_metadata_map["multi_label"]) is True


def test_a_frozen_network_in_folds_with_a_wanted_recall(cli, table, hub):
    flags = ["--multi_label", "--model=convnext", "--image_size=32", "--model_dir=run", "--json"]
    outcome = cli("train", table, *flags, "--folds=2", "--min_recall=red:0.95")
    assert outcome.json["examples"] == 160 and outcome.json["classes"][2]["recall"] >= 0.95
    assert saved_settings("run")["objective"]["kind"] == "several_labels"


def test_thresholds_are_not_set_on_the_fold_that_they_score():
    settings = SimpleNamespace(objective=MultiLabel(), wanted_recall=lambda: (0, 1.0))
    logits = np.array([[5], [4], [-9], [-20]] * 2, np.float32)
    logits[5] = -8  # the other fold gives no warning of this one
    labels, folds = np.array([[1], [1], [0], [0]] * 2), np.arange(8) // 4
    given = _decided_by_the_other_folds(settings, logits, labels, folds)[:, 0] >= 0
    assert given.tolist() == [True, True, False, False, True, False, False, False]


def test_the_figures_are_those_worked_out_by_hand():
    labels = np.array([[1, 0], [1, 1], [0, 1], [1, 0]], np.int8)
    logits = np.array([[3, -1], [-1, 2], [1, 3], [2, -2]], np.float32)
    objective = MultiLabel()
    figures = objective.metrics(objective.judge(logits, labels), labels, np.arange(4), ("a", "b"))
    assert figures["accuracy"] == figures["baseline"] == 0.5
    assert figures["macro_f1"] == pytest.approx((2 / 3 + 1) / 2)
    assert figures["mean_average_precision"] == pytest.approx(((1 + 1 + 3 / 4) / 3 + 1) / 2)
    assert figures["balanced_accuracy"] == pytest.approx(((2 / 3 + 0) / 2 + 1) / 2)


def test_thresholds_find_a_label_that_the_network_is_shy_of():
    labels = (np.random.default_rng(0).random((400, 2)) < 0.3).astype(np.int8)
    logits = np.where(labels, [3, -0.5], [-3, -4.5])
    unmoved, moved = MultiLabel().thresholds(logits, labels)
    assert abs(unmoved) < 0.3 and -4 < moved < -1

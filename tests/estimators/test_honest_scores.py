"""Nothing that the weights have seen is scored, and the score comes with its meaning."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import estimators
from estimators.inference.summary import headline
from input_fns.layouts.discover import list_images
from model_fns.parts.metrics import interval
from tests.helpers import (
    COLOURS,
    digits,
    photograph,
    recorded_splits,
    same_weights,
    saved_settings,
    start,
    wait_until,
    write_classes,
)

BRIEF = [
    "--dataset=images",
    "--model=examples.tiny",
    "--train_steps=3",
    "--model_dir=run",
    "--json",
]


def sides_of(key):
    """For each value of `key`, the splits that its files are in."""
    sides = {}
    for split, paths in recorded_splits("run").items():
        for path in paths:
            sides.setdefault(key(path), set()).add(split)
    return sides


def write_photographs(folder, numbers, change=lambda image: image):
    for number in numbers:
        Path(folder, str(number % 2)).mkdir(parents=True, exist_ok=True)
        change(photograph(number)).save(f"{folder}/{number % 2}/{number}.jpg")


def test_training_images_that_repeat_the_test_are_left_out(cli):
    write_photographs("data/train", range(40))
    write_photographs("data/test", range(30, 46), lambda image: image.resize((48, 48)))
    score = cli(*BRIEF, "--data_dir=data").json
    assert score["examples"] == 16 and "Leaving out 10 training" in " ".join(score["notes"])
    assert all(len(sides) == 1 for sides in sides_of(lambda path: path.name).values())
    assert cli("evaluate", "--model_dir=run", "--json").json == score


def test_identical_images_under_two_labels_are_named_and_not_scored(cli):
    write_classes(Path("data"))
    shutil.copy("data/red/016.png", "data/blue/twin.png")
    [note] = cli(*BRIEF, "--data_dir=data").json["notes"][:1]
    assert "red/016.png" in note and "blue/twin.png" in note
    assert not {"016.png", "twin.png"} & sides_of(lambda path: path.name).keys()


@pytest.mark.parametrize(("heading", "flags"), [("Group", []), ("patient", ["--group_by=patient"])])
def test_a_groups_images_stay_on_one_side(cli, heading, flags):
    rows = write_classes(Path("data"), 20)
    with Path("data/labels.csv").open("w", encoding="utf-8") as table:
        groups = {Path(path).name: number % 12 for number, (path, _) in enumerate(rows)}
        entries = [(path, label, groups[Path(path).name]) for path, label in rows]
        csv.writer(table).writerows([("path", "kind", heading), *entries])
    score = cli(*BRIEF, "--data_dir=data/labels.csv", *flags).json
    sides = sides_of(lambda path: groups[path.name])
    assert all(len(own) == 1 for own in sides.values()) and len(set(map(min, sides.values()))) == 3
    assert cli("evaluate", "--model_dir=run", "--json").json == score
    assert cli(
        *BRIEF[:3], "--data_dir=data/labels.csv", "--group_by=site", "--model_dir=b"
    ).refused("labels.csv")


def test_a_table_beside_class_folders_gives_them_their_groups():
    rows = write_classes(Path("data"), 2)
    lines = [f"{path},{label},{number % 2}\n" for number, (path, label) in enumerate(rows)]
    Path("data/labels.csv").write_text("path,label,group\n" + "".join(lines), encoding="utf-8")
    assert list_images(Path("data")).groups == ["0", "1"] * 3


def test_a_published_test_split_is_not_scored_once_it_has_been_trained_on(cli, small_data):
    tiny = ["--model=examples.tiny", f"--data_dir={small_data}", "--train_steps=2", "--json"]
    assert cli(*tiny, "--folds=2", "--model_dir=all").json["examples"] == 2300
    assert cli("evaluate", "--model_dir=all", tiny[1], "--json").json["seen"] == 300
    assert cli(*tiny, "--warm_start_from=all").json["accuracy"] is None


def test_subfolders_can_be_the_groups(cli):
    write_classes(Path("flat"))
    assert cli(*BRIEF, "--data_dir=flat", "--group_by=folder").refused("no subfolders")
    for number in range(8):
        colours = {f"{label}/visit {number}": colour for label, colour in COLOURS.items()}
        write_classes(Path("data"), 3, colours, first_seed=10 * number)
    assert cli(*BRIEF, "--data_dir=data", "--group_by=folder").status == 0
    assert all(len(own) == 1 for own in sides_of(lambda path: path.parent.name).values())


def test_a_test_split_of_placeholders_is_no_test_split(cli):
    arrays = {"x_train": digits()["x_test"][:200], "y_train": digits()["y_test"][:200] % 2}
    np.savez("data.npz", **arrays, x_test=digits()["x_train"][:77], y_test=np.zeros(77))
    score = cli(*BRIEF, "--data_dir=data.npz").json
    assert score["examples"] == 30 and "all its labels are '0'" in score["notes"][0]
    assert "are new" not in cli("evaluate", "--model_dir=run").err


def test_warm_starts_and_evaluate_know_their_ancestors_images_at_any_size(cli, hub):
    write_photographs("data", range(60))
    own = ["--dataset=images", "--model=convnext", "--train_steps=1", "--nomirror", "--json"]
    assert cli(*own, "--data_dir=data", "--image_size=32", "--model_dir=parent").status == 0
    learnt = {path.name for path in recorded_splits("parent")["train"]}
    write_photographs("smaller", range(60), lambda image: image.resize((56, 56)))
    child = ["--data_dir=smaller", "--image_size=48", "--seed=1", "--warm_start_from=parent"]
    score = cli(*own, *child, "--model_dir=run").json
    tested = {path.name for path in recorded_splits("run")["test"]}
    assert score["examples"] == len(tested) == 9 and not tested & learnt

    score = cli("evaluate", "--model_dir=parent", "--data_dir=smaller", "--json").json
    assert (score["seen"], score["examples"]) == (len(learnt), 60 - len(learnt))


def test_folds_score_every_image_resume_exactly_and_leave_no_honest_score_behind(cli):
    write_classes(Path("data"), 10)
    flags = [*BRIEF[:2], "--data_dir=data", "--train_steps=80", "--folds=2", "--json"]
    score = cli(*flags, "--model_dir=whole").json
    assert (score["split"], score["examples"]) == ("out-of-fold", 30) and score["accuracy"] > 0.8
    assert len(recorded_splits("whole")["train"]) == saved_settings("whole")["train_examples"] == 30
    assert cli("evaluate", "--model_dir=whole", "--json").json == score
    assert cli("report", "--model_dir=whole").status == 0
    assert cli("--model_dir=whole", "--train_steps=200").refused("the length is 200")

    process = start(*flags, "--model_dir=run")
    wait_until(Path("run/fold-2/eval").exists, process)
    process.terminate()
    assert process.communicate()[1].endswith("--model_dir=run\n")
    assert cli("--model_dir=run", "--seed=1").refused("--seed is 1")
    outcome = cli("--model_dir=run", "--json")
    assert outcome.json == score | {"model_dir": "run"} and "Fold 1" not in outcome.err
    assert same_weights("run", "whole")

    child = cli(*BRIEF[:3], "--data_dir=data", "--warm_start_from=whole", "--json").json
    assert (child["accuracy"], child["examples"]) == (None, 0) and "no honest score" in headline(
        child
    )


def test_folds_cannot_learn_random_labels(cli, hub):
    write_photographs("data", range(60))
    score = cli(
        "--dataset=images",
        "--data_dir=data",
        "--model=convnext",
        "--image_size=32",
        "--folds=5",
        "--json",
    ).json
    assert score["examples"] == 60 and score["accuracy"] < 0.75
    rows = estimators.predict(score["model_dir"], "data")
    assert np.mean([row["label"] == Path(row["path"]).parent.name for row in rows]) > 0.85


@pytest.fixture
def rare_nines():
    """Fours and nines, blurred by noise. Nines are a twentieth of the training images."""
    images, labels = digits()["x_train"], digits()["y_train"]
    fours, nines = np.flatnonzero(labels == 4), np.flatnonzero(labels == 9)
    arrays = {}
    for split, rows in (
        ("train", [*fours[:1900], *nines[:100]]),
        ("test", [*fours[-400:], *nines[-100:]]),
    ):
        noise = np.random.default_rng(len(rows)).normal(0, 160, images[rows].shape)
        arrays[f"x_{split}"] = (images[rows] + noise).clip(0, 255).astype(np.uint8)
        arrays[f"y_{split}"] = labels[rows]
    np.savez("data.npz", **arrays)
    return [
        "--dataset=images",
        "--data_dir=data.npz",
        "--model=examples.tiny",
        "--train_steps=80",
        "--nomirror",
    ]


def test_uneven_classes_are_balanced_by_default_and_told_in_full(cli, rare_nines):
    plain = cli(*rare_nines, "--nobalance", "--model_dir=plain", "--json").json
    score = cli(*rare_nines, "--model_dir=run", "--json").json
    recalls = [row["recall"] for row in score["classes"]]
    assert recalls[1] > plain["classes"][1]["recall"] + 0.1 and "--nobalance" in score["notes"][0]
    assert (
        score["balanced_accuracy"] == pytest.approx(np.mean(recalls)) and score["baseline"] == 0.8
    )
    assert score["interval"][0] < score["accuracy"] < score["interval"][1]
    assert all(
        part in headline(score) for part in ("balanced accuracy", "gets 80%", "lowest recall")
    )


def test_min_recall_moves_the_decision_in_every_command(cli, rare_nines):
    before = cli(*rare_nines, "--nobalance", "--model_dir=run", "--json").json
    outcome = cli("--model_dir=run", "--min_recall=9:0.9", "--json")
    recall = outcome.json["classes"][1]["recall"]
    assert before["classes"][1]["recall"] < 0.7 and recall > 0.8 and "false alarms" in outcome.err
    assert cli("evaluate", "--model_dir=run", "--json").json == outcome.json

    nines = np.load("data.npz")["x_test"][-100:]
    for number, pixels in enumerate(nines):
        Image.fromarray(pixels).save(f"{number}.png")
    rows = estimators.predict("run", [f"{number}.png" for number in range(100)])
    assert np.mean([row["label"] == "9" for row in rows]) == recall
    import onnxruntime

    exported = onnxruntime.InferenceSession(
        cli("export", "--model_dir=run", "--format=onnx").out.strip()
    )
    assert np.mean(exported.run(None, {"images": nines[..., None]})[0].argmax(1)) == recall
    assert cli("--model_dir=run", "--min_recall=9:0", "--json").json == before
    assert cli("--model_dir=run", "--min_recall=nine:0.9").refused("the classes are 4, 9")
    assert cli("--model_dir=run", "--min_recall=9:90").refused("defect:0.9")


def test_the_interval_covers_the_truth_also_where_images_come_in_groups():
    random = np.random.default_rng(0)
    for size in (1, 5):
        groups, covered = np.arange(200) // size, 0
        for _ in range(400):
            hits = (random.random(200 // size) < 0.85).repeat(size)
            low, high = interval(hits, np.ones(200), groups)
            covered += low <= 0.85 <= high
        assert 0.92 < covered / 400 < 0.99


def test_a_class_that_is_never_predicted_or_never_tested_is_named(digit_run):
    for number in range(4):
        label = "17"[number % 2]
        Path(f"data/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(digits()["x_test"][digits()["y_test"] == 1][number]).save(
            f"data/{label}/{number}.png"
        )
    notes = estimators.evaluate(digit_run, data_dir="data")["notes"]
    assert notes[-2:] == ["Never tested: 0, 2, 3, 4, 5, 6, 8, 9.", "Never predicted: 7."]

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from estimators import machine
from estimators.planning.planner import make_plan
from estimators.run.directory import Run
from estimators.run.history import History, Validated
from model_fns import resnet18
from model_fns.objective import Objective
from model_fns.recipe import Task
from tests import made_up_weights
from tests.helpers import (
    history,
    latest_weights,
    recorded_splits,
    small_mnist,
    start,
    write_classes,
)


def test_a_run_prints_its_score_and_no_noise(small_data):
    process = start(f"--data_dir={small_data}", "--epochs=3", "--model=lenet", "--json")
    out, err = process.communicate()
    score = json.loads(out)
    assert (score["split"], score["examples"], score["global_step"]) == ("test", 300, 85)
    assert score["accuracy"] > 0.9 and score["model_dir"] == "runs/lenet-mnist"
    starts = ("Training", "1,800 images", "85 steps", "step ", "Using", "To see", "  ")
    assert all(line.startswith(starts) for line in err.splitlines()), err
    assert "images/s" in err and "left" in err and "validation accuracy" in err and "\r" not in err


def test_tensorboard_has_curves_graph_and_samples(digit_run):
    training, validation = (
        EventAccumulator(str(p)).Reload() for p in (digit_run, digit_run / "eval")
    )
    tags = {"loss", "accuracy", "learning_rate", "images_per_second"}
    assert set(training.Tags()["scalars"]) == tags
    events = tf.compat.v1.train.summary_iterator(str(next(digit_run.glob("events.*"))))
    [graph] = [
        tf.compat.v1.GraphDef.FromString(e.graph_def) for e in events if e.HasField("graph_def")
    ]
    assert {"Conv2D"} == {node.op for node in graph.node} & {"Conv2D", "VarHandleOp"}
    assert [event.step for event in validation.Images("samples")] == [60, 120]
    accuracies = [event.value for event in validation.Scalars("accuracy")]
    assert accuracies == pytest.approx([point["accuracy"] for point in history(digit_run)])
    # 1,200 images do not fill their last batch, so a mean of batch means would differ.
    losses = [event.value for event in validation.Scalars("loss")]
    assert losses == pytest.approx([point["loss"] for point in history(digit_run)], rel=1e-5)


def test_test_labels_choose_nothing(cli):
    arrays = small_mnist()
    for name, labels in (("a", arrays["y_test"]), ("b", arrays["y_test"][::-1])):
        np.savez(f"{name}.npz", **arrays | {"y_test": labels})
        assert cli(f"--data_dir={name}.npz", f"--model_dir={name}", "--train_steps=6").status == 0
    assert history(Path("a")) == history(Path("b"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--epochs=1", "--train_steps=1"], "not both"),
        (["--top_k=3"], "train does not take --top_k"),
        (["evaluate", "--epochs=3"], "evaluate does not take --epochs"),
        (["--image_size=64"], "for your own images"),
        (["--dataset=images"], "needs --data_dir"),
        (["--data_dir=."], "add --dataset=images"),
        (["--model=lenett"], "fastnet, lenet"),
        (["--model=json"], "defines no model_fn"),
        (["--model=my/net.py"], "takes a name"),
        (["--recipe=classic"], "Choose from fast, best"),
        (["--learning_rate=nan"], "cannot be 'nan'"),
        (["--batch_size=60000"], "more than the 58,800"),
        (["--model_dir="], "cannot be ''"),
        (["photos"], "Unknown command"),
        (["predict"], "at least one"),
        (["export"], "no run in runs/fastnet-mnist"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(cli, arguments, message):
    assert cli(*arguments).refused(message)
    assert not list(Path().iterdir())


def test_precision_follows_the_processor(cli, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert machine.choose_precision("auto") == "float32"
    assert cli("--precision=bfloat16").refused("cannot compute in bfloat16")


@pytest.mark.parametrize(
    ("instructions", "options", "precision"),
    [
        ("AVX-512 BF16", {}, "bfloat16"),
        ("AVX-512", {}, "float32"),
        ("AVX-512", {"precision": "bfloat16"}, "bfloat16"),
        ("AVX2", {}, "float32"),
    ],
)
def test_a_moved_run_leaves_bfloat16_where_that_is_slow(
    copied_run, monkeypatch, instructions, options, precision
):
    run = Run.open(copied_run)
    Run(copied_run, replace(run.settings, precision="bfloat16")).save_settings()
    monkeypatch.setattr(machine, "instructions", lambda: instructions)
    plan = make_plan({"model_dir": str(copied_run), "train_steps": 200} | options)
    assert plan.run.settings.precision == precision


def test_own_architecture_works_with_every_command(cli, small_data):
    score = cli("--model=examples.tiny", f"--data_dir={small_data}", "--epochs=3", "--json").json
    assert score["accuracy"] > 0.85
    assert cli("evaluate", "--model=examples.tiny", "--json").json == score
    for command in ("report", "export"):
        assert Path(cli(command, "--model=examples.tiny").out.strip()).exists()


def test_own_images_from_twenty_pictures(cli):
    write_classes(Path("colours"), 7)
    Path("colours/red/broken.jpg").write_text("no")
    outcome = cli("--dataset=images", "--data_dir=colours", "--model=fastnet", "--json")
    assert outcome.err.index("broken.jpg") < outcome.err.index("Training")
    assert (outcome.json["accuracy"], outcome.json["unreadable"]) == (1, 1)

    shutil.move("colours", "moved")
    run = "--model_dir=runs/fastnet-colours"
    assert cli(run).refused("Say where it is with --data_dir")
    assert cli("evaluate", run, "--data_dir=moved", "--json").json == outcome.json
    assert cli(run, "--data_dir=moved", "--json").json == outcome.json
    write_classes(Path("others"), 7, first_seed=100)
    assert cli(run, "--data_dir=others").refused("not what this run was trained on")


def test_warm_start_keeps_or_renews_the_head(cli, digit_run, small_data):
    barely = [f"--warm_start_from={digit_run}", "--train_steps=1", "--learning_rate=1e-9", "--json"]
    assert cli(f"--data_dir={small_data}", "--model_dir=same", *barely).json["accuracy"] > 0.95
    head = latest_weights(digit_run)["head/kernel"]
    np.testing.assert_allclose(latest_weights("same")["head/kernel"], head, atol=1e-6)

    arrays = small_mnist()
    np.savez("parity.npz", x=arrays["x_train"], y=arrays["y_train"] % 2)
    assert cli("--dataset=images", "--data_dir=parity.npz", *barely).json["accuracy"] > 0.9
    assert cli("--model=lenet", *barely).refused("holds fastnet")


def test_a_warm_start_is_not_scored_on_what_its_parent_learnt(cli):
    write_classes(Path("data"), 20)
    brief = ["--dataset=images", "--data_dir=data", "--model=examples.tiny", "--train_steps=2"]
    assert cli(*brief, "--model_dir=parent").status == 0
    learnt = set(recorded_splits("parent")["train"])
    write_classes(Path("data"), 5, first_seed=100)
    assert (
        f"trained on {len(learnt)} of these 75"
        in cli("evaluate", "--model_dir=parent", "--data_dir=data").err
    )

    score = cli(*brief, "--model_dir=child", "--warm_start_from=parent", "--seed=1", "--json").json
    shutil.rmtree("parent")
    splits = recorded_splits("child")
    assert len(splits["test"]) == score["examples"] == 11
    assert not learnt.intersection(splits["test"] + splits["val"])
    assert cli("evaluate", "--model_dir=child", "--json").json == score


def test_a_run_with_no_checkpoint_takes_changed_data_and_is_found_without_its_model(cli):
    write_classes(Path("data"))
    own = ["--dataset=images", "--data_dir=data"]
    assert cli(*own, "--model=examples.tiny", "--learning_rate=1e30").refused("diverged")
    write_classes(Path("data"), 2, first_seed=100)
    assert cli(*own, "--model=examples.tiny", "--learning_rate=.01", "--train_steps=2").status == 0
    assert sum(map(len, recorded_splits("runs/examples.tiny-data").values())) == 30
    assert cli("evaluate", *own, "--json").json["examples"] == 4


def test_the_cure_for_a_divergence_keeps_the_other_settings(cli):
    write_classes(Path("data"))
    own = ["--dataset=images", "--data_dir=data", "--model=convnet", "--image_size=20"]
    assert cli(*own, "--model_dir=parent", "--train_steps=1").status == 0
    given = [
        "--recipe=classic",
        "--seed=4",
        "--batch_size=5",
        "--epochs=3",
        "--warm_start_from=parent",
    ]
    assert cli(*own, *given, "--model_dir=r", "--learning_rate=1e30").refused("diverged")
    before = Run.open(Path("r")).settings
    assert cli("--model_dir=r", "--learning_rate=0.01").status == 0
    after = Run.open(Path("r")).settings
    assert replace(after, flags={}) == replace(before.with_recipe(learning_rate=0.01), flags={})


def test_a_resnet_is_fine_tuned_from_a_file_that_it_then_needs_no_more(cli):
    write_classes(Path("photos"), 7)
    made_up_weights.write("resnet18", "weights.safetensors")
    given = resnet18.pretrained_weights("weights.safetensors")
    photos = ["--dataset=images", "--data_dir=photos", "--train_steps=2", "--learning_rate=1e-6"]
    photos += ["--warm_start_from=weights.safetensors"]
    assert cli(*photos, "--model=resnet50").refused("fit") and not Path("runs").exists()
    score = cli(*photos, "--json").json
    trained = latest_weights("runs/resnet18-photos")
    for name in ("conv1/kernel", "layer4.1.bn2/variance", "layer4.1.conv2/kernel"):
        assert np.array_equal(trained[name], given[name]) == ("4.1.conv" not in name)
    Path("weights.safetensors").unlink()
    assert cli("--model_dir=runs/resnet18-photos", "--json").json == score
    assert score["accuracy"] == 1


def test_a_warm_start_keeps_its_parents_resize():
    small, large = (Task(100, side, side, 3, 2, "photo", False) for side in (32, 224))
    parent = resnet18.RECIPES["scratch"](small)
    for task in (small, large):
        assert resnet18.RECIPES["fast"](task).with_network_of(parent).network == {"resize": 64}


NEW_ARCHITECTURE = """
import tensorflow as tf

from model_fns.architecture import Architecture, InputRule
from model_fns.pretrained import Pretrained, from_timm
from model_fns.recipe import Recipe
from model_fns.spec import build_model_fn

WEIGHTS = Pretrained("someone/patches", "0" * 40, "MIT", lambda tensors: from_timm(tensors, "fc"))


def network(layers, images):
    x = layers.convolve(WEIGHTS.normalize(images), layers.kernel("patch", [7, 7, 3, 8]), stride=7)
    return layers.head(tf.reduce_mean(x, [1, 2]))


ARCHITECTURE = Architecture(
    build_model_fn(network),
    {"fast": lambda task: Recipe(approach="frozen", steps=3, batch_size=4)},
    InputRule(side=lambda own, count: 40, multiple=7, any_size=True),
    WEIGHTS,
)
"""


def test_a_pretrained_architecture_with_its_own_input_rule_is_one_file(cli, monkeypatch):
    Path("patches.py").write_text(NEW_ARCHITECTURE)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "hub")
    (folder := Path("hub/models--someone--patches/snapshots", "0" * 40)).mkdir(parents=True)
    kernel = np.random.default_rng(0).normal(size=(8, 3, 7, 7)).astype(np.float32)
    safetensors.numpy.save_file({"patch.weight": kernel}, folder / "model.safetensors")
    write_classes(Path("photos"), 12)

    score = cli("--dataset=images", "--data_dir=photos", "--model=patches", "--json").json
    run = Run.open(Path(score["model_dir"]))
    assert score["accuracy"] == 1 and run.settings.frame.shape == (42, 42, 3)
    assert np.array_equal(run.snapshot().weights["patch/kernel"], kernel.transpose(2, 3, 1, 0))
    assert "within" in cli("export", f"--model_dir={run.folder}", "--format=onnx").err


def test_a_lead_in_balanced_accuracy_counts_for_little_if_one_rare_image_makes_it():
    labels = np.repeat([0, 1], [996, 4])
    evidence = Objective.for_labels(labels, 2, None).effective_count(labels)
    assert evidence == pytest.approx(4 / (1 / 996 + 1 / 4))
    points = [Validated(n, 0, 0.9, 1000, 1, b, evidence) for n, b in ((1, 0.875), (2, 0.75))]
    assert not History(Path(), validation=points).best_is_clearly_better()


def test_the_best_checkpoint_replaces_the_last_only_when_clearly_better():
    def clearly(best, last):
        points = [Validated(1, 0, best, 1000), Validated(2, 0, last, 1000)]
        return History(Path(), validation=points).best_is_clearly_better()

    assert clearly(0.95, 0.9) and not clearly(0.91, 0.9) and not clearly(0.8, 0.9)

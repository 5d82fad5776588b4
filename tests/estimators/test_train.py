import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from estimators import datasets, machine
from estimators.run.directory import Run
from estimators.run.history import History, Point
from model_fns import resnet18
from model_fns.resnet import NORM_NAMES
from tests.helpers import COLOURS, history, latest_weights, small_mnist, start, write_classes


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
    assert set(training.Tags()["scalars"]) == tags and training.Graph().node
    assert [event.step for event in validation.Images("samples")] == [60, 120]
    accuracies = [event.value for event in validation.Scalars("accuracy")]
    assert accuracies == pytest.approx([point["accuracy"] for point in history(digit_run)])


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
        (["--model=lenett"], "Choose from fastnet, lenet"),
        (["--model=json"], "defines no network"),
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
    Path("moved/red/014.png").unlink()
    assert cli(run).refused("not what this run was trained on")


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
    def splits(folder):
        run = Run.open(Path(folder))
        dataset = datasets.load_original(run)
        parts = dataset.splits(run.settings.recipe.validation_share, run.settings.seed)
        return [set(part.digests) for part in parts]

    write_classes(Path("data"), 20)
    brief = ["--dataset=images", "--data_dir=data", "--model=examples.tiny", "--train_steps=2"]
    assert cli(*brief, "--model_dir=parent").status == 0
    learnt, _, _ = splits("parent")
    write_classes(Path("data"), 5, first_seed=100)
    assert (
        f"trained on {len(learnt)} of these 75"
        in cli("evaluate", "--model_dir=parent", "--data_dir=data").err
    )

    score = cli(*brief, "--model_dir=child", "--warm_start_from=parent", "--seed=1", "--json").json
    shutil.rmtree("parent")
    _, validation, test = splits("child")
    assert len(test) == score["examples"] == 11 and not (test | validation) & learnt
    assert cli("evaluate", "--model_dir=child", "--json").json == score


def test_a_run_with_no_checkpoint_takes_changed_data_and_is_found_without_its_model(cli):
    write_classes(Path("data"))
    own = ["--dataset=images", "--data_dir=data"]
    assert cli(*own, "--model=examples.tiny", "--learning_rate=1e30").refused("diverged")
    write_classes(Path("data"), 2, first_seed=100)
    assert cli(*own, "--model=examples.tiny", "--learning_rate=.01", "--train_steps=2").status == 0
    assert cli("evaluate", *own, "--json").json["examples"] == 30


@pytest.fixture
def timm_file():
    """Random ResNet-18 weights under timm's names and in its layout."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        resnet18.model_fn(tf.zeros([1, 32, 32, 3]), None, "infer", {}, None)
        session.run(tf.compat.v1.global_variables_initializer())
        ours = session.run({v.op.name: v for v in tf.compat.v1.global_variables()})
    parts = {"kernel": "weight"} | {value: key for key, value in NORM_NAMES.items()}
    tensors = {}
    for name, values in ours.items():
        layer, part = name.replace("head", "fc").split("/")
        theirs = values.transpose(3, 2, 0, 1) if values.ndim == 4 else values.T
        tensors[f"{layer}.{parts[part]}"] = np.ascontiguousarray(theirs)
    safetensors.numpy.save_file(tensors, "weights.safetensors")
    return ours


def test_photographs_get_pretrained_weights_or_an_error(cli, timm_file):
    write_classes(Path("photos"), 7, COLOURS)
    photos = ["--dataset=images", "--data_dir=photos", "--train_steps=2", "--learning_rate=1e-6"]
    offline = start(*photos, HF_HOME="no-models")
    _, err = offline.communicate()
    assert offline.returncode == 1 and "Chose --model=resnet18" in err
    assert "--warm_start_from=FILE" in err and "Traceback" not in err and not Path("runs").exists()

    assert cli(*photos, "--model=resnet50", "--warm_start_from=weights.safetensors").refused("fit")
    score = cli(*photos, "--warm_start_from=weights.safetensors", "--json").json
    trained = latest_weights("runs/resnet18-photos")
    for name in ("conv1/kernel", "layer4.1.bn2/variance", "layer4.1.conv2/kernel"):
        assert np.array_equal(trained[name], timm_file[name]) == ("4.1.conv" not in name)
    Path("weights.safetensors").unlink()
    assert cli("--model_dir=runs/resnet18-photos", "--json").json == score
    assert score["accuracy"] == 1


def test_the_best_checkpoint_replaces_the_last_only_when_clearly_better():
    def clearly(best, last):
        points = [Point(1, 0, best, 1000), Point(2, 0, last, 1000)]
        return History(Path(), validation=points).best_is_clearly_better()

    assert clearly(0.95, 0.9) and not clearly(0.91, 0.9) and not clearly(0.8, 0.9)

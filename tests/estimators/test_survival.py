"""Interruptions, damage and mistakes cost no work, and change no result."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import estimators
from estimators import machine
from estimators.run.checkpoints import BEST, DATA, INDEX, LATEST, Checkpoints
from estimators.training import control
from tests.helpers import contents, history, latest_weights, same_weights, start, wait_until

# Dropout, batch norm, and augmentation: all that a resume could get wrong.
OPTIONS = {"model": "examples.tiny", "train_steps": 150, "checkpoint_steps": 50, "mirror": True}


@pytest.fixture(scope="module")
def flags(small_data):
    return [f"--{name}={value}" for name, value in (OPTIONS | {"data_dir": small_data}).items()]


@pytest.fixture(scope="module")
def reference(tmp_path_factory, small_data):
    folder = tmp_path_factory.mktemp("reference") / "run"
    estimators.train(model_dir=folder, data_dir=small_data, **OPTIONS)
    return folder


@pytest.fixture
def run(reference, tmp_path):
    return shutil.copytree(reference, tmp_path / "run")


def saved(step, folder="run"):
    return Path(folder, f"{LATEST}-{step}{INDEX}").exists


def test_signals_and_kills_end_on_the_same_weights(flags, reference):
    for number, step in ((signal.SIGKILL, 50), (signal.SIGINT, 100)):
        process = start(*flags, "--model_dir=run")
        wait_until(saved(step), process)
        process.send_signal(number)
        _, err = process.communicate()
    assert process.returncode == 130 and "Resuming from model.ckpt-50" in err
    assert re.search(r"To resume:\n.*python.* -m estimators.main --model_dir=run\n", err)
    assert start("--model_dir=run").wait() == 0
    assert same_weights("run", reference) and history(Path("run")) == history(reference)


def test_sigterm_saves_the_current_step_and_a_second_trainer_is_refused(cli, small_data):
    process = start(f"--data_dir={small_data}", "--model_dir=run", "--train_steps=100000")
    while "images/s" not in process.stderr.readline():
        assert process.poll() is None
    assert cli("--model_dir=run").refused("already training")
    process.terminate()
    step = int(re.search(r"saved at step ([\d,]+)", process.communicate()[1])[1].replace(",", ""))
    assert process.returncode == 143 and latest_weights("run")["global_step"] == step


def test_reading_works_during_training_and_a_second_ctrl_c_exits_at_once(cli, small_data):
    long_run = [
        "--model=lenet",
        "--train_steps=100000",
        "--checkpoint_steps=1",
        "--batch_size=1500",
    ]
    process = start(f"--data_dir={small_data}", "--model_dir=run", *long_run)
    wait_until(saved(1), process)
    assert cli("evaluate", "--model_dir=run", "--json").json["global_step"] >= 1
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT and "Stopped and saved" not in process.stderr.read()


def test_another_seed_differs(cli, flags, reference):
    assert cli(*flags, "--model_dir=run", "--seed=1").status == 0
    assert not same_weights("run", reference)


def test_saving_by_the_clock_changes_nothing(cli, flags, reference, monkeypatch):
    monkeypatch.setattr(control, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(control, "MAX_SHARE_SPENT_SAVING", 1)
    assert cli(*flags, "--model_dir=run").status == 0
    assert Checkpoints(Path("run")).steps(LATEST)[1] > 100
    assert same_weights("run", reference)


def test_several_steps_a_pass_change_nothing(cli, flags, reference, monkeypatch):
    monkeypatch.setattr("estimators.training.trainer.STEPS_THAT_PAY", 1)
    assert cli(*flags, "--model_dir=run").status == 0 and same_weights("run", reference)
    assert history(Path("run"), "training") == history(reference, "training")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        (DATA, flip_a_byte),
        (INDEX, flip_a_byte),
        (DATA, lambda p: os.truncate(p, 99)),
        (INDEX, os.remove),
    ],
)
def test_a_damaged_checkpoint_is_kept_and_the_one_before_is_used(
    cli, run, reference, suffix, damage
):
    damage(run / f"{LATEST}-150{suffix}")
    broken = {path.name: path.read_bytes() for path in run.glob(f"{LATEST}-150.*")}
    outcome = cli("--model_dir=run")
    assert "model.ckpt-150 is damaged" in outcome.err and "from model.ckpt-100" in outcome.err
    assert {path.name: data for path, data in contents(run / "damaged").items()} == broken
    assert same_weights(run, reference)
    for folder in (run, run / "eval"):
        steps = [event.step for event in EventAccumulator(str(folder)).Reload().Scalars("accuracy")]
        assert steps == sorted(set(steps)) and steps[-1] == 150


@pytest.mark.parametrize("damage", [os.remove, lambda path: path.write_bytes(b"\xff\0junk")])
def test_the_state_file_is_rebuilt(cli, run, damage):
    damage(run / "checkpoint")
    assert "Resuming from model.ckpt-150" in cli("--model_dir=run", "--train_steps=151").err


@pytest.mark.parametrize("damage", [os.remove, flip_a_byte])
def test_it_never_starts_over_silently(cli, run, damage):
    for path in run.glob("*.ckpt-*"):
        damage(path)
    before = contents(run)
    assert cli("--model_dir=run").refused("had reached step 150")
    assert cli("evaluate", "--model_dir=run").refused("no whole checkpoint")
    assert contents(run) == before


def test_a_crash_between_any_two_file_operations_leaves_a_whole_checkpoint(tmp_path, monkeypatch):
    class Crash(BaseException):
        pass

    def counted(operation):
        def call(*arguments, **options):
            nonlocal remaining
            if (remaining := remaining - 1) == 0:
                raise Crash
            return operation(*arguments, **options)

        return call

    for name in ("replace", "rename", "unlink", "rmdir"):
        monkeypatch.setattr(Path, name, counted(getattr(Path, name)))
    for crash_at in range(1, 16):
        remaining, done = crash_at, 0
        (folder := tmp_path / str(crash_at)).mkdir()
        with pytest.raises(Crash):
            for step in (1, 2, 3):
                Checkpoints(folder).write(LATEST, {"global_step": np.array(step)})
                done = step
        assert Checkpoints(folder).recover(0) in (done, done + 1)
        assert not (folder / "damaged").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
def test_a_full_disk_is_not_taken_for_a_lack_of_memory():
    with tf.Graph().as_default(), pytest.raises(tf.errors.OpError) as failure:
        tf.compat.v1.Session().run(tf.io.write_file("/dev/full", "text"))
    assert machine.cause_of(failure.value).endswith("No space left on device")


def test_a_write_that_fails_loses_nothing(run):
    before = latest_weights(run)
    # A limit on file size fails writes as a full disk does, and needs no privileges.
    limit = ["sh", "-c", 'trap "" XFSZ; ulimit -f 100; exec "$@"', "sh"]
    process = start("--model_dir=run", "--train_steps=160", prefix=limit)
    _, err = process.communicate()
    assert process.returncode == 1 and "File too large" in err and "Traceback" not in err
    assert all(np.array_equal(before[name], values) for name, values in latest_weights(run).items())
    assert estimators.train(model_dir=run)["global_step"] == 160


@pytest.mark.parametrize(
    "extra", [["--learning_rate=1e30"], ["--learning_rate=1e39", "--checkpoint_steps=1"]]
)
def test_divergence_saves_nothing_and_the_cure_works(cli, small_data, extra):
    flags = [f"--data_dir={small_data}", "--model=convnet", "--model_dir=run", "--train_steps=4"]
    assert cli(*flags, *extra).refused("diverged at step", "--learning_rate=")
    assert not Checkpoints(Path("run")).steps(LATEST)
    assert cli(*flags, "--learning_rate=0.001", "--json").json["global_step"] == 4


@pytest.mark.parametrize(
    ("flag", "difference"),
    [
        ("--model=lenet", "--model is lenet, but was examples.tiny"),
        ("--dataset=cifar10", "--dataset is cifar10, but was mnist"),
        ("--seed=3", "--seed is 3, but was 0"),
        ("--batch_size=7", "--batch_size is 7, but was 64"),
        ("--nomirror", "--mirror is False, but was True"),
        ("--train_steps=10", "10 steps, but was 150"),
    ],
)
def test_conflicts_are_named_and_change_nothing(cli, run, reference, flag, difference):
    assert cli("--model_dir=run", flag).refused(difference)
    assert contents(run) == contents(reference)


def test_other_files_and_newer_formats_are_refused(cli, run):
    Path("mine").mkdir()
    Path("mine/thesis.txt").touch()
    assert cli("--model_dir=mine").refused("thesis.txt") and os.listdir("mine") == ["thesis.txt"]
    settings = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(settings | {"format_version": 3, "new": 1}))
    assert cli("--model_dir=run").refused("newer release")
    (run / "run.json").write_text("{")
    assert cli("evaluate", "--model_dir=run").refused("run.json is damaged")


@pytest.mark.parametrize(
    ("file", "old", "new", "field"),
    [
        ("run.json", '"steps": 150', '"steps": "150"', "recipe.steps"),
        ("run.json", '"batch_size": 64', '"batch_size": 0', "recipe.batch_size"),
        ("run.json", '"fit": "digit"', '"fit": "other"', "frame.fit"),
        ("history.json", '"accuracy": 0', '"accuracy": null, "was": 0', "accuracy"),
    ],
)
def test_a_wrong_value_in_a_saved_file_is_named(cli, run, file, old, new, field):
    (run / file).write_text((run / file).read_text().replace(old, new))
    for command in ("train", "evaluate"):
        assert cli(command, "--model_dir=run").refused(f"{file} is damaged", field)


def test_setting_the_clock_back_skips_no_validation(cli, flags, reference, monkeypatch):
    real, began = time.time, time.time()
    monkeypatch.setattr(time, "time", lambda: 2 * began - real())
    assert cli(*flags, "--model_dir=run").status == 0
    assert history(Path("run")) == history(reference)


def test_a_resume_says_when_it_cannot_be_exact(cli, run):
    assert "exact" not in cli("--model_dir=run", "--train_steps=151").err
    settings = json.loads((run / "run.json").read_text())
    settings["hardware"] |= {"towers": 3, "cores": 99, "instructions": "other"}
    (run / "run.json").write_text(json.dumps(settings))
    err = cli("--model_dir=run", "--train_steps=152").err
    assert "may not be exact" in err and "not 99" in err and "not other" in err
    assert json.loads((run / "run.json").read_text())["hardware"]["towers"] == 3


def test_a_gpu_is_named_and_promised_no_exact_resume(cli, run, monkeypatch):
    monkeypatch.setattr(machine, "has_gpu", lambda: True)
    monkeypatch.setattr(machine, "local_devices", lambda: ["/device:GPU:0"])
    err = cli("--model_dir=run", "--train_steps=151").err
    assert "on the GPU" in err and "may not be exact" in err and "no fixed order" in err


def test_odd_paths_touch_nothing_else(cli, run, reference):
    odd = shutil.copytree(run, "ru[n]")
    shutil.move(odd, odd := 'r?[n]* é%s "x"')
    for name in (odd, shutil.copytree(run, "ru[n]")):
        assert cli(f"--model_dir={name}", "--train_steps=155", "--json").json["global_step"] == 155
    assert cli("export", f"--model_dir={odd}").status == 0
    assert contents(run) == contents(reference)


def test_a_finished_run_only_scores_and_can_be_extended(cli, run, flags, reference):
    outcome = cli(*flags, "--model_dir=run", "--json")
    assert outcome.json["global_step"] == 150 and "is finished" in outcome.err
    assert contents(run) == contents(reference)
    outcome = cli("--model_dir=run", "--epochs=6", "--json")
    assert outcome.json["global_step"] == 169 and "schedule stretches" in outcome.err


def test_patience_stops_and_the_best_survives(cli, small_data):
    flags = [f"--data_dir={small_data}", "--model=examples.tiny", "--model_dir=run", "--json"]
    first = cli(
        *flags, "--train_steps=5000", "--checkpoint_steps=20", "--learning_rate=0.1", "--patience=3"
    )
    points = history(Path("run"))
    best = max(points, key=lambda point: (point["accuracy"], -point["loss"]))["step"]
    assert points[-1]["step"] == best + 60 < 5000 and "Stopped early" in first.err
    assert first.json["checkpoint"] == f"{BEST}-{best}"
    assert best not in Checkpoints(Path("run")).steps(LATEST)
    assert cli(*flags).json == cli("evaluate", "--model_dir=run", "--json").json == first.json

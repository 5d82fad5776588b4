"""The default for the user's images: frozen features, trials, and time limits."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import estimators
from estimators.inference.classifier import Classifier
from estimators.planning import choice, workspace
from estimators.planning.trials import Outcome
from estimators.run.directory import Run
from input_fns.cache.folder import cache_dir
from tests.helpers import (
    digits,
    finished,
    picture,
    recorded_splits,
    same_weights,
    saved_settings,
    start,
    wait_until,
    write_classes,
)

OWN = ["--dataset=images", "--data_dir=data"]
SMALL = [*OWN, "--image_size=32"]


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def embedded(monkeypatch):
    """Counts the batches that go through a network for their embeddings."""
    batches, stream = [], Classifier.stream

    def counting(self, inputs, output):
        for result in stream(self, inputs, output):
            batches.extend([output] if output == "embedding" else [])
            yield result

    monkeypatch.setattr(Classifier, "stream", counting)
    return batches


def write_stripes(each=24):
    """Upright against level stripes under noise, which made-up weights see badly."""
    random = np.random.default_rng(0)
    for number in range(2 * each):
        stripes = 4 * np.sin(np.arange(32) * 1.3 + random.uniform(0, 6)) * np.ones((32, 1))
        ground = np.array(picture(number, (32, 32), (128, 128, 128)), float)
        pixels = ground + (stripes.T if number % 2 else stripes)[..., None]
        Path(f"data/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            f"data/{number % 2}/{number}.png"
        )


def test_easy_photographs_stop_at_frozen_features_which_are_computed_once(cli, hub, embedded):
    write_classes(Path("data"), 12)
    outcome = cli(*SMALL, "--json")
    run = Path(outcome.json["model_dir"])
    assert run == Path("runs/convnext-data") and outcome.json["accuracy"] == 1
    assert outcome.err.count("Tried") == 1 and "Chose frozen convnext at 32x32" in outcome.err
    assert next(run.glob("model.ckpt-*.data*")).stat().st_size < 10**6
    assert (
        "is finished" in cli(*SMALL).err
        and cli("evaluate", f"--model_dir={run}", "--json").json == outcome.json
    )
    rows = estimators.predict(run, recorded_splits(run)["test"])
    assert -np.mean(np.log([row["probability"] for row in rows])) == pytest.approx(
        outcome.json["loss"], abs=1e-4
    )
    assert "within" in cli("export", f"--model_dir={run}", "--format=onnx").err

    embedded.clear()
    shutil.copytree("data", "copy")
    again = cli("--dataset=images", "--data_dir=copy", "--image_size=32")
    assert again.status == 0 and not embedded and same_weights(run, "runs/convnext-copy")

    for file in run.glob("frozen.ckpt*"):
        file.unlink()
    assert cli("evaluate", f"--model_dir={run}").refused("frozen.ckpt-0", "training command again")
    assert cli(*SMALL, "--json").json == outcome.json


def test_a_trial_wins_where_frozen_features_fail_and_kills_change_nothing(cli, hub, monkeypatch):
    write_stripes()
    outcome = cli(*SMALL, "--json")
    assert outcome.json["model_dir"] == "runs/fastnet-data" and outcome.json["accuracy"] > 0.8
    assert re.search(r"Tried frozen convnext.*Tried fastnet.*Chose fastnet", outcome.err, re.S)
    assert not list(cache_dir("planning").iterdir()) and "is finished" in cli(*SMALL).err

    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cold").resolve()))
    process = start(*SMALL, "--model_dir=killed")
    wait_until(lambda: any(cache_dir("planning").glob("*/*/model.ckpt-*.index")), process)
    process.kill()
    process.wait()
    assert cli(*SMALL, "--model_dir=killed").status == 0 and same_weights(
        "killed", "runs/fastnet-data"
    )

    Path("killed/history.json").unlink()  # as a kill leaves it, while the trial is copied in
    Path("killed/.adopting").touch()
    assert "from step 0" in cli("--model_dir=killed").err and same_weights(
        "killed", "runs/fastnet-data"
    )


def test_a_killed_frozen_run_resumes_exactly_and_quietly(cli, hub):
    write_classes(Path("data"))
    flags = [*SMALL, "--model=convnext", "--train_steps=40", "--checkpoint_steps=20"]
    assert cli(*flags, "--model_dir=whole").status == 0
    process = start(*flags, "--model_dir=run")
    wait_until(Path("run/model.ckpt-20.index").exists, process)
    process.kill()
    process.wait()
    _, _, err = finished("--model_dir=run")
    assert "Resuming" in err and not re.search("tensorflow|WARNING|exact", err), err
    assert same_weights("run", "whole")


def test_a_larger_size_is_taken_only_if_it_gains(cli, hub, monkeypatch):
    monkeypatch.setitem(choice.ERROR_WORTH_A_TRIAL, "best", 1)
    for number in range(16):
        Path(f"data/{number % 2}").mkdir(parents=True, exist_ok=True)
        picture(number, (140, 140), (128, 128 + 20 * (number % 2), 128)).save(
            f"data/{number % 2}/{number}.png"
        )
    err = cli(*OWN, "--recipe=best", "--nomirror", "--model_dir=run").err
    losses = {
        int(side): float(loss) for side, loss in re.findall(r"at (\d+)x.*loss ([\d.]+) on", err)
    }
    assert list(losses) == [128, 160]
    assert losses[saved_settings("run")["frame"]["width"]] == min(losses.values())


def test_drawings_need_no_download(cli):
    np.savez("data.npz", x=digits()["x_test"][:200], y=digits()["y_test"][:200])
    outcome = cli("--dataset=images", "--data_dir=data.npz", "--train_steps=40", "--json")
    assert outcome.json["model_dir"] == "runs/fastnet-data" and outcome.json["accuracy"] > 0.7


def test_a_long_picture_keeps_its_shape_and_its_ends(cli):
    random = np.random.default_rng(0)
    for number in range(40):
        strip = np.array(picture(number, (96, 32), (128, 128, 128)))
        end = slice(0, 12) if random.random() < 0.5 else slice(-12, None)
        strip[:, end, number % 2] = 255
        Path(f"data/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(strip).save(f"data/{number % 2}/{number}.png")
    score = cli(*OWN, "--model=fastnet", "--model_dir=run", "--train_steps=60", "--json").json
    assert Run.open(Path("run")).settings.frame.shape == (32, 96, 3) and score["accuracy"] == 1


def test_a_time_limit_plans_from_the_pace_and_a_restart_keeps_the_plan(
    cli, small_data, monkeypatch
):
    """With readings in place of the clock's: 20 s are left, and a step takes a tenth of one."""
    measured = []

    def remember(self, name, measure):
        measured.append(measure())
        return [1, 0.1, 0, 0] if name.startswith("pace") else 20

    flags = [f"--data_dir={small_data}", "--model=examples.tiny", "--time_limit=30", "--json"]
    with monkeypatch.context() as patch:
        patch.setattr(workspace.Workspace, "remember", remember)
        assert cli(*flags).json["global_step"] == 180
    assert min(measured[0]) >= 0 < measured[0][1] and measured[1] < 30
    assert "is finished" in cli(*flags).err
    assert cli(*flags[:2], "--time_limit=60").refused("--time_limit is 60.0, but was 30.0")


def test_each_reading_of_the_clock_is_taken_once():
    options = {"time_limit": 100}
    first = workspace.Workspace(options, 0, began=0).seconds_left("a moment")
    assert workspace.Workspace(options, 0, began=50).seconds_left("a moment") == first
    assert json.loads(next(cache_dir("planning").glob("*/*.json")).read_text()) == first


def test_a_limit_that_is_too_short_still_gives_a_model(cli, hub):
    write_classes(Path("data"))
    assert cli(*OWN, "--time_limit=1", "--json").json["examples"]


def test_eight_right_out_of_eight_does_not_beat_a_well_measured_score():
    def outcome(merit, examples):
        return Outcome(SimpleNamespace(start=None), "", merit, 0, merit, examples, examples)

    assert not outcome(1, 8).beats(outcome(0.86, 85))
    assert outcome(0.95, 150).beats(outcome(0.86, 1500))

import contextlib
import shlex
from pathlib import Path

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flags
from estimators.sweeping.space import Range, parse_space
from tests.helpers import history, same_weights, start, wait_until


def test_a_killed_sweep_finishes_and_its_command_trains_the_best(cli, small_data):
    sweep = [
        "sweep",
        f"--data_dir={small_data}",
        "--model=examples.tiny",
        "--epochs=1",
        "--trials=6",
    ]
    folder = Path("runs/sweep-examples.tiny-mnist")
    process = start(*sweep)
    wait_until((folder / "trial-001/checkpoint").exists, process)
    process.kill()
    process.wait()

    outcome = cli(*sweep, "--json")
    trials, best = outcome.json["trials"], outcome.json["best"]
    assert "Resuming from" in outcome.err
    assert sorted(trial["trial"] for trial in trials) == list(range(6))
    assert len({trial["params"]["learning_rate"] for trial in trials}) == 6
    assert best["accuracy"] == max(trial["accuracy"] or 0 for trial in trials)
    assert {str(path.parent) for path in folder.glob("*/*.ckpt-*")} == {best["model_dir"]}
    assert all(b"learning_rate" in p.read_bytes() for p in folder.glob("*/*.hparams"))
    assert len(list(folder.glob("*/*.hparams"))) == 6

    assert cli(*shlex.split(outcome.json["command"])[3:]).status == 0
    assert same_weights(f"{folder}-best", best["model_dir"])
    assert "rank  trial" in cli("sweep", f"--model_dir={folder}").out
    assert cli(*sweep, "--seed=2").refused("--seed is 2")


def test_a_trial_that_diverges_does_not_end_the_sweep(cli, small_data):
    flags = [f"--data_dir={small_data}", "--model=convnet", "--train_steps=4", "--model_dir=s?%41"]
    result = cli("sweep", *flags, "--space=learning_rate=1e30,0.001", "--trials=4", "--json").json
    assert {trial["state"] for trial in result["trials"]} == {"complete", "diverged"}
    assert result["best"]["params"] == {"learning_rate": 0.001}


def test_spaces_as_people_type_them():
    expected = {"learning_rate": Range(1e-4, 1e-2), "batch_size": (64, 128)}
    for text in (
        "learning_rate=1e-4..1e-2 batch_size=64,128",
        " learning_rate = 0.0001 .. 0.01; batch_size = 64, 128 ",
        "learning_rate=1e-4..1e-2,batch_size=64,128",
    ):
        assert parse_space(text, {}) == expected
    for text in ("epochs=1,2", "batch_size=1.5", "learning_rate=1..0.1", "weight_decay=0.1"):
        with pytest.raises(flags.UsageError):
            parse_space(text, {"weight_decay": 0})


@given(st.lists(st.sampled_from(["batch_size=", "learning_rate=", "..", ",", " ", "0", "3", "-"])))
def test_any_space_is_valid_or_refused(parts):
    with contextlib.suppress(flags.UsageError):
        for values in parse_space("".join(parts), {}).values():
            assert 0 < values.low < values.high if isinstance(values, Range) else min(values) > 0


def test_a_poor_trial_is_pruned_half_way_even_if_a_kill_comes_between(cli, small_data, monkeypatch):
    flags = [f"--data_dir={small_data}", "--model=examples.tiny", "--train_steps=16", "--json"]
    sweep = ["sweep", *flags, "--space=learning_rate=1e-9,0.01,0.011", "--trials=5", "--seed=0"]
    tell = optuna.Study.tell

    def killed_before_pruning(study, trial, value, state):
        if state == optuna.trial.TrialState.PRUNED:
            raise KeyboardInterrupt
        tell(study, trial, value, state)

    with monkeypatch.context() as patch:
        patch.setattr(optuna.Study, "tell", killed_before_pruning)
        assert cli(*sweep).status == 130
    outcome = cli(*sweep)
    pruned = [trial for trial in outcome.json["trials"] if trial["state"] == "pruned"]
    assert [trial["params"] for trial in pruned] == [{"learning_rate": 1e-9}]
    assert history(Path(pruned[0]["model_dir"]))[-1]["step"] == 8

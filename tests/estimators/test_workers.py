import contextlib
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import estimators
from estimators.planning.planner import make_plan
from estimators.training import cluster
from estimators.training.tf_config import Job, parse_job
from tests.helpers import history, latest_weights, run_python, small_mnist, start, wait_until

# cifarnet has neither dropout nor batch norm. The batch does not divide evenly.
EXACT = {"model": "cifarnet", "precision": "float32", "train_steps": 20, "batch_size": 33}
EXACT["learning_rate"] = 1e-4
# With no pool between a convolution and its bias, TensorFlow would fuse them, as in `mobilenet`.
FUSED_MODEL = """
from examples.tiny import RECIPES, build_model_fn
model_fn = build_model_fn(lambda layers, images: layers.head(layers.conv(images, 4, 1)))
"""


@pytest.fixture(scope="module")
def small_data(tmp_path_factory):
    """Digits on a speckled ground.

    On a black one the first convolutions give exactly zero, rounding decides which side of ReLU
    that falls on, and any other order of adding moves the biases' gradients by a twentieth.
    """
    arrays, path = small_mnist(), tmp_path_factory.mktemp("speckled") / "mnist.npz"
    for name in ("x_train", "x_test"):
        speckles = np.random.default_rng(0).integers(1, 32, arrays[name].shape, np.uint8)
        arrays[name] = np.maximum(arrays[name], speckles)
    np.savez(path, **arrays)
    return path


@pytest.fixture
def workers(small_data):
    """Starts jobs on loopback, in a network namespace of their own where the system allows one."""
    hold = ["unshare", "-rn", "sh", "-c", "ip link set lo up && echo ready && exec sleep 300"]
    processes, prefix = [], []
    with contextlib.suppress(FileNotFoundError):
        processes.append(holder := subprocess.Popen(hold, stdout=subprocess.PIPE))
        if holder.stdout.readline():
            prefix = ["nsenter", f"--target={holder.pid}", "-U", "-n", "--preserve-credentials"]

    def launch(*flags_by_worker, chief="", before=""):
        with contextlib.ExitStack() as stack:
            ports = [
                stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in flags_by_worker
            ]
            addresses = [f"127.0.0.1:{port.getsockname()[1]}" for port in ports]
        jobs = {chief: addresses[:1], "worker": addresses[1:]} if chief else {"worker": addresses}
        tasks = [{"type": job, "index": n} for job in jobs for n in range(len(jobs[job]))]
        for task, flags in zip(tasks, flags_by_worker):
            config = json.dumps({"cluster": jobs, "task": task})
            flags = [f"--data_dir={small_data}", *flags]
            processes.append(start(*flags, prefix=prefix, before=before, TF_CONFIG=config))
        return processes[-len(flags_by_worker) :]

    yield launch
    for process in processes:
        process.kill()
        process.wait()


def finish(processes):
    outputs = [process.communicate(timeout=60) for process in processes]
    assert not any("Traceback" in err for _, err in outputs), outputs
    return [process.returncode for process in processes], *zip(*outputs)


@pytest.fixture(scope="module")
def one_worker(tmp_path_factory, small_data):
    folder = tmp_path_factory.mktemp("one") / "run"
    estimators.train(model_dir=folder, data_dir=small_data, **EXACT)
    return latest_weights(folder)


def assert_close(weights, expected):
    assert weights.keys() == expected.keys()
    for name, values in expected.items():
        # Adam hides a gradient's scale from the weights, but not from its own moments.
        limit = 1e-2 * np.linalg.norm(values) if "Adam" in name else 1e-6 * np.sqrt(values.size)
        assert np.linalg.norm(weights[name] - values) <= limit, name


def test_two_workers_match_one_and_only_the_chief_writes(workers, one_worker):
    flags = [f"--{name}={value}" for name, value in EXACT.items()]
    job = workers(
        [*flags, "--model_dir=run", "--json"], [*flags, "--model_dir=untouched"], chief="master"
    )
    statuses, outs, errs = finish(job)
    assert statuses == [0, 0] and json.loads(outs[0])["global_step"] == 20 and outs[1] == "", errs
    assert_close(latest_weights("run"), one_worker)
    assert not Path("untouched").exists()


def test_mirroring_on_two_logical_devices_matches_one(one_worker, small_data):
    script = f"""
import estimators, pytest
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import estimators.machine
real = estimators.machine.session_config

def logged(*arguments, **options):
    config = real(*arguments, **options)
    config.log_device_placement = True
    return config

estimators.machine.session_config = logged
estimators.train(model_dir="run", data_dir="{small_data}", **{EXACT})
estimators.machine.session_config = real
staged = estimators.train(model_dir="norms", data_dir="{small_data}", model="tests.staged_model")
assert staged["accuracy"] > 0.5
with pytest.raises(Exception, match="each of the 2 workers or devices"):
    estimators.train(model_dir="few", data_dir="{small_data}", batch_size=1)
"""
    placements = run_python(script).stdout
    assert re.search(r"replica_1/.*Conv2D.*device:CPU:1", placements)
    assert_close(latest_weights("run"), one_worker)


def test_a_failed_probe_is_tried_again_until_the_time_is_up(monkeypatch):
    answers = [True, False, False, True]
    monkeypatch.setattr(cluster, "SECONDS_TO_ANSWER", 2.2)
    monkeypatch.setattr(cluster, "_answers", lambda *_: bool(answers) and answers.pop(0))
    assert cluster.Cluster(Job()).falls_silent("a worker") and not answers


def test_a_killed_worker_ends_the_job_and_any_number_can_resume(workers):
    flags = ["--model_dir=run", "--train_steps=160", "--checkpoint_steps=40", "--batch_size=96"]
    impatient = "import estimators.training.cluster as cluster; cluster.SECONDS_TO_ANSWER = 5"
    chief, other = workers(flags, flags, before=impatient)
    wait_until(Path("run/checkpoint").exists, chief)
    other.kill()
    statuses, _, errs = finish([chief])
    assert statuses == [1] and "Start the workers again" in errs[0]

    job = workers(flags, flags, flags)
    wait_until(Path("run/model.ckpt-80.index").exists, job[0])
    job[2].terminate()
    statuses, _, errs = finish(job)
    assert statuses == [143] * 3 and "Resuming from model.ckpt-40" in errs[0], errs

    score = estimators.train(model_dir="run")
    assert score["global_step"] == 160 and score["accuracy"] > 0.93


def test_early_stopping_ends_every_worker(workers):
    flags = ["--model_dir=run", "--train_steps=9999", "--checkpoint_steps=5", "--patience=1"]
    Path("fused.py").write_text(FUSED_MODEL)
    flags += ["--model=fused", "--learning_rate=1"]
    statuses, _, errs = finish(workers(flags, flags, chief="chief"))
    assert statuses == [0, 0] and "Stopped early" in errs[0], errs
    assert latest_weights("run")["global_step"] == history(Path("run"))[-1]["step"]


def test_a_worker_does_not_mind_what_the_chief_has_begun_to_write(small_data):
    Path("run/eval").mkdir(parents=True)
    job = Job(("127.0.0.1:1", "127.0.0.1:2"), rank=1)
    assert make_plan({"model_dir": "run", "data_dir": str(small_data)}, job).run.folder == Path(
        "run"
    )


def test_workers_with_different_flags_are_refused(workers):
    statuses, _, errs = finish(workers(["--model_dir=a"], ["--model_dir=b", "--seed=1"]))
    assert statuses == [1, 1] and all("differ in their flags" in err for err in errs), errs


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux")
def test_no_port_is_opened_without_tf_config(small_data):
    process = start(f"--data_dir={small_data}", "--train_steps=99999", "--checkpoint_steps=2")
    wait_until(Path("runs/fastnet-mnist/history.json").exists, process)
    opened = [os.path.realpath(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    process.kill()
    assert opened and not [name for name in opened if "socket:" in name and name != opened[0]]


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ("{'cluster'", "not JSON"),
        ('{"cluster": {"worker": ["a:1"]}}', '"task"'),
        ('{"cluster": {"worker": ["a:1"], "ps": ["b:1"]}, "task": {}}', "parameter servers"),
        ('{"cluster": {"worker": ["a"]}, "task": {}}', "host:port"),
        ('{"cluster": {"worker": ["a:1", "a:1"]}, "task": {}}', "appear once"),
        ('{"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}', "no task"),
    ],
)
def test_bad_tf_config_is_refused(cli, monkeypatch, config, reason):
    monkeypatch.setenv("TF_CONFIG", config)
    assert cli().refused("TF_CONFIG", reason)


NAMES = st.sampled_from(["chief", "master", "worker", "ps"])
ANYTHING = (
    st.none() | st.integers(-1, 2) | NAMES | st.lists(st.sampled_from(["a:1", "b:2", "c", 3]))
)


@given(st.dictionaries(NAMES, ANYTHING), NAMES | ANYTHING, ANYTHING)
def test_any_tf_config_is_a_job_or_a_refusal(jobs, kind, index):
    with contextlib.suppress(ValueError):
        job = parse_job(json.dumps({"cluster": jobs, "task": {"type": kind, "index": index}}))
        assert job.addresses[job.rank] == jobs[kind][index]

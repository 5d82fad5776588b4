import ast
import os
import re
import subprocess
import sys

import pytest

import flags
from tests.helpers import ROOT, clean_environment, finished, run_python, start

OURS = {"estimators", "flags", "input_fns", "model_fns", "benchmarks", "tests", "torch"}


@pytest.mark.parametrize(
    ("pattern", "allowed"),
    [
        ("input_fns/**/*.py", {"input_fns"}),
        ("model_fns/**/*.py", {"model_fns"}),
        ("flags.py", {"input_fns", "model_fns"}),
        ("estimators/**/*.py", {"estimators", "flags", "input_fns", "model_fns"}),
    ],
)
def test_imports_point_one_way(pattern, allowed):
    imported = set()
    for path in ROOT.glob(pattern):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    assert imported & OURS == allowed


@pytest.mark.parametrize(
    ("argument", "status"), [("--help", 0), ("--epochs=x", 2), ("--nonsense", 2), ("evaluate", 1)]
)
def test_help_and_early_errors_leave_tensorflow_unloaded(argument, status):
    command = [sys.executable, "-X", "importtime", "-m", "estimators.main", argument]
    result = subprocess.run(
        command, cwd=ROOT / "docs", env=clean_environment(), capture_output=True
    )
    assert result.returncode == status
    assert b"| absl" in result.stderr
    assert b"tensorflow." not in result.stderr and b"Traceback" not in result.stderr


def test_every_flag_is_in_the_help_and_the_manual():
    manual = (ROOT / "docs" / "flags.md").read_text()
    for name in flags.FLAGS:
        assert f"--{name} " in flags.help_text()
        assert f"`--{name}`" in manual


def test_python_examples_in_the_manual_run(tmp_path):
    from tests.helpers import write_classes

    write_classes(tmp_path / "photos")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    names = {}
    for block in blocks:
        exec(block, names)
    assert names["score"]["accuracy"] == names["again"]["accuracy"] == 1
    assert {row["label"] for row in names["rows"]} == {"red"}
    assert names["metrics"]["accuracy"] > 0.9
    assert len(names["first"]["probabilities"]) == 10


@pytest.mark.parametrize(
    "first", ["model_fns.layers", "input_fns.pipeline", "estimators.inference.classifier"]
)
def test_no_order_of_imports_skips_the_set_up(first):
    script = f"""
import {first}, platform, tensorflow as tf
from tensorflow.python.util._pywrap_util_port import IsMklEnabled
tf.constant(1) + 1
assert IsMklEnabled() or platform.machine() != "x86_64"
import os
assert os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1" and os.environ["TF_FORCE_GPU_ALLOW_GROWTH"]
"""
    assert run_python(script).stderr == ""


def test_a_cpu_quota_limits_the_threads():
    """The quota reaches us through loky, which also takes a limit from this variable."""
    script = """
import os, estimators.machine, tensorflow as tf
with tf.Graph().as_default():
    tf.compat.v1.Session(config=estimators.machine.session_config())
print(os.environ.get("TF_NUM_INTRAOP_THREADS"), len(os.listdir("/proc/self/task")))
"""
    free = run_python(script).stdout.split()
    limited = run_python(script, LOKY_MAX_CPU_COUNT="1").stdout.split()
    assert os.cpu_count() == 1 or limited[0] == "1"
    assert len(os.sched_getaffinity(0)) == 1 or free[0] == "1" or int(limited[1]) < int(free[1])


@pytest.mark.parametrize("closed", [">&-", "2>&-"])
def test_help_with_a_stream_closed(closed):
    assert finished("--help", prefix=["sh", "-c", f'exec "$@" {closed}', "sh"])[0] == 0


def test_the_command_loads_pandas_for_a_users_model_and_not_for_tensorflow(tmp_path, small_data):
    (tmp_path / "mine.py").write_text(
        "import sys\nfrom examples.tiny import *\n"
        "tf.estimator.Estimator\nassert 'pandas' not in sys.modules\nimport pandas\n"
    )
    assert start("--model=mine", f"--data_dir={small_data}", "--train_steps=1").wait() == 0

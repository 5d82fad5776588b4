"""What TensorFlow and the other libraries must find in the environment when they load.

`estimators`, `input_fns` and `model_fns` each import this first, so no order of imports skips it.
A value that the user has set is kept.
"""

import contextlib
import logging
import os
import platform
import re
import sys
import warnings
from collections.abc import Iterator

import loky

# Estimator warns that it is deprecated, and that we evaluate without an evaluator task.
EXPECTED_NOTICES = re.compile("is deprecated|`eval_strategy` is not passed|Model diverged")
CORES = loky.cpu_count()  # unlike TensorFlow's own count, this heeds a container's quota


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """For the parts of TensorFlow that report from C++, whatever the log level."""
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _set_up_tensorflow() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")  # else the first session decides
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # leaves room for another process
    # TensorFlow leaves oneDNN off on older processors, and decides as it loads. After that, the
    # variable would only misdescribe the machine.
    if platform.machine() in ("x86_64", "AMD64") and "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    warnings.filterwarnings("ignore", "To make it possible to preserve tf.data options")
    warnings.filterwarnings("ignore", "IProgress not found")  # the hub's client, in a notebook
    logging.getLogger("tensorflow").addFilter(
        lambda record: not EXPECTED_NOTICES.search(record.getMessage())
    )


def _limit_threads() -> None:
    if (os.cpu_count() or 1) > CORES:
        for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(name, str(CORES))


def _turn_telemetry_off() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_XET", "1")  # a second client, with hosts of its own


_set_up_tensorflow()
_limit_threads()
_turn_telemetry_off()

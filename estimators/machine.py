"""Loads TensorFlow quietly, with the settings that are fastest on this machine."""

import functools
import gc
import logging
import os
import platform
import re
import warnings
from pathlib import Path
from typing import Any

import loky

from estimators.console import UserError

# Estimator warns that it is deprecated, and that we evaluate without an evaluator task.
EXPECTED_NOTICES = re.compile("is deprecated|`eval_strategy` is not passed|Model diverged")
MAX_TOWERS, MIN_IMAGES_A_TOWER = 4, 24


@functools.cache
def load_tensorflow() -> Any:
    """Call this before importing any module that imports TensorFlow."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")  # else the first session decides
    if platform.machine() in ("x86_64", "AMD64"):  # TensorFlow leaves it off for older processors
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    warnings.filterwarnings("ignore", "To make it possible to preserve tf.data options")
    collecting = gc.isenabled()
    gc.disable()  # the import makes little garbage, and looking for it takes a quarter of the time
    try:
        import tensorflow as tf

        tf.get_logger().addFilter(lambda record: not EXPECTED_NOTICES.search(record.getMessage()))
        tf.get_logger().setLevel(logging.WARNING)
        tf.get_logger().propagate = False
        tf.estimator.Estimator  # noqa: B018 (loaded on first use)
    finally:
        gc.freeze()
        if collecting:
            gc.enable()
    return tf


def count_towers(batch_size: int) -> int:
    """One a core, where that beats sharing every operation among the cores."""
    cores = loky.cpu_count()
    suits = cores <= MAX_TOWERS and batch_size >= cores * MIN_IMAGES_A_TOWER and not has_gpu()
    return cores if suits else 1


def session_config(towers: int = 1) -> Any:
    config = load_tensorflow().compat.v1.ConfigProto(allow_soft_placement=True)
    config.inter_op_parallelism_threads = max(2, towers)
    if towers > 1:
        config.intra_op_parallelism_threads, config.use_per_session_threads = 1, True
    return config


def cause_of(error: Exception) -> str:
    """An error's message, without the graph's traceback that TensorFlow puts round it."""
    lines = getattr(error, "message", str(error)).splitlines()
    plain = [line for line in lines if line[:1].strip() and not line.startswith("Hint:")]
    return plain[-1] if plain else repr(error)


def has_gpu() -> bool:
    return bool(load_tensorflow().config.list_physical_devices("GPU"))


def has_native_bfloat16() -> bool:
    return bool({"avx512_bf16", "amx_bf16"} & _usable_features())


def can_compute_bfloat16() -> bool:
    """oneDNN emulates bfloat16 with AVX-512, and has no kernels for it without."""
    return "avx512bw" in _usable_features()


def choose_precision(wanted: str) -> str:
    if wanted == "bfloat16" and not can_compute_bfloat16():
        raise UserError("This processor cannot compute in bfloat16. Leave out --precision.")
    if wanted != "auto":
        return wanted
    return "bfloat16" if has_native_bfloat16() and not has_gpu() else "float32"


def _usable_features() -> set[str]:
    """The processor's features, less those that oneDNN has been told to leave alone."""
    cpuinfo = Path("/proc/cpuinfo")
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "ALL")).upper()
    if not cpuinfo.exists() or os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0":
        return set()
    features = set(cpuinfo.read_text().split())
    if re.search("ALL|DEFAULT|BF16|FP16|AMX", limit):
        return features
    return features & {"avx512bw"} if "AVX512" in limit else set()

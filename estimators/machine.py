"""What this machine computes with, and the settings that are fastest on it."""

import os
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from estimators.console import UserError
from tensorflow_setup import CORES

Precision = Literal["bfloat16", "float32"]
MAX_LANES, MIN_IMAGES_A_TOWER = 4, 24
SECONDS_TO_TIME, MIN_TIMINGS = 0.1, 5


@dataclass(frozen=True)
class Hardware:
    """Beside the precision, all that decides how training's sums are rounded."""

    towers: int
    cores: int
    replicas: int  # devices, over all workers
    device: str
    instructions: str


def describe(towers_pay: bool, batch_size: int, workers: int) -> Hardware:
    """This machine, with one tower a core where that beats sharing every operation."""
    replicas = workers * len(local_devices())
    towers_pay = towers_pay and replicas == 1 and batch_size >= CORES * MIN_IMAGES_A_TOWER
    device = "GPU" if has_gpu() else "CPU"
    return Hardware(count_lanes() if towers_pay else 1, CORES, replicas, device, instructions())


def count_lanes() -> int:
    """How many single-threaded passes through a network should run side by side."""
    return CORES if CORES <= MAX_LANES and not has_gpu() else 1


def session_config(lanes: int = 1, *, on_cpu: bool = False) -> Any:
    import tensorflow as tf

    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    config.inter_op_parallelism_threads = max(2, lanes)
    if lanes > 1:
        config.intra_op_parallelism_threads, config.use_per_session_threads = 1, True
    if on_cpu:
        config.device_count["GPU"] = 0
    return config


def milliseconds(network: Callable[[Any], Any], images: Any) -> float:
    """The median time of a call, after a first one that may compile."""
    network(images)
    timings: list[float] = []
    while len(timings) < MIN_TIMINGS or sum(timings) < SECONDS_TO_TIME:
        began = time.perf_counter()
        network(images)
        timings.append(time.perf_counter() - began)
    return 1000 * statistics.median(timings)


def cause_of(error: Exception) -> str:
    """An error's message, without the graph's traceback that TensorFlow puts round it."""
    lines = getattr(error, "message", str(error)).splitlines()
    plain = [line for line in lines if line[:1].strip() and not line.startswith("Hint:")]
    return plain[-1] if plain else repr(error)


def has_gpu() -> bool:
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


def local_devices() -> list[str]:
    import tensorflow as tf

    return [device.name for device in tf.config.list_logical_devices("GPU" if has_gpu() else "CPU")]


def instructions() -> str:
    """The widest instructions that oneDNN may use here."""
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0":
        return "no oneDNN"
    cpuinfo = Path("/proc/cpuinfo")
    features = set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "ALL")).upper()
    if "amx_bf16" in features and re.search("ALL|DEFAULT|AMX", limit):
        return "AMX"
    if "avx512_bf16" in features and re.search("ALL|DEFAULT|BF16|FP16|AMX", limit):
        return "AVX-512 BF16"
    if "avx512bw" in features and re.search("ALL|DEFAULT|AVX512", limit):
        return "AVX-512"
    return "AVX2" if "TF_ENABLE_ONEDNN_OPTS" in os.environ else "no oneDNN"


def has_native_bfloat16() -> bool:
    return instructions() in ("AMX", "AVX-512 BF16")


def can_compute_bfloat16() -> bool:
    """oneDNN emulates bfloat16 with AVX-512, and has no kernels for it without."""
    return has_native_bfloat16() or instructions() == "AVX-512"


def choose_precision(wanted: str) -> Precision:
    if wanted == "bfloat16" and not can_compute_bfloat16():
        raise UserError("This processor cannot compute in bfloat16. Leave out --precision.")
    pays = wanted == "auto" and has_native_bfloat16() and not has_gpu()
    return "bfloat16" if pays or wanted == "bfloat16" else "float32"

"""One worker against two, with one core each."""

import json
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import PRODUCT, heading, in_turn, row, spread, timed
from benchmarks.serving import free_ports
from benchmarks.training import throughput


def job(workers, flags):
    """The chief's result."""
    cluster = {"worker": [f"127.0.0.1:{port}" for port in free_ports(workers)]}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(workers) as pool:

        def worker(index):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            core = ["taskset", "-c", sorted(os.sched_getaffinity(0))[index]]
            return timed(
                [*core, *PRODUCT, f"--model_dir={folder}", "--json", *flags], TF_CONFIG=config
            )

        chief, *_ = pool.map(worker, range(workers))
        chief.printed.update(throughput(Path(folder)))
    return chief


def run(rounds, cifar):
    flags = [*cifar, "--train_steps=19"]
    results = in_turn({n: lambda _, n=n: job(n, flags) for n in (1, 2)}, rounds)
    rates = {n: [r.printed["images_per_second"] for r in runs] for n, runs in results.items()}
    heading("fastnet on CIFAR-10, one core a worker", "Workers", "Images a second", "Speed-up")
    for workers, values in rates.items():
        ratio = statistics.median(values) / statistics.median(rates[1])
        row(workers, spread(values, ",.0f"), f"{ratio:.2f}")

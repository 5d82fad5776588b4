"""Runs and times whole commands, in turn, and prints their medians."""

import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PRODUCT = [sys.executable, "-m", "estimators.main"]
# Installed packages come with compiled bytecode, so a checkout gets to keep its own too.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
ENVIRONMENT["PYTHONPATH"] = str(ROOT)


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float  # peak resident memory
    printed: dict[str, Any]


def timed(command: Sequence[object], **environment: str) -> Result:
    """Runs a command whose last line of output is a JSON object, or nothing of interest."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began = time.perf_counter()
        words = [str(word) for word in command]
        process = subprocess.Popen(words, stdout=out, stderr=err, env=ENVIRONMENT | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{' '.join(words)} failed:\n{err.read()}")
        last = ["", *out.read().splitlines()][-1]
    return Result(seconds, usage.ru_maxrss / 1024, json.loads(last) if last[:1] == "{" else {})


def train(
    *flags: object, inspect: Callable[[Path], dict] | None = None, **environment: str
) -> Result:
    """Times a new run of the product. `inspect` adds figures from its directory."""
    folder = Path(tempfile.mkdtemp())
    try:
        result = timed([*PRODUCT, f"--model_dir={folder}", "--json", *flags], **environment)
        result.printed.update(inspect(folder) if inspect else {})
        return result
    finally:
        shutil.rmtree(folder)


def module(name: str, *arguments: object, **environment: str) -> Result:
    return timed([sys.executable, "-m", f"benchmarks.{name}", *arguments], **environment)


def once(contender: Callable[[int], Result]) -> Callable[[int], Result]:
    """For one that is too slow to repeat: its first round stands for all."""
    first = functools.cache(lambda: contender(0))
    return lambda seed: first()


def in_turn(
    contenders: Mapping[str, Callable[[int], Result]], rounds: int
) -> dict[str, list[Result]]:
    """Alternates, so that a change in the machine's speed touches all alike. A round is a seed."""
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for seed in range(rounds):
        for name, contender in contenders.items():
            results[name].append(result := contender(seed))
            accuracy = result.printed.get("accuracy", "")
            print(f"({name}, round {seed}: {result.seconds:.1f} s {accuracy})", file=sys.stderr)
    return results


def spread(values: Sequence[float], form: str = ".1f") -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}}–{max(values):{form}})"


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)

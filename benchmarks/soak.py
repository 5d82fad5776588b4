"""`make soak`: kills runs again and again, and checks that they end on the uninterrupted weights.

python -m benchmarks.soak [KILLS_PER_CASE [CASE...]]
"""

import collections
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.measure import ENVIRONMENT, PRODUCT, timed
from benchmarks.sizes import Case
from estimators.run.directory import Run

BRIEF = ["--train_steps=60", "--checkpoint_steps=10"]
OWN = ["--dataset=images", "--data_dir={photos}"]
CASES = {
    "lenet": ["--model=lenet", "--train_steps=240", "--checkpoint_steps=40"],  # dropout and Adam
    "fastnet": ["--recipe=best", "--batch_size=64", *BRIEF],  # towers, batch norm and Muon
    "small-first": ["--model=tests.staged_model", *BRIEF],  # as on CIFAR-10
    "own-fastnet": [*OWN, "--model=fastnet", *BRIEF],
    "own-mobilenet": [*OWN, "--model=mobilenet", "--image_size=64", *BRIEF],
    "own-default": [*OWN, "--image_size=32"],  # hard enough to need trials
    "own-folds": [*OWN, "--model=fastnet", "--image_size=32", "--folds=2", *BRIEF],
}


def kill_once(command, environment, folder, longest, chance):
    """Returns when the kill came, or None if the run finished first."""
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    process = subprocess.Popen(command, env=ENVIRONMENT | environment, **pipes)
    saving = folder / ".saving.partial"
    aim_at_a_save = chance.random() < 0.3  # few random instants would fall in one
    deadline = time.monotonic() + chance.uniform(0, longest)
    while process.poll() is None:
        if time.monotonic() > deadline and (not aim_at_a_save or saving.exists()):
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
            break
        time.sleep(0.001)
    messages = process.communicate()[1].decode()
    if process.returncode > 0 or "tensorflow/" in messages:
        sys.exit(f"A restart failed, or was noisy:\n{messages}")
    if process.returncode == 0:
        return None
    if saving.exists():
        return "saving"
    if "Tried" in messages and "Chose" not in messages:
        return "trials"
    return "training" if "images/s" in messages else "start-up"


def soak(name, flags, wanted_kills, scratch, chance):
    """Every run starts with a cold cache, so that kills fall in decoding and embedding too."""
    folder, cache = scratch / "run", scratch / "cache"
    environment = {"XDG_CACHE_HOME": str(cache), "HF_HUB_CACHE": HF_HUB_CACHE}
    command = [*PRODUCT, *flags, f"--model_dir={folder}"]

    def finish():
        result = timed([*command, "--json"], **environment)
        weights = Run.open(folder).snapshot(quietly=True).weights
        shutil.rmtree(folder)
        shutil.rmtree(cache, ignore_errors=True)
        return result, weights

    whole, expected = finish()
    kills, runs = collections.Counter(), 0
    while kills.total() < wanted_kills:
        while kills.total() < wanted_kills:
            if not (when := kill_once(command, environment, folder, 0.5 * whole.seconds, chance)):
                break
            kills[when] += 1
        result, actual = finish()
        same = actual.keys() == expected.keys() and result.printed == whole.printed
        if not same or not all(np.array_equal(actual[key], expected[key]) for key in expected):
            sys.exit(
                f"{name} ended on other weights or another score, after {kills.total()} kills."
            )
        runs += 1
    print(f"{name}: {runs} runs, all bit-identical, through kills in {dict(kills)}", flush=True)


def main(kills="10", *names):
    with tempfile.TemporaryDirectory() as scratch:
        Case(240, 24, 48, 3).write(photos := Path(scratch, "photos"))
        for name in names or CASES:
            flags = [flag.format(photos=photos) for flag in CASES[name]]
            soak(name, flags, int(kills), Path(scratch), random.Random())


if __name__ == "__main__":
    main(*sys.argv[1:])

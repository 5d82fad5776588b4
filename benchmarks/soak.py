"""`make soak`: kills runs 50 times, and checks that they end on the uninterrupted weights."""

import collections
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import ENVIRONMENT, PRODUCT, timed
from estimators.run.checkpoints import LATEST, Checkpoints

KILLS_A_MODEL = 25
MODELS = {  # dropout and Adam; batch norm, Muon and augmentation
    "lenet": ["--model=lenet", "--train_steps=60", "--checkpoint_steps=10"],
    "fastnet": ["--recipe=best", "--train_steps=60", "--checkpoint_steps=10", "--batch_size=64"],
}


def final_weights(folder):
    return Checkpoints(folder).read(LATEST, 60)


def kill_once(command, folder, longest, chance):
    """Returns when the kill came, or None if the run finished first."""
    process = subprocess.Popen(
        command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    saving = folder / ".saving.partial"
    aim_at_a_save = chance.random() < 0.4  # few random instants would fall in one
    deadline = time.monotonic() + chance.uniform(0, longest)
    while process.poll() is None:
        if time.monotonic() > deadline and (not aim_at_a_save or saving.exists()):
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
            break
        time.sleep(0.001)
    messages = process.communicate()[1].decode()
    if process.returncode > 0:
        sys.exit(f"A restart failed:\n{messages}")
    if process.returncode == 0:
        return None
    return "start-up" if "images/s" not in messages else "saving" if saving.exists() else "training"


def soak(name, flags, scratch, chance):
    reference, folder = scratch / f"{name}-whole", scratch / name
    seconds = timed([*PRODUCT, *flags, f"--model_dir={reference}"]).seconds
    expected, command = final_weights(reference), [*PRODUCT, *flags, f"--model_dir={folder}"]
    kills, runs = collections.Counter(), 0
    while kills.total() < KILLS_A_MODEL:
        while kills.total() < KILLS_A_MODEL and not (folder.exists() and final_weights(folder)):
            kills.update(filter(None, [kill_once(command, folder, 0.7 * seconds, chance)]))
        timed(command)
        actual = final_weights(folder)
        if not all(np.array_equal(actual[key], expected[key]) for key in expected):
            sys.exit(f"{name} ended on other weights, after {kills.total()} kills.")
        runs += 1
        shutil.rmtree(folder)
    print(f"{name}: {runs} runs, all bit-identical, through kills in {dict(kills)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, flags in MODELS.items():
            soak(name, flags, Path(scratch), random.Random())

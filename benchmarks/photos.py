"""The default on real tasks, beside PyTorch's fine-tunes, and under time limits.

A task is a folder with train/ and test/ (or val/), each with a folder for every class.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.measure import heading, module, row, train

LIMITS = (30, 120, 600)
NO_MIRROR = ("gtsrb",)  # the twins are told; the product has to find out


def tasks_in(folder, names=()):
    found = sorted(path.parent for path in Path(folder).glob("*/train") if path.is_dir())
    return [task for task in found if not names or task.name in names]


def ours(data, seed, *flags, cache=None, inspect=None):
    """With a cold cache, unless it is given one. Downloaded weights are kept, as by the twins."""

    def chosen(folder):
        settings = json.loads((folder / "run.json").read_text())
        size = "{width}x{height}".format(**settings["frame"])
        return {"chosen": f"{settings['model']} {size}"} | (inspect(folder) if inspect else {})

    with tempfile.TemporaryDirectory() as cold:
        own = ["--dataset=images", f"--data_dir={data}", f"--seed={seed}", *flags]
        result = train(
            *own, inspect=chosen, XDG_CACHE_HOME=cache or cold, HF_HUB_CACHE=HF_HUB_CACHE
        )
    about = f"{result.seconds:.1f} s, {result.printed['accuracy']}, {result.printed['chosen']}"
    print(f"({Path(data).name} {' '.join(flags)} seed {seed}: {about})", file=sys.stderr)
    return result


def twin(model, task, epochs):
    return module("photo_twins", model, 0, task, epochs, task.name not in NO_MIRROR)


def accuracy(runs):
    scores = [100 * run.printed["accuracy"] for run in runs]
    return f"{statistics.mean(scores):.1f} ({min(scores):.1f}–{max(scores):.1f})"


def mean_error(by_task):
    errors = [1 - run.printed["accuracy"] for runs in by_task for run in runs]
    return f"error {100 * statistics.mean(errors):.2f}"


def choices(runs):
    return ", ".join(dict.fromkeys(run.printed["chosen"] for run in runs))


def race(tasks, rounds, flags, model, epochs):
    """Every seed of the default starts cold. Those of a longer recipe share their features."""
    columns = (
        "Chosen",
        "Accuracy %",
        "Seconds",
        "Peak MB",
        "Twin %",
        "Twin's seconds",
        "Of which training",
    )
    heading(f"{' '.join(flags) or 'The default'}, and {model}", "Task", *columns)
    all_ours, seconds, twins = [], [], []
    for task in tasks:
        with tempfile.TemporaryDirectory() as shared:
            runs = [
                ours(task, seed, *flags, cache=shared if flags else None) for seed in range(rounds)
            ]
        all_ours.append(runs)
        seconds.append(runs[0].seconds if flags else statistics.mean(run.seconds for run in runs))
        twins += [twin(model, task, epochs)] if model else []
        theirs = ["", "", ""]
        if model:
            printed = twins[-1].printed
            theirs = (
                f"{100 * printed['accuracy']:.1f}",
                f"{twins[-1].seconds:.0f}",
                f"{printed['training_seconds']:.0f}",
            )
        memory = f"{max(run.megabytes for run in runs):,.0f}"
        row(task.name, choices(runs), accuracy(runs), f"{seconds[-1]:.1f}", memory, *theirs)
    theirs = ["", "", ""]
    if model:
        training = sum(result.printed["training_seconds"] for result in twins)
        theirs = (
            mean_error([twins]),
            f"{sum(result.seconds for result in twins):.0f}",
            f"{training:.0f}",
        )
    row("All", "", mean_error(all_ours), f"{sum(seconds):.0f}", "", *theirs)


def limits(tasks, rounds):
    heading("Time limits", "Task", "Limit", "Chosen", "Accuracy %", "Longest, seconds")
    for task in tasks:
        for limit in LIMITS:
            runs = [ours(task, seed, f"--time_limit={limit}") for seed in range(rounds)]
            longest = f"{max(run.seconds for run in runs):.0f}"
            row(task.name, limit, choices(runs), accuracy(runs), longest)


def retraining(tasks):
    heading("Training again after one label has changed", "Task", "First, seconds", "Again")
    for task in tasks:
        with tempfile.TemporaryDirectory() as scratch:
            data, cache = Path(scratch, "data"), f"{scratch}/cache"
            for source in (files := sorted(task.glob("*/*/*"))):
                (target := data / source.relative_to(task)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                target.symlink_to(source.resolve())
            first = ours(data, 0, cache=cache)
            moved, *_, last = (data / f.relative_to(task) for f in files if "train" in f.parts)
            moved.rename(last.with_name(f"moved-{moved.name}"))
            row(task.name, f"{first.seconds:.1f}", f"{ours(data, 0, cache=cache).seconds:.1f}")


def several_labels(folder, rounds):
    """On tasks with train.csv and test.csv, whose `labels` have semicolons between them."""
    heading("Several labels", "Task", "Who", "Macro F1", "Exact matches %", "Seconds")
    for task in sorted(path.parent for path in Path(folder).glob("*/train.csv")):
        contenders = {
            "The default": [ours(task, seed) for seed in range(rounds)],
            "PyTorch ConvNeXt": [twin("convnext", task, epochs=2)],
        }
        for who, runs in contenders.items():
            scores = [run.printed["macro_f1"] for run in runs]
            f1 = f"{statistics.mean(scores):.3f} ({min(scores):.3f}–{max(scores):.3f})"
            seconds = statistics.mean(run.seconds for run in runs)
            row(task.name, who, f1, accuracy(runs), f"{seconds:.0f}")

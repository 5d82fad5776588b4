"""Time to accuracy, images a second, and fixed cost."""

import functools
import statistics
import sys
import tempfile

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from benchmarks.measure import heading, in_turn, module, row, spread, timed, train
from input_fns import mnist

# Operations in one image's training step, counted as for plain convolutions.
MEGAFLOPS = {"lenet": 82, "convnet": 25, "cifarnet": 105, "alexnet": 1357}
STEPS = {"lenet": 200, "convnet": 300, "cifarnet": 300, "alexnet": 16}


def throughput(folder):
    """The median of the rates that a run logged for TensorBoard, input pipeline included."""
    content, rates = next(folder.glob("events.*")).read_bytes(), []
    while content:  # records: a length, its checksum, the event, its checksum
        end = 12 + int.from_bytes(content[:8], "little")
        values = Event.FromString(content[12:end]).summary.value
        rates += [value.simple_value for value in values if value.tag == "images_per_second"]
        content = content[end + 4 :]
    return {"images_per_second": statistics.median(rates[1:])}


def ours(*flags, **environment):
    return lambda seed: train(*flags, f"--seed={seed}", inspect=_directory_size, **environment)


def _directory_size(folder):
    return {"directory": sum(path.stat().st_size for path in folder.rglob("*")) / 1e6}


def twin(job, *arguments, **environment):
    return lambda seed: module("torch_twins", job, seed, *arguments, **environment)


def speed_run(**environment):
    styles = ("default", "tuned")
    twins = {f"PyTorch speed run, {style}": twin("mnist", style, **environment) for style in styles}
    return {"fastnet": ours(**environment)} | twins


def time_to_accuracy(title, contenders, rounds, peak):
    """Prints a table, and returns its points for the plot. A share is the first row's time."""
    results = in_turn(contenders, rounds)
    columns = "Accuracy %, mean (range)", "Seconds", "First row's share", "Peak MB"
    heading(f"{title} (peak {peak:,.0f} GFLOP/s)", "Who", *columns, "Directory MB")
    points = []
    for name, runs in results.items():
        scores = [100 * run.printed["accuracy"] for run in runs]
        seconds = [run.seconds for run in runs]
        mean, median = statistics.mean(scores), statistics.median(seconds)
        points.append({"task": title, "who": name, "accuracy": mean, "seconds": median})
        row(
            name,
            f"{mean:.2f} ({min(scores):.2f}–{max(scores):.2f})",
            spread(seconds),
            f"{points[0]['seconds'] / median:.2f}",
            f"{max(run.megabytes for run in runs):,.0f}",
            f"{runs[0].printed.get('directory', 0):,.0f}",
        )
    return points


def images_a_second(rounds, cifar, only, **environment):
    peak = module("peak", **environment).printed["gigaflops"]
    title = f"Images a second, classic batches {environment or ''} (peak {peak:,.0f} GFLOP/s)"
    heading(title, "Model", "Ours", "PyTorch", "Tuned", "Ratios", "Share of peak", "Peak MB")
    for model in only or STEPS:
        steps = STEPS[model]
        flags = [
            f"--model={model}",
            "--recipe=classic",
            f"--train_steps={steps // (1 + bool(environment))}",
        ]
        flags += cifar if model == "cifarnet" else []
        jobs = {"ours": functools.partial(train, *flags, inspect=throughput, **environment)}
        for style in ("default", "tuned"):
            jobs[style] = functools.partial(
                module, "torch_twins", "steps", model, style, **environment
            )
        results = in_turn({name: lambda _, job=job: job() for name, job in jobs.items()}, rounds)
        rates = [[run.printed["images_per_second"] for run in runs] for runs in results.values()]
        own, default, tuned = map(statistics.median, rates)
        row(
            model,
            *[spread(values, ",.0f") for values in rates],
            f"{own / default:.2f}, {own / tuned:.2f}",
            f"{own * MEGAFLOPS[model] / 1000 / peak:.0%}",
            ", ".join(f"{runs[0].megabytes:,.0f}" for runs in results.values()),
        )


def fixed_cost(rounds):
    importing = [
        sys.executable,
        "-c",
        "import gc, os; gc.disable(); import estimators, tensorflow; "
        "tensorflow.estimator.Estimator; os._exit(0)",
    ]
    one_step = ["--model=lenet", "--train_steps=1"]
    arrays = {k: v[: 1 if "test" in k else None] for k, v in np.load(mnist.BUNDLED).items()}
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez_compressed(file.name, **arrays)
        contenders = {
            "lenet, one step": lambda _: train(*one_step),
            "The same, scoring one image": lambda _: train(*one_step, f"--data_dir={file.name}"),
            "Importing TensorFlow": lambda _: timed(importing),
        }
        heading("Fixed cost", "Command", "Seconds")
        for name, runs in in_turn(contenders, rounds).items():
            row(name, spread([run.seconds for run in runs], ".2f"))

"""`make bench`: prints Markdown tables, and plots accuracy against time."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import (
    exports,
    honesty,
    insight,
    photos,
    released,
    scaling,
    serving,
    sizes,
    training,
)
from benchmarks.measure import module, once
from benchmarks.training import ours, speed_run

AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}  # as on a processor without bfloat16


def races(options, cifar):
    """Contenders by section: the title of the data, and commands by name."""
    fashion = ["--dataset=fashion_mnist", *data_flag(options.fashion)]
    on_cifar = {"fastnet": ours(*cifar)}
    if options.cifar:
        record = once(lambda seed: module("airbench_twin", seed, options.cifar))
        on_cifar["PyTorch airbench94, tuned"] = record
    on_cifar["fastnet best"] = once(ours("--recipe=best", *cifar))
    classics = {name: ours(f"--model={name}") for name in ("convnet", "lenet", "alexnet")}
    return {
        "mnist": ("MNIST", speed_run()),
        "mnist-avx2": ("MNIST, AVX2", speed_run(**AVX2)),
        "mnist-best": ("MNIST", {"fastnet best": ours("--recipe=best")}),
        "classics": ("MNIST", classics),
        "fashion": ("Fashion-MNIST", {"fastnet": ours(*fashion)}),
        "cifar": ("CIFAR-10", on_cifar),
        "cifarnet": ("CIFAR-10", {"cifarnet": ours("--model=cifarnet", *cifar)}),
    }


def sections_on_tasks(options):
    folder, rounds = options.tasks, options.rounds
    tasks = photos.tasks_in(folder, options.only) if folder else []
    resnet, convnext = (None, None) if options.no_twin else ("resnet18", "convnext")
    return {
        "photos": lambda: photos.race(tasks, rounds, [], resnet, epochs=4),
        "photos-best": lambda: photos.race(tasks, rounds, ["--recipe=best"], convnext, epochs=2),
        "mobilenet": lambda: photos.race(tasks, rounds, ["--model=mobilenet"], None, epochs=0),
        "fastnet": lambda: photos.race(tasks, rounds, ["--model=fastnet"], None, epochs=0),
        "limits": lambda: photos.limits(tasks, rounds),
        "retraining": lambda: photos.retraining(tasks),
        "several-labels": lambda: photos.several_labels(folder, rounds),
        "leaks": lambda: honesty.leaks(folder, rounds),
        "signs": lambda: honesty.signs(folder, rounds),
        "rare": lambda: honesty.rare_classes(folder, rounds),
        "audit": lambda: insight.wrong_labels(folder, rounds),
        "unfamiliar": lambda: insight.unfamiliar(tasks),
        "heat-maps": lambda: insight.heat_maps(folder),
        "quantized": lambda: exports.quantized(folder, rounds),
        "predict": lambda: exports.rates(folder),
        "grouping": lambda: honesty.grouping(folder),
    }


def data_flag(path):
    return [f"--data_dir={path}"] if path else []


def plot(points, path):
    tasks = list(dict.fromkeys(point["task"] for point in points))
    figure = Figure(figsize=(11, 3.6 * -(-len(tasks) // 2)), layout="constrained")
    for position, task in enumerate(tasks, 1):
        axes = figure.add_subplot(-(-len(tasks) // 2), 2, position, title=task, xscale="log")
        for point in (point for point in points if point["task"] == task):
            place = point["seconds"], point["accuracy"]
            peer = "PyTorch" in point["who"]
            axes.scatter(*place, color="tab:orange" if peer else "tab:blue")
            offset = (5, -10) if peer else (5, 4)
            axes.annotate(point["who"], place, offset, textcoords="offset points", fontsize=8)
        axes.set(xlabel="seconds, whole command", ylabel="accuracy, %", xlim=(1, 10_000))
        axes.margins(y=0.2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.25)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="and seeds")
    parser.add_argument("--cifar", help="CIFAR-10's .bin files; default: download, and no twin")
    parser.add_argument("--fashion", help="Fashion-MNIST's folder; default: download it")
    parser.add_argument("--tasks", type=Path, help="a folder of tasks, each with train/ and test/")
    parser.add_argument("--only", nargs="*", default=(), help="which tasks, models or sizes")
    parser.add_argument("--no_twin", action="store_true", help="for the sections on tasks")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="for the plot")
    options = parser.parse_args()
    rounds, cifar = options.rounds, ["--dataset=cifar10", *data_flag(options.cifar)]
    contenders = races(options, cifar)
    others = {
        "steps": lambda: training.images_a_second(rounds, cifar, options.only),
        "avx2": lambda: training.images_a_second(rounds, cifar, options.only, **AVX2),
        "fixed": lambda: training.fixed_cost(rounds),
        "sizes": lambda: sizes.run(options.only),
        "serve": lambda: serving.run(rounds),
        "workers": lambda: scaling.run(rounds, cifar),
        "released": released.run,
        "listing": sizes.listing,
    }
    on_tasks = sections_on_tasks(options)
    others |= on_tasks
    if unknown := set(options.sections) - {*contenders, *others}:
        parser.error(f"{unknown} is not among {', '.join([*contenders, *others])}")

    options.output.mkdir(parents=True, exist_ok=True)
    for section in options.sections or [*others, *contenders]:
        if section in on_tasks and not options.tasks:
            print(f"\nSkipping {section}, which needs --tasks.")
        elif section in others:
            others[section]()
        else:
            peak = module("peak", **AVX2 if "avx2" in section else {}).printed["gigaflops"]
            points = training.time_to_accuracy(*contenders[section], rounds, peak)
            (options.output / f"{section}.json").write_text(json.dumps(points))
    files = [options.output / f"{section}.json" for section in contenders]
    if points := [p for file in files if file.exists() for p in json.loads(file.read_text())]:
        plot(points, options.output / "accuracy.png")


if __name__ == "__main__":
    main()

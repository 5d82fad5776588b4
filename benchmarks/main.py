"""`make bench`: prints Markdown tables, and plots accuracy against time."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import scaling, serving, sizes, training
from benchmarks.measure import module
from benchmarks.training import ours, ours_uncached, speed_run, twin

FINETUNE_EPOCHS = (1, 2, 4)
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}  # as on a processor without bfloat16


def races(options, cifar):
    """Contenders by section: the title of the data, and commands by name."""
    fashion = ["--dataset=fashion_mnist", *data_flag(options.fashion)]
    photos = ["--dataset=images", *data_flag(options.photos)]
    whole = {f"PyTorch, {n} epochs": twin("finetune", options.photos, n) for n in FINETUNE_EPOCHS}
    airbench = {
        "PyTorch airbench94, tuned": lambda seed: module("airbench_twin", seed, options.cifar)
    }
    airbench = airbench if options.cifar else {}
    classics = {name: ours(f"--model={name}") for name in ("convnet", "lenet", "alexnet")}
    return {
        "mnist": ("MNIST", speed_run()),
        "mnist-avx2": ("MNIST, AVX2", speed_run(**AVX2)),
        "mnist-best": ("MNIST", {"fastnet best": ours("--recipe=best")}),
        "classics": ("MNIST", classics),
        "fashion": ("Fashion-MNIST", {"fastnet": ours(*fashion)}),
        "cifar": (options.cifar_name, {"fastnet": ours(*cifar)} | airbench),
        "cifarnet": (options.cifar_name, {"cifarnet": ours("--model=cifarnet", *cifar)}),
        "cifar-best": (options.cifar_name, {"fastnet best": ours("--recipe=best", *cifar)}),
        "finetune": ("Photographs", {"resnet18": ours_uncached(*photos)} | whole),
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
    parser.add_argument("--cifar_name", default="CIFAR-10")
    parser.add_argument("--fashion", help="Fashion-MNIST's folder; default: download it")
    parser.add_argument("--photos", help="class folders under train/ and val/, for finetune")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="for the plot")
    options = parser.parse_args()
    rounds, cifar = options.rounds, ["--dataset=cifar10", *data_flag(options.cifar)]
    contenders = races(options, cifar)
    others = {
        "steps": lambda: training.images_a_second(rounds, cifar),
        "avx2": lambda: training.images_a_second(rounds, cifar, **AVX2),
        "fixed": lambda: training.fixed_cost(rounds),
        "sizes": sizes.run,
        "serve": lambda: serving.run(rounds),
        "workers": lambda: scaling.run(rounds, cifar),
    }
    if unknown := set(options.sections) - {*contenders, *others}:
        parser.error(f"{unknown} is not among {', '.join([*contenders, *others])}")

    options.output.mkdir(parents=True, exist_ok=True)
    for section in options.sections or [*others, *contenders]:
        if section in others:
            others[section]()
        elif section == "finetune" and not options.photos:
            print("\nSkipping finetune, which needs --photos.")
        else:
            peak = module("peak", **AVX2 if "avx2" in section else {}).printed["gigaflops"]
            points = training.time_to_accuracy(*contenders[section], rounds, peak)
            (options.output / f"{section}.json").write_text(json.dumps(points))
    files = [options.output / f"{section}.json" for section in contenders]
    if points := [p for file in files if file.exists() for p in json.loads(file.read_text())]:
        plot(points, options.output / "accuracy.png")


if __name__ == "__main__":
    main()

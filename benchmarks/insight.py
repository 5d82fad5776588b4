"""Whether audits find wrong labels, strange images are noticed, and heat maps point right."""

import csv
import io
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from huggingface_hub.constants import HF_HUB_CACHE
from PIL import Image, ImageDraw

from benchmarks.measure import ENVIRONMENT, PRODUCT, heading, row
from benchmarks.photos import ours
from model_fns import ARCHITECTURES

CHANGED_SHARE, STRANGERS_A_TASK = 0.08, 100
SIDE, PATCH, PATCHED_IMAGES, EXPLAINED_IMAGES = 64, 14, 800, 100


def output_of(*arguments, cache):
    environment = ENVIRONMENT | {"XDG_CACHE_HOME": str(cache), "HF_HUB_CACHE": HF_HUB_CACHE}
    command = [*PRODUCT, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def with_changed_labels(task, seed, table):
    files, random = sorted(task.resolve().glob("train/*/*")), np.random.default_rng(seed)
    classes, labels = np.unique([file.parent.name for file in files], return_inverse=True)
    changed = random.choice(len(files), round(CHANGED_SHARE * len(files)), replace=False)
    labels[changed] = (labels[changed] + random.integers(1, len(classes), len(changed))) % len(
        classes
    )
    with table.open("w", newline="") as stream:
        csv.writer(stream).writerows([("path", "label"), *zip(files, classes[labels], strict=True)])
    return [str(file) for file in files], labels, changed


def cleanlabs_ranking(features, labels):
    """Its own advice: out-of-fold logistic regression. The better of its two scores counts."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import scale

    for strength in (1e-3, 1e-2, 1):
        model = LogisticRegression(C=strength, max_iter=300)
        probabilities = cross_val_predict(model, scale(features), labels, method="predict_proba")
        for method in ("self_confidence", "normalized_margin"):
            yield np.argsort(get_label_quality_scores(labels, probabilities, method=method))


def wrong_labels(tasks, rounds):
    import estimators

    columns = ("Changed", "Found", "By cleanlab at its best", "Listed", "Seconds", "Default run")
    heading("Changed labels among that many first suspects", "Task", *columns)
    for task in (tasks / "trashnet", tasks / "eurosat"):
        found, theirs, listed, seconds = [], [], [], []
        with tempfile.TemporaryDirectory() as scratch:
            files = [str(file) for file in sorted(task.resolve().glob("train/*/*"))]
            run = ours(
                task / "train", 0, inspect=lambda r, f=files: {"x": estimators.embeddings(r, f)}
            )
            for seed in range(rounds):
                table = Path(scratch, "labels.csv")
                files, labels, changed = with_changed_labels(task, seed, table)
                began = time.perf_counter()
                text = output_of("audit", table, cache=f"{scratch}/cache-{seed}")
                seconds.append(time.perf_counter() - began)
                rows = csv.DictReader(io.StringIO(text))
                suspects = [files.index(r["path"]) for r in rows if r["finding"] == "wrong_label"]
                found.append(np.isin(suspects[: len(changed)], changed).sum())
                listed.append(len(suspects))
                rankings = cleanlabs_ranking(run.printed["x"], labels)
                theirs.append([np.isin(order[: len(changed)], changed).sum() for order in rankings])
        means = (np.mean(found), np.mean(theirs, 0).max(), np.mean(listed), np.mean(seconds))
        row(task.name, len(changed), *(f"{mean:.1f}" for mean in (*means, run.seconds)))


def unfamiliar(tasks):
    heading("Unfamiliar images, %", "Model", "Its own test images", "Other tasks'", "Of each")
    tested = {task: sorted(task.glob("test/*/*")) for task in tasks}
    means = []
    for task in tasks:

        def shares(folder, own=task):
            by_task = {}
            for other, files in tested.items():
                some = files if other == own else files[:: len(files) // STRANGERS_A_TASK]
                lines = output_of("predict", f"--model_dir={folder}", "--json", *some, cache=folder)
                flags = [json.loads(line)["unfamiliar"] for line in lines.splitlines()]
                by_task[other.name] = 100 * statistics.mean(flags)
            return {"shares": by_task}

        others = ours(task, 0, inspect=shares).printed["shares"]
        own = others.pop(task.name)
        means.append(statistics.mean(others.values()))
        each = ", ".join(f"{name} {share:.0f}" for name, share in others.items())
        row(task.name, f"{own:.1f}", f"{means[-1]:.1f}", each)
    row("Mean", "", f"{statistics.mean(means):.1f}", "")


def patched(photograph, label, random):
    """A chequered or a striped patch at a random place, and its box."""
    image = Image.open(photograph).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    left, top = random.integers(0, SIDE - PATCH, 2).tolist()
    pen = ImageDraw.Draw(image)
    for y, x in np.ndindex(PATCH, PATCH):
        is_lit = (y // 3 + label * (x // 3)) % 2
        pen.point((left + x, top + y), ("red", "blue")[label] if is_lit else "yellow")
    return image, (left, top)


def heat_maps(tasks):
    from estimators.insight.heat_maps import Explainer
    from estimators.run.directory import Run
    from input_fns.pixels.fit import fit

    heading("Heat maps", "Model", "Accuracy %", "Peaks on the patch %", "Ms a map")
    random, photographs = np.random.default_rng(0), sorted(tasks.glob("trashnet/*/*/*"))
    photographs = random.permutation(np.array(photographs))[: PATCHED_IMAGES + EXPLAINED_IMAGES]
    examples = [patched(path, number % 2, random) for number, path in enumerate(photographs)]

    def peaks(folder):
        run = Run.open(folder)
        frame, explainer = run.settings.frame, Explainer(run.settings, run.snapshot(quietly=True))
        images, corners = zip(*examples[PATCHED_IMAGES:], strict=True)
        began = time.perf_counter()
        heat = explainer.heat(
            np.stack([fit(i, frame) for i in images]), [0, 1] * (len(images) // 2)
        )
        each = 1000 * (time.perf_counter() - began) / len(images)
        y, x = np.unravel_index(heat.reshape(len(heat), -1).argmax(1), heat.shape[1:])
        inside = (np.stack([x, y], 1) + 0.5) * SIDE / frame.width - corners
        return {"peaks": 100 * ((inside >= 0) & (inside <= PATCH)).all(1).mean(), "ms": each}

    with tempfile.TemporaryDirectory() as scratch:
        for number, (image, _) in enumerate(examples[:PATCHED_IMAGES]):
            Path(scratch, str(number % 2)).mkdir(exist_ok=True)
            image.save(Path(scratch, str(number % 2), f"{number}.png"))
        for model in ARCHITECTURES:
            length = {"resnet18": 2, "resnet50": 2, "lenet": 20}.get(model, 5)  # in epochs
            figures = ours(
                scratch, 0, f"--model={model}", f"--epochs={length}", inspect=peaks
            ).printed
            row(
                model,
                f"{100 * figures['accuracy']:.0f}",
                f"{figures['peaks']:.0f}",
                f"{figures['ms']:.0f}",
            )

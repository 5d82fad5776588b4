"""Writes an export, runs the written file, and lets it pass only if its answers are the run's."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tensorflow as tf

from estimators import machine
from estimators.console import UserError, aligned, say
from estimators.exporting import formats
from estimators.exporting.formats import Content
from estimators.exporting.freezing import freeze
from estimators.exporting.runner import Model, Network
from estimators.inference.classifier import INPUT, OUTPUT, Classifier
from estimators.run.directory import Snapshot
from estimators.run.settings import Settings
from input_fns.data import Dataset, Part, Split
from tensorflow_setup import silenced

TOLERANCE = 1e-4
IMAGES_TO_CHECK, IMAGES_TO_CALIBRATE, IMAGES_TO_SCORE = 16, 200, 2000
MAX_LOSS = 0.02
FAITHFUL = 0.01  # the mean change of the probability that changes most


@dataclass(frozen=True, eq=False)
class Measured:
    name: str
    path: Path
    milliseconds: float
    merit: float
    probabilities: np.ndarray

    def change_from(self, other: "Measured") -> float:
        return float(abs(self.probabilities - other.probabilities).max(1).mean())

    def cells(self) -> list[str]:
        return [
            self.name,
            f"{self.path.stat().st_size / 1e6:.2f}",
            f"{self.milliseconds:.2f}",
            f"{self.merit:.1%}",
        ]


def content_of(settings: Settings, snapshot: Snapshot) -> Content:
    with Classifier(settings, snapshot, portable=True, on_cpu=True) as classifier:
        return Content(freeze(classifier.session, INPUT, OUTPUT), settings, snapshot.name)


def write_in_floats(
    kind: str, content: Content, snapshot: Snapshot, dataset: Dataset | None, path: Path
) -> None:
    batches = _probes(content.settings.frame.shape)
    if dataset:
        real = _some(dataset.images, IMAGES_TO_CHECK)
        batches.append(real.take(np.arange(len(real))))
    with Classifier(content.settings, snapshot, on_cpu=True) as classifier:  # as `predict` does
        expected = np.concatenate([classifier.run(batch) for batch in batches])
    with _converting():
        formats.WRITERS[kind](content, path)
        answers = np.concatenate(list(map(Model(path).network, batches)))
    if not (gap := float(abs(answers - expected).max())) <= TOLERANCE:
        raise UserError(
            f"The export is off by {gap:.2g}, so it was not written. Try another --format."
        )
    images = (
        f"{len(batches[-1])} of the run's images" if dataset else "noise, for want of its images"
    )
    say(f"Its probabilities are within {gap:.0e} of the checkpoint's, on {images}.")


def quantize(kind: str, content: Content, dataset: Dataset, path: Path) -> None:
    """Replaces the float model at `path`. Some networks bear 8-bit weights, but not 8-bit sums."""
    settings, (scored, where) = content.settings, held_out(dataset)
    train = _some(dataset.part(Part.TRAIN), IMAGES_TO_CALIBRATE)
    ways = {"8-bit weights and sums": train.take(np.arange(len(train))), "8-bit weights": None}
    with _converting():
        tried = [_measure("floats", path, settings, scored)]
    for number, (name, calibration) in enumerate(ways.items()):
        way = replace(content, eight_bit=True, calibration=calibration)
        own = Path(f"{path}-{number}")
        with contextlib.suppress(UserError), _converting():  # a converter may fail at one way
            formats.WRITERS[kind](way, own)
            tried.append(_measure(name, own, settings, scored))
        floats, *smaller = tried
        passing = [one for one in smaller if round(floats.merit - one.merit, 6) <= MAX_LOSS]
        if passing and passing[-1].change_from(floats) <= FAITHFUL:
            break
    header = ["with", "MB", "ms an image, on one core", f"{settings.objective.aim} on {where}"]
    say(aligned([header, *(one.cells() for one in tried)]))
    if not passing:
        cause = f"loses over {100 * MAX_LOSS:.0f} points" if smaller else "cannot be converted"
        raise UserError(
            f"In 8 bits it {cause}, so it was not written. Export it without --quantize, try the "
            "other --format, or train another --model."
        )
    best = min(passing, key=lambda one: one.change_from(floats))
    best.path.replace(path)
    say(f"Writing the one with {best.name}.")


def report_on_views(whole: Settings, snapshot: Snapshot, dataset: Dataset | None) -> None:
    saving = f"Leaving out the views makes it up to {whole.recipe.views} times as fast"
    if not dataset:
        say(f"{saving}. Without the run's images, the cost in accuracy is not known.")
        return
    (scored, where), figures = held_out(dataset), []
    for settings in (whole, replace(whole, recipe=whole.recipe.with_one_view())):
        with Classifier(settings, snapshot, many=True) as classifier:
            figures.append(merit(settings, _answers(classifier.run, scored), scored))
    before, after = figures
    say(f"{saving}. The {whole.objective.aim} on {where} goes from {before:.1%} to {after:.1%}.")


def held_out(dataset: Dataset) -> tuple[Split, str]:
    """A run with folds has trained on every image."""
    part = Part.VAL if Part.VAL in dataset.parts else Part.TRAIN
    images = _some(dataset.part(part), IMAGES_TO_SCORE)
    return images, f"{len(images):,} {'validation' if part == Part.VAL else 'training'} images"


def merit(settings: Settings, probabilities: np.ndarray, images: Split) -> float:
    return settings.objective.merit(probabilities, images.labels)  # it goes by their order alone


def _measure(name: str, path: Path, settings: Settings, images: Split) -> Measured:
    probabilities = _answers(Model(path).network, images)
    latency = machine.milliseconds(Model(path, threads=1).network, images.take(np.arange(1)))
    figure = merit(settings, probabilities, images)
    return Measured(name, path, latency, figure, probabilities)


def _answers(network: Network, images: Split) -> np.ndarray:
    return np.concatenate([network(images.take(rows)) for rows in images.batches(IMAGES_TO_CHECK)])


def _some(images: Split, count: int) -> Split:
    return images.subset(np.arange(0, len(images), -(-len(images) // count)))


def _probes(shape: tuple[int, int, int]) -> list[np.ndarray]:
    """Batches of two sizes, of noise from faint to strong, which keeps a network unsure."""
    noise = np.random.default_rng(0).random((6, *shape))
    images = (noise * np.linspace(30, 255, 6).reshape(-1, 1, 1, 1)).astype(np.uint8)
    return [images[:1], images[1:]]


@contextlib.contextmanager
def _converting() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with silenced(), tf.device("CPU"):
            yield
    except Exception as error:  # each has errors of its own
        cause = machine.cause_of(error)
        raise UserError(f"The export failed, and nothing was changed: {cause}") from error
    finally:
        logging.disable(logging.NOTSET)

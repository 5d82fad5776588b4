"""Loads the data that a run is trained or scored on."""

import contextlib
import importlib
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from estimators.console import UserError, say, say_unreadable
from estimators.machine import load_tensorflow
from estimators.run.directory import Run
from estimators.run.settings import Settings
from input_fns import OWN_IMAGES, SOURCES, DataError, NotThere
from input_fns.data import Dataset, Frame, Split
from input_fns.own import source
from input_fns.own.discover import list_images
from input_fns.own.listing import Listing

CHANCE_MATCHES = 0.005  # the checksums of different images can be equal


class DataChanged(UserError):
    """The data is no longer what a run was set up with."""


def load_standard(name: str, data_dir: str | None) -> Dataset:
    load_tensorflow()  # the CIFAR reader uses it
    dataset: Dataset = importlib.import_module(SOURCES[name]).load(data_dir and Path(data_dir))
    return dataset


def load_own(listing: Listing, frame: Frame) -> Dataset:
    return _with_remarks(source.load(listing, frame), listing)


def load_original(run: Run) -> Dataset:
    """The data that a run was trained on, which must not have changed."""
    settings, data_dir = run.settings, run.settings.data_dir
    if data_dir and not Path(data_dir).exists():
        raise UserError(f"The run's data is not at {data_dir}. Say where it is with --data_dir.")
    if settings.dataset == OWN_IMAGES:
        dataset = load_own(list_images(Path(data_dir or "")), settings.frame)
    else:
        dataset = load_standard(settings.dataset, data_dir)
    if dataset.fingerprint() != settings.fingerprint:
        raise DataChanged(
            f"The data at {data_dir or settings.dataset} is not what this run was trained on: "
            "images, labels or splits differ. To train on it, choose a new --model_dir, and add "
            "--warm_start_from to keep what was learnt. To score it, use evaluate --data_dir."
        )
    return replace(dataset, known=run.known_images())


def load_for_scoring(run: Run, data_dir: str | None) -> tuple[Dataset, Split]:
    """A data set and its test split: the run's own, or the one at `data_dir`."""
    settings = run.settings
    if data_dir is None:
        dataset = load_original(run)
        return dataset, dataset.splits(settings.recipe.validation_share, settings.seed)[2]
    data_dir = os.path.expanduser(data_dir)
    if settings.dataset != OWN_IMAGES:
        # Arrays of another type or size are still images that can be scored.
        with contextlib.suppress(DataError if data_dir.endswith(".npz") else NotThere):
            dataset = load_standard(settings.dataset, data_dir)
            return dataset, dataset.test or dataset.train
    listing = list_images(Path(data_dir))
    gone = settings.data_dir and not Path(settings.data_dir).exists()
    if gone and _is_original(listing, settings):
        return load_for_scoring(Run(run.folder, replace(settings, data_dir=data_dir)), None)
    dataset = source.load_for_scoring(listing, settings.frame, settings.classes)
    trained_on = np.isin(dataset.train.digests, run.known_images())
    if trained_on.mean() > CHANCE_MATCHES:
        say(
            f"The model was trained on {trained_on.sum():,} of these {len(trained_on):,} images, "
            "so it will do worse on new ones."
        )
    return _with_remarks(dataset, listing), dataset.train


def _is_original(listing: Listing, settings: Settings) -> bool:
    """Whether this is the run's own data, which has only moved."""
    with contextlib.suppress(DataError):  # a folder of one class can be scored, but not trained on
        return (
            source.load(replace(listing, notes=[]), settings.frame).fingerprint()
            == settings.fingerprint
        )
    return False


def _with_remarks(dataset: Dataset, listing: Listing) -> Dataset:
    for note in listing.notes:
        say(note)
    say_unreadable(dataset.unreadable)
    return dataset

"""A run's data: loading it, and holding it against the run's record."""

import contextlib
import functools
import importlib
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from estimators.console import UserError, command_line, say
from estimators.run.directory import Run
from estimators.run.settings import Settings
from input_fns import OWN_IMAGES, SOURCES, DataError, NotThere, own
from input_fns.cache.folder import cache_dir
from input_fns.data import Dataset, Part
from input_fns.labels import is_known
from input_fns.layouts.discover import list_everything
from input_fns.layouts.listing import Listing, parts_of
from input_fns.splits.honest import scorable, without_seen_tests
from input_fns.splits.kinship import find_kinship
from input_fns.splits.match import Match, match
from input_fns.splits.record import Record

MAX_NAMED, MAX_IMAGES_AT_HAND = 20, 100_000


class DataChanged(UserError):
    """The data is no longer what a run was set up with."""


@dataclass(frozen=True, eq=False)
class Recorded:
    """A run's record, and what is left of it."""

    record: Record
    now: Match

    def is_mostly_there(self) -> bool:
        return 2 * len(self.now.dataset.images) > len(self.record)

    @property
    def given_for_training(self) -> int:
        """How many images there were before any split was cut from them."""
        return int(np.sum(self.now.given_parts == Part.TRAIN))

    def can_train(self) -> bool:
        return all(
            difference.part in (Part.TEST, Part.UNUSED) for difference in self.now.differences
        )


def load_standard(name: str, data_dir: str | None) -> Dataset:
    dataset: Dataset = importlib.import_module(SOURCES[name]).load(data_dir and Path(data_dir))
    return dataset


def with_remarks(dataset: Dataset, listing: Listing) -> Dataset:
    for note in listing.notes:
        dataset = _noted(dataset, note)
    if problems := [str(problem) for problem in dataset.unreadable]:
        dataset = _noted(dataset, f"Leaving out {len(problems):,} unreadable file(s).", problems)
    return dataset


def find_recorded(run: Run) -> Recorded:
    """The images that the run recorded, as they are now. It says what has changed."""
    settings, place = run.settings, run.settings.data_dir
    if place and not Path(place).exists():
        raise UserError(f"The run's data is not at {place}. Say where it is with --data_dir.")
    load = functools.cache(lambda: _load(settings))
    record = run.record(load)
    now = match(record, load())
    dataset, changes = now.dataset, [difference.text for difference in now.differences]
    if changes:
        unnamed = [f"and {len(changes) - MAX_NAMED:,} more"] if len(changes) > MAX_NAMED else []
        lines = [f"{len(changes):,} of the run's images differ:", *changes[:MAX_NAMED], *unnamed]
        dataset = _noted(dataset, "\n  ".join(lines))
    if not Recorded(record, now).is_mostly_there():
        raise DataChanged(
            f"The data at {place or settings.dataset} is not what this run was trained on. To "
            f"score it, use evaluate --data_dir. To train on it:\n  {fresh_command(run)}"
        )
    if now.added:
        dataset = _noted(dataset, f"{now.added:,} image(s) are new, and the run leaves them out.")
    recorded = Recorded(record, replace(now, dataset=dataset))
    if now.added or not recorded.can_train():
        say(f"To train on the data as it is now:\n  {fresh_command(run)}")
    return recorded


def recorded_if_at_hand(run: Run) -> Dataset | None:
    """Without a download, a long wait or a word."""
    settings = run.settings
    is_here = (
        settings.data_dir or settings.dataset == "mnist" or cache_dir(settings.dataset).exists()
    )
    if is_here and settings.train_examples <= MAX_IMAGES_AT_HAND:
        with (
            contextlib.suppress(UserError, DataError, OSError),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            return find_recorded(run).now.dataset
    return None


def fresh_command(run: Run) -> str:
    """The command that began the run, in a directory that is free."""
    flags = dict(run.settings.flags)
    if run.settings.data_dir:
        flags["data_dir"] = run.settings.data_dir
    folder = run.folder if run.folder.name not in ("", "..") else run.folder.resolve()
    number = 2
    while Path(f"{folder}-{number}").exists():
        number += 1
    return command_line(**flags, model_dir=f"{folder}-{number}")


def load_for_scoring(run: Run, data_dir: str | None) -> Dataset:
    """A data set whose test part is to be scored: the run's own, or the one at `data_dir`."""
    settings = run.settings
    if data_dir is None:
        return find_recorded(run).now.dataset
    data_dir = os.path.abspath(os.path.expanduser(data_dir))
    if settings.dataset != OWN_IMAGES:
        # Arrays of another type or size are still images that can be scored.
        with contextlib.suppress(DataError if data_dir.endswith(".npz") else NotThere):
            return without_seen_tests(load_standard(settings.dataset, data_dir), run.seen())
    try:
        listing = list_everything(Path(data_dir), settings.hints)
    except DataError:  # other images need not have the run's columns
        listing = list_everything(
            Path(data_dir), replace(settings.hints, group_by="", label_column="")
        )
    dataset = own.load_as(listing, settings.frame, settings.classes)
    if _is_its_own(run, dataset, data_dir):
        return load_for_scoring(Run(run.folder, replace(settings, data_dir=data_dir)), None)

    dataset = _to_be_scored(with_remarks(dataset, listing), listing)
    kinship = find_kinship(dataset, run.seen())
    dataset, notes = scorable(dataset, kinship)
    for note in notes:
        dataset = _noted(dataset, note)
    return dataset


def _noted(dataset: Dataset, note: str, details: Sequence[str] = ()) -> Dataset:
    say("\n  ".join([note, *details]))
    return replace(dataset, notes=(*dataset.notes, note))


def _load(settings: Settings) -> Dataset:
    if settings.dataset != OWN_IMAGES:
        return load_standard(settings.dataset, settings.data_dir)
    listing = list_everything(Path(settings.data_dir or ""), settings.hints)
    return with_remarks(own.load_as(listing, settings.frame, settings.classes), listing)


def _is_its_own(run: Run, dataset: Dataset, data_dir: str) -> bool:
    """Whether this is the run's own data: moved, or in its place with nothing new to score."""
    place = run.settings.data_dir
    if run.settings.dataset != OWN_IMAGES or not place:
        return False
    if Path(place).exists() and place != data_dir:
        return False
    with contextlib.suppress(UserError, DataError):
        record = run.record(lambda: dataset)
        now = match(record, dataset)
        return Recorded(record, now).is_mostly_there() and (place != data_dir or not now.added)
    return False


def _to_be_scored(dataset: Dataset, listing: Listing) -> Dataset:
    """The `test` split, or else `val`, or else everything."""
    if dataset.aside is not None:
        dataset = dataset.subset(np.flatnonzero(~dataset.aside[dataset.images.rows]))
    known = is_known(dataset.images.labels)
    if known[dataset.parts == Part.TEST].any():
        dataset = dataset.subset(np.flatnonzero(dataset.parts == Part.TEST))
    else:
        dataset = dataset.subset(
            np.flatnonzero(dataset.parts == dataset.parts.min(initial=Part.TEST))
        )
        dataset = replace(dataset, parts=np.full_like(dataset.parts, Part.TEST), test_name="all")
    if not dataset.images:
        raise DataError(f"Found no readable images in {listing.place}.")
    strangers = dataset.images.rows[~is_known(dataset.images.labels)]
    names = {name for row in strangers for name in parts_of(listing.labels[row])}
    if unknown := sorted(names.difference(dataset.classes)):
        classes = [*dataset.classes[:20], "..."] if len(dataset.classes) > 20 else dataset.classes
        raise DataError(
            f"{listing.place} has classes that the model does not know: {', '.join(unknown[:10])}. "
            f"It knows {', '.join(classes)}."
        )
    return dataset

"""A new run's data. It is cut once, and every candidate gets the same splits in its own frame."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from estimators.console import say
from estimators.run.data import load_standard, with_remarks
from estimators.run.directory import Run
from flags import READING_FLAGS, Options, UsageError
from input_fns import OWN_IMAGES, own
from input_fns.data import Dataset, Part
from input_fns.layouts.discover import list_images
from input_fns.layouts.listing import Hints
from input_fns.pixels.frame import Frame
from input_fns.pixels.survey import Survey, survey
from input_fns.splits.cut import NO_FOLD, assign_folds, cut
from input_fns.splits.honest import describe_groups, honest_cut, without_seen_tests
from input_fns.splits.kinship import Kinship, find_kinship
from input_fns.splits.record import Record
from input_fns.splits.seen import Seen


def hints_of(options: Options) -> Hints:
    group_by, label_column = options.get("group_by", ""), options.get("label_column", "")
    return Hints(group_by, label_column, options.get("multi_label"))


class NewData:
    def __init__(self, options: Options, parent: Run | None) -> None:
        self._options, self._parent = options, parent
        self._name, self._seed = options.get("dataset", "mnist"), options.get("seed", 0)
        self._seen = parent.seen() if parent else Seen()
        self._first_cut: Dataset | None = None
        self._kinship: Kinship | None = None
        self.survey: Survey | None = None
        self.given_for_training = 0
        self.notes: list[str] = []  # on the cut, which stay true for as long as the run exists

        if self._name != OWN_IMAGES:
            if names := [name for name in ("image_size", *READING_FLAGS) if name in options]:
                raise UsageError(f"--{names[0]} is for your own images, and not for {self._name}.")
        elif not options.get("data_dir"):
            raise UsageError("--dataset=images needs --data_dir: a folder, a table or an archive.")
        else:
            self._listing = list_images(Path(options["data_dir"]), hints_of(options))
            say(self._listing.description())
            self.survey = survey(self._listing)

    def has_classes(self, classes: Iterable[str]) -> bool:
        return self._listing.class_names() >= set(classes)

    def load(self, frame: Frame | None, adapt: bool) -> Dataset:
        """A standard set has a frame of its own."""
        if self._first_cut and (not self.survey or self._first_cut.frame == frame):
            return self._first_cut
        if not self.survey or not frame:
            dataset = load_standard(self._name, self._options.get("data_dir"))
        elif self._first_cut:
            return own.resized(self._first_cut, self._listing, frame)
        else:
            dataset = with_remarks(own.load(self._listing, frame, adapt=adapt), self._listing)
            channels, scales = dataset.frame.channels, dataset.frame.scales
            self.survey = replace(
                self.survey, frame=replace(self.survey.frame, channels=channels, scales=scales)
            )
        if "folds" in self._options:  # every image will be scored, and trained on
            dataset = replace(dataset, parts=np.full_like(dataset.parts, Part.TRAIN))
        self.given_for_training = int(np.sum(dataset.parts == Part.TRAIN))
        return dataset

    def cut(self, dataset: Dataset, validation_share: float) -> tuple[Dataset, Record]:
        if not self._first_cut and self.survey:
            self._kinship = find_kinship(dataset, self._seen_at_this_size(dataset))
            dataset, notes = honest_cut(dataset, self._kinship, validation_share, self._seed)
            self.notes += notes
            for line in filter(None, [describe_groups(dataset), *notes]):
                say(line)
        elif not self._first_cut:
            dataset = cut(dataset, validation_share, self._seed, self._seen.among(dataset))
            dataset = without_seen_tests(dataset, self._seen)
        dataset = replace(dataset, entries=np.arange(len(dataset.parts)))
        self._first_cut = self._first_cut or dataset
        return dataset, self._record(dataset)

    def in_folds(self, dataset: Dataset, count: int) -> tuple[Dataset, Record]:
        """All for training, and each in a fold unless the weights have seen it."""
        used = dataset.parts != Part.UNUSED
        parts, groups = np.where(used, Part.TRAIN, Part.UNUSED), dataset.images.groups
        seen = self._kinship.seen if self._kinship else self._seen.among(dataset)
        scored = np.flatnonzero(used & ~np.isin(groups, groups[seen]))
        folds = np.full(len(parts), NO_FOLD)
        folds[scored] = assign_folds(dataset.images.subset(scored), count, self._seed)
        dataset = replace(dataset, parts=parts, test_name="out-of-fold")
        return dataset, replace(self._record(dataset), folds=folds)

    def _record(self, dataset: Dataset) -> Record:
        trained = dataset.subset(np.flatnonzero(dataset.parts == Part.TRAIN))
        thumbnails = self._kinship.thumbnails if self._kinship else None
        return Record.of(dataset, self._seen.after_training_on(trained, thumbnails))

    def _seen_at_this_size(self, dataset: Dataset) -> Seen:
        """A parent with no hashes of files knows its images only by their pixels, in its frame."""
        frame = self._parent.settings.frame if self._parent else dataset.frame
        if frame != dataset.frame and not self._seen.contents.size and dataset.contents is not None:
            known = self._seen.among(own.resized(dataset, self._listing, frame))
            self._seen = replace(self._seen, contents=dataset.contents[dataset.images.rows[known]])
        return self._seen

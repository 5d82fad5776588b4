"""The images that some weights have trained on, in a form that outlasts the files."""

from dataclasses import dataclass, field

import numpy as np

from input_fns.data import Dataset
from input_fns.labels import texts_of
from input_fns.splits.alignment import SIDE

MAX_THUMBNAILS = 250_000  # of a larger set, only the same files and pixels are recognised


@dataclass(frozen=True, eq=False)
class Seen:
    digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint32))  # at one size
    contents: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # at any size
    # For near copies, which are looked for within a class.
    thumbnails: np.ndarray = field(default_factory=lambda: np.zeros((0, SIDE, SIDE), np.uint8))
    thumbnail_classes: np.ndarray = field(default_factory=lambda: np.zeros(0, str))

    def among(self, dataset: Dataset) -> np.ndarray:
        """Marks those of the data set's images that are the same file, or the same pixels."""
        seen = np.isin(dataset.images.digests, self.digests)
        if dataset.contents is not None:
            seen |= np.isin(dataset.contents[dataset.images.rows], self.contents)
        return seen

    def after_training_on(self, trained: Dataset, thumbnails: np.ndarray | None) -> "Seen":
        images = trained.images
        digests, contents = np.union1d(self.digests, images.digests), self.contents
        if trained.contents is not None:
            contents = np.union1d(contents, trained.contents[images.rows])
        new = ~self.among(trained)
        if thumbnails is None or len(self.thumbnails) + new.sum() > MAX_THUMBNAILS:
            return Seen(digests, contents, self.thumbnails, self.thumbnail_classes)
        classes = texts_of(images.labels[new], trained.classes).astype(str)
        return Seen(
            digests,
            contents,
            np.concatenate([self.thumbnails, thumbnails[images.rows[new]]]),
            np.concatenate([self.thumbnail_classes, classes]),
        )

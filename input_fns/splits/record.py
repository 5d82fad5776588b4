"""A run's own account of its data: which image is in which split, under which label."""

import io
import os
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from input_fns import DataError
from input_fns.data import Dataset
from input_fns.layouts.arrays.npz import read_npz
from input_fns.splits.seen import Seen


@dataclass(frozen=True, eq=False)
class Record:
    """One entry an image, in the order from which batches are drawn."""

    parts: np.ndarray
    labels: np.ndarray
    digests: np.ndarray
    groups: np.ndarray
    folds: np.ndarray  # empty unless the run is scored by cross-validation
    paths: list[str]  # from the data's folder, with "/"; empty where there are no files
    contents: np.ndarray  # empty for a standard set
    test_name: str
    seen: Seen  # what the run and its ancestors train on

    @classmethod
    def of(cls, dataset: Dataset, seen: Seen) -> "Record":
        images, nothing = dataset.images, np.zeros(0, np.uint64)
        return cls(
            parts=dataset.parts,
            labels=images.labels,
            digests=images.digests,
            groups=images.groups,
            folds=np.zeros(0, np.int64),
            paths=relative_paths(dataset),
            contents=nothing if dataset.contents is None else dataset.contents[images.rows],
            test_name=dataset.test_name,
            seen=seen,
        )

    def __len__(self) -> int:
        return len(self.parts)

    def to_bytes(self) -> bytes:
        stream, several = io.BytesIO(), self.labels.ndim == 2
        np.savez(
            stream,
            parts=self.parts.astype(np.uint8),
            labels=self.labels if several else self.labels.astype(np.uint16),
            digests=self.digests,
            groups=self.groups,
            folds=self.folds.astype(np.int8),
            paths=np.frombuffer(os.fsencode("\0".join(self.paths)), np.uint8),
            contents=self.contents,
            test_name=self.test_name,
            **{f"seen_{name}": values for name, values in vars(self.seen).items()},
        )
        return stream.getvalue()

    @classmethod
    def load(cls, path: Path) -> "Record":
        try:
            arrays = read_npz(path)  # which checks each array's CRC
            names, labels = os.fsdecode(arrays["paths"].tobytes()), arrays["labels"]
            return cls(
                parts=arrays["parts"].astype(np.int64),
                labels=labels if labels.ndim == 2 else labels.astype(np.int64),
                digests=arrays["digests"],
                groups=arrays["groups"],
                folds=arrays["folds"].astype(np.int64),
                paths=names.split("\0") if names else [],
                contents=arrays["contents"],
                test_name=str(arrays["test_name"]),
                seen=Seen(*(arrays[f"seen_{field.name}"] for field in fields(Seen))),
            )
        except (DataError, KeyError) as error:
            raise DataError(
                f"{path}, which lists the run's images, is missing or damaged. Restore it. "
                "predict, export and serve work without it."
            ) from error


def relative_paths(dataset: Dataset) -> list[str]:
    if not (files := dataset.files):
        return []
    return [files.relative_path(row) for row in dataset.images.rows.tolist()]

"""Several arrays of images as one, without copying them, as they may be mapped from disk."""

from collections.abc import Sequence

import numpy as np


class Stack:
    """A `Store` over arrays of [n, height, width, channels]."""

    def __init__(self, parts: list[np.ndarray], rows: np.ndarray | None = None) -> None:
        self._parts, self._ends = parts, np.cumsum([len(part) for part in parts])
        self._rows = np.arange(self._ends[-1]) if rows is None else rows
        self._stored = np.result_type(*parts).newbyteorder("=")
        self.dtype = np.dtype(np.uint8) if self._stored == np.bool_ else self._stored
        self.shape = (len(self._rows), *parts[0].shape[1:])

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        rows = self._rows[positions]
        part_of = np.searchsorted(self._ends, rows, side="right")
        images = np.empty((len(rows), *self.shape[1:]), self._stored)
        for number in np.unique(part_of):
            part, inside = self._parts[number], part_of == number
            images[inside] = part[rows[inside] - (self._ends[number] - len(part))]
        return images * np.uint8(255) if self._stored == np.bool_ else images

    def subset(self, positions: Sequence[int]) -> "Stack":
        return Stack(self._parts, self._rows[list(positions)])

"""How long a run has taken to train, over all its starts. No result depends on it."""

import contextlib
import time
from pathlib import Path

from estimators.run.files import write_atomically

FILE = "seconds.txt"


class Clock:
    def __init__(self, folder: Path, began: float | None) -> None:
        self._folder = folder
        self._zero = (began or time.monotonic()) - (seconds_spent(folder) or 0)

    def save(self) -> None:
        write_atomically(self._folder / FILE, f"{time.monotonic() - self._zero:.1f}\n")


def seconds_spent(folder: Path) -> float | None:
    with contextlib.suppress(OSError, ValueError):
        return float((folder / FILE).read_bytes())
    return None

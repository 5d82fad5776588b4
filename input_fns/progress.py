"""Shows how far a long pass over the images has come."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

SECONDS_BEFORE_A_LINE, SECONDS_BETWEEN_LINES = 2, 10


@contextlib.contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts images. A terminal gets a bar, and a log an occasional line."""
    done, next_line = 0, time.monotonic() + SECONDS_BEFORE_A_LINE
    first: tuple[float, int] | None = None  # the pace is taken from here, after any start-up

    def advance(count: int) -> None:
        nonlocal done, next_line, first
        done, now = done + count, time.monotonic()
        first = first or (now, done)
        bar.update(count)
        if bar.disable and now > next_line and first[1] < done < total:
            next_line = now + SECONDS_BETWEEN_LINES
            left = tqdm.format_interval((now - first[0]) / (done - first[1]) * (total - done))
            with contextlib.suppress(OSError):
                print(f"{title}: {done:,}/{total:,} images, {left} left", file=sys.stderr)

    with tqdm(
        desc=title, total=total or None, unit=" images", disable=None, leave=False, delay=1
    ) as bar:
        yield advance

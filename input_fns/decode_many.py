"""Decodes many files on every core, in order, holding only a few chunks at a time."""

import collections
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor

import loky  # unlike multiprocessing, safe beside TensorFlow and in unguarded scripts
import numpy as np

from input_fns import DataError
from input_fns.data import Frame
from input_fns.decode import Unreadable, decode

MIN_FILES_FOR_PROCESSES = 200
BYTES_AHEAD = 2**27
Chunk = tuple[np.ndarray, dict[int, Unreadable]]  # images, and failures by position among them


def decode_many(paths: Sequence[str], frame: Frame) -> Iterator[Chunk]:
    """Starts decoding at once. An unreadable file leaves a black image in its place."""
    image_bytes = int(np.prod(frame.shape))
    size = int(np.clip(2**21 // image_bytes, 1, 500))
    chunks = [paths[start : start + size] for start in range(0, len(paths), size)]
    if len(paths) < MIN_FILES_FOR_PROCESSES:
        return (_decode_chunk(chunk, frame) for chunk in chunks)

    workers = min(loky.cpu_count(), len(chunks))
    pool = loky.ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),))
    ahead = max(2 * workers, BYTES_AHEAD // (size * image_bytes))
    pending = collections.deque(pool.submit(_decode_chunk, c, frame) for c in chunks[:ahead])

    def results() -> Iterator[Chunk]:
        try:
            for chunk in chunks[ahead:]:
                pending.append(pool.submit(_decode_chunk, chunk, frame))
                yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenExecutor as error:
            raise DataError(
                "A decoding process was killed, most likely for lack of memory. Close other "
                "programs, or shrink the largest images."
            ) from error
        finally:
            pool.shutdown(kill_workers=bool(pending))

    return results()


def _decode_chunk(paths: Sequence[str], frame: Frame) -> Chunk:
    images, failures = np.zeros((len(paths), *frame.shape), np.uint8), {}
    for position, path in enumerate(paths):
        try:
            images[position] = decode(path, frame)
        except Unreadable as error:
            failures[position] = error
    return images, failures


def _follow(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends this worker if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()

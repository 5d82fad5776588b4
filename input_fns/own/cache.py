"""Decodes files once, into a cache that is read from disk a batch at a time."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import filelock
import numpy as np
from tqdm import tqdm

from input_fns import DataError
from input_fns.data import Frame, digest
from input_fns.decode import TooLarge
from input_fns.decode_many import decode_many
from input_fns.download import cache_dir

DECODER_VERSION = 1  # raise it when `decode` starts to give other pixels


class DiskStore:
    """Images in a raw file. Unlike a memory map, it adds nothing to the process's memory."""

    def __init__(self, path: Path, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._file = path.open("rb", buffering=0)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        size, descriptor = math.prod(self.shape[1:]), self._file.fileno()
        content = bytearray().join(os.pread(descriptor, size, row * size) for row in rows.tolist())
        return np.frombuffer(content, np.uint8).reshape(len(rows), *self.shape[1:])

    def __del__(self) -> None:
        self._file.close()


def decoded(
    place: Path, paths: Sequence[str], frame: Frame
) -> tuple[DiskStore, np.ndarray, dict[int, str]]:
    """The images, their checksums, and why some could not be read, by row."""
    name = hashlib.sha256(os.fsencode(f"{place} {frame}")).hexdigest()[:16]
    pixels = cache_dir("images") / f"{name}.pixels"
    index_file = pixels.with_suffix(".json")
    shape, state = (len(paths), *frame.shape), _state(paths)
    with filelock.FileLock(pixels.with_suffix(".lock")):
        try:
            index = json.loads(index_file.read_bytes())
            fresh = index["state"] == state and pixels.stat().st_size == math.prod(shape)
        except (OSError, ValueError):
            fresh = False
        if not fresh:
            index_file.unlink(missing_ok=True)
            pixels.unlink(missing_ok=True)  # a run that has it open keeps its own copy
            digests, failures = _decode_into(pixels, paths, frame)
            index = {"state": state, "digests": digests, "failures": failures}
            index_file.write_text(json.dumps(index))
        store = DiskStore(pixels, shape)
    failures = {int(row): reason for row, reason in index["failures"].items()}
    return store, np.array(index["digests"], np.uint32), failures


def _state(paths: Sequence[str]) -> str:
    state = hashlib.sha256(str(DECODER_VERSION).encode())
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:  # a broken link, which decoding reports
            status = os.lstat(path)
        stamp = f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\0"
        state.update(os.fsencode(stamp))
    return state.hexdigest()


def _decode_into(
    target: Path, paths: Sequence[str], frame: Frame
) -> tuple[list[int], dict[int, str]]:
    needed = len(paths) * math.prod(frame.shape)
    if needed > shutil.disk_usage(target.parent).free:
        raise DataError(
            f"The decoded images need {needed / 1e9:.1f} GB in {target.parent}, which has less. "
            "Lower --image_size, or set XDG_CACHE_HOME to a larger disk."
        )
    digests: list[int] = []
    failures = {}
    bar = tqdm(desc="Decoding", total=len(paths), unit=" images", disable=None, leave=False)
    with target.open("wb") as stream, bar:
        for images, errors in decode_many(paths, frame):
            for position, error in errors.items():
                row = len(digests) + position
                if isinstance(error, TooLarge):
                    raise DataError(f"Cannot use {paths[row]}: {error}. Shrink or remove it.")
                failures[row] = str(error)
            stream.write(images.data)
            digests += digest(images).tolist()
            bar.update(len(images))
        stream.flush()
        os.fsync(stream.fileno())  # before the index vouches for it
    return digests, failures

"""Decodes files once, into a cache that is read from disk a batch at a time."""

import contextlib
import hashlib
import json
import math
import os
import shutil
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import filelock
import numpy as np
from tqdm import tqdm

from input_fns import DataError
from input_fns.data import Frame, checksum
from input_fns.decode import Unreadable, refuse_unless_damaged
from input_fns.decode_many import decode_many
from input_fns.download import cache_dir

DECODER_VERSION = 3  # raise it when `decode` starts to give other pixels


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


@dataclass
class _Index:
    """What the cache knows of each of its rows."""

    stamps: list[int] = field(default_factory=list)
    digests: list[int] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)


def decoded(
    place: Path, paths: Sequence[str], frame: Frame
) -> tuple[DiskStore, np.ndarray, dict[int, str]]:
    """The images, their checksums, and why some could not be read, by row."""
    name = hashlib.sha256(os.fsencode(f"{place} {frame}")).hexdigest()[:16]
    pixels = cache_dir("images") / f"{name}.pixels"
    stamps = [_stamp(path) for path in paths]
    with filelock.FileLock(pixels.with_suffix(".lock")):
        index = _read_index(pixels, frame)
        if index.stamps != stamps:
            index = _rebuild(pixels, index, paths, stamps, frame)
        store = DiskStore(pixels, (len(paths), *frame.shape))
    return store, np.array(index.digests, np.uint32), index.failures


def _stamp(path: str) -> int:
    """A number that changes whenever the file may have."""
    try:
        status = os.stat(path)
    except OSError:  # a broken link, which decoding reports
        status = os.lstat(path)
    state = f"{DECODER_VERSION} {path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return int.from_bytes(hashlib.blake2b(os.fsencode(state), digest_size=8).digest(), "little")


def _read_index(pixels: Path, frame: Frame) -> _Index:
    """Empty unless the index and its pixels are both whole."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        index = _Index(**json.loads(pixels.with_suffix(".json").read_bytes()))
        index.failures = {int(row): reason for row, reason in index.failures.items()}
        if pixels.stat().st_size == len(index.stamps) * math.prod(frame.shape):
            return index
    return _Index()


def _rebuild(
    pixels: Path, old: _Index, paths: Sequence[str], stamps: list[int], frame: Frame
) -> _Index:
    """Copies the rows of unchanged files, and decodes the rest. The old cache stays till then."""
    index, size = _Index(stamps), math.prod(frame.shape)
    partial, index_file = pixels.with_suffix(".partial"), pixels.with_suffix(".json")
    partial.unlink(missing_ok=True)
    if len(paths) * size > shutil.disk_usage(pixels.parent).free:  # no room for both
        pixels.unlink(missing_ok=True)
        old = _Index()
    _require_room(pixels.parent, len(paths) * size)

    old_rows = {stamp: row for row, stamp in enumerate(old.stamps) if row not in old.failures}
    changed = [path for path, stamp in zip(paths, stamps, strict=True) if stamp not in old_rows]
    with (
        pixels.open("a+b") as source,
        partial.open("wb", buffering=2**20) as target,
        contextlib.closing(_decode_each(changed, frame)) as fresh,
    ):
        for row, stamp in enumerate(stamps):
            if stamp in old_rows:
                image = os.pread(source.fileno(), size, old_rows[stamp] * size)
            else:
                image, failure = next(fresh)
                if failure:
                    refuse_unless_damaged(paths[row], failure)
                    index.failures[row] = str(failure)
            target.write(image)
            index.digests.append(checksum(image))
        target.flush()
        os.fsync(target.fileno())  # before the index vouches for it
    index_file.unlink(missing_ok=True)
    partial.replace(pixels)  # a run that has the old one open keeps it
    index_file.write_text(json.dumps(vars(index)))
    return index


def _decode_each(
    paths: Sequence[str], frame: Frame
) -> Generator[tuple[bytes, Unreadable | None], None, None]:
    with tqdm(desc="Decoding", total=len(paths), unit=" images", disable=None, leave=False) as bar:
        for images, failures in decode_many(paths, frame):
            bar.update(len(images))
            yield from ((image.tobytes(), failures.get(n)) for n, image in enumerate(images))


def _require_room(folder: Path, needed: int) -> None:
    if needed > shutil.disk_usage(folder).free:
        raise DataError(
            f"The decoded images need {needed / 1e9:.1f} GB in {folder}, which has less. "
            "Lower --image_size, or set XDG_CACHE_HOME to a larger disk."
        )

"""Where the cache is, and how it is kept within its size."""

import contextlib
import errno
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

from input_fns import DataError

LIMIT_VARIABLE, DEFAULT_GIGABYTES = "ESTIMATORS_CACHE_GB", 20.0
DERIVED = ("images", "features", "unpacked", "planning")  # downloads are never dropped
SPARE_BYTES = 2**26
SECONDS_IN_USE = 60  # an entry this fresh belongs to a run that is starting now
_in_use: set[Path] = set()  # by this process


def cache_dir(name: str) -> Path:
    """It may not exist yet."""
    home = os.environ.get("XDG_CACHE_HOME")  # which platformdirs heeds only on some systems
    root = Path(home, "estimators") if home else platformdirs.user_cache_path("estimators")
    return root / name


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Makes a folder of the cache, and explains a failure to write there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        refusals = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)
        if error.errno not in (*refusals, errno.ENOTDIR, errno.EEXIST, errno.EFBIG):
            raise
        raise DataError(
            f"Cannot write to the cache in {folder}: {error.strerror}. Set XDG_CACHE_HOME to a "
            "folder that has room and can be written to."
        ) from error


def stamp_of(path: Path) -> str:
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


def made_once(name: str, identity: str, size: int, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache that `fill` has written, now or earlier. It is whole or absent."""
    key = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
    folder = cache_dir("unpacked") / f"{name[:60]}.{key}"
    if not folder.exists():
        with writing_to(folder.parent):
            make_room(folder.parent, size)
            with tempfile.TemporaryDirectory(".partial", dir=folder.parent) as staging:
                (files := Path(staging, "files")).mkdir()
                fill(files)
                if hasattr(os, "sync"):  # one call, where there may be a million files
                    os.sync()
                if not folder.exists():  # another process may have been quicker
                    files.rename(folder)
    mark_used(folder)
    return folder


def mark_used(entry: Path) -> None:
    _in_use.add(entry)
    with contextlib.suppress(OSError):  # a read-only cache drops nothing
        os.utime(entry)


def make_room(folder: Path, needed: int) -> None:
    """Drops the entries that were used least recently, until `needed` more bytes fit."""
    entries = sorted(_entries())
    over_limit = sum(size for _, size, _ in entries) + needed - _limit()
    lacking = needed + SPARE_BYTES - shutil.disk_usage(folder).free
    excess = max(over_limit, lacking)
    for used, size, entry in entries:
        if excess > 0 and entry not in _in_use and abs(time.time() - used) > SECONDS_IN_USE:
            shutil.rmtree(entry, ignore_errors=True)  # a run that has it open keeps it
            with contextlib.suppress(OSError):
                entry.unlink()
            excess -= size
    if needed > (free := shutil.disk_usage(folder).free):
        raise DataError(
            f"The cache needs {_in_words(needed)} in {folder}, which has {_in_words(free)} free. "
            "Make room, lower --image_size, or set XDG_CACHE_HOME to a larger disk."
        )


def _entries() -> Iterator[tuple[float, int, Path]]:
    """When each was last used, its size, and its path."""
    for name in DERIVED:
        for entry in cache_dir(name).glob("*"):
            with contextlib.suppress(OSError):  # another process has just dropped it
                size = sum(path.stat().st_size for path in [entry, *entry.rglob("*")])
                yield entry.stat().st_mtime, size, entry


def _limit() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_GIGABYTES
    try:
        return float(text) * 1e9
    except ValueError as error:
        raise DataError(f"{LIMIT_VARIABLE} must be a number of gigabytes, not '{text}'.") from error


def _in_words(size: int) -> str:
    for unit, name in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size} bytes"

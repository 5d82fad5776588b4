"""File operations that a crash cannot leave half done."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from estimators.console import UserError

LOCK = ".lock"
PARTIAL = ".partial"


def write_atomically(path: Path, content: str | bytes) -> None:
    partial = path.with_name(f".{path.name}{PARTIAL}")
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    partial.write_bytes(content)
    publish(partial, path)


def publish(finished: Path, target: Path) -> None:
    """Renames a file or folder into place, so that even a power cut leaves it whole or absent."""
    for path in [*(finished.rglob("*") if finished.is_dir() else []), finished]:
        _sync(path)
    finished.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Holds the folder for one writer. The system releases it however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout as error:
        raise UserError(
            f"Another process is already training in {folder}. "
            "Wait for it, or choose another --model_dir."
        ) from error
    try:
        yield
    finally:
        lock.release()


def require_unused(folder: Path, kind: str) -> None:
    """Refuses a folder that has anything in it but the traces of a start that was cut short."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. --model_dir must be a directory.")
    names = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
    if found := [n for n in names if n not in (LOCK, ".DS_Store") and not n.endswith(PARTIAL)]:
        raise UserError(
            f"{folder} is not a {kind}'s directory, and holds other files "
            f"({', '.join(found[:3])}). Choose a new or empty --model_dir."
        )


@contextlib.contextmanager
def plain_path(folder: Path) -> Iterator[Path]:
    """A name for the folder that TensorFlow will not take for a pattern or a URL."""
    folder = folder.resolve()
    if re.fullmatch(r"[\w./ -]+", str(folder)):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="estimators-") as scratch:
        alias = Path(scratch, "run")
        alias.symlink_to(folder)
        yield alias

"""Unpacks a .zip or a .tar into the cache, once."""

import lzma
import posixpath
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from input_fns import DataError
from input_fns.cache.folder import made_once, stamp_of
from input_fns.layouts.text import decode_text
from input_fns.progress import progress

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
MAX_FILES = 5_000_000
# Images hardly shrink, so an archive that grows further than this is something else.
MAX_GROWTH, ALWAYS_ALLOWED_BYTES, MAX_BYTES = 100, 2**30, 200 * 2**30
UTF_8_FLAG = 0x800
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, KeyError)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVES)


def unpack(archive: Path, only: re.Pattern[str] | None = None) -> Path:
    """Given `only`, it takes the files of such names, and drops their folders."""
    identity, size = f"{stamp_of(archive)} {only}", archive.stat().st_size
    return made_once(archive.name, identity, size, partial(_extract, archive, only))


def _extract(archive: Path, only: re.Pattern[str] | None, folder: Path) -> None:
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:  # its list is checked before a byte is written
                members = list(_checked(_zip_members(zipped, archive), archive, only))
                _write(iter(members), len(members), folder)
        else:
            with tarfile.open(archive) as tarred:
                _write(_checked(_tar_members(tarred, archive), archive, only), 0, folder)
    except DAMAGE as error:
        raise DataError(f"{archive} is cut short or damaged. Get it again.") from error
    except (RuntimeError, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise DataError(f"Cannot unpack {archive} ({error}). Unpack it yourself.") from error


def _write(members: Iterator[_Member], count: int, folder: Path) -> None:
    with progress("Unpacking", count) as advance:
        for member in members:
            if source := member.open():
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                with source, (folder / member.name).open("wb") as target:
                    shutil.copyfileobj(source, target)
            advance(1)


def _checked(
    members: Iterator[_Member], archive: Path, only: re.Pattern[str] | None
) -> Iterator[_Member]:
    limit = min(max(MAX_GROWTH * archive.stat().st_size, ALWAYS_ALLOWED_BYTES), MAX_BYTES)
    total = 0
    for count, member in enumerate(members, 1):
        if only:
            member = replace(member, name=posixpath.basename(member.name))
            if not only.fullmatch(member.name):
                continue
        _require_inside(member.name, archive)
        total += member.size
        if total > limit or count > MAX_FILES:
            raise DataError(
                f"{archive} unpacks to over {limit / 2**30:.0f} GiB or {MAX_FILES:,} files, which "
                "is the limit for an archive of its size. If you trust it, unpack it yourself."
            )
        yield member


def _require_inside(name: str, archive: Path) -> None:
    path = PureWindowsPath(name)  # which knows both kinds of separator, and drives
    if path.anchor or ".." in path.parts or any(PureWindowsPath(p).drive for p in path.parts):
        raise DataError(f"{archive} would unpack outside its folder, to {name}. It is not used.")


def _zip_members(zipped: zipfile.ZipFile, archive: Path) -> Iterator[_Member]:
    entries = [entry for entry in zipped.infolist() if not entry.filename.endswith(("/", "\\"))]
    # Windows and macOS leave the encoding of names unsaid, and `zipfile` then assumes DOS's.
    unsaid = [
        e.filename for e in entries if not e.flag_bits & UTF_8_FLAG and "\n" not in e.filename
    ]
    content = "\n".join(unsaid).replace("/", "\t").encode("cp437")
    text = decode_text(content, archive)[0].replace("\t", "/")
    names = dict(zip(unsaid, text.split("\n"), strict=False))
    for entry in entries:
        name = names.get(entry.filename, entry.filename).replace("\\", "/")
        yield _Member(name, entry.file_size, partial(zipped.open, entry))


def _tar_members(tarred: tarfile.TarFile, archive: Path) -> Iterator[_Member]:
    """A link becomes a copy of its file."""
    for member in tarred:
        size = member.size
        if member.issym() or member.islnk():
            start = posixpath.dirname(member.name) if member.issym() else ""
            _require_inside(posixpath.normpath(posixpath.join(start, member.linkname)), archive)
            linked = tarred.extractfile(member)
            size = linked.seek(0, 2) if linked else 0
        if not member.isdir():
            yield _Member(member.name, size, partial(tarred.extractfile, member))

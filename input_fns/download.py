"""The user's cache, and downloads into it."""

from collections.abc import Mapping
from pathlib import Path

import filelock
import platformdirs

from input_fns import DataError

TIMEOUT_SECONDS = (5, 60)  # to connect, and between bytes


def cache_dir(name: str) -> Path:
    folder = platformdirs.user_cache_path("estimators") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def fetch(name: str, base_url: str, checksums: Mapping[str, str]) -> Path:
    """Returns a folder of the cache that holds the files, downloading those that it lacks."""
    folder = cache_dir(name)
    with filelock.FileLock(folder / ".lock"):
        for leftover in folder.glob("tmp*"):  # of a download that was killed
            leftover.unlink()
        missing = [file for file in checksums if not (folder / file).exists()]
        for position, file in enumerate(missing):
            try:
                _download(base_url + file, checksums[file], folder / file)
            except (OSError, ValueError) as error:
                cause = (
                    "its checksum is wrong"
                    if type(error) is ValueError
                    else "no connection, or a broken one"
                )
                if status := getattr(getattr(error, "response", None), "status_code", None):
                    cause = f"HTTP status {status}"
                elif getattr(error, "strerror", None):
                    cause = str(error)
                urls = "".join(f"\n  {base_url}{rest}" for rest in missing[position:])
                raise DataError(
                    f"Could not download {file} ({cause}). Get{urls}\n"
                    f"and put it in {folder}, or point --data_dir at a copy."
                ) from error
    return folder


def _download(url: str, sha256: str, target: Path) -> None:
    import pooch  # slow to import, and needed once

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS, chunk_size=2**16)
    pooch.retrieve(url, sha256, target.name, target.parent, downloader=downloader)

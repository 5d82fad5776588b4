"""Reads NumPy's .npz and .npy files, without pickles."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from input_fns import DataError


def read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.lib.npyio.NpzFile(path) as archive:  # type: ignore[arg-type]
            return {name: np.asarray(archive[name]) for name in archive.files}
    except FileNotFoundError as error:
        raise DataError(f"{path} does not exist.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(f"{path} is empty, cut short, or not an .npz file.") from error
    except (ValueError, MemoryError) as error:
        raise DataError(
            f"Cannot read {path}: {error}. It must hold plain arrays that fit in memory."
        ) from error


def map_npy(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise DataError(
            f"Cannot read {path}: {error}. It must hold a whole, plain array."
        ) from error

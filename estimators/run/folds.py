"""What each fold of a cross-validation made of the images that it held out."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from estimators.console import UserError
from estimators.run.files import write_atomically
from input_fns.layouts.arrays.npz import read_npz


@dataclass(frozen=True, eq=False)
class HeldOut:
    entries: np.ndarray  # places in the run's record
    logits: np.ndarray  # calibrated
    temperature: float  # by which they were


def fold_file(folder: Path, fold: int) -> Path:
    return folder / f"fold-{fold + 1}.npz"


def save_fold(folder: Path, fold: int, held_out: HeldOut) -> None:
    stream = io.BytesIO()
    np.savez(stream, **vars(held_out))
    write_atomically(fold_file(folder, fold), stream.getvalue())


def load_folds(folder: Path, count: int) -> HeldOut:
    """All the folds as one, in the order of the record, with their mean temperature."""
    files = [fold_file(folder, fold) for fold in range(count)]
    if not all(map(Path.exists, files)):
        raise UserError(f"The folds of {folder} are not all scored yet. Train it first.")
    folds = [read_npz(file) for file in files]
    entries, logits = (
        np.concatenate([fold[name] for fold in folds]) for name in ("entries", "logits")
    )
    temperature = float(np.exp(np.mean([np.log(fold["temperature"]) for fold in folds])))
    return HeldOut(np.sort(entries), logits[np.argsort(entries)], round(temperature, 3))

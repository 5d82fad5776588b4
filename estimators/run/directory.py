"""A model directory: finding it, reading it, and choosing which of its weights to use."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from estimators.console import UserError, say
from estimators.run.checkpoints import BEST, LATEST, STATE, Checkpoints, Weights
from estimators.run.files import write_atomically
from estimators.run.history import History
from estimators.run.settings import Settings
from flags import Options
from input_fns import OWN_IMAGES

RUNS = Path("runs")
SETTINGS, HISTORY, KNOWN = "run.json", "history.json", "known_images.bin"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The weights that scores, predictions and exports come from."""

    weights: Weights
    name: str
    temperature: float = 1.0

    @property
    def step(self) -> int:
        return int(self.weights["global_step"])


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: Settings

    @classmethod
    def open(cls, folder: Path) -> "Run":
        if not (settings := saved_settings(folder)):
            runs = sorted(str(path.parent) for path in RUNS.glob(f"*/{SETTINGS}"))
            hint = f"choose one with --model_dir: {', '.join(runs)}" if runs else "set --model_dir"
            raise UserError(f"There is no run in {folder}. Train one first, or {hint}.")
        return cls(folder, settings)

    @classmethod
    def named_by(cls, options: Options) -> "Run":
        """The run that a reading command is about."""
        model, dataset = options.get("model", "fastnet"), options.get("dataset", "mnist")
        default = default_folder(model, dataset, options.get("data_dir"))
        if "model" not in options and not default.exists():  # training may have chosen another
            others = list(RUNS.glob("*" + glob.escape(default.name.removeprefix(model))))
            default = others[0] if len(others) == 1 and "dataset" in options else default
        run = cls.open(Path(options.get("model_dir", default)).expanduser())
        for name in ("model", "dataset"):
            saved = getattr(run.settings, name)
            if options.get(name, saved) != saved:
                raise UserError(f"{run.folder} holds --{name}={saved}, not {options[name]}.")
        return run

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder)

    def history(self) -> History:
        return History.load(self.folder / HISTORY)

    def save_settings(self) -> None:
        write_atomically(self.folder / SETTINGS, self.settings.to_json() + "\n")

    def known_images(self) -> np.ndarray:
        """Checksums of the images that the weights, or those that they started from, trained on."""
        if self.has_progress():
            return known_images(self.folder)
        return known_images(self.settings.warm_start_from)

    def save_known_images(self, checksums: np.ndarray) -> None:
        write_atomically(self.folder / KNOWN, checksums.astype("<u4").tobytes())

    def has_progress(self) -> bool:
        checkpoints = self.checkpoints.steps(LATEST) or self.checkpoints.steps(BEST)
        return bool(checkpoints or self.history().validation) or (self.folder / STATE).exists()

    def recover(self) -> tuple[History, int]:
        """Brings the checkpoints and the history back to the newest step that is whole in both."""
        history, checkpoints = self.history(), self.checkpoints
        start = checkpoints.recover(max((point.step for point in history.validation), default=0))
        history.rewind(start)
        for step in checkpoints.steps(BEST):
            if not checkpoints.read(BEST, step):
                checkpoints.set_aside(BEST, step)
        best = history.best()
        missing = best and best.step not in checkpoints.steps(BEST)
        if best and missing and (weights := checkpoints.read(LATEST, best.step)):
            checkpoints.write(BEST, weights)
        return history, start

    def prefers_best(self) -> bool:
        return bool(self.settings.patience) or self.history().best_is_clearly_better()

    def snapshot(self) -> Snapshot:
        """The newest whole weights, or the best under --patience or if they are clearly better."""
        tried: set[tuple[str, int]] = set()
        # Look again each time: a trainer may replace a checkpoint while we read it.
        while candidates := [c for c in self._candidates() if c not in tried]:
            kind, step = candidates[0]
            if weights := self.checkpoints.read(kind, step):
                which = "the best on validation" if kind == BEST else "the latest"
                which = "the latest that is whole" if tried and kind == LATEST else which
                say(f"Using {self.folder / kind}-{step}, {which}.")
                return Snapshot(weights, f"{kind}-{step}", self.history().temperature_at(step))
            say(f"The checkpoint {kind}-{step} is damaged or incomplete.")
            tried.add((kind, step))
        cure = "Restore one, or train again." if self.has_progress() else "Train it first."
        raise UserError(f"{self.folder} has no whole checkpoint. {cure}")

    def _candidates(self) -> list[tuple[str, int]]:
        latest, best = ([(k, step) for step in self.checkpoints.steps(k)] for k in (LATEST, BEST))
        return best + latest if self.prefers_best() else latest + best


def saved_settings(folder: Path) -> Settings | None:
    path = folder / SETTINGS
    return Settings.from_json(path.read_bytes(), path) if path.is_file() else None


def known_images(folder: Path | str | None) -> np.ndarray:
    if folder and Path(folder, KNOWN).is_file():
        return np.fromfile(Path(folder, KNOWN), "<u4")
    return np.zeros(0, np.uint32)


def default_folder(model: str, dataset: str, data_dir: str | None) -> Path:
    if dataset == OWN_IMAGES and data_dir:
        dataset = re.sub(r"(?i)\.(csv|tsv|txt|npz)$", "", Path(os.path.abspath(data_dir)).name)
    return RUNS / f"{model}-{dataset}"

"""A model directory: finding it, reading it, and choosing which of its weights to use."""

import csv
import glob
import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from estimators.console import UserError, say
from estimators.run import migration
from estimators.run.checkpoints import BEST, FROZEN, LATEST, STATE, Checkpoints
from estimators.run.files import read_json, validated, write_atomically
from estimators.run.folds import fold_file
from estimators.run.history import History, Validated
from estimators.run.settings import FORMAT_VERSION, Settings
from estimators.spreadsheet import path_cell, text_cell
from flags import Options
from input_fns import OWN_IMAGES
from input_fns.data import Dataset, Part
from input_fns.labels import texts_of
from input_fns.splits.record import Record
from input_fns.splits.seen import Seen
from model_fns import Weights

RUNS = Path("runs")
ADOPTING = ".adopting"  # is there while a trial is being copied in
SETTINGS, HISTORY, RECORD, SPLITS = "run.json", "history.json", "data.npz", "splits.csv"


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
        dataset, data_dir = options.get("dataset", "mnist"), options.get("data_dir")
        folder = default_folder(options.get("model", "fastnet"), dataset, data_dir)
        if "model_dir" in options:
            folder = Path(options["model_dir"]).expanduser()
        elif "model" not in options and "dataset" in options:
            others = default_folders(dataset, data_dir)
            lone = others[0] if len(others) == 1 else folder
            folder = folder_of_chosen_model(dataset, data_dir) or lone
        run = cls.open(folder)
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

    def record(self, load_data: Callable[[], Dataset]) -> Record:
        """Which image is in which split. Only an old format needs the data to tell."""
        rebuilt = migration.rebuild_record(self.folder, self.settings, load_data)
        return rebuilt or Record.load(self.folder / RECORD)

    def seen(self) -> Seen:
        """The images that the weights, or those that they started from, trained on."""
        return migration.seen_by(self.folder) or Record.load(self.folder / RECORD).seen

    def save(self, record: Record, data_folder: str | None) -> None:
        """run.json comes last: it is what makes the directory a run."""
        write_atomically(self.folder / RECORD, record.to_bytes())
        if record.paths and data_folder:
            table = _splits_table(record, data_folder, self.settings.classes)
            write_atomically(self.folder / SPLITS, table)
        self.save_settings()
        migration.remove_leftovers(self.folder)

    def save_settings(self) -> None:
        write_atomically(self.folder / SETTINGS, self.settings.to_json() + "\n")

    def adopt(self, finished: Path) -> None:
        """Takes over a finished run of the same settings. If this is cut short, it trains anew."""
        source = Checkpoints(finished)
        write_atomically(self.folder / ADOPTING, "")
        for kind in (LATEST, BEST):
            if weights := source.read(kind, max(source.steps(kind), default=0)):
                self.checkpoints.write(kind, weights)
        for events in [*finished.glob("events.*"), *finished.glob("eval/events.*")]:
            (target := self.folder / events.relative_to(finished)).parent.mkdir(exist_ok=True)
            write_atomically(target, events.read_bytes())
        write_atomically(self.folder / HISTORY, (finished / HISTORY).read_bytes())
        (self.folder / ADOPTING).unlink()

    def has_progress(self) -> bool:
        checkpoints = self.checkpoints.steps(LATEST) or self.checkpoints.steps(BEST)
        traces = (self.folder / STATE, fold_file(self.folder, 0))
        return bool(checkpoints or self.history().validation) or any(map(Path.exists, traces))

    def ends_at(self, step: int, history: History) -> bool:
        return step >= self.settings.recipe.steps or history.out_of_patience(self.settings.patience)

    def is_finished(self) -> bool:
        """Whether it has taken its last step, and the checkpoint of that is whole."""
        newest = max(self.checkpoints.steps(LATEST), default=0)
        return self.ends_at(newest, self.history()) and bool(self.checkpoints.read(LATEST, newest))

    def frozen_weights(self) -> Weights:
        """Those that never change. They are saved once, and the checkpoints hold the rest."""
        if self.settings.recipe.approach != "frozen":
            return {}
        if not (weights := self.checkpoints.read(FROZEN, 0)):
            raise UserError(
                f"{self.folder / FROZEN}-0 is damaged or missing. To write it again, run the "
                "training command again."
            )
        return weights

    def recover(self) -> tuple[History, int]:
        """Brings the checkpoints and the history back to the newest step that is whole in both."""
        if (self.folder / ADOPTING).exists():
            self.checkpoints.remove_all()
            for name in (STATE, HISTORY, ADOPTING):
                (self.folder / name).unlink(missing_ok=True)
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

    def validation_of_used_weights(self) -> Validated | None:
        history = self.history()
        return history.best() if self.prefers_best() else next(reversed(history.validation), None)

    def snapshot(self, *, quietly: bool = False) -> Snapshot:
        """The newest whole weights, or the best under --patience or if they are clearly better."""
        tried: set[tuple[str, int]] = set()
        # Look again each time: a trainer may replace a checkpoint while we read it.
        while candidates := [c for c in self._candidates() if c not in tried]:
            kind, step = candidates[0]
            if weights := self.checkpoints.read(kind, step):
                which = "the best on validation" if kind == BEST else "the latest"
                which = "the latest that is whole" if tried and kind == LATEST else which
                if not quietly:
                    say(f"Using {self.folder / kind}-{step}, {which}.")
                temperature = self.history().temperature_at(step)
                return Snapshot(self.frozen_weights() | weights, f"{kind}-{step}", temperature)
            say(f"The checkpoint {kind}-{step} is damaged or incomplete.")
            tried.add((kind, step))
        cure = "Restore one, or train again." if self.has_progress() else "Train it first."
        raise UserError(f"{self.folder} has no whole checkpoint. {cure}")

    def _candidates(self) -> list[tuple[str, int]]:
        latest, best = ([(k, step) for step in self.checkpoints.steps(k)] for k in (LATEST, BEST))
        return best + latest if self.prefers_best() else latest + best


def saved_settings(folder: Path) -> Settings | None:
    path, cure = folder / SETTINGS, "Restore it, or choose another --model_dir."
    if not path.is_file():
        return None
    fields = read_json(path, cure)
    if (version := validated(fields, _Versioned, path, cure).format_version) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, from a newer release. This one reads up to "
            f"version {FORMAT_VERSION}: upgrade it."
        )
    return validated(migration.upgrade_settings(fields), Settings, path, cure)


def default_folder(model: str, dataset: str, data_dir: str | None) -> Path:
    if dataset == OWN_IMAGES and data_dir:
        dataset = re.sub(
            r"(?i)\.(csv|tsv|txt|jsonl?|xlsx|parquet|np[yz]|zip|tgz|tar(\.\w+)?)$",
            "",
            Path(os.path.abspath(data_dir)).name,
        )
    return RUNS / f"{model}-{dataset}"


def default_folders(dataset: str, data_dir: str | None) -> list[Path]:
    """Those of every model that has been trained on this data."""
    suffix = default_folder("", dataset, data_dir).name
    found = (path.parent for path in RUNS.glob(f"*{glob.escape(suffix)}/{SETTINGS}"))
    return sorted(folder for folder in found if "-" not in folder.name.removesuffix(suffix))


def folder_of_chosen_model(dataset: str, data_dir: str | None) -> Path | None:
    """The run on the user's images whose model was chosen for them, and so named its directory."""
    for folder in default_folders(dataset, data_dir) if dataset == OWN_IMAGES else []:
        if "model" not in Run.open(folder).settings.flags:
            return folder
    return None


@dataclass(frozen=True)
class _Versioned:
    format_version: int


def _splits_table(record: Record, data_folder: str, classes: tuple[str, ...]) -> str:
    labels, splits = texts_of(record.labels, classes), [part.name.lower() for part in Part]
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["path", "label", "split"])
    entries = zip(record.paths, labels, record.parts.tolist(), strict=True)
    for path, label, part in sorted(entries):
        table.writerow([path_cell(os.path.join(data_folder, path)), text_cell(label), splits[part]])
    return text.getvalue()

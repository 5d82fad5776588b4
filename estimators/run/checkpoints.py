"""Checkpoints in TensorFlow's format, written so that a crash at any instant loses none."""

import re
import shutil
from pathlib import Path

from estimators.console import UserError, say
from estimators.machine import cause_of
from estimators.run.files import PARTIAL, plain_path, publish, write_atomically
from model_fns import Weights

LATEST, BEST, FROZEN = "model.ckpt", "best.ckpt", "frozen.ckpt"
DATA, INDEX = ".data-00000-of-00001", ".index"
STATE = "checkpoint"  # tells Estimator where to resume
KEPT = {LATEST: 2, BEST: 1, FROZEN: 1}
OPTIMIZER_STATE = re.compile(r".*/(Adam|Adam_1|Muon)|beta[12]_power")


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._staging = folder / f".saving{PARTIAL}"

    def steps(self, kind: str) -> list[int]:
        """The steps of which any file is present, newest first."""
        pattern = re.compile(rf"{kind}-(\d+)({DATA}|{INDEX})")
        matches = (pattern.fullmatch(path.name) for path in self.folder.glob(f"{kind}-*"))
        return sorted({int(match[1]) for match in matches if match}, reverse=True)

    def read(self, kind: str, step: int) -> Weights | None:
        """Reads every tensor, which checks its checksum. None if any part is damaged or gone."""
        import tensorflow as tf

        for suffix in (INDEX, DATA):
            try:  # lacking permission is not damage
                (self.folder / f"{kind}-{step}{suffix}").open("rb").close()
            except FileNotFoundError:
                return None
        with plain_path(self.folder) as folder:
            try:
                reader = tf.compat.v1.train.NewCheckpointReader(str(folder / f"{kind}-{step}"))
                weights = {n: reader.get_tensor(n) for n in reader.get_variable_to_shape_map()}
            except (tf.errors.OpError, RuntimeError, IndexError, ValueError):
                return None
        return weights if weights.get("global_step") == step else None

    def write(self, kind: str, weights: Weights) -> None:
        """Adds a checkpoint, and only then prunes older ones."""
        step = int(weights["global_step"])
        name = f"{kind}-{step}"
        if kind == BEST:
            weights = {n: w for n, w in weights.items() if not OPTIMIZER_STATE.fullmatch(n)}
        self._staging.mkdir(exist_ok=True)
        try:
            with plain_path(self._staging) as staging:
                _save(staging / name, weights)
        except BaseException:
            shutil.rmtree(self._staging)
            raise
        for suffix in (DATA, INDEX):
            publish(self._staging / (name + suffix), self.folder / (name + suffix))
        kept = [step, *(other for other in self.steps(kind) if other < step)][: KEPT[kind]]
        if kind == LATEST:
            self._point_at(kept)
        for other in set(self.steps(kind)) - set(kept):
            self._remove(f"{kind}-{other}")
        self._staging.rmdir()

    def recover(self, progress: int) -> int:
        """Points Estimator at the newest whole checkpoint, and returns its step, or 0.

        `progress` is the furthest step that the run is known to have saved.
        """
        self._finish_moves()
        present = self.steps(LATEST)
        whole = [step for step in present if self.read(LATEST, step)]
        state = self.folder / STATE
        named = re.findall(rb"ckpt-(\d+)", state.read_bytes()) if state.exists() else []
        newest = max([progress, *present, *map(int, named), *self.steps(BEST)])
        if newest and not whole:
            raise UserError(
                f"{self.folder} had reached step {newest:,}, but every checkpoint to resume from "
                "is damaged or missing. Nothing was changed. Restore one, or choose a new "
                "--model_dir to start again."
            )
        for step in sorted(set(present) - set(whole)):
            self.set_aside(LATEST, step)
        if whole and newest not in present:
            say(f"The checkpoint of step {newest:,} is missing.")
        if whole:
            self._point_at(whole)
        return whole[0] if whole else 0

    def set_aside(self, kind: str, step: int) -> None:
        """Keeps a damaged checkpoint where training will neither overwrite nor prune it."""
        shelf = self.folder / "damaged"
        shelf.mkdir(exist_ok=True)
        for path in sorted(self.folder.iterdir()):
            if path.name.startswith(f"{kind}-{step}."):
                target = shelf / path.name
                while target.exists():
                    target = target.with_name(target.name + "_")
                path.rename(target)
        say(f"The checkpoint {kind}-{step} is damaged or incomplete. Moved it to {shelf}.")

    def remove_all(self) -> None:
        for kind in KEPT:
            for step in self.steps(kind):
                for suffix in (INDEX, DATA):
                    (self.folder / f"{kind}-{step}{suffix}").unlink(missing_ok=True)

    def _remove(self, name: str) -> None:
        """The reverse of adding: an index in staging always means that a move was under way."""
        if (self.folder / (name + INDEX)).exists():
            (self.folder / (name + INDEX)).rename(self._staging / (name + INDEX))
        (self.folder / (name + DATA)).unlink(missing_ok=True)
        (self._staging / (name + INDEX)).unlink(missing_ok=True)

    def _finish_moves(self) -> None:
        """Reunites a checkpoint's two files, if a crash came between moving one and the other."""
        if self._staging.exists():
            for index in self._staging.iterdir():
                data = index.with_suffix(DATA)
                moved = not data.exists() and (self.folder / data.name).exists()
                if index.suffix == INDEX and moved:
                    publish(index, self.folder / index.name)
            shutil.rmtree(self._staging)

    def _point_at(self, steps: list[int]) -> None:
        lines = [f'model_checkpoint_path: "{LATEST}-{steps[0]}"\n']
        lines += [f'all_model_checkpoint_paths: "{LATEST}-{step}"\n' for step in steps[::-1]]
        write_atomically(self.folder / STATE, "".join(lines))


def _save(prefix: Path, weights: Weights) -> None:
    import tensorflow as tf

    names = sorted(weights)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tensors = [tf.compat.v1.placeholder(weights[name].dtype) for name in names]
        save = tf.raw_ops.SaveV2(
            prefix=str(prefix),
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            tensors=tensors,
        )
        try:
            session.run(save, {t: weights[name] for t, name in zip(tensors, names, strict=True)})
        except tf.errors.OpError as error:  # Estimator takes some of these for the end of input
            raise OSError(cause_of(error).rpartition("; ")[2]) from error

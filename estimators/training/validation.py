"""Scores checkpoints on the validation split, and keeps the best."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

from estimators.console import say
from estimators.inference.classifier import inference_batch_size
from estimators.run.checkpoints import BEST, LATEST
from estimators.run.directory import Run
from estimators.run.history import History, Point
from estimators.training.signals import StopRequest
from input_fns.data import Split
from input_fns.decode import to_image
from input_fns.pipeline import eval_input_fn

v1 = tf.compat.v1
SAMPLES, COLUMNS, TILE = 12, 4, 84


class Abandoned(Exception):
    """A signal came during validation, which the next start will repeat."""


class Validation(tf.estimator.Exporter):
    """As an `Exporter`, it hears of each evaluation that `train_and_evaluate` makes."""

    def __init__(
        self,
        estimator: tf.estimator.Estimator,
        run: Run,
        split: Split,
        history: History,
        events: Any,
        stop: StopRequest | None,
        should_prune: Callable[[Point], bool],
    ) -> None:
        self._run, self._split, self._history, self._events = run, split, history, events
        self._estimator, self._should_prune, self._pruned = estimator, should_prune, False
        self._predictions = _PredictionsHook(stop)
        self.spec = tf.estimator.EvalSpec(
            eval_input_fn(split, inference_batch_size(run.settings)),
            steps=None,
            hooks=[self._predictions],
            exporters=[self],
            throttle_secs=0,
        )

    @property
    def name(self) -> str:
        return "validation"

    @property
    def wants_to_stop(self) -> bool:
        return self._pruned or self._history.out_of_patience(self._run.settings.patience)

    def evaluate(self) -> None:
        """Validates the latest checkpoint where `train_and_evaluate` will not."""
        result = self._estimator.evaluate(self.spec.input_fn, hooks=self.spec.hooks)
        self.export(eval_result=result)

    def export(self, *, eval_result: dict[str, Any], **_: Any) -> None:
        predicted = np.concatenate(self._predictions.batches)
        step, loss = int(eval_result["global_step"]), float(eval_result["mean_loss"])
        accuracy = float(np.mean(predicted == self._split.labels))
        point = Point(step, loss, accuracy, len(predicted))
        self._history.validation.append(point)
        if self._history.best() == point:
            weights = self._run.checkpoints.read(LATEST, step)
            assert weights, "it was just evaluated"
            self._run.checkpoints.write(BEST, weights)
        self._history.save()
        say(f"step {step:,}: validation accuracy {accuracy:.2%}, loss {loss:.4f}")
        sheet = _contact_sheet(self._split, predicted, self._run.settings.classes)
        self._events.add_summary(v1.Summary(value=[{"tag": "samples", "image": sheet}]), step)
        self._pruned = self._should_prune(point)


class _PredictionsHook(tf.estimator.SessionRunHook):
    def __init__(self, stop: StopRequest | None) -> None:
        self._stop = stop

    def begin(self) -> None:
        self.batches: list[np.ndarray] = []
        self._classes = v1.get_collection("classes")[0]

    def before_run(self, run_context: Any) -> Any:
        if self._stop and self._stop.signal:
            raise Abandoned
        return tf.estimator.SessionRunArgs(self._classes)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self.batches.append(run_values.results)


def _contact_sheet(split: Split, predicted: np.ndarray, classes: Sequence[str]) -> Any:
    """Up to half mistakes, each image above its predicted and true labels."""
    wrong = predicted != split.labels
    rows = np.append(np.flatnonzero(wrong)[: SAMPLES // 2], np.flatnonzero(~wrong))[:SAMPLES]
    cell_width, cell_height = TILE + 16, TILE + 32
    size = (COLUMNS * cell_width, -(-len(rows) // COLUMNS) * cell_height)
    sheet = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)
    for position, (row, pixels) in enumerate(zip(rows, split.take(rows), strict=True)):
        left, top = position % COLUMNS * cell_width, position // COLUMNS * cell_height
        sheet.paste(to_image(pixels).resize((TILE, TILE), Image.Resampling.NEAREST), (left, top))
        # The built-in font is Latin only, so other names appear as the class's number.
        guess, truth = (
            classes[label][:11] if classes[label].isascii() else f"#{label}"
            for label in (predicted[row], split.labels[row])
        )
        colour = "firebrick" if wrong[row] else "darkgreen"
        pen.text(
            (left, top + TILE), f"predicted {guess}\ntrue {truth}", colour, spacing=1, font_size=11
        )
    encoded = io.BytesIO()
    sheet.save(encoded, "PNG", compress_level=1)
    return {"height": size[1], "width": size[0], "encoded_image_string": encoded.getvalue()}

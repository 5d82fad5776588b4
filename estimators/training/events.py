"""What a run writes for TensorBoard."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

from estimators.training.internals import shared_writer
from input_fns.data import Split
from input_fns.labels import differ, texts_of
from input_fns.pixels.colour import to_image

v1 = tf.compat.v1
SAMPLES, COLUMNS, TILE, FONT_SIZE = 9, 3, 168, 26  # TensorBoard shrinks the sheet to 330 pixels


class Events:
    def __init__(self, folder: str, start: int) -> None:
        """Withdraws whatever was logged after step `start`."""
        self._writer = shared_writer(folder)
        self._writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), start + 1)

    def add_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        self._writer.add_summary(v1.Summary(value=values), step)

    def add_graph(self, loss: tf.Tensor) -> None:
        """The way from the input to the loss, without the constants' contents."""
        whole = loss.graph.as_graph_def(add_shapes=True)
        outline = v1.graph_util.extract_sub_graph(whole, [loss.op.name])
        for node in outline.node:
            if node.op == "Const" and len(node.attr["value"].tensor.tensor_content) > 1024:
                node.attr["value"].tensor.ClearField("tensor_content")
        _move_variables_to_their_layers(outline)
        self._writer.add_event(v1.Event(graph_def=outline.SerializeToString()))

    def add_samples(
        self, step: int, split: Split, predicted: np.ndarray, classes: Sequence[str]
    ) -> None:
        sheet, encoded = _contact_sheet(split, predicted, classes), io.BytesIO()
        sheet.save(encoded, "PNG", compress_level=1)
        size = {"height": sheet.height, "width": sheet.width}
        image = v1.Summary.Image(encoded_image_string=encoded.getvalue(), **size)
        self._writer.add_summary(v1.Summary(value=[{"tag": "samples", "image": image}]), step)

    def flush(self) -> None:
        self._writer.flush()


def _move_variables_to_their_layers(graph: Any) -> None:
    """TensorBoard sets a group aside as auxiliary if many edges lead into it from outside."""
    variables = {node.name for node in graph.node if node.op == "VarHandleOp"}
    kept = [node for node in graph.node if node.name not in variables]
    for node in kept:
        if read := [name for name in node.input if name in variables]:
            node.attr["variable"].s = read[0].encode()
            node.input[:] = [name for name in node.input if name not in variables]
    graph.CopyFrom(v1.GraphDef(node=kept))


def _contact_sheet(split: Split, predicted: np.ndarray, classes: Sequence[str]) -> Image.Image:
    """Up to half mistakes, each image above its predicted and true labels."""
    wrong = differ(predicted, split.labels)
    rows = np.append(np.flatnonzero(wrong)[: SAMPLES // 2], np.flatnonzero(~wrong))[:SAMPLES]
    cell_width, cell_height = TILE + 16, TILE + 70
    size = (COLUMNS * cell_width, -(-len(rows) // COLUMNS) * cell_height)
    sheet = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)
    # The built-in font is Latin only, so other names appear as the class's number.
    names = [name if name.isascii() else f"#{number}" for number, name in enumerate(classes)]
    for position, (row, pixels) in enumerate(zip(rows, split.take(rows), strict=True)):
        left, top = position % COLUMNS * cell_width, position // COLUMNS * cell_height
        sheet.paste(to_image(pixels).resize((TILE, TILE), Image.Resampling.NEAREST), (left, top))
        guess, truth = (
            text[:10] for text in texts_of(np.stack([predicted[row], split.labels[row]]), names)
        )
        colour = "firebrick" if wrong[row] else "darkgreen"
        pen.text(
            (left, top + TILE), f"got {guess}\nis {truth}", colour, spacing=2, font_size=FONT_SIZE
        )
    return sheet

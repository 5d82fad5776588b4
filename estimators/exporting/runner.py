"""Classifies image files with an exported model. `script.py` makes a program of its own of this."""

import csv
import json
import os
import sys
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from estimators.spreadsheet import answer_cells
from input_fns.layouts.tree import files_at
from input_fns.pixels.decode import Unreadable, decode
from input_fns.pixels.frame import Frame
from input_fns.pixels.scale import Scale

EXPORT = ""  # the model's path, from this file's folder
PIXELS_A_BATCH = 2**18

Network = Callable[[np.ndarray], np.ndarray]


class Model:
    def __init__(self, path: str | Path | None = None, threads: int | None = None) -> None:
        path = Path(path) if path else Path(__file__).parent / EXPORT
        if path.is_dir():
            self.network, about = _load_saved_model(path)
        elif zipfile.is_zipfile(path):  # a TFLite file ends in an archive of its metadata
            self.network, about = _load_tflite(path, threads)
        else:
            self.network, about = _load_onnx(path, threads)
        self.classes, self.multi_label = about["classes"], about["multi_label"]
        height, width, channels = about["input_shape"]
        scales = tuple(Scale(**scale) for scale in about["scales"])
        self.frame = Frame(height, width, channels, about["fit"], scales)

    def predict(self, *paths: str | Path) -> Iterator[dict[str, Any]]:
        """For files and folders: rows of `path`, with `label` and `probability`, or `error`."""
        files = [file for path in paths for file in files_at(os.fspath(path))]
        size = max(2, PIXELS_A_BATCH // (self.frame.height * self.frame.width))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for start in range(0, len(files), size):
                names = files[start : start + size]
                pixels, errors = zip(*pool.map(self._read, names), strict=True)
                answers = zip(names, self.network(np.stack(pixels)), errors, strict=True)
                for path, probabilities, error in answers:
                    rows = [{"error": error}] if error else self._rows(probabilities)
                    yield from ({"path": path} | row for row in rows)

    def _read(self, path: str) -> tuple[np.ndarray, str]:
        try:
            return decode(path, self.frame), ""
        except Unreadable as error:
            return np.zeros(self.frame.shape, np.uint8), str(error)

    def _rows(self, probabilities: np.ndarray) -> list[dict[str, Any]]:
        ranked = np.argsort(-probabilities, kind="stable")
        given = ranked[probabilities[ranked] >= 0.5] if self.multi_label else ranked[:1]
        pairs = [(self.classes[label], probabilities[label]) for label in given]
        pairs = pairs or [(None, np.prod(1 - probabilities))]
        return [{"label": name, "probability": round(float(share), 6)} for name, share in pairs]


def _load_onnx(path: Path, threads: int | None) -> tuple[Network, dict[str, Any]]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    # Between batches, the decoders need the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    texts = session.get_modelmeta().custom_metadata_map
    about = {key: json.loads(text) for key, text in texts.items() if "." not in key}
    return lambda images: session.run(None, {"images": images})[0], about


def _load_tflite(path: Path, threads: int | None) -> tuple[Network, dict[str, Any]]:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        import tensorflow as tf

        Interpreter = tf.lite.Interpreter
    interpreter = Interpreter(str(path), num_threads=threads or os.cpu_count())
    interpreter.allocate_tensors()
    [source], [result] = interpreter.get_input_details(), interpreter.get_output_details()

    def one(image: np.ndarray) -> np.ndarray:
        interpreter.set_tensor(source["index"], np.broadcast_to(image, source["shape"]))
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])[0]

    with zipfile.ZipFile(path) as appended:
        about = json.loads(appended.read("metadata.json"))
    return lambda images: np.stack([one(image) for image in images]), about


def _load_saved_model(path: Path) -> tuple[Network, dict[str, Any]]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    model = tf.saved_model.load(str(path))
    about = json.loads((path / "assets.extra" / "metadata.json").read_bytes())

    def network(images: np.ndarray) -> np.ndarray:
        return model.signatures["serving_default"](tf.constant(images))["probabilities"].numpy()

    return network, about


def main(paths: list[str]) -> int:
    if not paths or paths[0] in ("-h", "--help"):
        print(f"Usage: python {sys.argv[0]} FILE_OR_FOLDER...", file=sys.stderr)
        return 0 if paths else 2
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    table, status = csv.writer(sys.stdout, lineterminator="\n"), 0
    table.writerow(["path", "label", "probability"])
    for row in Model().predict(*paths):
        if "error" in row:
            print(f"Cannot read {row['path']}: {row['error']}.", file=sys.stderr)
            status = 1
        else:
            table.writerow(answer_cells(row))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

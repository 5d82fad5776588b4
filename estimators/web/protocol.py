"""The JSON of TensorFlow Serving's REST API."""

import base64
import io
import math
from typing import Any

import numpy as np
import orjson

from estimators.inference.classifier import FILES_INPUT, FILES_SIGNATURE, INPUT, OUTPUT
from input_fns.pixels.decode import MAX_PIXELS, TooLarge, Unreadable, decode
from input_fns.pixels.frame import Frame

MAX_BODY_BYTES = 128 * 2**20  # a 200-megapixel photograph, in base 64
MAX_BATCH = 256
SIGNATURE, VERSION = "serving_default", "1"


class Refused(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def parse_request(body: bytes, frame: Frame) -> tuple[np.ndarray, str]:
    """The images of a :predict request, and the key under which its answer belongs."""
    # Parsed JSON is many times the size of its text, so count the values first.
    if body.count(b",") + body.count(b"[") > 3 * MAX_BATCH * math.prod(frame.shape):
        raise Refused(f"A request can hold at most {MAX_BATCH} images.", 413)
    try:
        request = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise Refused(f"JSON Parse error: {error}") from error
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise Refused("The body must be an object with either 'instances' or 'inputs'.")
    if request.get("signature_name") not in (None, "", SIGNATURE, FILES_SIGNATURE):
        raise Refused(f"The signatures are '{SIGNATURE}' and '{FILES_SIGNATURE}'.")
    of_files = request.get("signature_name") == FILES_SIGNATURE
    key = FILES_INPUT if of_files else INPUT
    by_rows = "instances" in request
    batch = request["instances"] if by_rows else _unnamed(request["inputs"], key)
    batch = [batch] if isinstance(batch, dict) else batch
    if not isinstance(batch, list) or not batch:
        raise Refused("'instances' or 'inputs' must be a list of one or more images.")
    if len(batch) > MAX_BATCH:
        raise Refused(f"A request can hold at most {MAX_BATCH} images.", 413)
    share = MAX_PIXELS // len(batch)  # a request may cost as much as one file can
    items = [_unnamed(item, key) for item in batch]
    images = [_file(item, frame, share) if of_files else _pixels(item, frame) for item in items]
    return np.stack(images), "predictions" if by_rows else "outputs"


def decode_file(content: bytes, frame: Frame, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    try:
        return decode(io.BytesIO(content), frame, max_pixels)
    except Unreadable as error:
        status = 413 if isinstance(error, TooLarge) else 400
        raise Refused(f"Cannot read the file: {error}.", status) from error


def _unnamed(value: Any, key: str) -> Any:
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value


def _file(value: Any, frame: Frame, max_pixels: int) -> np.ndarray:
    try:
        content = base64.b64decode(value["b64"], altchars=b"-_")
    except (KeyError, TypeError, ValueError) as error:
        raise Refused(f'Each file for {FILES_SIGNATURE} must be {{"b64": BASE64}}.') from error
    return decode_file(content, frame, max_pixels)


def _pixels(value: Any, frame: Frame) -> np.ndarray:
    shapes = (frame.shape, frame.shape[:2]) if frame.channels == 1 else (frame.shape,)
    try:
        # Naming the type keeps one long string from sizing every element of the array.
        pixels = np.array(value, np.float32)
    except (TypeError, ValueError):
        pixels = np.empty(0, np.float32)
    if pixels.shape not in shapes:
        raise Refused(
            f'Each image must be numbers of shape {list(frame.shape)}. For {{"b64": ...}}, '
            f'add "signature_name": "{FILES_SIGNATURE}".'
        )
    if not ((pixels >= 0) & (pixels <= 255) & (pixels == pixels.round())).all():
        raise Refused("Pixels must be whole numbers from 0 to 255. The model normalises them.")
    return pixels.astype(np.uint8).reshape(frame.shape)


def status() -> dict[str, Any]:
    healthy = {"error_code": "OK", "error_message": ""}
    return {"model_version_status": [{"version": VERSION, "state": "AVAILABLE", "status": healthy}]}


def metadata(name: str, frame: Frame, classes: int) -> dict[str, Any]:
    def tensor(key: str, dtype: str, *shape: int) -> dict[str, Any]:
        dimensions = [{"size": str(size), "name": ""} for size in (-1, *shape)]
        tensor_shape = {"dim": dimensions, "unknown_rank": False}
        return {key: {"dtype": dtype, "tensor_shape": tensor_shape, "name": f"{key}:0"}}

    signature = {
        "inputs": tensor(INPUT, "DT_UINT8", *frame.shape),
        "outputs": tensor(OUTPUT, "DT_FLOAT", classes),
        "method_name": "tensorflow/serving/predict",
    }
    signatures = {
        SIGNATURE: signature,
        FILES_SIGNATURE: signature | {"inputs": tensor(FILES_INPUT, "DT_STRING")},
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": VERSION},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }

"""Writes a program's images and labels to the cache, in a layout that a run can read again."""

import hashlib
import io
import json
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from input_fns import DataError
from input_fns.cache.folder import made_once
from input_fns.layouts.arrays.pieces import as_images, names_of
from input_fns.layouts.listing import NO_LABEL, parts_of
from input_fns.pixels.given import KINDS, file_behind, image_column, is_data_frame, is_image

PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def place_for(images: Any, labels: Any = None) -> Path:
    """The same data always gets the same place, so a call that is repeated resumes its run."""
    if is_data_frame(images) and labels is None:
        column = image_column(images)
        others = images.drop(columns=column).to_dict("records")
        return _as_a_table(list(images[column]), others)
    if is_data_frame(images):
        raise DataError("A DataFrame holds its own labels. Name their column with label_column.")
    if not isinstance(images, Iterable) or isinstance(images, Mapping):
        raise DataError(f"The data must be {KINDS}, and not {type(images).__name__}.")
    if labels is None:
        raise DataError("Images need their labels, as in train(images, labels).")
    images = np.asarray(images) if hasattr(images, "__array__") else list(images)
    rows = _label_rows(labels)
    if len(rows) != len(images):
        raise DataError(f"There are {len(images):,} images, for {len(rows):,} labels.")
    if isinstance(images, np.ndarray) and images.dtype.kind not in "OSU":
        return _as_arrays(as_images(images, "The array of images"), rows)
    return _as_a_table(list(images), [{"label": label} for label in rows])


def _label_rows(labels: Any) -> list[Any]:
    """For each image a name, or a list of names."""
    if is_data_frame(labels):
        names = names_of(labels.to_numpy(), np.array(labels.columns, str), "The labels")
    elif not isinstance(labels, Iterable) or isinstance(labels, str | Mapping):
        raise DataError(
            f"The labels must be a list or an array with an entry for each image, and not "
            f"{type(labels).__name__}. A column is named with label_column."
        )
    elif isinstance(labels, np.ndarray) and labels.dtype != object:
        names = names_of(labels, None, "The array of labels")
    elif _are_flags(rows := [_plain(label) for label in labels]):
        names = names_of(np.array(rows).astype(int), None, "The labels")
    else:
        return rows
    return [parts_of(name) if NO_LABEL in name else name for name in names]


def _are_flags(rows: list[Any]) -> bool:
    if not all(isinstance(row, list) for row in rows):
        return False
    lengths = {len(row) for row in rows}
    return len(lengths) == 1 and min(lengths) > 1 and all(v in ("0", "1") for r in rows for v in r)


def _as_arrays(images: np.ndarray, labels: list[Any]) -> Path:
    summary = hashlib.sha256(f"{images.shape} {images.dtype} {labels}".encode())
    for image in images:
        summary.update(image.tobytes())

    def fill(folder: Path) -> None:
        np.save(folder / "x.npy", images)
        texts = [json.dumps(v) if isinstance(v, list) else "" if v is None else v for v in labels]
        np.save(folder / "y.npy", np.array(texts, str))

    return made_once("arrays", summary.hexdigest(), images.nbytes, fill)


def _as_a_table(images: list[Any], records: list[dict[Any, Any]]) -> Path:
    summary, size = hashlib.sha256(), 0
    records = [{str(key): _plain(value) for key, value in record.items()} for record in records]
    summary.update(json.dumps(records).encode())
    for position, image in enumerate(images):
        images[position] = image = _path_or_image(image, position)
        content = os.fsencode(image) if isinstance(image, str) else _content(image)
        summary.update(content + repr(getattr(image, "size", "")).encode())
        size += len(content)
    return made_once("images", summary.hexdigest(), size, partial(_write, images, records))


def _write(images: list[Any], records: list[dict[str, Any]], folder: Path) -> None:
    with (folder / "labels.jsonl").open("w", encoding="utf-8") as table:
        for position, (image, record) in enumerate(zip(images, records, strict=True)):
            path = image
            if not isinstance(image, str):
                content, suffix = _encoded(image)
                (folder / (path := f"image-{position}{suffix}")).write_bytes(content)
            print(json.dumps(record | {"file_name": path}), file=table)


def _path_or_image(image: Any, position: int) -> Any:
    if not is_image(image):
        raise DataError(f"Image {position} is {type(image).__name__}. Give {KINDS}.")
    image = (image.get("bytes") or image["path"]) if isinstance(image, Mapping) else image
    if isinstance(image, np.ndarray):
        return _from_array(as_images(image[None], f"Image {position}")[0], position)
    if isinstance(image, Image.Image):
        return file_behind(image) or image
    return image if isinstance(image, bytes) else os.path.abspath(image)


def _from_array(values: np.ndarray, position: int) -> Image.Image:
    if values.shape[2] == 1:
        grey = values[..., 0]
        return Image.fromarray(
            grey if grey.dtype in (np.uint8, np.uint16, bool) else grey.astype("f4")
        )
    if values.dtype != np.uint8:
        raise DataError(
            f"Image {position} is {values.dtype} in colour. Make the images uint8, or stack them "
            "into one array."
        )
    return Image.fromarray(values)


def _content(image: bytes | Image.Image) -> bytes:
    return image if isinstance(image, bytes) else image.tobytes() + bytes(image.getpalette() or [])


def _encoded(image: bytes | Image.Image) -> tuple[bytes, str]:
    if isinstance(image, bytes):
        return image, ".jpg"  # decoding goes by content
    stream, kind = io.BytesIO(), "png" if image.mode in PNG_MODES else "tiff"
    image.save(stream, kind, exif=image.getexif(), compress_level=1)
    return stream.getvalue(), f".{kind}"


def _plain(value: Any) -> Any:
    """As JSON can hold it. Whatever pandas takes for missing is None."""
    if hasattr(value, "__array__"):  # NumPy's own, or a tensor
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple | set):
        items = sorted(value) if isinstance(value, set) else value
        return [_plain(int(item) if isinstance(item, bool) else item) for item in items]
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)

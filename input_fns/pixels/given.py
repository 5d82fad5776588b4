"""Images to classify, as a program gives them: paths, arrays, Pillow images or bytes."""

import contextlib
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from input_fns import DataError
from input_fns.layouts.arrays.pieces import as_images
from input_fns.layouts.tree import files_at
from input_fns.pixels.colour import plain, to_image
from input_fns.pixels.decode import Picture, Unreadable, from_array, opened, read_picture
from input_fns.pixels.decode_many import Chunk, decode_many
from input_fns.pixels.facts import FACTS
from input_fns.pixels.fit import fit
from input_fns.pixels.frame import Frame

IMAGES_A_CHUNK = 64
KINDS = "a path, an array, a Pillow image, a list of those, or a DataFrame"


def items_of(images: Any, frame: Frame) -> list[Any]:
    """One entry an image. A folder stands for the files below it."""
    if is_data_frame(images):
        images = images[image_column(images)]
    if isinstance(images, np.ndarray) and images.dtype.kind not in "OSU":
        return list(as_images(images[None] if _is_one(images, frame) else images, "The array"))
    if is_image(images):
        images = [images]
    if not isinstance(images, Iterable):
        raise DataError(f"The images must be {KINDS}, and not {type(images).__name__}.")
    items = []
    for position, item in enumerate(images):
        if not is_image(item):
            raise DataError(f"Image {position} is {type(item).__name__}. Give {KINDS}.")
        item = (item.get("bytes") or item["path"]) if isinstance(item, Mapping) else item
        if isinstance(item, str | os.PathLike):
            items += files_at(os.fspath(item))
        else:
            items.append(item)
    return items


@contextlib.contextmanager
def pixels_of(items: list[Any], frame: Frame) -> Iterator[Iterator[Chunk]]:
    if all(isinstance(item, str) for item in items):
        with decode_many(items, frame) as chunks:
            yield chunks
    else:
        starts = range(0, len(items), IMAGES_A_CHUNK)
        yield (_fit_chunk(items[start : start + IMAGES_A_CHUNK], frame) for start in starts)


def is_data_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "iloc")


def is_image(value: Any) -> bool:
    if isinstance(value, Mapping):  # as the Hugging Face libraries give one
        return bool(value.get("bytes") or value.get("path"))
    if isinstance(value, np.ndarray):
        return value.ndim > 1
    return isinstance(value, str | os.PathLike | bytes | Image.Image)


def image_column(frame: Any) -> Any:
    """The one column of a DataFrame that holds images, or the paths of files."""

    def holds_images(values: Iterable[Any]) -> bool:
        paths = (str, os.PathLike)
        return any(os.path.isfile(v) if isinstance(v, paths) else is_image(v) for v in values)

    found = [column for column in frame.columns if holds_images(frame[column].iloc[:100])]
    if len(found) != 1:
        raise DataError(
            f"The DataFrame needs one column of images, or of paths from {os.getcwd()}. It has "
            f"{' and '.join(map(str, found)) or 'none'}."
        )
    return found[0]


def _is_one(array: np.ndarray, frame: Frame) -> bool:
    """One image, as against a batch of flat or of grey ones."""
    if array.ndim == 2:
        pixels = frame.height * frame.width
        return array.shape[1] not in (pixels, pixels * frame.channels)
    return array.ndim == 3 and (array.shape[2] <= 4 or len(array) == frame.channels == 3)


def _fit_chunk(items: list[Any], frame: Frame) -> Chunk:
    chunk = Chunk(np.zeros((len(items), *frame.shape), np.uint8), np.zeros(len(items), FACTS), {})
    for position, item in enumerate(items):
        try:
            chunk.images[position] = fit(picture_of(item, frame).image, frame)
        except Unreadable as error:
            chunk.failures[position] = error
    return chunk


def picture_to_show(item: Any, pixels: np.ndarray, frame: Frame, side: int) -> Image.Image:
    """What a model saw of an image, in the image's own shape and detail where it saw all of it."""
    image = to_image(pixels)
    if frame.fit == "whole":
        image = picture_of(item, replace(frame, height=side, width=side)).image
    return ImageOps.contain(image, (side, side), Image.Resampling.BICUBIC)


def picture_of(item: Any, frame: Frame) -> Picture:
    if isinstance(item, np.ndarray):
        return from_array(as_images(item[None], "An image")[0], frame.scales)
    if isinstance(item, Image.Image) and not (path := file_behind(item)):
        upright = ImageOps.exif_transpose(item)
        if upright.mode.startswith(("I", "F")):
            return from_array(np.asarray(upright)[..., None], frame.scales)
        return Picture(plain(upright))
    source = path if isinstance(item, Image.Image) else item
    with opened(io.BytesIO(source) if isinstance(source, bytes) else source) as stream:
        return read_picture(stream, max(frame.height, frame.width), frame.scales)


def file_behind(image: Image.Image) -> str:
    """Its path, if it has been opened and nothing more. The file then gives the same answer."""
    is_untouched = bool(getattr(image, "tile", None)) and image.tell() == 0
    path = os.fsdecode(getattr(image, "filename", ""))
    return os.path.abspath(path) if is_untouched and os.path.isfile(path) else ""

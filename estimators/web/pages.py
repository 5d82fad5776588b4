"""What the pages share: their style, and pictures that need no other file."""

import base64
import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from input_fns.data import Dataset
from input_fns.pixels.decode import Unreadable
from input_fns.pixels.given import picture_to_show

FOLDER = Path(__file__).parent
STYLE_LINK = '<link rel="stylesheet" href="page.css">'


def source_of(name: str) -> str:
    page, style = ((FOLDER / file).read_text(encoding="utf-8") for file in (name, "page.css"))
    return page.replace(STYLE_LINK, f"<style>\n{style}</style>")


def filled(template: str, /, **values: Any) -> str:
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["count"] = "{:,}".format
    return environment.from_string(source_of(template)).render(**values)


def picture_at(dataset: Dataset, position: int, side: int) -> Image.Image:
    """From its file if that is there, which has more detail than the model's pixels."""
    [pixels] = dataset.images.take(np.array([position]))
    with contextlib.suppress(Unreadable):
        if dataset.files:
            return picture_to_show(dataset.path_of(position), pixels, dataset.frame, side)
    return picture_to_show(pixels, pixels, dataset.frame, side)


def picture_url(picture: Image.Image) -> str:
    picture.convert("RGB").save(stream := io.BytesIO(), "JPEG", quality=85)
    return data_url(stream.getvalue(), "image/jpeg")


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"

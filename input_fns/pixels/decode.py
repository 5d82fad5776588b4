"""From an image file to a model's input. Training, prediction and serving all come through here."""

import contextlib
import errno
import functools
import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from input_fns import DataError
from input_fns.pixels.colour import plain, to_image
from input_fns.pixels.fit import fit
from input_fns.pixels.frame import Frame
from input_fns.pixels.scale import Depth, Scale, depth_of, extent, scale_among

MAX_PIXELS = 250_000_000  # above the largest phone camera's
MAX_PNG_TEXT_BYTES = 2**26  # editors keep their whole history in XMP
# Never EPS, which is code.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
PASSING_FAULTS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOMEM, errno.EMFILE)
JPEG_END = b"\xff\xd9"
PHOTOMETRIC_TAG, WHITE_IS_ZERO = 262, 0
# The byte order under which Pillow takes a 16-bit value's low byte for its high one.
OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class Unreadable(DataError):
    """The file is not a whole image."""


class Unavailable(Unreadable):
    """The disk, the network or the memory failed, which says nothing about the file."""


class TooLarge(Unreadable):
    """The image has more pixels than the limit."""


@dataclass(frozen=True)
class Picture:
    image: Image.Image  # upright, opaque, and 8-bit grey or sRGB
    depth: Depth | None = None  # if the original has over 8 bits
    extent: tuple[float, float] = (0.0, 0.0)  # of the original's values, if so


def decode(source: str | IO[bytes], frame: Frame, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    with opened(source) as stream:
        picture = read_picture(stream, max(frame.height, frame.width), frame.scales, max_pixels)
    return fit(picture.image, frame)


@contextlib.contextmanager
def opened(source: str | IO[bytes]) -> Iterator[IO[bytes]]:
    """A stream to decode from. Whatever goes wrong in the block comes out as `Unreadable`.

    Given a path, Pillow would map an uncompressed file into memory, and scramble a turned TIFF.
    """
    try:
        with open(source, "rb") if isinstance(source, str) else source as stream:
            yield stream
    except Unreadable:
        raise
    except Image.UnidentifiedImageError as error:
        raise Unreadable("it is not an image in a known format") from error
    except Exception as error:  # decoders raise many kinds on damaged files
        if isinstance(error, MemoryError) or getattr(error, "errno", None) in PASSING_FAULTS:
            raise Unavailable(getattr(error, "strerror", "there is too little memory")) from error
        raise Unreadable(getattr(error, "strerror", None) or f"it is damaged ({error})") from error


def read_picture(
    stream: IO[bytes], side: int, scales: Sequence[Scale] = (), max_pixels: int = MAX_PIXELS
) -> Picture:
    """A large JPEG may come smaller than it is, but well above `side`."""
    image = _open(stream, side, max_pixels)
    deep_colour = any(";16" in _raw_mode(tile) for tile in image.tile) and "RGB" in image.mode
    deep_colour = deep_colour and image.format in ("PNG", "TIFF")
    inverted = getattr(image, "tag_v2", {}).get(PHOTOMETRIC_TAG) == WHITE_IS_ZERO
    try:
        _load_upright(image)
    except OSError as error:
        if image.format not in ("JPEG", "MPO") or "truncated" not in str(error):
            raise
        image = _with_end_marker(stream, side, error)

    if deep_colour:
        return _from_deep_colour(image, stream, scale_among(scales, "uint16"))
    if not image.mode.startswith(("I", "F")):
        return Picture(plain(image))
    values = np.asarray(image)
    picture = from_array(values[..., None], scales)
    if inverted and scale_among(scales, depth_of(values)).heeds_white_is_zero:
        return Picture(ImageOps.invert(picture.image), picture.depth, picture.extent)
    return picture


def from_array(values: np.ndarray, scales: Sequence[Scale] = ()) -> Picture:
    """A picture from numbers of shape [height, width, channels]."""
    if values.dtype == np.uint8:
        return Picture(to_image(values))
    depth = depth_of(values)
    return Picture(to_image(scale_among(scales, depth).apply(values)), depth, extent(values))


def refuse_unless_damaged(path: str, failure: Unreadable) -> None:
    """Training leaves out damaged files, but never a good image."""
    if isinstance(failure, TooLarge):
        raise DataError(f"Cannot use {path}: {failure}. Shrink or remove it.")
    if isinstance(failure, Unavailable):
        raise DataError(f"Cannot read {path}: {failure}. Try again, or remove it.")


def least_side(side: int) -> int:
    """How small a JPEG may be decoded, on its way to this side."""
    return max(2 * side, 256)


def _open(stream: IO[bytes], side: int, max_pixels: int = MAX_PIXELS) -> Any:
    try:
        image = Image.open(stream, formats=_prepare_pillow())
        if image.width * image.height > max_pixels:
            raise Image.DecompressionBombError
    except Image.DecompressionBombError as error:
        raise TooLarge(f"it has more than {max_pixels:,} pixels, which is the limit") from error
    image.draft(None, (least_side(side),) * 2)
    return image


def _load_upright(image: Image.Image) -> Image.Image:
    image.load()
    with contextlib.suppress(Exception):  # it turns the pixels, then rewrites odd metadata
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _with_end_marker(stream: IO[bytes], side: int, error: OSError) -> Image.Image:
    """A JPEG that lacks only its end marker. If it lacks more, what we append shows in it."""
    stream.seek(0)
    content = stream.read().removesuffix(JPEG_END[:1])
    one, other = (
        _load_upright(_open(io.BytesIO(content + filler + JPEG_END), side))
        for filler in (b"", b"\x5a\xc3" * 512)
    )
    if one.tobytes() != other.tobytes():
        raise error
    return one


def _from_deep_colour(high: Image.Image, stream: IO[bytes], scale: Scale) -> Picture:
    """Pillow keeps only the high byte of 16-bit colour, which of 12 bits leaves 4."""
    values = np.asarray(high)[..., :3].astype(np.uint16) << 8
    low, top = extent(values)
    if scale.white_for(values.max()) != 65535:
        image = _open(stream, max(high.size))
        image.tile = [_in_other_order(tile) for tile in image.tile]
        values |= np.asarray(_load_upright(image))[..., :3]
        bands = [*Image.fromarray(scale.apply(values)).split(), *high.split()[3:]]
        high.paste(Image.merge(high.mode, bands))
    return Picture(plain(high), "uint16", (low, top + 255))


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _in_other_order(tile: Any) -> Any:
    mode = _raw_mode(tile)[:-1] + OTHER_ORDER[_raw_mode(tile)[-1]]
    return tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)


@functools.cache
def _prepare_pillow() -> list[str]:
    """Returns the formats to try."""
    with contextlib.suppress(ImportError):  # an export's program may have only Pillow
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    PngImagePlugin.MAX_TEXT_CHUNK = MAX_PNG_TEXT_BYTES
    warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata; the size limit is ours
    return [name for name in FORMATS if name in Image.OPEN]

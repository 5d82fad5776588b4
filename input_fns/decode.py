"""From an image file to a model's input. Training, prediction and serving all come through here."""

import contextlib
import errno
import functools
import io
import warnings
from typing import IO

import numpy as np
from PIL import Image, ImageCms, ImageOps

from input_fns import DataError
from input_fns.data import Frame

MAX_PIXELS = 250_000_000  # above the largest phone camera's
# Never EPS, which is code.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
RESAMPLING = Image.Resampling.BILINEAR  # Pillow widens the filter when it shrinks
PASSING_FAULTS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOMEM, errno.EMFILE)
DIGIT_BOX = 20  # MNIST fits each digit in this box, and centres it by mass


class Unreadable(DataError):
    """The file is not a whole image."""


class Unavailable(Unreadable):
    """The disk, the network or the memory failed, which says nothing about the file."""


class TooLarge(Unreadable):
    """The image has more pixels than the limit."""


def refuse_unless_damaged(path: str, failure: Unreadable) -> None:
    """Training leaves out damaged files, but never a good image."""
    if isinstance(failure, TooLarge):
        raise DataError(f"Cannot use {path}: {failure}. Shrink or remove it.")
    if isinstance(failure, Unavailable):
        raise DataError(f"Cannot read {path}: {failure}. Try again, or remove it.")


def decode(source: str | IO[bytes], frame: Frame, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    return fit(open_image(source, max(frame.height, frame.width), max_pixels), frame)


def open_image(source: str | IO[bytes], side: int, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """An upright, opaque, sRGB image. A large JPEG may come smaller, but well above `side`."""
    _prepare_pillow()
    try:
        with Image.open(source, formats=FORMATS) as image:
            if image.width * image.height > max_pixels:
                raise Image.DecompressionBombError
            least = max(2 * side, 256)
            image.draft(None, (least, least))
            image.load()
            with contextlib.suppress(Exception):  # it turns the pixels, then rewrites odd metadata
                ImageOps.exif_transpose(image, in_place=True)
            return plain(_in_srgb(image))
    except Image.DecompressionBombError as error:
        raise TooLarge(f"it has more than {max_pixels:,} pixels, which is the limit") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable("it is not an image in a known format") from error
    except Exception as error:  # decoders raise many kinds on damaged files
        if isinstance(error, MemoryError) or getattr(error, "errno", None) in PASSING_FAULTS:
            raise Unavailable(getattr(error, "strerror", "there is too little memory")) from error
        raise Unreadable(getattr(error, "strerror", None) or f"it is damaged ({error})") from error


def plain(image: Image.Image) -> Image.Image:
    """Brings any of Pillow's modes to "L" or "RGB"."""
    if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32))
        # Floats and 32-bit integers have no range of their own. Filters overshoot the usual ones.
        usual = {"F": (1, 255), "I": (255,)}.get(image.mode, ())
        white = next((white for white in usual if values.max() <= 2 * white), 65535)
        image = Image.fromarray(np.clip(values * (255 / white) + 0.5, 0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = image.convert("RGBA")
        ground = Image.new("RGB", image.size, "white")
        ground.paste(image, mask=image)
        if np.min(ground.getextrema()) > 200 and image.getchannel("A").getextrema()[0] == 0:
            ground = Image.new("RGB", image.size)  # white strokes would vanish on white
            ground.paste(image, mask=image)
        image = ground
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def fit(image: Image.Image, frame: Frame) -> np.ndarray:
    """Crops a photograph to the frame, pads a drawing, and lays out a digit as MNIST does."""
    mode, size = "L" if frame.channels == 1 else "RGB", (frame.width, frame.height)
    image = image if image.mode == mode else image.convert(mode)
    if frame.fit in ("digit", "garment"):
        image = _isolate(image, frame)
    elif image.size != size and frame.fit == "photo":
        image = ImageOps.fit(image, size, RESAMPLING)
    elif image.size != size:
        colour = np.median(border(np.asarray(image)), axis=0).astype(int)
        ground = Image.new(mode, size, tuple(np.atleast_1d(colour).tolist()))
        image = _shrink_into(image, size)
        ground.paste(image, ((size[0] - image.width) // 2, (size[1] - image.height) // 2))
        image = ground
    return np.asarray(image).reshape(frame.shape)


def to_image(pixels: np.ndarray) -> Image.Image:
    """An image from uint8 [height, width, channels]."""
    return plain(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _in_srgb(image: Image.Image) -> Image.Image:
    """Phones save in Display P3, cameras in Adobe RGB, and printers in a CMYK of their own."""
    profile = image.info.get("icc_profile")
    if profile and "transparency" in image.info:  # one colour, or some of a palette's
        image = image.convert("RGBA")
    transform = _transform_to_srgb(profile, image.mode) if profile else None
    return transform.apply(image) if transform else image


@functools.lru_cache(maxsize=8)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if there is nothing to convert. As in browsers, a broken profile counts as sRGB."""
    with contextlib.suppress(OSError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode in ("RGB", "RGBA", "CMYK"):
            target = ImageCms.createProfile("sRGB")
            transform = ImageCms.buildTransform(source, target, mode, mode.replace("CMYK", "RGB"))
            probe = Image.frombytes(mode, (64, 1), np.random.default_rng(0).bytes(64 * len(mode)))
            if mode == "CMYK" or abs(np.array(transform.apply(probe), int) - probe).max() > 2:
                return transform
    return None


def _isolate(image: Image.Image, frame: Frame) -> Image.Image:
    """Finds the one object on a blank ground, and puts it light on black in the middle."""
    size, digit = (frame.width, frame.height), frame.fit == "digit"
    if image.size == size and _already_isolated(np.asarray(image), digit):
        return image
    image.thumbnail((512, 512), RESAMPLING)
    pixels = np.asarray(image, np.float32)
    ink = pixels - np.median(border(pixels))
    ink = ink if ink.max() >= -ink.min() else -ink
    haze = 0.1 * ink.max()  # paper grain and JPEG ringing
    if not haze:
        return Image.new("L", size)
    ink = np.where(ink > haze, ink * (255 / ink.max()), 0)
    rows, columns = (np.flatnonzero((ink > (80 if digit else 0)).any(axis)) for axis in (1, 0))
    cropped = Image.fromarray(ink[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    small = np.asarray(_shrink_into(cropped, (DIGIT_BOX, DIGIT_BOX) if digit else size))
    small = small * (255 / small.max())  # thin strokes fade as they shrink
    middle = _centre_of_mass(small) if digit else np.array(small.shape) / 2
    top, left = np.round(np.array(size[::-1]) / 2 - middle).astype(int)
    result = Image.new("L", size)
    result.paste(Image.fromarray(small.round().astype(np.uint8)), (left, top))
    return result


def _already_isolated(pixels: np.ndarray, digit: bool) -> bool:
    if not digit:
        return bool(np.median(pixels[[0, 0, -1, -1], [0, -1, 0, -1]]) < 32)
    if np.median(border(pixels)) or not pixels.any():
        return False
    extent = max(np.ptp(np.flatnonzero(pixels.any(axis))) + 1 for axis in (0, 1))
    off_centre = abs(_centre_of_mass(pixels) - np.array(pixels.shape) / 2).max()
    return bool(DIGIT_BOX - 4 <= extent <= DIGIT_BOX and off_centre <= 1)


def _centre_of_mass(pixels: np.ndarray) -> np.ndarray:
    return np.array([np.average(np.arange(pixels.shape[a]), 0, pixels.sum(1 - a)) for a in (0, 1)])


def _shrink_into(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    scale = min(size[0] / image.width, size[1] / image.height)
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), RESAMPLING)


@functools.cache
def _prepare_pillow() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata; the size limit is ours

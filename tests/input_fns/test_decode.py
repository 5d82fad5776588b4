import contextlib
import io
import struct

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from input_fns.data import Frame
from input_fns.decode import FORMATS, TooLarge, Unreadable, decode, fit
from input_fns.decode_many import decode_many
from tests.helpers import as_supplied, digits, picture

pillow_heif.register_heif_opener()
PHOTO, DIGIT = Frame(32, 32, 3, "photo"), Frame(28, 28, 1, "digit")
CLEAN = picture(0, (96, 64), (128, 128, 128))
GREY = CLEAN.convert("L")


def saved(image, kind="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return io.BytesIO(stream.getvalue())


def gap(one, other):
    return abs(one.astype(int) - other).mean()


def rotated(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(CLEAN.transpose(Image.Transpose.ROTATE_90), kind, exif=exif.tobytes())


def in_another_colour_space(kind):
    """With a profile whose red and blue primaries are exchanged, and pixels to match."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for old, new in ((b"rXYZ", b"?XYZ"), (b"bXYZ", b"rXYZ"), (b"?XYZ", b"bXYZ")):
        profile = profile.replace(old, new)
    profile = profile.replace(*(name.encode("utf-16-be") for name in ("built-in", "Transfer")))
    return saved(Image.merge("RGB", CLEAN.split()[::-1]), kind, icc_profile=profile)


def with_mistyped_metadata():
    """Turned on its side, with a resolution that is stored as text."""
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 4, b"odd")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4)
    return saved(CLEAN.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)


def overshooting(white):
    values = np.array(GREY, np.float32) * (white / 255)
    values[0, 0] = 1.02 * white
    return saved(Image.fromarray(values), "TIFF")


FORMS = {
    **{kind: (saved(CLEAN, kind), CLEAN) for kind in FORMATS},
    **{f"rotated {kind}": (rotated(kind), CLEAN) for kind in ("JPEG", "PNG", "TIFF", "HEIF")},
    **{f"profiled {k}": (in_another_colour_space(k), CLEAN) for k in ("JPEG", "PNG", "HEIF")},
    "broken profile": (saved(CLEAN, icc_profile=b"no"), CLEAN),
    "8 bits in 32": (saved(Image.fromarray(np.array(GREY, np.int32)), "TIFF"), GREY),
    "16 bits as floats": (saved(Image.fromarray(np.array(GREY, np.float32) * 257), "TIFF"), GREY),
    "mistyped metadata": (with_mistyped_metadata(), CLEAN),
    **{f"floats just past {white}": (overshooting(white), GREY) for white in (1, 255)},
    "large": (saved(CLEAN.resize((3000, 2000)), "JPEG"), CLEAN),
    "palette": (saved(CLEAN.quantize()), CLEAN),
    "CMYK": (saved(CLEAN.convert("CMYK"), "JPEG"), CLEAN),
    "opaque RGBA": (saved(CLEAN.convert("RGBA")), CLEAN),
    "grey": (saved(GREY), GREY.convert("RGB")),
    "16-bit PNG": (saved(Image.fromarray(np.array(GREY, np.uint16) * 257)), GREY),
    "16-bit TIFF": (saved(Image.fromarray(np.array(GREY, np.uint16) * 257), "TIFF"), GREY),
    "float TIFF": (saved(Image.fromarray(np.array(GREY, np.float32) / 255), "TIFF"), GREY),
    "ink on nothing": (
        saved(Image.merge("LA", [GREY.point(lambda _: 0), ImageOps.invert(GREY)])),
        GREY,
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_image(form):
    file, clean = FORMS[form]
    assert gap(decode(file, PHOTO), decode(saved(clean), PHOTO)) < 2.5


def test_white_strokes_on_a_transparent_ground_stay_visible():
    digit = Image.fromarray(digits()["x_test"][0])
    file = saved(Image.merge("LA", [digit.point(lambda _: 255), digit]))
    assert gap(decode(file, DIGIT)[..., 0], np.array(digit)) < 0.1


def test_a_drawing_is_padded_and_a_photograph_cropped():
    wide = Image.new("L", (64, 16), 255)
    wide.paste(0, (2, 6, 6, 10))
    assert fit(wide, Frame(16, 16, 1, "drawing")).min() < 200
    assert fit(wide, Frame(16, 16, 1, "photo")).min() == 255


def test_mnists_own_digits_pass_unchanged():
    for digit in digits()["x_test"]:
        assert fit(Image.fromarray(digit), DIGIT).tobytes() == digit.tobytes()


def test_supplied_digits_come_back_to_mnists_form():
    originals = digits()["x_test"][:50]
    restored = [decode(saved(as_supplied(d, n), "JPEG"), DIGIT) for n, d in enumerate(originals)]
    assert gap(np.array(restored)[..., 0], originals) < 10
    assert not fit(Image.new("L", (50, 50), 255), DIGIT).any()


def test_the_pixel_limit_is_checked_before_decoding():
    header_only = saved(Image.new("1", (4000, 4000))).read()[:100]
    with pytest.raises(TooLarge, match="1,000,000"):
        decode(io.BytesIO(header_only), PHOTO, max_pixels=1_000_000)


@given(st.sampled_from(["PNG", "JPEG", "GIF", "BMP"]), st.integers(0, 600), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_refused(kind, position, noise):
    content = saved(CLEAN, kind).read()
    content = content[:position] + noise + content[position + len(noise) :]
    with contextlib.suppress(Unreadable):
        assert decode(io.BytesIO(content), PHOTO, 10**6).shape == PHOTO.shape
    with pytest.raises(Unreadable):
        decode(io.BytesIO(content[: len(content) // 2]), PHOTO, 10**6)


def test_parallel_decoding_keeps_the_order():
    for number in range(7):
        picture(number).save(f"{number}.png")
    paths = [f"{number % 8}.png" for number in range(1100)]
    chunks = list(decode_many(paths, PHOTO))
    images = np.concatenate([chunk for chunk, _ in chunks])
    assert sum(len(failures) for _, failures in chunks) == paths.count("7.png")
    for number in range(7):
        assert (images[number::8] == decode(f"{number}.png", PHOTO)).all()

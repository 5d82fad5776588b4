"""JPEG and PNG files to a model's pixels, in TensorFlow's operations, for TensorFlow Serving.

It follows `input_fns/pixels` as far as those operations can, and a test holds the two together.
"""

from functools import partial

import tensorflow as tf

from input_fns.pixels.decode import least_side
from input_fns.pixels.frame import Frame
from input_fns.pixels.scale import scale_among

JPEG_RATIOS = (1, 2, 4, 8)
PNG_DEPTH_BYTE = 24
MAX_EXIF_BYTES, TIFF_MARK, ORIENTATION_TAG = 2**16, 42, 274
LUMA = (0.299, 0.587, 0.114)


def pixels_of_files(files: tf.Tensor, frame: Frame) -> tf.Tensor:
    def one(content: tf.Tensor) -> tf.Tensor:
        jpeg, png = partial(_jpeg, content, frame), partial(_png, content, frame)
        image = tf.ensure_shape(tf.cond(tf.io.is_jpeg(content), jpeg, png), [None, None, 3])
        image = _upright(image, _orientation(content))
        if frame.channels == 1:
            image = to_grey(image)
        return tf.cast(tf.reshape(_fit(image, frame), frame.shape), tf.uint8)

    return tf.map_fn(one, files, fn_output_signature=tf.TensorSpec(frame.shape, tf.uint8))


def to_grey(colour: tf.Tensor) -> tf.Tensor:
    return tf.round(tf.reduce_sum(colour * LUMA, axis=-1, keepdims=True))


def _jpeg(content: tf.Tensor, frame: Frame) -> tf.Tensor:
    shorter = tf.reduce_min(tf.io.extract_jpeg_shape(content)[:2])
    room = shorter // least_side(max(frame.height, frame.width))
    halvings = tf.reduce_sum(tf.cast(room >= JPEG_RATIOS[1:], tf.int32))
    decode = partial(tf.io.decode_jpeg, content, 3, dct_method="INTEGER_ACCURATE")
    decoders = [partial(decode, ratio=ratio) for ratio in JPEG_RATIOS]
    return tf.cast(tf.switch_case(halvings, decoders), tf.float32)


def _png(content: tf.Tensor, frame: Frame) -> tf.Tensor:
    values = tf.cast(tf.io.decode_png(content, 4, tf.uint16), tf.float32)
    scale = scale_among(frame.scales, "uint16")
    is_deep = tf.strings.substr(content, PNG_DEPTH_BYTE, 1) == b"\x10"
    black, white = (
        tf.where(is_deep, *ends)
        for ends in ((float(scale.black), 0.0), (float(scale.whites[-1]), 65535.0))
    )
    colour = tf.clip_by_value((values[..., :3] - black) * (255 / (white - black)), 0, 255)
    opacity = values[..., 3:] / 65535
    return tf.round(colour * opacity + 255 * (1 - opacity))


def _orientation(content: tf.Tensor) -> tf.Tensor:
    """EXIF's number for it, which is 1 for an upright image."""
    marker = tf.where(tf.io.is_jpeg(content), b"Exif\0\0", b"eXIf")
    exif = tf.strings.split(content, marker, maxsplit=1)[-1]
    data = tf.cast(tf.io.decode_raw(exif, tf.uint8, fixed_length=MAX_EXIF_BYTES), tf.int32)
    is_big_endian = data[0] == ord("M")

    def number_at(place: tf.Tensor | int) -> tf.Tensor:
        first, second = (tf.gather(data, (place + n) % MAX_EXIF_BYTES) for n in (0, 1))
        return tf.where(is_big_endian, 256 * first + second, first + 256 * second)

    directory = number_at(tf.where(is_big_endian, 6, 4))
    count = tf.where(number_at(2) == TIFF_MARK, number_at(directory), 0)
    entries = directory + 2 + 12 * tf.range(count)  # a tag, its type, a count and the value
    found = tf.where(number_at(entries) == ORIENTATION_TAG, number_at(entries + 8), 1)
    return tf.maximum(tf.reduce_max(found), 1)


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def is_one_of(*numbers: int) -> tf.Tensor:
        return tf.reduce_any(orientation == numbers)

    level = tf.cond(is_one_of(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    backwards = tf.where([is_one_of(3, 4, 7, 8), is_one_of(2, 3, 6, 7)])[:, 0]
    return tf.ensure_shape(tf.reverse(level, backwards), [None, None, 3])


def _fit(image: tf.Tensor, frame: Frame) -> tf.Tensor:
    size, wanted = (
        tf.cast(tf.shape(image)[:2], tf.float32),
        tf.constant(frame.shape[:2], tf.float32),
    )
    if frame.fit == "whole":
        return _resized(image, wanted, wanted / size, "keyscubic")
    if frame.fit == "photo":
        return _resized(image, wanted, tf.fill([2], tf.reduce_max(wanted / size)), "triangle")
    if frame.fit == "drawing":
        inner = tf.maximum(tf.round(size * tf.reduce_min(wanted / size)), 1)
        border = tf.sort(tf.concat([image[0], image[-1], image[:, 0], image[:, -1]], 0), axis=0)
        middle = tf.shape(border)[0] // 2
        ground = tf.floor((border[middle - 1] + border[middle]) / 2)
        top, left = tf.unstack(tf.cast(wanted - inner, tf.int32) // 2)
        drawing = _resized(image, inner, inner / size, "triangle") - ground
        return tf.image.pad_to_bounding_box(drawing, top, left, frame.height, frame.width) + ground
    message = f"This model's files must be {frame} pixels, light on black, and centred."
    with tf.control_dependencies([tf.debugging.assert_equal(size, wanted, message)]):
        return tf.identity(image)


def _resized(image: tf.Tensor, wanted: tf.Tensor, scales: tf.Tensor, kernel: str) -> tf.Tensor:
    """About the centre. Like Pillow it takes the width first, and rounds after each axis."""
    for is_this_axis in ([False, True], [True, False]):
        size = tf.cast(tf.shape(image)[:2], tf.float32)
        new_size, scale = tf.where(is_this_axis, wanted, size), tf.where(is_this_axis, scales, 1.0)
        image = tf.raw_ops.ScaleAndTranslate(
            images=image[None],
            size=tf.cast(new_size, tf.int32),
            scale=scale,
            translation=(new_size - size * scale) / 2,
            kernel_type=kernel,
        )[0]
        image = tf.clip_by_value(tf.floor(image + 0.5), 0, 255)
    return image

"""The TFLITE_METADATA buffer, by which MediaPipe and Android Studio know an image classifier.

The numbers are the fields' positions in version 1.5.0 of TFLite's metadata_schema.fbs. The
libraries that write it would bring OpenCV, or another protobuf than TensorFlow's.
"""

from typing import Any

import flatbuffers
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

LABELS_FILE = "labels.txt"
RGB = 1  # ColorSpaceType
FEATURE_PROPERTIES, IMAGE_PROPERTIES = 1, 2  # ContentProperties
TENSOR_AXIS_LABELS = 2  # AssociatedFileType

Table = dict[int, Any]  # by field: a byte, a string, a table, or a list of tables


def with_metadata(model: bytes, name: str) -> bytes:
    image = {0: IMAGE_PROPERTIES, 1: {0: RGB}}
    inputs = {0: "images", 1: "Pixels from 0 to 255. The model normalises them.", 3: image}
    labels = {0: LABELS_FILE, 2: TENSOR_AXIS_LABELS}
    outputs = {0: "probabilities", 3: {0: FEATURE_PROPERTIES, 1: {}}, 6: [labels]}
    builder = flatbuffers.Builder()
    root = _write(builder, {0: name, 3: [{2: [inputs], 3: [outputs]}], 7: "1.0.0"})
    builder.Finish(root, b"M001")

    parsed = flatbuffer_utils.convert_bytearray_to_object(model)
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data, entry.name, entry.buffer = builder.Output(), "TFLITE_METADATA", len(parsed.buffers)
    parsed.buffers.append(buffer)
    parsed.metadata = [*(parsed.metadata or []), entry]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(parsed))


def _write(builder: Any, value: Table | list[Table] | str) -> int:
    """Returns its offset. What a table holds has to be written before the table is begun."""
    if isinstance(value, str):
        return int(builder.CreateString(value))
    if isinstance(value, list):
        items = [_write(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return int(builder.EndVector())
    offsets = {n: _write(builder, part) for n, part in value.items() if not isinstance(part, int)}
    builder.StartObject(max(value, default=-1) + 1)
    for field, part in value.items():
        if field in offsets:
            builder.PrependUOffsetTRelativeSlot(field, offsets[field], 0)
        else:
            builder.PrependUint8Slot(field, part, 0)
    return int(builder.EndObject())

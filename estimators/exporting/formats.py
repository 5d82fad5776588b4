"""Writes a frozen graph in each export format."""

import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimators.exporting.encoded import pixels_of_files, to_grey
from estimators.exporting.freezing import FrozenGraph
from estimators.exporting.tflite_metadata import LABELS_FILE, with_metadata
from estimators.inference.classifier import FILES_INPUT, FILES_SIGNATURE, INPUT, OUTPUT
from estimators.run.settings import Settings
from model_fns.architecture import load_architecture

ONNX_OPSET = 15
ON_CPU = ["CPUExecutionProvider"]


@dataclass(frozen=True, eq=False)
class Content:
    graph: FrozenGraph
    settings: Settings
    checkpoint: str
    eight_bit: bool = False  # weights
    calibration: np.ndarray | None = None  # images; with them, it also computes in 8 bits

    @property
    def metadata(self) -> dict[str, Any]:
        settings = self.settings
        pretrained, origin = load_architecture(settings.model).pretrained, None
        if pretrained and settings.recipe.approach != "scratch":
            origin = {"repository": pretrained.repository, "licence": pretrained.licence}
        return {
            "classes": settings.classes,
            "multi_label": settings.objective.multi_label,
            "input_shape": settings.frame.shape,
            "fit": settings.frame.fit,
            "scales": [asdict(scale) for scale in settings.frame.scales],
            "model": settings.model,
            "checkpoint": self.checkpoint,
            "pretrained": origin,
        }


def write_saved_model(content: Content, path: Path) -> None:
    module, frame = _module(content), content.settings.frame
    module.classes = tf.Variable(content.settings.classes, trainable=False)
    module.serve_files = tf.function(
        lambda files: module.serve(pixels_of_files(files, frame)),
        [tf.TensorSpec([None], tf.string, FILES_INPUT)],
        autograph=False,
    )
    signatures = {"serving_default": module.serve, FILES_SIGNATURE: module.serve_files}
    tf.saved_model.save(module, str(path), signatures)
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / "metadata.json").write_text(json.dumps(content.metadata, indent=2))


def write_tflite(content: Content, path: Path) -> None:
    module, settings = _module(content), content.settings
    if settings.frame.channels == 1:  # MediaPipe gives only colour. One channel still broadcasts
        of_grey = module.serve
        module.serve = tf.function(
            lambda images: of_grey(tf.cast(to_grey(tf.cast(images, tf.float32)), tf.uint8)),
            [tf.TensorSpec([None, *settings.frame.shape[:2], 3], tf.uint8, INPUT)],
            autograph=False,
        )
    function = module.serve.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
    if content.eight_bit:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if (images := content.calibration) is not None:
        converter.representative_dataset = lambda: _feeds(
            images.repeat(3 // images.shape[3], axis=3)
        )
    path.write_bytes(with_metadata(converter.convert(), settings.model))
    labels = "".join(re.sub(r"\s", " ", name) + "\n" for name in settings.classes)
    with zipfile.ZipFile(path, "a") as appended:  # how TFLite models carry files
        appended.writestr(LABELS_FILE, labels)
        appended.writestr("metadata.json", json.dumps(content.metadata, indent=2))


def write_onnx(content: Content, path: Path) -> None:
    import onnx
    import onnxruntime
    from onnx.numpy_helper import from_array

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about its use of NumPy
        import tf2onnx

    graph = content.graph
    inputs = [INPUT, *graph.kernels]
    model, _ = tf2onnx.convert.from_graph_def(
        graph.definition,
        input_names=[f"{name}:0" for name in inputs],
        output_names=[f"{OUTPUT}:0"],
        tensors_to_rename={f"{name}:0": name for name in (*inputs, OUTPUT)},
        opset=ONNX_OPSET,
    )
    del model.graph.input[1:]
    model.graph.initializer.extend(map(from_array, graph.kernels.values(), graph.kernels))
    # Folds the kernels' transposition into them. The basic level writes only standard operators.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model.SerializeToString(), options, ON_CPU)
    model = onnx.load_from_string(path.read_bytes())
    model.ClearField("opset_import")  # where onnxruntime has listed all that it knows
    model.opset_import.add(domain="", version=ONNX_OPSET)
    if content.calibration is not None:
        model = _computing_in_8_bits(model, content.calibration, path)
    elif content.eight_bit:
        _store_weights_in_8_bits(model)
    onnx.helper.set_model_props(model, {k: json.dumps(v) for k, v in content.metadata.items()})
    path.write_bytes(model.SerializeToString())


WRITERS = {"saved_model": write_saved_model, "tflite": write_tflite, "onnx": write_onnx}


def _computing_in_8_bits(model: Any, images: np.ndarray, scratch: Path) -> Any:
    import onnx
    from onnxruntime import quantization

    class Images(quantization.CalibrationDataReader):
        feeds = _feeds(images)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.feeds, None)

    quantization.quantize_static(
        model,
        scratch,
        Images(),
        op_types_to_quantize=["Conv", "MatMul", "Gemm"],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,  # or else sums overflow on processors without VNNI
    )
    return onnx.load_from_string(scratch.read_bytes())


def _store_weights_in_8_bits(model: Any) -> None:
    """A runtime multiplies them out again as it loads the model."""
    import onnx
    from onnx.numpy_helper import from_array, to_array

    for stored in list(model.graph.initializer):
        name, values = stored.name, to_array(stored)
        if values.dtype != np.float32 or values.ndim < 2 or values.size < 1024:
            continue
        inputs = (1, 2, 3) if values.ndim == 4 else (values.ndim - 2,)
        steps = abs(values).max(inputs, keepdims=True) / 127 + np.float32(1e-30)
        stored.CopyFrom(from_array((values / steps).round().astype(np.int8), f"{name}/int8"))
        model.graph.initializer.append(from_array(steps, f"{name}/steps"))
        cast = onnx.helper.make_node(
            "Cast", [f"{name}/int8"], [f"{name}/float"], to=onnx.TensorProto.FLOAT
        )
        model.graph.node.insert(
            0, onnx.helper.make_node("Mul", [f"{name}/float", f"{name}/steps"], [name])
        )
        model.graph.node.insert(0, cast)


def _feeds(images: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
    return ({INPUT: image[None]} for image in images)


def _module(content: Content) -> tf.Module:
    module, graph = tf.Module(), content.graph
    module.kernels = {name: tf.Variable(value, False) for name, value in graph.kernels.items()}

    def probabilities(images: tf.Tensor) -> tf.Tensor:
        inputs = {INPUT: images} | {name: kernel.value() for name, kernel in module.kernels.items()}
        return tf.graph_util.import_graph_def(graph.definition, inputs, [f"{OUTPUT}:0"])[0]

    signature = [tf.TensorSpec([None, *content.settings.frame.shape], tf.uint8, INPUT)]
    module.__call__ = call = tf.function(probabilities, signature, autograph=False)
    module.serve = tf.function(lambda images: {OUTPUT: call(images)}, signature, autograph=False)
    return module

"""Writes a frozen graph in each export format, and runs what was written."""

import json
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimators.inference.classifier import INPUT, OUTPUT
from estimators.inference.freezing import FrozenGraph

Metadata = dict[str, Any]
Model = Callable[[np.ndarray], np.ndarray]
ONNX_OPSET = 15
ON_CPU = ["CPUExecutionProvider"]


def write_saved_model(graph: FrozenGraph, metadata: Metadata, path: Path) -> Model:
    module = _module(graph, metadata)
    module.classes = tf.Variable(metadata["classes"], trainable=False)
    tf.saved_model.save(module, str(path), module.serve)
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / "metadata.json").write_text(json.dumps(metadata, indent=2))
    loaded = tf.saved_model.load(str(path))
    return lambda images: loaded.signatures["serving_default"](tf.constant(images))[OUTPUT].numpy()


def write_tflite(graph: FrozenGraph, metadata: Metadata, path: Path) -> Model:
    module = _module(graph, metadata)
    function = module.serve.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
    path.write_bytes(converter.convert())
    with zipfile.ZipFile(path, "a") as appended:  # how TFLite models carry files
        appended.writestr("labels.txt", "\n".join(metadata["classes"]) + "\n")
        appended.writestr("metadata.json", json.dumps(metadata, indent=2))

    def run(images: np.ndarray) -> np.ndarray:
        runner = tf.lite.Interpreter(str(path)).get_signature_runner()
        return np.array(runner(**{INPUT: images})[OUTPUT])

    return run


def write_onnx(graph: FrozenGraph, metadata: Metadata, path: Path) -> Model:
    import onnx
    import onnxruntime
    from onnx.numpy_helper import from_array

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about its use of NumPy
        import tf2onnx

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
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    path.write_bytes(model.SerializeToString())
    session = onnxruntime.InferenceSession(str(path), providers=ON_CPU)
    return lambda images: session.run([OUTPUT], {INPUT: images})[0]


WRITERS = {"saved_model": write_saved_model, "tflite": write_tflite, "onnx": write_onnx}


def _module(graph: FrozenGraph, metadata: Metadata) -> tf.Module:
    module = tf.Module()
    module.kernels = {name: tf.Variable(value, False) for name, value in graph.kernels.items()}

    def probabilities(images: tf.Tensor) -> tf.Tensor:
        inputs = {INPUT: images} | {name: kernel.value() for name, kernel in module.kernels.items()}
        return tf.graph_util.import_graph_def(graph.definition, inputs, [f"{OUTPUT}:0"])[0]

    signature = [tf.TensorSpec([None, *metadata["input_shape"]], tf.uint8, INPUT)]
    module.__call__ = call = tf.function(probabilities, signature, autograph=False)
    module.serve = tf.function(lambda images: {OUTPUT: call(images)}, signature, autograph=False)
    return module

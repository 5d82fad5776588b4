"""What the ResNets share (He et al., 2015), with timm's variable names and its ImageNet weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf

from model_fns import ModelError
from model_fns.layers import BATCH_NORM_EPSILON, Layers, scoped
from model_fns.recipe import Recipe, Task

IMAGENET_MEAN, IMAGENET_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
NORM_NAMES = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "variance"}
# A block's convolutions: filters, as a multiple of the stage's width, and kernel size.
BASIC, BOTTLENECK = ((1, 3), (1, 3)), ((1, 1), (1, 3), (4, 1))
Block = Sequence[tuple[int, int]]


def network(layers: Layers, images: tf.Tensor, block: Block, depths: Sequence[int]) -> tf.Tensor:
    x = tf.concat([images] * (3 // images.shape[-1]), axis=-1)
    if side := layers.recipe.resize:
        x = tf.image.resize(x, [side, side])
    x = tf.cast((x - IMAGENET_MEAN) * (1 / IMAGENET_STD), layers.dtype)
    x = tf.nn.relu(_conv_norm(layers, x, 0, "conv1", "bn1", 64, 7, 2))
    x = layers.max_pool(_pad(x, 1), 3, "VALID")
    for stage, depth in enumerate(depths, 1):
        for index in range(depth):
            stride = 2 if stage > 1 and index == 0 else 1
            x = _block(layers, x, stage, f"layer{stage}.{index}", block, stride)
    return layers.head(tf.reduce_mean(tf.cast(x, tf.float32), axis=[1, 2]))


@scoped
def _block(
    layers: Layers, x: tf.Tensor, stage: int, name: str, block: Block, stride: int
) -> tf.Tensor:
    width, shortcut = 32 * 2**stage, x
    strided = [size for _, size in block].index(3) + 1
    for n, (multiple, size) in enumerate(block, 1):
        names = f"{name}.conv{n}", f"{name}.bn{n}"
        x = _conv_norm(
            layers, x, stage, *names, width * multiple, size, stride if n == strided else 1
        )
        x = tf.nn.relu(x) if n < len(block) else x
    if shortcut.shape[1:] != x.shape[1:]:
        names = f"{name}.downsample.0", f"{name}.downsample.1"
        shortcut = _conv_norm(layers, shortcut, stage, *names, x.shape[-1], 1, stride)
    return tf.nn.relu(x + shortcut)


@scoped
def _conv_norm(
    layers: Layers,
    x: tf.Tensor,
    stage: int,
    conv: str,
    norm: str,
    filters: int,
    size: int,
    stride: int,
) -> tf.Tensor:
    trainable = stage >= layers.recipe.frozen_stages
    kernel = layers.kernel(conv, [size, size, x.shape[-1], filters], trainable=trainable)
    # PyTorch pads both sides alike, where "SAME" with a stride does not.
    x, padding = (_pad(x, size // 2), "VALID") if stride > 1 else (x, "SAME")
    if layers.training and not layers.recipe.pretrained:
        return layers.batch_norm(layers.convolve(x, kernel, stride=stride, padding=padding), norm)
    # ImageNet's statistics are better than a small batch's, and they fold into the kernel.
    scale, bias, mean, variance = layers.norm_variables(norm, filters, trainable=trainable)
    factor = scale * tf.math.rsqrt(variance + BATCH_NORM_EPSILON)
    x = layers.convolve(x, kernel * factor, stride=stride, padding=padding)
    return tf.nn.bias_add(x, tf.cast(bias - mean * factor, x.dtype))


def _pad(x: tf.Tensor, margin: int) -> tf.Tensor:
    return tf.pad(x, [[0, 0], [margin, margin], [margin, margin], [0, 0]]) if margin else x


def fast(task: Task) -> Recipe:
    """After the head has been fitted on cached features, trains the upper two stages briefly.

    A few photographs add little to what ImageNet taught. Enlarged thumbnails are further from it,
    and cheaper, so they get longer and at a higher rate.
    """
    batch_size, enlarged = task.batch_size(32), task.side < 128
    epochs = 4 if enlarged else min(task.examples / 500, 4)
    seen = np.clip(epochs * task.examples, 100, max(20_000, task.examples))
    return Recipe(
        steps=int(seen // batch_size),
        batch_size=batch_size,
        learning_rate=1.5e-3 if enlarged else 1e-4 * max(1, epochs),
        schedule="linear",
        beta2=0.99,
        label_smoothing=0.1,
        shift=task.side // 8,
        mirror=task.mirror,
        mirrored_views=enlarged,
        pretrained=True,
        frozen_stages=3,
        resize=128 if enlarged else 0,
    )


def scratch(task: Task) -> Recipe:
    return replace(
        fast(task),
        steps=task.steps(20, task.batch_size(128)),
        batch_size=task.batch_size(128),
        learning_rate=2e-3,
        weight_decay=0.05,
        pretrained=False,
        frozen_stages=0,
        resize=64 if task.side < 64 else 0,
    )


RECIPES: dict[str, Callable[[Task], Recipe]] = {"fast": fast, "scratch": scratch}


def pretrained_weights(repository: str, file: Path | None) -> dict[str, np.ndarray]:
    """timm's weights under our names, from `file` or else from the Hugging Face hub."""
    import safetensors.numpy

    file = file or _download(repository)
    try:
        tensors = safetensors.numpy.load_file(file)
    except (safetensors.SafetensorError, TypeError) as error:
        raise ModelError(
            f"{file} is not a whole .safetensors file of float weights ({error}). "
            "PyTorch's .pth files are pickles, which are not read."
        ) from error
    weights = {}
    for key, tensor in tensors.items():
        (layer, _, part), values = key.rpartition("."), tensor.astype(np.float32)
        if layer == "fc":
            weights["head/kernel" if part == "weight" else "head/bias"] = values.T
        elif values.ndim == 4:
            weights[f"{layer}/kernel"] = values.transpose(2, 3, 1, 0)
        elif part in NORM_NAMES:
            weights[f"{layer}/{NORM_NAMES[part]}"] = values
    return weights


def _download(repository: str) -> Path:
    import huggingface_hub

    name = "model.safetensors"
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, name), str):
        return Path(cached)
    huggingface_hub.logging.set_verbosity_error()
    try:
        return Path(huggingface_hub.hf_hub_download(repository, name))
    except Exception as error:  # the client's errors have no common base, and vary by version
        raise ModelError(
            f"Could not download the pretrained weights ({type(error).__name__}). Get "
            f"https://huggingface.co/{repository}/resolve/main/{name} and pass it as "
            "--warm_start_from=FILE, or train from scratch with --model=fastnet."
        ) from error

"""A set of published weights: where it is, what it expects, and how to read it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from model_fns import ModelError, Weights

FILE = "model.safetensors"
NORM_NAMES = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "variance"}


class NotDownloaded(ModelError):
    """The weights are not in the cache, and could not be downloaded."""


def from_timm(tensors: Weights, head: str) -> Weights:
    """timm's tensors in TensorFlow's layouts, as LAYER/kernel, LAYER/bias and so on."""
    weights = {}
    for key, values in tensors.items():
        layer, _, part = key.rpartition(".")
        layer = "head" if layer == head else layer
        if values.ndim == 4 and values.shape[1] == 1:  # depthwise
            weights[f"{layer}/kernel"] = values.transpose(2, 3, 0, 1)
        elif values.ndim == 4:
            weights[f"{layer}/kernel"] = values.transpose(2, 3, 1, 0)
        elif values.ndim == 2:
            weights[f"{layer}/kernel"] = values.T
        elif values.ndim == 1:
            weights[f"{layer}/{NORM_NAMES.get(part, part)}"] = values
    return weights


@dataclass(frozen=True)
class Pretrained:
    repository: str  # on the Hugging Face hub
    revision: str
    licence: str
    convert: Callable[[Weights], Weights]  # from the file's tensors to our variables
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)  # ImageNet's, of pixels from 0 to 1
    spread: tuple[float, float, float] = (0.229, 0.224, 0.225)

    def normalize(self, images: Any) -> Any:
        """From grey or colour pixels between 0 and 1 to the three channels that it learnt on."""
        import tensorflow as tf

        colour = tf.concat([images] * (3 // images.shape[-1]), axis=-1)
        return (colour - np.array(self.mean)) * (1 / np.array(self.spread))

    def load(self, file: Path | str | None = None) -> Weights:
        """The weights in `file`, or else those from the hub."""
        import safetensors.numpy

        file = file or self.download()
        try:
            tensors = safetensors.numpy.load_file(file)
            return self.convert({key: np.asarray(t, np.float32) for key, t in tensors.items()})
        except (safetensors.SafetensorError, TypeError) as error:
            raise ModelError(
                f"{file} is not a whole .safetensors file of float weights ({error}). "
                "PyTorch's .pth files are pickles, which are not read."
            ) from error
        except KeyError as error:
            raise ModelError(f"{file} does not fit {self.repository}: it lacks {error}.") from error

    def download(self) -> Path:
        import huggingface_hub

        place = {"repo_id": self.repository, "filename": FILE, "revision": self.revision}
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(**place), str):
            return Path(cached)
        huggingface_hub.logging.set_verbosity_error()
        try:  # the weights are public, so the user's token stays at home
            return Path(
                huggingface_hub.hf_hub_download(
                    self.repository, FILE, revision=self.revision, token=False
                )
            )
        except Exception as error:  # the client's errors have no common base, and vary by version
            raise NotDownloaded(
                f"Could not download the pretrained weights ({type(error).__name__}). Get "
                f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{FILE}"
            ) from error

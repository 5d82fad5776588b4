"""Architectures. Each module has a `network`, its `RECIPES` and a `model_fn`.

Importing this package does not import TensorFlow; importing an architecture does.
"""

import importlib
from types import ModuleType

ARCHITECTURES = {
    "fastnet": "model_fns.fastnet",
    "lenet": "model_fns.lenet",
    "convnet": "model_fns.convnet",
    "cifarnet": "model_fns.cifarnet",
    "alexnet": "model_fns.alexnet",
    "resnet18": "model_fns.resnet18",
    "resnet50": "model_fns.resnet50",
}
PRETRAINED = ("resnet18", "resnet50")


class ModelError(Exception):
    """A problem with a model that its user can mend. The message says how."""


def load_architecture(name: str) -> ModuleType:
    """Imports a built-in architecture by its name, or a user's by its module path."""
    try:
        module = importlib.import_module(ARCHITECTURES.get(name, name))
    except ImportError as error:
        raise ModelError(
            f"Cannot load the model '{name}': {error}. Choose from {', '.join(ARCHITECTURES)}, "
            "or name a module that Python can import from here, such as my_models.tiny."
        ) from error
    missing = [part for part in ("network", "RECIPES", "model_fn") if not hasattr(module, part)]
    if missing:
        raise ModelError(f"'{name}' is not an architecture: it defines no {', '.join(missing)}.")
    return module

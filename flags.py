"""Every flag, with its help and validation. Importing this does not import TensorFlow."""

import importlib.util
import math
import numbers
import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from absl import flags

from input_fns import OWN_IMAGES, SOURCES
from model_fns import ARCHITECTURES

FLAGS = flags.FlagValues()  # our own, so that a program that imports us keeps its flags
Options = Mapping[str, Any]  # the flags that were given, by name


class UsageError(Exception):
    """The command line asks for something that cannot be done. The message says why."""


def _define(kind: Any, name: str, help_text: str, **limits: Any) -> None:
    kind(name, None, help=help_text, flag_values=FLAGS, **limits)


_text, _bool, _float = flags.DEFINE_string, flags.DEFINE_bool, flags.DEFINE_float
_int, _enum = flags.DEFINE_integer, flags.DEFINE_enum

_define(_text, "model_dir", "The run's directory. Default: runs/MODEL-DATASET.")
_define(
    _text,
    "model",
    f"{', '.join(ARCHITECTURES)}, or your own package.module. "
    "Default: fastnet, or for your own images the best in a trial.",
)
_define(
    _enum,
    "dataset",
    f"{', '.join(SOURCES)}, or {OWN_IMAGES} for your own. Default: mnist.",
    enum_values=[*SOURCES, OWN_IMAGES],
)
_define(_text, "data_dir", "Where the data is: a folder, an archive, a table or a file of arrays.")
_define(_bool, "json", "Print the results as JSON.")

_define(_text, "recipe", "fast (default) or best; classic for the classics; scratch for ResNets.")
_define(_float, "epochs", "Passes over the training images.", lower_bound=1e-6, upper_bound=1e6)
_define(_int, "train_steps", "Steps, instead of --epochs.", lower_bound=1, upper_bound=10**9)
_define(
    _float,
    "time_limit",
    "Seconds. Plans the best run that fits, instead of --epochs.",
    lower_bound=1,
    upper_bound=1e7,
)
_define(_int, "batch_size", "Images a step, over all workers.", lower_bound=1, upper_bound=2**16)
_define(_float, "learning_rate", "The schedule's peak.", lower_bound=1e-12)
_define(_float, "weight_decay", "Shrinks kernels by this times the learning rate.", lower_bound=0)
_define(_float, "label_smoothing", "From 0 to 0.9.", lower_bound=0, upper_bound=0.9)
_define(_bool, "mirror", "Train on mirrored images too, or --nomirror. Default: where it is safe.")
_define(_int, "seed", "Fixes all randomness. Default: 0.", lower_bound=0, upper_bound=2**30 - 1)
_define(
    _enum,
    "precision",
    "Of training: auto (default), bfloat16 or float32.",
    enum_values=["auto", "bfloat16", "float32"],
)
_define(_int, "checkpoint_steps", "Save and validate every so many steps.", lower_bound=1)
_define(_int, "image_size", "The longer side for your own images.", lower_bound=8, upper_bound=1024)
_define(_int, "patience", "Stop after so many validations with no improvement.", lower_bound=1)
_define(_text, "warm_start_from", "A run to start from, or a pretrained model's .safetensors file.")
_define(_text, "group_by", "A column, or folder: a group's images stay on one side of every cut.")
_define(_text, "label_column", "The column of a table that holds the labels, or folder.")
_define(
    _bool,
    "multi_label",
    "An image can have several labels, or --nomulti_label. Default: as the data shows.",
)
_define(
    _bool, "balance", "Aim at balanced accuracy, or --nobalance. Default: if classes are uneven."
)
_define(_text, "min_recall", "CLASS:0.9 moves the decision, to find that share of the class.")
_define(
    _int,
    "folds",
    "Score every image by cross-validation, then train on all of them.",
    lower_bound=2,
    upper_bound=100,
)

_define(_int, "top_k", "Classes to print for each image. Default: its labels.", lower_bound=1)
_define(_text, "sort_into", "Copies each file to DIR/CLASS, DIR/_unsure or DIR/_unfamiliar.")
_define(
    _float,
    "min_probability",
    "Below it, --sort_into is unsure. Default: 0.8.",
    lower_bound=0,
    upper_bound=1,
)
_define(_text, "explain", "A folder in which to write a heat map for each image.")
_define(
    _enum,
    "format",
    "saved_model (default), tflite or onnx.",
    enum_values=["saved_model", "tflite", "onnx"],
)
_define(
    _text, "output", "Where to write an export (default: in MODEL_DIR/export), or an audit's page."
)
_define(_bool, "quantize", "Writes TFLite (default) or ONNX in 8 bits, if that keeps its accuracy.")
_define(_bool, "views", "--noviews leaves out the mirrored and shifted views, for speed.")
_define(_text, "host", "The address to listen on. Default: 127.0.0.1.")
_define(_int, "port", "Default: 8501. 0 takes a free one.", lower_bound=0, upper_bound=65535)
_define(_int, "trials", "How many trials in all. Default: 20.", lower_bound=1)
_define(_text, "space", "What to search, as in 'learning_rate=1e-4..1e-2 batch_size=64,128'.")

LENGTHS = ("epochs", "train_steps", "time_limit")  # a run takes one of them
READING_FLAGS = ("group_by", "label_column", "multi_label")
_WHICH_RUN = ("model_dir", "model", "dataset")
_TRAINING = (
    *("data_dir", "recipe", "epochs", "train_steps", "batch_size", "learning_rate"),
    *("weight_decay", "label_smoothing", "mirror", "seed", "precision", "checkpoint_steps"),
    *("image_size", "patience", "warm_start_from", "balance", *READING_FLAGS, "json"),
)
COMMANDS = {
    "train": (
        "Trains or resumes, then scores: on your images in PATH, or on a --dataset.",
        (*_TRAINING, "time_limit", "folds", "min_recall"),
    ),
    "evaluate": ("Scores a run, on its own data or on other data.", ("data_dir", "json")),
    "predict": (
        "Classifies the files and folders in PATHS.",
        ("top_k", "sort_into", "min_probability", "explain", "json"),
    ),
    "audit": (
        "Lists wrong labels, copies, outliers and unreadable files in PATH.",
        ("data_dir", "output", *READING_FLAGS),
    ),
    "compare": ("Puts the runs in PATHS in one table.", ("data_dir", "json")),
    "report": ("Writes report.html in the model directory.", ("data_dir",)),
    "export": (
        "Writes a model that runs elsewhere.",
        ("format", "output", "quantize", "views", "data_dir"),
    ),
    "serve": ("Predicts over HTTP, with a page to try it.", ("host", "port")),
    "sweep": ("Searches hyperparameters.", ("trials", "space", *_TRAINING)),
}


def parse(arguments: Sequence[str]) -> tuple[str, list[str], dict[str, Any]]:
    """Returns the command, its paths, and the flags that were given."""
    for name in FLAGS:
        FLAGS[name].unparse()
    try:
        words = FLAGS(["estimators", *arguments])[1:]
    except flags.Error as error:
        raise UsageError(f"{str(error).rstrip('.')}. See --help.") from error
    command, *paths = words or ["train"]
    if command not in COMMANDS:
        hint = f" To train on it: train {command}" if os.path.exists(command) else ""
        raise UsageError(f"Unknown command '{command}'. Choose from {', '.join(COMMANDS)}.{hint}")
    if not paths and command == "predict":
        raise UsageError("predict needs at least one image file or folder.")
    if not paths and command == "compare":
        raise UsageError("compare needs the runs' directories, as in: compare runs/*")
    given = {name: FLAGS[name].value for name in FLAGS if FLAGS[name].present}
    if paths and command not in ("predict", "compare"):
        given, paths = with_data(command, paths, given), []
    return command, paths, check(command, given)


def with_data(command: str, paths: Sequence[str], given: Options) -> dict[str, Any]:
    """`train photos` is short for `train --dataset=images --data_dir=photos`."""
    if "data_dir" not in COMMANDS[command][1] or command == "export":
        raise UsageError(f"{command} takes no paths, but got '{paths[0]}'.")
    if len(paths) > 1 or "data_dir" in given:
        places = " and ".join([*paths, given.get("data_dir", "")][:2])
        raise UsageError(f"{command} takes its data from one place, but got {places}.")
    trains = "recipe" in COMMANDS[command][1]
    return ({"dataset": OWN_IMAGES} if trains else {}) | dict(given) | {"data_dir": paths[0]}


def check(command: str, options: Options) -> dict[str, Any]:
    """Validates options, from the command line or from Python, and drops those that are None."""
    checked = {}
    for name, value in options.items():
        which_run = () if command in ("audit", "compare") else _WHICH_RUN
        if name not in (*which_run, *COMMANDS[command][1]):
            owners = [other for other, (_, own) in COMMANDS.items() if name in own]
            hint = f"It belongs to {' and '.join(owners)}." if owners else "See --help."
            raise UsageError(f"{command} does not take --{name}. {hint}")
        if not isinstance(value, str | os.PathLike | numbers.Number | None) and not _is_flag(value):
            hint = " Images go first, as in train(images, labels)." if name == "data_dir" else ""
            raise UsageError(f"{name} cannot be of the type {type(value).__name__}.{hint}")
        if value is not None:
            checked[name] = _parse_value(name, str(value))
    if len(lengths := [name for name in LENGTHS if name in checked]) > 1:
        raise UsageError(f"Give --{lengths[0]} or --{lengths[1]}, not both.")
    if "min_probability" in checked and "sort_into" not in checked:
        raise UsageError("--min_probability is for --sort_into.")
    if "folds" in checked and (other := {"time_limit", "patience"} & checked.keys()):
        raise UsageError(f"Give --folds or --{other.pop()}, not both.")
    if not re.fullmatch(r".+:(0?\.\d+|0|1|1\.0*)", checked.get("min_recall", "a:1"), re.DOTALL):
        raise UsageError("--min_recall takes a class and a share from 0 to 1, as in defect:0.9.")
    model = checked.get("model", "fastnet")
    if not all(map(str.isidentifier, model.split("."))) or model.endswith(".py"):
        raise UsageError(f"--model takes a name, such as lenet or my_models.tiny, not '{model}'.")
    if "." not in model and model not in ARCHITECTURES and not importlib.util.find_spec(model):
        raise UsageError(f"There is no model '{model}'. Choose from {', '.join(ARCHITECTURES)}.")
    return checked


def _is_flag(value: object) -> bool:
    return type(value).__name__ in ("bool_", "bool")  # NumPy's is no number


def _parse_value(name: str, text: str) -> Any:
    try:
        value = FLAGS[name].parser.parse(text)
    except ValueError as error:
        raise UsageError(f"--{name}={text}: {error}.") from error
    if value == "" or (isinstance(value, float) and not math.isfinite(value)):
        raise UsageError(f"--{name} cannot be '{text}'.")
    if re.match(r"\w+://", text):
        raise UsageError(f"--{name} must be on this machine, not at {text}.")
    return value


def help_text() -> str:
    lines = ["Usage: estimators [COMMAND] [FLAGS] [PATHS]", "", "Commands:"]
    lines += [f"  {name:10}{summary}" for name, (summary, _) in COMMANDS.items()]
    sections: dict[str, Sequence[str]] = {"every command but audit and compare": _WHICH_RUN}
    sections |= {name: own for name, (_, own) in COMMANDS.items() if name != "sweep"}
    sections["sweep, beside those of train"] = ("trials", "space")
    for title, names in sections.items():
        lines += ["", f"Flags of {title}:"] if names else []
        for name in names:
            start = f"  --{name:18}"
            text = re.sub("^<.*?>: ", "", FLAGS[name].help)  # absl repeats the choices
            lines += textwrap.wrap(
                text, 100, initial_indent=start, subsequent_indent=" " * len(start)
            )
    return "\n".join(lines)

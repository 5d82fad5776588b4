"""`export`: writes a model that runs elsewhere, and a program that classifies files with it."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from estimators.console import UserError, require, say
from estimators.exporting.script import can_replace, script_for
from estimators.run.data import find_recorded, recorded_if_at_hand
from estimators.run.directory import Run
from estimators.run.files import PARTIAL, plain_path, publish, write_atomically, writing_in
from flags import Options, UsageError


def main(paths: list[str], options: Options) -> int:
    print(export(options))
    return 0


def export(options: Options) -> Path:
    kind, quantizes = _format(options), options.get("quantize", False)
    run = Run.named_by(options)
    if "data_dir" in options:
        place = os.path.abspath(os.path.expanduser(options["data_dir"]))
        run = Run(run.folder, replace(run.settings, data_dir=place))
    target, scripts = _targets(run, kind, options)
    needs_images = quantizes or "data_dir" in options
    dataset = find_recorded(run).now.dataset if needs_images else recorded_if_at_hand(run)

    from estimators.exporting import checked

    settings, snapshot = run.settings, run.snapshot()
    if not options.get("views", True) and settings.recipe.views > 1:
        checked.report_on_views(settings, snapshot, dataset)
        settings = replace(settings, recipe=settings.recipe.with_one_view())
    content = checked.content_of(settings, snapshot)
    with (
        writing_in(target.parent, "Choose another place with --output."),
        tempfile.TemporaryDirectory(PARTIAL, ".export", target.parent) as staging,
        plain_path(Path(staging)) as folder,
    ):
        checked.write_in_floats(kind, content, snapshot, dataset, folder / "model")
        if quantizes and dataset:
            checked.quantize(kind, content, dataset, folder / "model")
        publish(Path(staging, "model"), target)
        for script in scripts:
            write_atomically(
                script, script_for(Path(os.path.relpath(target, script.parent)).as_posix())
            )
    say(f"To classify files with it: python {scripts[-1]} FILE...")
    return target


def _format(options: Options) -> str:
    suffix = Path(options.get("output", "")).suffix[1:]
    usual = "tflite" if options.get("quantize") else "saved_model"
    kind: str = options.get("format", suffix if suffix in ("onnx", "tflite") else usual)
    if kind == "saved_model" and options.get("quantize"):
        raise UsageError("--quantize is for --format=tflite and --format=onnx.")
    if kind == "onnx":
        require("onnx", "tf2onnx", "onnx", "onnxruntime")
    return kind


def _targets(run: Run, kind: str, options: Options) -> tuple[Path, list[Path]]:
    """The model's path, and its programs'. Each version of a SavedModel keeps one of its own."""
    output, name = options.get("output", ""), f"model.{kind}"
    if kind == "saved_model" or options.get("quantize"):
        name = kind if kind == "saved_model" else f"model-int8.{kind}"
    path = Path(output).expanduser() if output else run.folder / "export" / name
    if kind != "saved_model":
        places = [path / name if path.is_dir() or output.endswith(("/", os.sep)) else path]
    elif path.is_file():
        raise UserError(f"{path} is a file, and a SavedModel needs a directory for --output.")
    else:
        versions = [int(entry.name) for entry in path.glob("[0-9]*") if entry.name.isdecimal()]
        places = [path / str(max(versions, default=0) + 1)]
        places += [path] if path.name not in ("", "..") else []
    scripts = [place.with_name(f"{place.name}.py") for place in places]
    foreign = [script for script in scripts if not can_replace(script)]
    if places[0].is_file() and not _is_a_model(places[0]):
        foreign.append(places[0])
    if foreign:
        raise UserError(f"{foreign[0]} would be overwritten. Move it, or choose another --output.")
    return places[0], scripts


def _is_a_model(path: Path) -> bool:
    """Or empty, as a file that a program has made to be filled."""
    with path.open("rb") as file:
        start = file.read(32)
    is_named_so = path.suffix in (".onnx", ".tflite")
    return is_named_so or not start or b"TFL3" in start or b"onnx" in start

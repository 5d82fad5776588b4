"""Makes the program that goes with an export, from the modules that `predict` decodes with."""

import ast
import importlib
import inspect
from pathlib import Path

MODULES = (  # each needs only those before it
    *(f"input_fns.pixels.{name}" for name in ("scale", "frame", "colour", "fit", "decode")),
    *("input_fns.layouts.tree", "estimators.spreadsheet", "estimators.exporting.runner"),
)
MARK = '"""Classifies images with the model beside it. Written by `estimators export`.'
OPENING = f'''{MARK}

    python THIS_FILE FILE_OR_FOLDER...

From Python, `Model().predict(*paths)` gives the same rows. It needs Pillow, NumPy, and the model's
runtime: onnxruntime, ai-edge-litert or tensorflow. HEIC files need pillow-heif too.
"""
'''
STAND_INS = "DataError, Side = ValueError, int"  # for what these modules take from elsewhere
LEFT_OUT = ("input_fns", "estimators", "msgspec")


def script_for(export: str) -> str:
    """`export` is the model's path from the script's folder."""
    imports, bodies = set(), []
    for name in MODULES:
        source = inspect.getsource(importlib.import_module(name))
        lines = source.splitlines(keepends=True)
        for node in ast.parse(source).body:
            text = ast.unparse(node)
            is_import = isinstance(node, ast.Import | ast.ImportFrom)
            if is_import and not text.split()[1].startswith(LEFT_OUT):
                imports.add(text)
            if is_import or isinstance(node, ast.Expr) or text.startswith("Side ="):
                for number in range(node.lineno - 1, node.end_lineno or 0):
                    lines[number] = ""
        bodies.append("".join(lines).strip())
    code = "\n\n\n".join([OPENING + "\n".join(["", *sorted(imports), "", STAND_INS]), *bodies])
    return code.replace('EXPORT = ""', f"EXPORT = {export!a}") + "\n"


def can_replace(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.read_bytes().startswith(MARK.encode()))

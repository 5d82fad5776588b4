"""Messages for the user. Results go to standard output; these go to standard error."""

import contextlib
import contextvars
import importlib.util
import shlex
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

_indent = contextvars.ContextVar("indent", default="")


class UserError(Exception):
    """Something that the user can mend. The message names the cause and the cure."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after the work so far was saved."""

    def __init__(self, signal: int, message: str) -> None:
        super().__init__(message)
        self.signal = signal


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not cost a checkpoint
        tqdm.write(textwrap.indent(message, _indent.get()), file=sys.stderr)


@contextlib.contextmanager
def indented() -> Iterator[None]:
    """For the messages of a trial or a fold."""
    token = _indent.set(_indent.get() + "  ")
    try:
        yield
    finally:
        _indent.reset(token)


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def command_line(*words: str, **options: object) -> str:
    """A command that the user can paste, in the form in which they started this one."""
    as_script = Path(sys.argv[0]).stem == "estimators"
    path = Path(sys.argv[0] if as_script else sys.executable).absolute()
    on_path = shutil.which(path.name) == str(path)  # not so after `make train`
    program = [_quoted(path.name if on_path else str(path))]
    program += [] if as_script else ["-m", "estimators.main"]
    given = [f"--{name}={_quoted(str(value))}" for name, value in options.items()]
    return " ".join([*program, *map(_quoted, words), *given])


def _quoted(word: str) -> str:
    return subprocess.list2cmdline([word]) if sys.platform == "win32" else shlex.quote(word)


def require(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise UserError(
            f"This needs {', '.join(missing)}. In the project's folder, run: "
            f'pip install ".[{extra}]"'
        )

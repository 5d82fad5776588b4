"""The command line: `python -m estimators.main`, also installed as `estimators`."""

import contextlib
import gc
import importlib
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence

import absl.flags
from absl import app, logging

import flags
from estimators.console import Interrupted, UserError, say
from input_fns import DataError
from model_fns import ModelError

BROKEN_PIPE = 141  # as a shell reports SIGPIPE, which Windows lacks


def main(arguments: Sequence[str]) -> int:
    try:
        if {"-h", "-help", "--help", "--helpfull", "--helpshort"} & {*arguments}:
            print(flags.help_text())
            return 0
        command, paths, options = flags.parse(arguments)
        module = importlib.import_module(f"estimators.commands.{command}")
        return int(module.main(paths, options))
    except flags.UsageError as error:
        say(f"Error: {error}")
        return 2
    except BrokenPipeError:  # as in `estimators predict photos | head`
        return BROKEN_PIPE
    except (UserError, DataError, ModelError, OSError) as error:
        say(f"Error: {error}")
        return 1
    except Interrupted as stop:
        say(str(stop))
        return 128 + stop.signal
    except KeyboardInterrupt:
        say("Interrupted.")
        return 128 + signal.SIGINT


def _keep_arguments(argv: list[str]) -> list[str]:
    absl.flags.FLAGS(argv[:1])  # absl's own flags are not the user's
    logging.set_verbosity(logging.WARNING)
    return argv[1:]


def _main_then_exit(arguments: Sequence[str]) -> None:
    status = main(arguments)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # Every file is closed by now. Unloading TensorFlow would only add a third of a second.
    os._exit(status)


def _spare_the_imports(*_: object) -> None:
    """The first collection comes as TensorFlow has loaded, and would only look through that."""
    gc.freeze()
    gc.callbacks.remove(_spare_the_imports)


class _LeanTensorFlow:
    """As it loads, TensorFlow takes pandas and SciPy if it can, for features that we never use."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("pandas", "scipy"):
            importers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None)}
            if importers & {"tensorflow", "tensorflow_estimator"}:
                raise ModuleNotFoundError(name)


def run() -> None:
    sys.meta_path.insert(0, _LeanTensorFlow())
    # Importing TensorFlow makes little garbage, and looking for it takes a quarter of the time.
    gc.set_threshold(500_000, 10, 10)
    gc.callbacks.append(_spare_the_imports)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the caller has closed it
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # names in any script, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    sys.path.append(os.getcwd())  # so that the installed script finds --model=my.module too
    app.run(_main_then_exit, flags_parser=_keep_arguments)


if __name__ == "__main__":
    run()

"""Turns Ctrl-C and SIGTERM into a request to stop after the current step."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass

EARLY_STOP = 100  # not a signal's number, so both can travel between workers as one value


@dataclass
class StopRequest:
    reason: int = 0  # a signal's number, EARLY_STOP, or 0 to go on

    @property
    def signal(self) -> int:
        return self.reason if self.reason != EARLY_STOP else 0


@contextlib.contextmanager
def stop_on_signals() -> Iterator[StopRequest]:
    request = StopRequest()

    def handle(number: int, _: object) -> None:
        request.reason = number
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # so a second Ctrl-C acts even inside a step

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

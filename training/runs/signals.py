"""Ctrl-C and SIGTERM during a run."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Stopped(BaseException):
    """A signal stopped the run. Its last checkpoint is whole."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def deferred_signals(patience: int = 2) -> Iterator[list[int]]:
    """Note up to `patience` signals in the yielded list, so that the run can stop between two updates."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if len(received) >= patience:
            raise Stopped(number)
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        raise Stopped(received[0])

"""Ctrl-C and SIGTERM during a run."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_MAX_DEFERRED = 2
"""The number of signals that are put off. One more stops a run at once.

It is 2 because a terminal and `make` may each pass on the same Ctrl-C.
"""


@contextmanager
def handling_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Let `handler` take Ctrl-C and SIGTERM for a while. Only the main thread gets signals."""
    earlier_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in _STOP_SIGNALS:
            # A handler that was not set from Python shows as None, and could not be put back.
            if signal.getsignal(number) is not None:
                earlier_handlers[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, earlier in earlier_handlers.items():
            signal.signal(number, earlier)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Put off Ctrl-C and SIGTERM until the block ends, so that a run can stop between two updates.

    Yields:
        A list, which gains each signal that arrives. The first is raised again after the block.
    """
    received: list[int] = []
    ignored = [number for number in _STOP_SIGNALS if signal.getsignal(number) == signal.SIG_IGN]

    def note(number: int, frame: object) -> None:
        if number not in ignored:
            received.append(number)
        if len(received) > _MAX_DEFERRED:
            raise KeyboardInterrupt

    try:
        with handling_signals(note):
            yield received
    finally:
        if received:
            signal.raise_signal(received[0])

"""Lets the benchmark see how a learner uses a game: what it plays, and whether it looks ahead.

The engine and the searches report here. While no meter runs, that costs them one test of a list.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

running: list["Meter"] = []
"""The meters that are running. They hear all threads, since a learner may have several."""


class _Thread(threading.local):
    is_exempt = False


_thread = _Thread()
_NOTHING_TO_DO = nullcontext()


class Meter:
    """Records the use of games inside its `with` blocks, of which there may be many.

    Attributes:
        decisions: How many actions were passed to a `step` that had an alternative.
        looks_ahead: Whether the rules were asked what a move would lead to.
    """

    def __init__(self) -> None:
        self.decisions = 0
        self.looks_ahead = False
        self._gpu_counters: dict[int, Any] = {}

    def __enter__(self) -> None:
        running.append(self)

    def __exit__(self, *error: object) -> None:
        running.remove(self)
        for counter in self._gpu_counters.values():
            self.decisions += int(counter.item())
            counter.zero_()


def count_decisions(has_choice: Any, gpu_counter: Any = None) -> None:
    """Count the games in which `has_choice` (N,) is true.

    On a GPU they are added to the tensor `gpu_counter` (1,), so that nothing waits for the GPU, and
    the replays of a CUDA graph count too.
    """
    if _thread.is_exempt:
        return
    if gpu_counter is not None:
        gpu_counter += has_choice.sum()
    for meter in running:
        if gpu_counter is None:
            meter.decisions += int(has_choice.sum())
        else:
            meter._gpu_counters[id(gpu_counter)] = gpu_counter


def note_look_ahead() -> None:
    """Say that the rules are being asked what a move would lead to."""
    if running and not _thread.is_exempt:
        for meter in running:
            meter.looks_ahead = True


def exempt() -> AbstractContextManager[None]:
    """Hide from the meters what this thread does in a `with` block, such as an opponent's moves."""
    return _exempting() if running else _NOTHING_TO_DO


@contextmanager
def _exempting() -> Iterator[None]:
    was_exempt = _thread.is_exempt
    _thread.is_exempt = True
    try:
        yield
    finally:
        _thread.is_exempt = was_exempt

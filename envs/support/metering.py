"""Lets the benchmark see how a learner uses a game: what it plays, and whether it looks ahead.

The engine and the searches call this module's functions. While no meter is running, they only have
to check that the list `running` is empty.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

running: list["Meter"] = []
"""The meters that are running. Each counts in all threads, since a learner may use several."""


class _ThreadState(threading.local):
    is_exempt = False


_this_thread = _ThreadState()
_NOTHING_TO_DO = nullcontext()


class Meter:
    """Records how games are used inside a `with` block. Its figures add up over several blocks.

    Attributes:
        decisions: How many actions `step` was given in positions with more than one legal action.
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

    On a GPU the count is added to the tensor `gpu_counter` (1,), which a meter reads when its block
    ends. So the host never waits for the GPU here, and the replays of a CUDA graph are counted too.
    """
    if _this_thread.is_exempt:
        return
    if gpu_counter is not None:
        gpu_counter += has_choice.sum()
    for meter in running:
        if gpu_counter is None:
            meter.decisions += int(has_choice.sum())
        else:
            meter._gpu_counters[id(gpu_counter)] = gpu_counter


def note_look_ahead() -> None:
    """Tell the running meters that the rules are being asked what a move would lead to."""
    if running and not _this_thread.is_exempt:
        for meter in running:
            meter.looks_ahead = True


def exempt() -> AbstractContextManager[None]:
    """Hide from the meters what this thread does in a `with` block, such as an opponent's moves."""
    return _exempting() if running else _NOTHING_TO_DO


@contextmanager
def _exempting() -> Iterator[None]:
    was_exempt = _this_thread.is_exempt
    _this_thread.is_exempt = True
    try:
        yield
    finally:
        _this_thread.is_exempt = was_exempt

"""Shares a batch's games among threads, and keeps all other threads out of it.

Kernels release the GIL, so a second thread that called the same batch would corrupt its games.

The threads are a plain pool, since numba's `parallel=True` kills forked children and changes the
number of torch's threads.
"""

import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Lock, get_ident
from typing import Any, TypeVar, cast

from envs.support import UsageError

MAX_THREADS = 256
_MIN_SLICE = 4096
"""With fewer games than this, waking a thread costs more than it saves."""
_HEAD_START = 3072
"""The calling thread takes this many extra games, so that it finishes last and need not wait."""


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Return this process's thread pool.

    `process_id` is only the cache's key: a forked child would inherit a pool without its threads.
    """
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="flyflea")


def share(work: Callable[[int, int], None], size: int, threads: int) -> None:
    """Call `work(first, end)` for ranges that cover `size` games, on up to `threads` threads.

    When this returns or raises, even on Ctrl-C, no thread is still working.
    """
    if threads == 1 or size < 2 * _MIN_SLICE:
        work(0, size)
        return
    threads = min(threads, size // _MIN_SLICE)
    shared_games = size - _HEAD_START
    ends = [_HEAD_START + shared_games * thread // threads for thread in range(1, threads + 1)]
    # A helper holds its gate while it works, and does nothing if the gate is already taken.
    gates = [Lock() for _ in range(threads - 1)]

    def help_with(first: int, end: int, gate: Lock) -> None:
        if gate.acquire(blocking=False):
            try:
                work(first, end)
            finally:
                gate.release()

    try:
        pool = _pool(os.getpid())
        helpers = [
            pool.submit(help_with, first, end, gate)
            for (first, end), gate in zip(itertools.pairwise(ends), gates, strict=True)
        ]
        work(0, ends[0])
        for helper in helpers:
            helper.result()
    except BaseException:
        # Wait for the ranges that have begun, and keep the others from beginning.
        for gate in gates:
            gate.acquire()
        raise


_Method = TypeVar("_Method", bound=Callable[..., Any])

_thread_inside: dict[int, int] = {}
"""For each object's id, the thread that is now running one of the object's exclusive methods.

A lock is not used, since Ctrl-C could leave it held, and the same thread would then wait for ever.
"""


def exclusive(method: _Method) -> _Method:
    """Make a method refuse a call while another thread is in an exclusive method of its object.

    One exclusive method must not call another of the same object.
    """

    @functools.wraps(method)
    def guarded(self: object, *arguments: Any, **keywords: Any) -> Any:
        key = id(self)
        thread = get_ident()
        try:
            if _thread_inside.setdefault(key, thread) != thread:
                raise _in_use(self)
            return method(self, *arguments, **keywords)
        finally:
            if _thread_inside.get(key) == thread:
                del _thread_inside[key]

    return cast(_Method, guarded)


def require_free(owner: object) -> None:
    """Refuse to read games that another thread is changing."""
    thread = get_ident()
    if _thread_inside.get(id(owner), thread) != thread:
        raise _in_use(owner)


def _in_use(owner: object) -> UsageError:
    """Return the refusal for a second thread."""
    return UsageError(
        f"another thread is using this {type(owner).__name__}: give each thread its own, or use a "
        "lock"
    )

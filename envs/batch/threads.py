"""Runs a kernel that releases the GIL on slices of a batch, in parallel.

numba's own `parallel=True` kills forked children and changes torch's thread count, so this uses a plain pool.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

MAX_THREADS = 256
_MIN_SLICE = 4096  # Below this, waking a thread costs more than it saves.
# The calling thread takes this many more games. It starts first, and if it also ends last it never has to sleep.
_HEAD_START = 3072


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits the object but none of its threads."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="flyflea")


def share(work: Callable[[slice], None], size: int, threads: int) -> None:
    """Call `work` on slices that cover `range(size)`, on up to `threads` threads. No work outlives the call."""
    threads = min(threads, size // _MIN_SLICE)
    if threads <= 1:
        work(slice(None))
        return
    edges = [0, *(_HEAD_START + (size - _HEAD_START) * k // threads for k in range(1, threads + 1))]
    spans = list(map(slice, edges, edges[1:]))
    gates = [Lock() for _ in spans[1:]]

    def help_with(span: slice, gate: Lock) -> None:
        if gate.acquire(blocking=False):
            try:
                work(span)
            finally:
                gate.release()

    try:
        others = [_pool(os.getpid()).submit(help_with, *task) for task in zip(spans[1:], gates, strict=True)]
        work(spans[0])
        for other in others:
            other.result()
    except BaseException:  # Ctrl-C too. Wait for the slices that have begun, and keep the others from beginning.
        for gate in gates:
            gate.acquire()
        raise

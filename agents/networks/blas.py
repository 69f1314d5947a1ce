"""Keeps the matrix products of a network in numpy on one thread.

The threads of a BLAS library wait for each other in every product. When other processes want the
same cores, as the workers of a vector env do, that makes a small network a hundred times slower.
One thread also gives the same bits in every process.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import threadpoolctl


@functools.cache
def _libraries() -> list[threadpoolctl.LibController]:
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit numpy's matrix products to one thread within a `with` block.

    `threadpoolctl.threadpool_limits` does the same, but takes longer than a small network does.
    """
    # A library that is on one thread is left alone, since another call may be about to restore it.
    counts = [(library, library.num_threads) for library in _libraries()]
    to_limit = [(library, count) for library, count in counts if count > 1]
    try:
        for library, _ in to_limit:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in to_limit:
            library.set_num_threads(count)

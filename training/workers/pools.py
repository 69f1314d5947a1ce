"""One way to submit a task, whoever runs it. A task whose worker is lost is run again."""

import collections
import logging
import multiprocessing
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import pebble
from threadpoolctl import threadpool_limits

from envs.support import UsageError, extras
from training.settings import GameSettings, setting

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_RETRIES = 5


@dataclass(frozen=True, kw_only=True)
class WorkerSettings(GameSettings):
    workers: int | None = setting(None, "local processes (default: 1); with Ray, tasks at a time", high=4096)
    ray_address: str | None = setting(None, "run the tasks on this Ray cluster", shown="ADDRESS")


def _follow_parent() -> None:
    """Make this child process end with its parent, even after kill -9."""

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


def start_processes(count: int) -> pebble.ProcessPool:
    """Start processes that leave Ctrl-C to this one, and are replaced if they die."""
    return pebble.ProcessPool(count, initializer=_follow_parent, context=multiprocessing.get_context("spawn"))


def _run(function: Callable[[_Task], _Result], task: _Task) -> _Result:
    with threadpool_limits(1, "blas"):  # The same arithmetic everywhere, and no fight over the cores.
        return function(task)


class Pool:
    """Runs each task at once, in this process."""

    size = 1
    """How many tasks to keep submitted."""
    shares_disk = True

    def submit(self, function: Callable[[_Task], _Result], task: _Task) -> Future[_Result]:
        future: Future[_Result] = Future()
        future.set_result(_run(function, task))
        return future

    def map(self, function: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> Iterator[tuple[_Task, _Result]]:
        """Yield each task with its result, in order. Only a few are under way, so memory stays flat."""
        waiting: collections.deque[tuple[_Task, Future[_Result]]] = collections.deque()
        for task in tasks:
            waiting.append((task, self.submit(function, task)))
            if len(waiting) >= self.size:
                yield waiting[0][0], waiting.popleft()[1].result()
        yield from ((task, future.result()) for task, future in waiting)

    def close(self) -> None:
        """Stop all work."""


class _Processes(Pool):
    def __init__(self, workers: int) -> None:
        self._pool, self.size = start_processes(workers), 2 * workers

    def submit(self, function: Callable[[_Task], _Result], task: _Task) -> Future[_Result]:
        future: Future[_Result] = Future()
        retries = iter(range(_RETRIES))

        def settle(attempt: Future[_Result]) -> None:
            if (error := attempt.exception()) is None:
                future.set_result(attempt.result())
            elif not isinstance(error, pebble.ProcessExpired):
                future.set_exception(error)
            elif next(retries, None) is not None and self._pool.active:
                self._pool.schedule(_run, [function, task]).add_done_callback(settle)
            else:
                future.set_exception(OSError("a task's worker keeps dying. Is there memory for so many --workers?"))

        self._pool.schedule(_run, [function, task]).add_done_callback(settle)
        return future

    def close(self) -> None:
        self._pool.stop()
        self._pool.join()


class _Ray(Pool):
    shares_disk = False

    def __init__(self, address: str, workers: int | None) -> None:
        extras.require("ray", "--ray-address")
        _require_reachable(address)
        import ray

        self._ray, self._workers = ray, workers
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError) as error:
            raise UsageError(f"cannot join the Ray cluster at {address}: {error}") from None
        self._remote: Any = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run)

    @property
    def size(self) -> int:  # type: ignore[override]
        return self._workers or 2 * max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    def submit(self, function: Callable[[_Task], _Result], task: _Task) -> Future[_Result]:
        future: Future[_Result] = Future()

        def settle(done: Future[_Result]) -> None:
            if (error := done.exception()) is None:
                future.set_result(done.result())
            else:  # The task's own error, without Ray's traceback around it.
                future.set_exception(getattr(error, "cause", None) or OSError(f"Ray lost a task for good: {error}"))

        self._remote.remote(function, task).future().add_done_callback(settle)
        return future

    def close(self) -> None:
        self._ray.shutdown()


def _require_reachable(address: str) -> None:
    """Refuse a wrong address in seconds; Ray itself would try for minutes."""
    if address == "auto":
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"--ray-address must be auto, HOST:PORT or ray://HOST:PORT, not {address}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except OSError as error:
        raise UsageError(f"no Ray cluster answers at {address} ({error}). Start one with `ray start --head`.") from None


@contextmanager
def open_pool(settings: WorkerSettings) -> Iterator[Pool]:
    if settings.ray_address:
        pool: Pool = _Ray(settings.ray_address, settings.workers)
    else:
        pool = _Processes(settings.workers) if settings.workers and settings.workers > 1 else Pool()
    with closing(pool):
        yield pool

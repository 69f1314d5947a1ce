"""One way to submit a task, whoever runs it. A task whose worker is lost is run again."""

import collections
import logging
import multiprocessing
import os
import pickle
import pickletools
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from multiprocessing.context import SpawnContext, SpawnProcess
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeVar

import pebble
from threadpoolctl import threadpool_limits

from envs.support import UsageError, extras
from envs.support.errors import PRIVATE
from training.settings import setting

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
RETRIES = 5
_MAX_MESSAGES = 16  # With a full mailbox, tasks wait.


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """The settings of every command that can spread its work."""

    workers: int | None = setting(
        None, "local processes (default: 1); with Ray, tasks at a time", high=4096
    )
    ray_address: str | None = setting(None, "run the tasks on this Ray cluster", shown="ADDRESS")

    @property
    def uses_workers(self) -> bool:
        """Whether tasks leave this process."""
        return bool(self.ray_address) or (self.workers or 1) > 1


class Needs(NamedTuple):
    """What a task asks of a cluster."""

    cpus: int = 1
    gpus: int = 0


_ONE_CPU = Needs()


def require_sendable(value: object, what: str) -> None:
    """Refuse a Python object that a worker could not unpickle."""
    try:
        # A pickle names the module of each class and function that a worker will have to import.
        opcodes = pickletools.genops(pickle.dumps(value))
        texts = [argument for _, argument, _ in opcodes if isinstance(argument, str)]
        is_sendable = not any(text == "__main__" or text.startswith(PRIVATE) for text in texts)
    except (pickle.PicklingError, AttributeError, TypeError):
        is_sendable = False
    if not is_sendable:
        advice = "Move it to a file, and give it as FILE.py:NAME; or use one worker."
        raise UsageError(f"{what} is a Python object that workers cannot import. {advice}")


class _Process(SpawnProcess):
    """A process that does not run the user's script again.

    A normal spawned process imports the script, and so repeats every call that is not guarded by
    `if __name__ == "__main__"`.
    """

    _starting = threading.Lock()

    def start(self) -> None:
        with self._starting:
            script = sys.modules["__main__"]
            sys.modules["__main__"] = ModuleType("__main__")
            try:
                super().start()
            finally:
                sys.modules["__main__"] = script


class _Context(SpawnContext):
    Process = _Process


def _follow_parent() -> None:
    """Make this child process end with its parent, even after kill -9."""

    def watch(parent: BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


def start_processes(count: int) -> pebble.ProcessPool:
    """Start processes that leave Ctrl-C to this one, and are replaced if they die."""
    return pebble.ProcessPool(count, initializer=_follow_parent, context=_Context())


def _run(function: Callable[[_Task], _Result], task: _Task) -> _Result:
    """Run a task with one BLAS thread, for reproducible results and to use only one core."""
    with threadpool_limits(1, "blas"):
        return function(task)


class LostTaskError(OSError):
    """A task's worker has died on every attempt that the task was allowed."""


class Mailbox(Protocol):
    """A queue by which tasks on a cluster send messages back while they run."""

    def put(self, message: Any) -> None: ...

    def get(self) -> Any: ...

    def empty(self) -> bool: ...


class Pool:
    """The base class of pools. It runs each task immediately, in this process."""

    @property
    def size(self) -> int:
        """How many tasks to keep submitted."""
        return 1

    def submit(
        self,
        function: Callable[[_Task], _Result],
        task: _Task,
        needs: Needs = _ONE_CPU,
        retries: int = RETRIES,
    ) -> Future[_Result]:
        """Start `function(task)`. If its worker dies more than `retries` times, it is lost."""
        future: Future[_Result] = Future()
        future.set_result(_run(function, task))
        return future

    def map(
        self, function: Callable[[_Task], _Result], tasks: Iterable[_Task]
    ) -> Iterator[tuple[_Task, _Result]]:
        """Yield each task with its result, in order. Only a few are under way at a time."""
        waiting: collections.deque[tuple[_Task, Future[_Result]]] = collections.deque()
        for task in tasks:
            waiting.append((task, self.submit(function, task)))
            if len(waiting) >= self.size:
                oldest, future = waiting.popleft()
                yield oldest, future.result()
        for task, future in waiting:
            yield task, future.result()

    def mailbox(self) -> Mailbox | None:
        """Return a new mailbox, or None if the workers share this process's disk."""
        return None

    def require(self, needs: Needs) -> None:
        """Refuse a task that would wait for ever."""

    def close(self) -> None:
        """Stop all work."""


class _Processes(Pool):
    """Runs tasks on local processes."""

    def __init__(self, workers: int) -> None:
        self._pool = start_processes(workers)
        self._workers = workers

    @property
    def size(self) -> int:
        return 2 * self._workers

    def submit(
        self,
        function: Callable[[_Task], _Result],
        task: _Task,
        needs: Needs = _ONE_CPU,
        retries: int = RETRIES,
    ) -> Future[_Result]:
        future: Future[_Result] = Future()

        def attempt() -> None:
            self._pool.schedule(_run, [function, task]).add_done_callback(settle)

        def settle(done: Future[_Result]) -> None:
            nonlocal retries
            error = done.exception()
            if error is None:
                future.set_result(done.result())
            elif not isinstance(error, pebble.ProcessExpired):
                future.set_exception(error)
            elif retries and self._pool.active:
                retries -= 1
                attempt()
            else:
                cause = "a task's worker keeps dying. Is there memory for this many --workers?"
                future.set_exception(LostTaskError(cause))

        attempt()
        return future

    def close(self) -> None:
        self._pool.stop()
        self._pool.join()


class _Ray(Pool):
    """Runs tasks on a Ray cluster."""

    def __init__(self, address: str, workers: int | None) -> None:
        extras.require("ray", "--ray-address")
        _require_reachable(address)
        import ray

        self._ray = ray
        self._workers = workers
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError) as error:
            raise UsageError(f"cannot join the Ray cluster at {address}: {error}") from None
        self._in_any_process: Any = ray.remote(_run)
        # A process keeps its first view of the GPUs, so a task that needs one gets a fresh process.
        self._in_fresh_process: Any = ray.remote(max_calls=1)(_run)

    @property
    def size(self) -> int:
        return self._workers or 2 * max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    def submit(
        self,
        function: Callable[[_Task], _Result],
        task: _Task,
        needs: Needs = _ONE_CPU,
        retries: int = RETRIES,
    ) -> Future[_Result]:
        future: Future[_Result] = Future()

        def settle(done: Future[_Result]) -> None:
            error = done.exception()
            if error is None:
                future.set_result(done.result())
            else:  # The cause is the task's own error, without Ray's traceback around it.
                lost = LostTaskError(f"Ray lost a task for good: {error}")
                future.set_exception(getattr(error, "cause", None) or lost)

        remote = self._in_fresh_process if needs.gpus else self._in_any_process
        remote = remote.options(num_cpus=needs.cpus, num_gpus=needs.gpus, max_retries=retries)
        remote.remote(function, task).future().add_done_callback(settle)
        return future

    def mailbox(self) -> Mailbox:
        """Return a Ray queue on this process's node. Losing that node ends the sweep anyway."""
        from ray.util.queue import Queue
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        node_id = self._ray.get_runtime_context().get_node_id()
        here = NodeAffinitySchedulingStrategy(node_id, soft=False)
        return Queue(_MAX_MESSAGES, actor_options={"num_cpus": 0, "scheduling_strategy": here})

    def require(self, needs: Needs) -> None:
        if needs == _ONE_CPU:  # A cluster may add nodes when it gets work.
            return
        for node in self._ray.nodes():
            cpus = node["Resources"].get("CPU", 0)
            gpus = node["Resources"].get("GPU", 0)
            if node["Alive"] and cpus >= needs.cpus and gpus >= needs.gpus:
                return
        raise UsageError(
            f"threads and device ask for {needs.cpus} CPUs and {needs.gpus} GPUs, which no Ray "
            "node has"
        )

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
        raise UsageError(
            f"no Ray cluster answers at {address} ({error}). Start one with `ray start --head`."
        ) from None


@contextmanager
def open_pool(settings: WorkerSettings) -> Iterator[Pool]:
    """Start the workers that the settings ask for, and stop them after the `with` block."""
    pool: Pool
    if settings.ray_address:
        pool = _Ray(settings.ray_address, settings.workers)
    elif settings.workers and settings.workers > 1:
        pool = _Processes(settings.workers)
    else:
        pool = Pool()
    with closing(pool):
        yield pool

"""Runs an agent in a process of its own, where it can raise, exit or hang and harm nothing.

This contains accidents. It is no sandbox: the agent's code can do whatever its user can.
"""

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pebble
from threadpoolctl import threadpool_limits

import agents
from agents.agent import AgentError
from agents.exact.solver import plays_seats_alike
from agents.loading.built_in_spec import named
from agents.loading.spec import Spec
from agents.scripted import yardsticks
from envs import Batch, Game
from envs.batch import memory
from envs.batch.opponents import has_probabilities
from envs.support import Array, UsageError, checks, extras
from envs.support.errors import users_code
from training.workers.pools import start_processes

_MAX_PROCESSES = 8
_START_SECONDS = 60
"""This is added to the timeout while an agent is made, which may compile, solve or load."""


class _Traits(NamedTuple):
    """What a stand-in must know of its agent."""

    has_probabilities: bool
    plays_seats_alike: bool
    remembers: bool


def _answer(agent: Any, method: str, *arguments: Any) -> Array | None:
    """Call `act`, `probabilities` or `forget`, and turn whatever goes wrong into a UsageError."""
    with users_code(f"{method}() raised"):
        if method == "forget":
            memory.forget(agent, *arguments)
            return None
        if method == "act":
            answer = memory.act(agent, *arguments)
        else:
            answer = agent.probabilities(*arguments)
    array = checks.array(answer, f"the answer of {method}()")
    if array.dtype.hasobject:
        raise UsageError(f"{method}() must return an array of numbers")
    return array


# Inside an agent's process

_agent: agents.Agent | None = None


@functools.cache
def _warm_up(spec: Spec, game: Game) -> None:
    """Compile what the agent is likely to call, so that this does not count against its time."""
    batch = Batch(game, 1)
    batch.reset()
    game.observe(game.expand(batch.positions).positions)
    players: list[Spec] = [named(name) for name in yardsticks(game)]
    if not spec.code():  # The user's own code must see no calls but those of the match.
        players.append(spec)
    for player in players:
        memory.act(agents.make(player, game), batch.positions, np.zeros(1, np.int64))


def _make(spec: Spec, game: Game, seed: int, is_timed: bool) -> _Traits:
    global _agent
    # What an agent prints is no result, so it goes to stderr.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = sys.stderr
    threadpool_limits(1, "blas")
    _agent = agents.make(spec, game, seed)
    if is_timed:
        _warm_up(spec, game)
    return _Traits(has_probabilities(_agent), plays_seats_alike(_agent), memory.remembers(_agent))


def _call(method: str, *arguments: Any) -> Array | None:
    return _answer(_agent, method, *arguments)


# In the process that plays the match


class _PerThread(threading.local):
    """Each thread's own agent processes.

    A process holds one agent at a time, so matches on different threads must not share one.

    Attributes:
        processes: This thread's processes by their agent's spec, with the last used at the end.
    """

    def __init__(self) -> None:
        self.processes: dict[Spec, pebble.ProcessPool] = {}


_thread = _PerThread()


@atexit.register
def close_agent_processes(keep: int = 0) -> None:
    """Stop this thread's agent processes, except the `keep` most recently used ones."""
    while len(_thread.processes) > keep:
        oldest = next(iter(_thread.processes))
        process = _thread.processes.pop(oldest)
        process.stop()
        process.join()


class AgentProcess:
    """A proxy for an agent in another process. Any failure of the agent raises an AgentError.

    Args:
        spec: The agent.
        game: The game that it plays.
        seed: For its random choices.
        timeout: The seconds that each call may take, or None for no limit.
    """

    def __init__(self, spec: Spec, game: Game, seed: int, timeout: float | None) -> None:
        self.spec = spec
        self._timeout = timeout
        if spec in _thread.processes:
            self._process = _thread.processes.pop(spec)
        else:
            self._process = start_processes(1)
        _thread.processes[spec] = self._process
        close_agent_processes(keep=_MAX_PROCESSES)

        time_to_start = timeout + _START_SECONDS if timeout else None
        traits = self._ask("making it", time_to_start, _make, spec, game, seed, bool(timeout))
        self.plays_seats_alike = traits.plays_seats_alike
        self.remembers = traits.remembers
        if traits.has_probabilities:
            self.probabilities = functools.partial(self._call, "probabilities")

    def act(self, positions: Array, ids: Array | None = None) -> Array:
        return self._call("act", positions, ids)

    def forget(self, ids: Array) -> None:
        self._call("forget", ids)

    def _call(self, method: str, *arguments: Any) -> Any:
        return self._ask(f"{method}()", self._timeout, _call, method, *arguments)

    def _ask(
        self, what: str, timeout: float | None, function: Callable[..., Any], *arguments: Any
    ) -> Any:
        """Run a function in the agent's process. `what` names the call in error messages."""
        try:
            return self._process.schedule(function, list(arguments), timeout=timeout).result()
        except (UsageError, extras.MissingExtraError) as error:
            raise AgentError(self, str(error), getattr(error, "trace", "")) from None
        except TimeoutError:
            raise AgentError(self, f"{what} passed the timeout of {timeout:g} s") from None
        except pebble.ProcessExpired as error:
            reason = f"its process exited with status {error.exitcode} during {what}"
            raise AgentError(self, reason) from None
        except RuntimeError:
            # A pool breaks when its idle process dies. Any other RuntimeError is flyflea's fault.
            if self._process.active:
                raise
            _thread.processes.pop(self.spec, None)
            raise AgentError(self, f"its process exited before {what}") from None


class _GuardedObject:
    """Stands in for an agent object, which stays in this process. It raises only AgentError."""

    def __init__(self, agent: agents.Agent) -> None:
        self._agent = agent
        if has_probabilities(agent):
            self.probabilities = functools.partial(self._call, "probabilities")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._agent, name)

    def act(self, positions: Array, ids: Array | None = None) -> Array:
        return self._call("act", positions, ids)

    def forget(self, ids: Array) -> None:
        self._call("forget", ids)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return _answer(self._agent, method, *arguments)
        except UsageError as error:
            raise AgentError(self, str(error), error.trace) from None


def make_guarded(
    source: Spec | agents.Agent, game: Game, seed: int, timeout: float | None = None
) -> agents.Agent:
    """Return an agent whose faults are AgentErrors.

    A spec's agent gets a process of its own if it has a `timeout`, or if it runs a file of the
    user's other than a run's own copy.
    """
    if not isinstance(source, Spec):
        return _GuardedObject(source)
    if timeout or any(not code.is_copy for code in source.code()):
        return AgentProcess(source, game, seed, timeout)
    return agents.make(source, game, seed)

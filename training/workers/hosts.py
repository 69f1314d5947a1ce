"""Runs an agent in a process of its own, so that it can raise, exit or hang without taking the match down.

This contains accidents. It is no sandbox: the agent's code can do whatever its user can.
"""

import atexit
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pebble
from threadpoolctl import threadpool_limits

import agents
from agents import specs
from agents.agent import AgentError
from agents.exact.limits import plays_seats_alike
from agents.scripted import yardsticks
from agents.user_code import describe_failure
from envs import Batch, Game
from envs.kernels import Array
from envs.opponents import has_probabilities
from training.workers.pools import SPAWN, follow_parent

_MAX_HOSTS = 8
_START_SECONDS = 60  # Added to the timeout while an agent is made, which may compile, solve or load.

_hosts: dict[str, pebble.ProcessPool] = {}
_guest: Any = None  # In a host: the agent.


def _settle_in() -> None:
    follow_parent()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What an agent prints is no result.
    sys.stdout = sys.stderr
    threadpool_limits(1, "blas")


@functools.cache
def _warm_up(spec: str, game: Game) -> None:
    """Compile what the agent is likely to call, so that this does not count against its time."""
    (batch := Batch(game, 1)).reset()
    game.observe(game.expand(batch.positions).positions)
    for name in (*yardsticks(game), *(() if specs.parse(spec).runs_code else [spec])):
        agents.make(name if name == spec else f"{name}:", game).act(batch.positions)


def _make(spec: str, game: Game, seed: int, timed: bool) -> tuple[bool, Any]:
    global _guest
    try:
        _guest = agents.make(spec, game, seed)
        if timed:
            _warm_up(spec, game)
    except (ValueError, ImportError) as error:
        return False, str(error)
    return True, (has_probabilities(_guest), plays_seats_alike(_guest))


def _call(method: str, positions: Array) -> tuple[bool, Any]:
    try:
        answer = np.asarray(getattr(_guest, method)(positions))
    except SystemExit as error:
        return False, f"{method}() exited: {describe_failure(error)}"
    except BaseException as error:
        return False, f"{method}() raised {describe_failure(error)}"
    return (False, f"{method}() must return an array of numbers") if answer.dtype.hasobject else (True, answer)


@atexit.register
def close_hosts(keep: int = 0) -> None:
    while len(_hosts) > keep:
        host = _hosts.pop(next(iter(_hosts)))
        host.stop()
        host.join()


class HostedAgent:
    """Stands in for an agent in another process. Whatever goes wrong there is an AgentError here."""

    def __init__(self, spec: str, game: Game, seed: int, timeout: float | None) -> None:
        self.spec, self._timeout = spec, timeout
        host = _hosts.pop(spec) if spec in _hosts else pebble.ProcessPool(1, initializer=_settle_in, context=SPAWN)
        self._host = _hosts[spec] = host  # Last, as the most recently used.
        close_hosts(keep=_MAX_HOSTS)
        patience = timeout and timeout + _START_SECONDS
        knows_odds, self.plays_seats_alike = self._ask("making it", patience, _make, spec, game, seed, bool(timeout))
        if knows_odds:
            self.probabilities = functools.partial(self._ask, "probabilities()", timeout, _call, "probabilities")

    def act(self, positions: Array) -> Array:
        return self._ask("act()", self._timeout, _call, "act", positions)

    def _ask(self, what: str, timeout: float | None, function: Callable[..., tuple[bool, Any]], *arguments: Any) -> Any:
        try:
            worked, answer = self._host.schedule(function, list(arguments), timeout=timeout).result()
        except TimeoutError:
            worked, answer = False, f"{what} passed the timeout of {timeout:g} s"
        except pebble.ProcessExpired as error:
            worked, answer = False, f"its process exited with status {error.exitcode} during {what}"
        except RuntimeError:  # The pool is broken, since its process went while it had no call.
            _hosts.pop(self.spec, None)
            worked, answer = False, f"its process exited before {what}"
        if not worked:
            raise AgentError(self, answer)
        return answer


def make_guarded(spec: str, game: Game, seed: int, timeout: float | None = None) -> agents.Agent:
    """Make an agent: in a process of its own if it runs users' code or has a time limit."""
    if timeout or specs.parse(spec).runs_code:
        return HostedAgent(spec, game, seed, timeout)
    return agents.make(spec, game, seed)

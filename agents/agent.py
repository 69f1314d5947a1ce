"""What the built-in agents share, and agents that are made from a policy on observations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from envs import Game
from envs.batch import memory
from envs.batch.devices import ArrayOrTensor
from envs.batch.opponents import check_probabilities
from envs.engine import bytewise, streams
from envs.support import Array, UsageError, checks

MAX_BATCH = 4096
"""Evaluation hands an agent at most this many positions at a time."""

Policy: TypeAlias = Callable[[Array, Array], ArrayOrTensor]
"""From observations (N, D) and masks (N, A) to probabilities (N, A) or to actions (N,)."""


class AgentError(UsageError):
    """An agent broke the rules, raised, exited or took too long.

    Attributes:
        agent: The agent.
        reason: What it did.
        trace: The traceback, if it raised.
    """

    def __init__(self, agent: object, reason: str, trace: str = "") -> None:
        super().__init__(agent, reason)
        self.agent = agent
        self.reason = reason
        self.trace = trace

    def cause(self) -> str:
        return self.reason


# Asking an agent


def decisions(game: Game, positions: Array) -> Array:
    """Return packed positions as kernels need them. Raise if any does not await a decision."""
    positions = game.check(positions)
    status = game.arrays.status(positions)
    has_no_decision = status.is_chance | status.is_terminal
    if has_no_decision.any():
        index = int(has_no_decision.argmax())
        state = "awaits chance" if status.is_chance[index] else "is over"
        raise UsageError(
            f"an agent needs positions that await a decision, but position {index} {state}"
        )
    return positions


def check_actions(answer: object, masks: Array) -> Array:
    """Return an agent's answer as int64 (N,), if every action is legal by `masks` (N, A)."""
    actions = checks.integers(answer, "actions", len(masks))
    clipped = actions.clip(0, masks.shape[1] - 1)
    is_illegal = (clipped != actions) | ~masks[np.arange(len(masks)), clipped]
    if is_illegal.any():
        row = is_illegal.argmax()
        legal = np.flatnonzero(masks[row]).tolist()
        raise UsageError(f"action {actions[row]} is illegal; the legal actions are {legal}")
    return actions


@contextmanager
def _blaming(agent: object) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise AgentError(agent, str(error)) from None


def actions_of(agent: object, game: Game, positions: Array, ids: Array | None = None) -> Array:
    """Return an agent's actions (N,). An agent that remembers needs `ids` from `SeatIds.give`.

    Raises:
        AgentError: If one is illegal.
    """
    answer = memory.act(agent, bytewise.copy(positions), ids)
    masks = game.arrays.masks(positions)
    with _blaming(agent):
        return check_actions(answer, masks)


def probabilities_of(agent: Any, game: Game, positions: Array) -> Array:
    """Return an agent's action probabilities (N, A). Those of a user's agent are checked.

    Raises:
        AgentError: If they are no distribution over the legal actions.
    """
    if isinstance(agent, PolicyAgent):
        return agent._probabilities(positions)
    answer = agent.probabilities(bytewise.copy(positions))
    masks = game.arrays.masks(positions)
    with _blaming(agent):
        return check_probabilities(answer, masks)


# Distributions over actions


def one_hot(actions: Array, num_actions: int) -> Array:
    """Return probabilities (N, A) that are 1 for each of `actions` (N,)."""
    probs = np.zeros((len(actions), num_actions))
    probs[np.arange(len(actions)), actions] = 1
    return probs


def evenly(chosen: Array) -> Array:
    """Return probabilities (N, A) that are uniform over the true entries of `chosen`."""
    return chosen / chosen.sum(axis=1, keepdims=True)


def softmax(logits: Array) -> Array:
    """Return the softmax of each row."""
    probs = np.exp(logits - logits.max(axis=1, keepdims=True))
    return probs / probs.sum(axis=1, keepdims=True)


class PolicyAgent:
    """An agent with known probabilities. A subclass writes `_probabilities`.

    Args:
        game: The game that it plays.
        seed: For its random choices.

    Attributes:
        plays_seats_alike: Whether it plays the same from every seat. One exact solution then serves
            for all seats.
        deterministic: Whether it is known to make no random choices.
    """

    plays_seats_alike = True
    deterministic = False

    def __init__(self, game: Game, seed: int | None = 0) -> None:
        self.game = game
        self.stream = streams.make_streams(streams.check_seed(seed), 1, streams.Purpose.AGENT)

    def _probabilities(self, positions: Array) -> Array:
        """Do what `probabilities` does, for positions that have been checked."""
        raise NotImplementedError

    def probabilities(self, positions: Array) -> Array:
        """Return the distribution (N, A) that `act` draws from in each packed position (N,).

        Raises:
            UsageError: If a position does not await a decision.
        """
        return self._probabilities(decisions(self.game, positions))

    def act(self, positions: Array) -> Array:
        """Return a legal action (N,) for each packed position (N,).

        Raises:
            UsageError: If a position does not await a decision.
        """
        probs = self.probabilities(positions)
        draws = streams.uniforms(self.stream, np.zeros(len(probs), np.int64))
        return streams.choose(probs, draws)


class _FunctionAgent(PolicyAgent):
    def __init__(self, policy: Policy, game: Game, seed: int | None) -> None:
        super().__init__(game, seed)
        self._policy = policy

    def _probabilities(self, positions: Array) -> Array:
        masks = self.game.arrays.masks(positions)
        observations = self.game.arrays.observe(positions)
        answer = checks.array(self._policy(observations, masks.copy()), "a policy's answer")
        if answer.ndim == 1:
            return one_hot(check_actions(answer, masks), self.game.num_actions)
        return check_probabilities(answer, masks)


def from_policy(f: Policy, game: Game, seed: int | None = 0) -> PolicyAgent:
    """Make an agent from a function of observations.

    Args:
        f: Is called as `f(observations, masks)`, with the movers' float32 observations (N, D) and
            their legal actions as bools (N, A). It returns probabilities (N, A), which are scaled
            to sum to 1, or actions (N,) if it makes no random choices. Either may be a tensor.
        game: The game that it plays.
        seed: For sampling from the probabilities.

    Returns:
        An agent with `probabilities`, which can therefore be scored exactly.

    Raises:
        UsageError: If `f` is not callable. The agent raises it if `f` chooses an illegal action.
    """
    if not callable(f) or not isinstance(game, Game):
        raise UsageError(
            f"from_policy takes a function and a game, not {checks.show(f)} and {checks.show(game)}"
        )
    return _FunctionAgent(f, game, seed)

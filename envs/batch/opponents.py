"""What an agent is, the checks on its answers, and how it plays as an opponent.

This is here, and not in `agents`, so that `envs` works without that package.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from envs.batch import memory
from envs.engine import streams
from envs.game import Game
from envs.support import Array, UsageError, checks, parsing

_LEAST_LEGAL_SHARE = 0.9999
"""This much of a row of probabilities must be on legal actions. The rest may be rounding."""


class Agent(Protocol):
    """Any object with a method `act`. It needs no base class.

    An agent may also have `probabilities(positions)`, which returns (N, A). Its `act` must then
    draw from those.

    An agent with `remembers = True` is called as `act(positions, ids)`, with an id for each seat of
    each game. It may have `forget(ids)`, which is called when those games are over.
    """

    def act(self, positions: Array) -> Array:
        """Choose an action in each of some positions.

        Args:
            positions: (N,) packed, which all await a decision.

        Returns:
            (N,) integers, a legal action for each.
        """


MakeAgent: TypeAlias = Callable[[Any, Game, int], Agent]
"""Makes an agent from a spec, a game and a seed, as `agents.make` does."""


def is_spec(agent: object) -> bool:
    """Tell whether something names an agent, as text or as a path, and is not one itself."""
    return isinstance(agent, str | os.PathLike)


def _difference(made_for: Game, wanted: Game) -> str:
    """Name the game that an agent was made for, and say how the wanted one differs."""
    made_options = parsing.flatten(made_for.options)
    wanted_options = parsing.flatten(wanted.options)
    all_keys = made_options | wanted_options
    keys = [key for key in all_keys if made_options.get(key) != wanted_options.get(key)]
    if made_for.name != wanted.name or not keys:
        return f"{made_for.name}, not for {wanted.name}"

    def listed(options: dict[str, object]) -> str:
        return ", ".join(f"{key}={options.get(key)!r}" for key in keys)

    return f"{made_for.name} with {listed(made_options)}, not with {listed(wanted_options)}"


def check_agent(agent: object, game: Game) -> Agent:
    """Return `agent` if it can play `game`.

    Raises:
        UsageError: If it has no method `act`, or if its attribute `game` is another game.
    """
    if isinstance(agent, type) or not callable(getattr(agent, "act", None)):
        raise UsageError(
            f"expected a spec, or an agent with a method act(positions), not {checks.show(agent)}"
        )
    made_for = getattr(agent, "game", game)
    if isinstance(made_for, Game) and made_for != game:
        raise UsageError(f"this agent was made for {_difference(made_for, game)}")
    return cast(Agent, agent)


def has_probabilities(agent: object) -> bool:
    """Tell whether an agent's play is known from its `probabilities` of a position.

    This is false for an agent that remembers, since its play depends on more than the position.
    """
    return callable(getattr(agent, "probabilities", None)) and not memory.remembers(agent)


def check_probabilities(answer: object, masks: Array) -> Array:
    """Return what an agent's `probabilities` gave as float64 (N, A), with rows that sum to 1.

    Raises:
        UsageError: If the answer is not a distribution over the legal actions in `masks` (N, A).
    """
    weights = checks.array(answer, "probabilities")
    if weights.shape != masks.shape or weights.dtype.kind not in "fiub":
        raise UsageError(
            f"probabilities must be numbers of shape {masks.shape}, "
            f"not {weights.dtype} {weights.shape}"
        )
    weights = weights.astype(np.float64, copy=False)
    if weights.size and not (weights.min() >= 0 and weights.max() < np.inf):
        raise UsageError("probabilities must be finite and not negative")

    legal_weights = weights * masks
    ones = np.ones(masks.shape[1])  # For short rows, `x @ ones` is faster than `x.sum(1)`.
    legal_totals = legal_weights @ ones
    if (legal_totals <= _LEAST_LEGAL_SHARE * (weights @ ones)).any():
        raise UsageError(
            "probabilities must be zero for illegal actions, and positive for at least one legal "
            "action"
        )
    legal_weights /= legal_totals[:, None]
    return legal_weights


class Delegating(ABC):
    """An agent that hands its turns to members, as a mixture does.

    Each member is an `Opponent`, and so plays just as it would if it held the seat alone.
    """

    @abstractmethod
    def act_in_slots(self, positions: Array, ids: Any, slot_streams: Array, rows: Array) -> Array:
        """Pass `Opponent.act` on to the members."""

    @abstractmethod
    def reseed(self, seed: int, in_play: bool) -> None:
        """Pass `Opponent.reseed` on to the members."""


class Opponent:
    """Wraps an agent or spec as an opponent whose random choices follow from the env's seed.

    Args:
        source: An agent or a spec.
        game: The game that it plays.
        make: Turns a spec into an agent.
        seed: The seed for a spec's agent.

    Attributes:
        agent: The agent. It is None for the spec "random", which thus works without `agents`.
    """

    def __init__(self, source: Any, game: Game, make: MakeAgent, seed: int = 0) -> None:
        self.source = source
        self.game = game
        self._make = make
        self._seed = seed
        self.agent: Any = None
        is_random = type(source) is str and source == "random"
        if not is_spec(source):
            self.agent = check_agent(source, game)
        elif not is_random:
            self.remake()

    def remake(self) -> None:
        """Make the spec's agent afresh."""
        self.agent = self._make(self.source, self.game, self._seed)

    def reseed(self, seed: int, in_play: bool) -> None:
        """Make a spec's agent afresh from `seed`, if it draws its own random numbers.

        Args:
            seed: The new seed.
            in_play: Whether games are in progress. An agent that remembers is then left as it is.
        """
        if isinstance(self.agent, Delegating):
            # An object that the user has passed may be playing games elsewhere too.
            self.agent.reseed(seed, in_play=in_play or not is_spec(self.source))
            return
        would_lose_memory = in_play and memory.remembers(self.agent)
        if self._chooses_itself and is_spec(self.source) and not would_lose_memory:
            self._seed = seed
            self.remake()

    @property
    def _chooses_itself(self) -> bool:
        """Whether the agent's `act` is called. Otherwise we draw from its probabilities."""
        return self.agent is not None and not has_probabilities(self.agent)

    def act(self, positions: Array, ids: Array | None, slot_streams: Array, rows: Array) -> Array:
        """Choose an action (N,) in each of some positions.

        Args:
            positions: (N,) packed.
            ids: (N,), for an agent that remembers.
            slot_streams: Every slot's random stream, with which known probabilities are sampled.
            rows: (N,), the slot that each position is in.
        """
        if isinstance(self.agent, Delegating):
            return self.agent.act_in_slots(positions, ids, slot_streams, rows)
        if self._chooses_itself:
            answer = memory.act(self.agent, positions, ids)
            return checks.integers(answer, "an opponent's actions", len(positions))
        masks = self.game.arrays.masks(positions)
        if self.agent is None:
            weights = masks
        else:
            weights = check_probabilities(self.agent.probabilities(positions), masks)
        return streams.choose(weights, streams.uniforms(slot_streams, rows))

"""Opponents as the adapters take them: agents, or specs that name one."""

import os
from typing import Any, Protocol

import numpy as np

from envs import checks, extras, streams
from envs.game import Game
from envs.kernels import Array


class Agent(Protocol):
    """Any object with `act`. One that also has `probabilities(positions) -> (N, A)` must draw from those."""

    def act(self, positions: Array) -> Array:
        """Return a legal action (N,) for each of N packed positions that await a decision."""


def is_spec(agent: object) -> bool:
    return isinstance(agent, str | os.PathLike)


def check_agent(agent: object, game: Game) -> Agent:
    """Return `agent` if it can play `game`."""
    if isinstance(agent, type) or not callable(getattr(agent, "act", None)):
        raise ValueError(f"expected a spec, or an agent with a method act(positions), not {checks.show(agent)}")
    own = getattr(agent, "game", game)
    if isinstance(own, Game) and own != game:
        raise ValueError(f"this agent was made for {own!r}, not for {game!r}")
    return agent  # type: ignore[return-value]


def has_probabilities(agent: object) -> bool:
    return callable(getattr(agent, "probabilities", None))


def check_probabilities(given: object, masks: Array) -> Array:
    """Return an agent's answer as float64 (N, A) whose rows sum to 1 over the legal actions in `masks`."""
    odds = np.asarray(given)
    if odds.shape != masks.shape or odds.dtype.kind not in "fiub":
        raise ValueError(f"probabilities must be numbers of shape {masks.shape}, not {odds.dtype} {odds.shape}")
    odds = odds.astype(np.float64, copy=False)
    if odds.size and not (odds.min() >= 0 and odds.max() < np.inf):
        raise ValueError("probabilities must be finite and not negative")
    legal, ones = odds * masks, np.ones(masks.shape[1])
    total = legal @ ones
    if (total <= 0.9999 * (odds @ ones)).any():
        raise ValueError("probabilities must be zero for illegal actions, and positive for at least one legal action")
    legal /= total[:, None]
    return legal


class Opponent:
    """Plays for one agent or spec. `"random"` needs nothing but this package."""

    def __init__(self, source: Any, game: Game) -> None:
        self.source, self.game = source, game
        self._agent: Any = None
        if not is_spec(source):
            self._agent = check_agent(source, game)
        elif source != "random":
            self._make(0)

    def _make(self, seed: int) -> None:
        extras.require_own("agents")
        import agents  # The one import against the grain: specs belong to `agents`.

        self._agent = agents.make(self.source, self.game, seed)

    def reseed(self, seed: int) -> None:
        """Make a spec's agent afresh if it draws its own random numbers."""
        if self._agent is not None and is_spec(self.source) and not has_probabilities(self._agent):
            self._make(seed)

    def act(self, positions: Array, slot_streams: Array, rows: Array) -> Array:
        """Choose actions. Known probabilities are sampled from each slot's own stream."""
        if self._agent is not None and not has_probabilities(self._agent):
            return checks.integers(self._agent.act(positions), "an opponent's actions", len(positions))
        odds = self.game.arrays.masks(positions)
        if self._agent is not None:
            odds = check_probabilities(self._agent.probabilities(positions), odds)
        return streams.choose(odds, streams.uniforms(slot_streams, rows))

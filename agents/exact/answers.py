"""Asks a lineup's agents about the decisions of a listed game, and remembers what they said.

The glossary in `__init__.py` defines lineup, branch and edge.
"""

from dataclasses import dataclass, field

import numpy as np

from agents.exact import memory
from agents.exact.explorer import Moves
from agents.exact.index import PositionIndex
from agents.exact.solver import Lineup, ask_in_batches
from envs import Game
from envs.batch.opponents import Agent
from envs.support import Array

MEMORY_SHARE = 0.1
"""The share of the memory limit that the answers may take."""


@dataclass
class _Seat:
    """The agent in a seat, and its answers to each batch of moves, by the batch's first node."""

    agent: Agent
    by_batch: dict[int, Array] = field(default_factory=dict)


class Answers:
    """A cache of each seat's action probabilities, which is cleared when that seat's agent changes.

    It is keyed by batch, so it serves only one listing, whose batches of moves are always the same.
    """

    def __init__(self, game: Game) -> None:
        self._game = game
        self._seats: dict[int, _Seat] = {}
        self._bytes = 0

    def _ask(self, agent: Agent, decisions: Array) -> Array:
        """Return the probabilities (edges,) of the decisions' legal actions, in their order."""
        # Many branches lead to the same decision, so the agent is asked about each only once.
        distinct = PositionIndex(np.empty(len(decisions), decisions.dtype), count=0)
        numbers = distinct.numbers(decisions, adds=True)
        positions = distinct.positions[: distinct.count]
        masks = self._game.arrays.masks(positions)
        probabilities = ask_in_batches(agent, self._game, positions).astype(np.float64)
        row_sums = probabilities @ np.ones(self._game.num_actions)
        probabilities /= row_sums[:, None]
        is_legal = masks.take(numbers, axis=0)
        return probabilities.take(numbers, axis=0)[is_legal]

    def _kept_answers(self, seat: int, agent: Agent) -> dict[int, Array]:
        """Return the answers that are kept for a seat, after dropping those of another agent."""
        kept = self._seats.setdefault(seat, _Seat(agent))
        if kept.agent is not agent:
            self._bytes -= sum(answer.nbytes for answer in kept.by_batch.values())
            self._seats[seat] = _Seat(agent)
        return self._seats[seat].by_batch

    def _answer(self, seat: int, agent: Agent, first_node: int, decisions: Array) -> Array:
        """Return what `_ask` does for a seat's decisions in one batch, and keep it if it fits."""
        by_batch = self._kept_answers(seat, agent)
        if first_node in by_batch:
            return by_batch[first_node]
        answer = self._ask(agent, decisions)
        if self._bytes + answer.nbytes <= MEMORY_SHARE * memory.limit():
            by_batch[first_node] = answer
            self._bytes += answer.nbytes
        return answer

    def played(self, lineup: Lineup, first_node: int, moves: Moves) -> Array | None:
        """Return how the agents play a batch of moves, as `graph.Policies` describes."""
        if all(agent is None for agent in lineup):
            return None
        played = np.full(len(moves.child), np.nan)
        widths = np.diff(moves.first_edge)
        for seat, agent in enumerate(lineup):
            is_asked = (moves.decision["player"] == seat) & (widths > 1)
            if agent is not None and is_asked.any():
                decisions = moves.decision.compress(is_asked)
                is_asked_edge = np.repeat(is_asked, widths)
                played[is_asked_edge] = self._answer(seat, agent, first_node, decisions)
        return played

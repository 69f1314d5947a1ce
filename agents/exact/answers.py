"""Asks a lineup's agents about the decisions of a listed game, and remembers what they said."""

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
        """Return the probabilities of the decisions' legal actions, one after the other."""
        distinct = PositionIndex(np.empty(len(decisions), decisions.dtype), count=0)
        numbers = distinct.numbers(decisions, adds=True)
        positions = distinct.positions[: distinct.count]
        masks = self._game.arrays.masks(positions)
        probabilities = ask_in_batches(agent, self._game, positions).astype(np.float64)
        row_sums = probabilities @ np.ones(self._game.num_actions)
        probabilities /= row_sums[:, None]
        return probabilities.take(numbers, axis=0)[masks.take(numbers, axis=0)]

    def _of_seat(self, seat: int, agent: Agent, batch: int, decisions: Array) -> Array:
        if seat not in self._seats or self._seats[seat].agent is not agent:
            replaced = self._seats.get(seat, _Seat(agent))
            self._bytes -= sum(answer.nbytes for answer in replaced.by_batch.values())
            self._seats[seat] = _Seat(agent)
        by_batch = self._seats[seat].by_batch
        if batch in by_batch:
            return by_batch[batch]
        answer = self._ask(agent, decisions)
        if self._bytes + answer.nbytes <= MEMORY_SHARE * memory.limit():
            by_batch[batch] = answer
            self._bytes += answer.nbytes
        return answer

    def played(self, lineup: Lineup, batch: int, moves: Moves) -> Array | None:
        """Return how the agents play a batch of moves, as `graph.Policies` describes."""
        if all(agent is None for agent in lineup):
            return None
        played = np.full(len(moves.child), np.nan)
        widths = np.diff(moves.first_edge)
        for seat, agent in enumerate(lineup):
            is_asked = (moves.decision["player"] == seat) & (widths > 1)
            if agent is not None and is_asked.any():
                answer = self._of_seat(seat, agent, batch, moves.decision.compress(is_asked))
                played[np.repeat(is_asked, widths)] = answer
        return played

"""Exact values and choices in any position: from what a solver holds, and else from the rules."""

from collections.abc import Iterator, Sequence

import numpy as np

from agents.agent import probabilities_of
from agents.exact.memory import NotExactError
from agents.exact.sampling import samples
from agents.exact.solver import TIE, Problem, StoredValues
from agents.scores import scores_of
from agents.search.expectimax import Search, SearchAgent
from envs.engine.arrays import Expansion
from envs.support import Array

_CHUNK = 2048
_CHUNK_MOVES = 2**18
# These limit the search from a position that the solver lacks to the positions that it holds.
_MAX_DEPTH = 64
_MAX_WIDTH = 500_000
_NEAR_TIES = 0.003
"""This share of an agent's answers may change when it is asked again, since a network's rounding
depends on the batch."""


def _chunks(rows: Array, size: int) -> Iterator[Array]:
    return (rows[at : at + size] for at in range(0, len(rows), size))


class ExactValues(Search):
    """The values of a solved problem, in positions of any kind.

    Attributes:
        stored: what the solver found.
        problem: what it was asked.
        bytes: the memory that it takes.
        gap: the bound `stored.gap` at first, and the measured gap once that is known.
    """

    def __init__(self, stored: StoredValues, problem: Problem) -> None:
        super().__init__(stored.game, self._values, depth=0, tolerance=TIE)
        self.stored = stored
        self.problem = problem
        self.bytes = sum(array.nbytes for array in stored.arrays)
        self.gap = stored.gap
        self._sides = problem.sides

    def values(self, positions: Array) -> Array:
        """Return each seat's expected score (N, players) in packed positions of any kind."""
        return self._values(self.game.check(positions))

    def at_start(self) -> Array:
        """Return each seat's expected score (players,) in the whole game."""
        return self._values(self.game.pack([self.game.start()]))[0]

    def _held(self, positions: Array) -> Array:
        """Return the stored values and the results of finished games, with NaN for the rest."""
        status = self.game.arrays.status(positions)
        values = np.full(status.rewards.shape, np.nan)
        values[status.is_terminal] = scores_of(status.rewards[status.is_terminal])
        may_be_held = ~status.is_terminal & (status.is_chance | self.stored.holds_decisions)
        if may_be_held.any():
            values[may_be_held] = self.stored(positions.compress(may_be_held))
        return values

    def _values(self, positions: Array, depth: int = 0) -> Array:
        values = self._held(positions)
        missing = np.flatnonzero(np.isnan(values[:, 0]))
        if depth > _MAX_DEPTH or (depth > 1 and len(missing) > _MAX_WIDTH):
            raise NotExactError(
                "the solution does not hold this position:", "play from the start cannot reach it."
            )
        if depth > 1:
            size = _MAX_WIDTH
        else:
            size = max(1, min(_CHUNK, _CHUNK_MOVES // self.game.num_actions))
        for rows in _chunks(missing, size):
            values[rows] = self._backed_up(positions.take(rows), depth)
        return values

    def _backed_up(self, positions: Array, depth: int = 0) -> Array:
        expansion, weights, values = self.step(positions, depth)
        sums = [
            np.bincount(expansion.parent, weights * column, len(positions)) for column in values.T
        ]
        return np.column_stack(sums)

    def step(self, positions: Array, depth: int = 0) -> tuple[Expansion, Array, Array]:
        """Take one step from positions (N,) that are not over.

        Returns:
            Their M moves, the probability of each (M,), and the values after it (M, players).
        """
        expansion = self.game.arrays.expand(positions)
        parent = expansion.parent
        values = self._values(expansion.positions, depth + 1)
        status = self.game.arrays.status(positions)
        first = np.searchsorted(parent, np.arange(len(positions)))
        worth = np.einsum("ij,ij->i", values, self._sides.take(status.player[parent], axis=0))
        best_worth = np.maximum.reduceat(worth, first)
        weights = (worth >= best_worth[parent] - TIE).astype(np.float64)
        self.stored.mix(positions, parent, first, weights)
        has_choice = ~status.is_chance & (np.diff(first, append=len(parent)) > 1)
        for seat, agent in enumerate(self.problem.lineup):
            is_asked = has_choice & (status.player == seat)
            if agent is not None and is_asked.any():
                probabilities = probabilities_of(agent, self.game, positions.compress(is_asked))
                moves = is_asked[parent]
                rows = (is_asked.cumsum() - 1)[parent[moves]]
                weights[moves] = probabilities[rows, expansion.move[moves]]
        weights = np.where(has_choice[parent], weights, expansion.probability)
        return expansion, weights / np.add.reduceat(weights, first)[parent], values

    def agrees_with_the_rules(self) -> bool:
        """Compare the stored values with one step of the rules, on sampled positions."""
        positions = samples(self.game)
        held = self._held(positions)
        is_checked = self.game.arrays.status(positions).is_chance
        if self.stored.holds_decisions:
            is_checked = ~np.isnan(held[:, 0])
        if not is_checked.any():
            return False
        try:
            errors = held[is_checked] - self._backed_up(positions.compress(is_checked))
        except NotExactError:
            return False
        if not self.stored.is_whole:
            errors = errors @ self._sides[:, [self.problem.hero or 0]]
        is_wrong = ~(np.abs(errors) <= self.stored.agreement).all(axis=1)
        return bool(is_wrong.mean() <= (_NEAR_TIES if self.problem.agents else 0))


class Player(SearchAgent):
    """Plays by exact values.

    Args:
        by_seat: the values by which each seat plays.
        seed: for its random choices.
    """

    def __init__(self, by_seat: Sequence[ExactValues], seed: int | None) -> None:
        super().__init__(by_seat[0], seed)
        self.by_seat = by_seat
        # Several seats may share one table, which counts only once.
        bytes_by_table = {id(values.stored): values.bytes for values in by_seat}
        self.bytes = sum(bytes_by_table.values())
        self.plays_seats_alike = all(
            values.stored.rotates and values.problem.lineup[seat] is None
            for seat, values in enumerate(by_seat)
        )

    def _probabilities(self, positions: Array) -> Array:
        probabilities = self.game.arrays.masks(positions).astype(np.float64)
        has_choice = probabilities @ np.ones(self.game.num_actions) > 1
        for seat, values in enumerate(self.by_seat):
            for rows in _chunks(np.flatnonzero(has_choice & (positions["player"] == seat)), _CHUNK):
                expansion, weights, _ = values.step(positions.take(rows))
                probabilities[rows[expansion.parent], expansion.move] = weights
        return probabilities

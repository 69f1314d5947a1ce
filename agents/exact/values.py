"""Exact values and choices in any position.

A solver stores the values of only some positions. The value of any other one comes from a search
through the rules, which ends at stored positions and at finished games.

The glossary in `__init__.py` defines side, hero, worth and gap.
"""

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

# To bound the memory, at most this many positions, with this many moves, are expanded at a time.
_CHUNK_POSITIONS = 2048
_CHUNK_MOVES = 2**18
# These limit the search from a position that the solver lacks to the positions that it holds.
_MAX_DEPTH = 64
_MAX_WIDTH = 500_000
_LAST_CHUNKED_DEPTH = 1  # Deeper levels stay whole, so that a runaway search meets `_MAX_WIDTH`.
_NEAR_TIES = 0.003
"""This share of an agent's answers may change when it is asked again, since a network's rounding
depends on the batch."""


def _chunks(rows: Array, size: int) -> Iterator[Array]:
    """Yield consecutive pieces of `rows`, each with at most `size` entries."""
    for start in range(0, len(rows), size):
        yield rows[start : start + size]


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
        start = self.game.pack([self.game.start()])
        return self._values(start)[0]

    def _held(self, positions: Array) -> Array:
        """Return the values (N, players) that are stored or final, with NaN for the rest."""
        status = self.game.arrays.status(positions)
        values = np.full(status.rewards.shape, np.nan)
        values[status.is_terminal] = scores_of(status.rewards[status.is_terminal])
        may_be_held = ~status.is_terminal & (status.is_chance | self.stored.holds_decisions)
        if may_be_held.any():
            values[may_be_held] = self.stored(positions.compress(may_be_held))
        return values

    def _values(self, positions: Array, depth: int = 0) -> Array:
        """Return the values (N, players) of positions that are `depth` moves into a search."""
        values = self._held(positions)
        missing = np.flatnonzero(np.isnan(values[:, 0]))
        is_chunked = depth <= _LAST_CHUNKED_DEPTH
        is_too_wide = not is_chunked and len(missing) > _MAX_WIDTH
        if depth > _MAX_DEPTH or is_too_wide:
            raise NotExactError(
                "the solution does not hold this position:", "play from the start cannot reach it."
            )
        if is_chunked:
            most_by_moves = _CHUNK_MOVES // self.game.num_actions
            chunk_size = max(1, min(_CHUNK_POSITIONS, most_by_moves))
        else:
            chunk_size = _MAX_WIDTH
        for rows in _chunks(missing, chunk_size):
            values[rows] = self._backed_up(positions.take(rows), depth)
        return values

    def _backed_up(self, positions: Array, depth: int = 0) -> Array:
        """Return the expected values (N, players) after one move: the Bellman backup."""
        expansion, probabilities, values_after = self.step(positions, depth)
        by_seat = [
            np.bincount(expansion.parent, probabilities * column, minlength=len(positions))
            for column in values_after.T
        ]
        return np.column_stack(by_seat)

    def step(self, positions: Array, depth: int = 0) -> tuple[Expansion, Array, Array]:
        """Take one step from positions (N,) that are not over.

        Returns:
            Their M moves, the probability of each (M,), and the values after it (M, players).
        """
        expansion = self.game.arrays.expand(positions)
        parent = expansion.parent
        first_move = np.searchsorted(parent, np.arange(len(positions)))
        values_after = self._values(expansion.positions, depth + 1)
        status = self.game.arrays.status(positions)

        # A free seat spreads evenly over its best actions, unless the solution says otherwise.
        side_of_mover = self._sides.take(status.player[parent], axis=0)
        worth = np.einsum("ij,ij->i", values_after, side_of_mover)
        best_worth = np.maximum.reduceat(worth, first_move)
        is_best = worth >= best_worth[parent] - TIE
        weights = is_best.astype(np.float64)
        self.stored.mix(positions, parent, first_move, weights)

        # A seat with an agent plays as that agent says.
        num_moves = np.diff(first_move, append=len(parent))
        has_choice = ~status.is_chance & (num_moves > 1)
        for seat, agent in enumerate(self.problem.lineup):
            is_asked = has_choice & (status.player == seat)
            if agent is not None and is_asked.any():
                answers = probabilities_of(agent, self.game, positions.compress(is_asked))
                row_in_answers = is_asked.cumsum() - 1
                is_asked_move = is_asked[parent]
                rows = row_in_answers[parent[is_asked_move]]
                weights[is_asked_move] = answers[rows, expansion.move[is_asked_move]]

        # Chance outcomes and forced actions keep the probabilities that the rules give them.
        weights = np.where(has_choice[parent], weights, expansion.probability)
        totals = np.add.reduceat(weights, first_move)
        return expansion, weights / totals[parent], values_after

    def agrees_with_the_rules(self) -> bool:
        """Compare the stored values with their Bellman backups, on sampled positions."""
        positions = samples(self.game)
        held = self._held(positions)
        if self.stored.holds_decisions:
            is_checked = ~np.isnan(held[:, 0])
        else:
            is_checked = self.game.arrays.status(positions).is_chance
        if not is_checked.any():
            return False
        try:
            backed_up = self._backed_up(positions.compress(is_checked))
        except NotExactError:
            return False
        residuals = held[is_checked] - backed_up
        if not self.stored.has_all_scores:
            # Only the total score of the hero's side is meant to be right.
            hero = self.problem.hero or 0
            residuals = residuals @ self._sides[:, [hero]]
        # A NaN fails this comparison, and so counts as wrong.
        is_close = np.abs(residuals) <= self.stored.allowed_residual
        is_wrong = ~is_close.all(axis=1)
        allowed_share = _NEAR_TIES if self.problem.num_agents else 0
        return bool(is_wrong.mean() <= allowed_share)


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
            values.stored.serves_rotations and values.problem.lineup[seat] is None
            for seat, values in enumerate(by_seat)
        )

    def _probabilities(self, positions: Array) -> Array:
        # The mask is already the answer where only one action is legal.
        probabilities = self.game.arrays.masks(positions).astype(np.float64)
        num_legal = probabilities @ np.ones(self.game.num_actions)
        for seat, values in enumerate(self.by_seat):
            choices = np.flatnonzero((num_legal > 1) & (positions["player"] == seat))
            for rows in _chunks(choices, _CHUNK_POSITIONS):
                expansion, move_probabilities, _ = values.step(positions.take(rows))
                probabilities[rows[expansion.parent], expansion.move] = move_probabilities
        return probabilities

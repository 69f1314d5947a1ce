"""The search of `expert`, which spends its time where the choice is close.

It first evaluates the position after every action. It then plays out the turn after the best few
actions, and looks into the next turn after those that are still close.
"""

import numpy as np

from agents.scores import Values
from agents.search.evaluators import Evaluator
from agents.search.expectimax import Choices, Search, best_of_siblings, ends_turn, first_moves
from envs import Game
from envs.engine import bytewise
from envs.engine.arrays import Expansion
from envs.support import Array

_UNLIKELY = 3.5
"""A reply is left out if its logit is this far below the best, which is 33 times less likely."""
_TOLERANCE = 0.01
"""Replies this close in value to their player are averaged, as other seats' values may differ."""


class ReplySearch(Search):
    """Judges the position after each action, but leaves out those that `policy` finds unlikely."""

    def __init__(self, game: Game, leaves: Values, policy: Evaluator | None) -> None:
        super().__init__(game, leaves, depth=0, tolerance=_TOLERANCE)
        self._policy = policy

    def _expand(self, positions: Array) -> Expansion:
        if self._policy is None:
            return super()._expand(positions)
        parent, move, probability = self.game.arrays.moves(positions)
        logits_by_action, _ = self._policy(positions)
        logits = logits_by_action[parent, move]
        first = first_moves(parent, len(positions))
        is_likely = logits >= best_of_siblings(logits, parent, first) - _UNLIKELY

        parent = parent[is_likely]
        move = move[is_likely]
        children = positions.take(parent)
        self.game.arrays.play(children, move)
        return Expansion(parent, move, probability[is_likely], children)


class SelectiveSearch(Search):
    """Narrows the actions down in three rounds, each of which looks further than the last.

    Args:
        game: The game.
        leaves: Gives the values of positions.
        width: The turn is played out after this many of the actions that look best.
        doubt: An action is then kept if it trails the best one by at most `doubt` times the
            variance of all actions' values. A network errs most where much is at stake.
        reply: Gives the values in the next turn, after the actions that stay.
    """

    def __init__(self, game: Game, leaves: Values, width: int, doubt: float, reply: Search) -> None:
        super().__init__(game, leaves, depth=1)
        self._width = width
        self._doubt = doubt
        self._reply = reply

    def choices(self, positions: Array) -> Choices:
        expansion = self.game.arrays.expand(positions)
        parent = expansion.parent
        first = first_moves(parent, len(positions))
        moves = np.arange(len(parent))
        mover = positions["player"][parent]
        reached = bytewise.copy(expansion.positions)  # How far each action has been followed.

        # The first round judges the position after each action.
        values = self._judge(reached, np.ones(len(moves), np.bool_))
        margins = self._doubt * _total_variance(values, parent, first)
        is_kept = _best_distinct(values[moves, mover], parent, self._width)

        # The second round plays out the turn.
        rows = np.flatnonzero(_has_rival(is_kept, parent) & ~ends_turn(self.game, reached, mover))
        values[rows], ends = self._play_out_turn(reached.take(rows))
        bytewise.put(reached, rows, ends)
        mover_values = np.where(is_kept, values[moves, mover], -np.inf)
        is_kept = mover_values >= best_of_siblings(mover_values, parent, first) - margins[parent]

        # The third round looks into the next turn.
        rows = np.flatnonzero(_has_rival(is_kept, parent))
        values[rows] = self._values_after_reply(reached.take(rows))
        return Choices(expansion, values, np.where(is_kept, values[moves, mover], -np.inf), first)

    def _play_out_turn(self, positions: Array) -> tuple[Array, Array]:
        """Return the values (N, players) and the position (N,) at the best end of each turn."""
        parent, _, _, ends = self.game.arrays.expand(positions)
        mover = positions["player"][parent]
        has_ended = ends_turn(self.game, ends, mover)
        values = self._judge(ends, has_ended)
        rows = np.flatnonzero(~has_ended)
        if len(rows):
            values[rows], later_ends = self._play_out_turn(ends.take(rows))
            bytewise.put(ends, rows, later_ends)

        mover_values = values[np.arange(len(parent)), mover]
        best_first = np.lexsort((-mover_values, parent))
        best = best_first[first_moves(parent, len(positions))]
        return values[best], ends.take(best)

    def _values_after_reply(self, ends: Array) -> Array:
        """Return the expected values (N, players) of ends of turns, after chance and a reply."""
        at_chance = self.game.arrays.status(ends).is_chance
        values = np.zeros((len(ends), self.game.num_players))
        values[~at_chance] = self._reply.values(ends.compress(~at_chance))

        parent, _, probability, children = self.game.arrays.expand(ends.compress(at_chance))
        weighted_values = probability[:, None] * self._reply.values(children)
        np.add.at(values, np.flatnonzero(at_chance)[parent], weighted_values)
        return values


def _total_variance(values: Array, parent: Array, first: Array) -> Array:
    """Return for each position (N,) the variance of its moves' values, summed over the seats."""
    num_moves = np.bincount(parent)[:, None]
    mean = np.add.reduceat(values, first) / num_moves
    mean_square = np.add.reduceat(values**2, first) / num_moves
    return (mean_square - mean**2).sum(axis=1).clip(0)


def _has_rival(is_kept: Array, parent: Array) -> Array:
    """Return which kept moves (M,) have a kept sibling. A sole kept move needs no search."""
    return is_kept & (np.bincount(parent, is_kept)[parent] > 1)


def _best_distinct(mover_values: Array, parent: Array, width: int) -> Array:
    """Return which moves are their position's `width` best. Of equal moves, only one is kept."""
    best_first = np.lexsort((-mover_values, parent))
    has_new_value = np.diff(mover_values[best_first], prepend=np.inf) != 0
    has_new_parent = np.diff(parent, prepend=-1) != 0
    distinct = best_first[has_new_value | has_new_parent]

    ranks = np.arange(len(distinct)) - np.searchsorted(parent[distinct], parent[distinct])
    is_best = np.zeros(len(parent), np.bool_)
    is_best[distinct] = ranks < width
    return is_best

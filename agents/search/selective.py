"""Selective search: rate every way to play this turn, and look into the next turn only to settle close calls."""

import numpy as np

from agents.scores import Values
from agents.search.expectimax import Choices, Pruning, Search, ends_turn
from envs import Game
from envs.engine import bytewise
from envs.support import Array


class SelectiveSearch(Search):
    """A line is one way to play out the turn. The best `lines` of them are searched on, if they are close to the best.

    A network errs most where much is at stake. So close means within `doubt` times the variance of all lines' values.
    The next turn is searched to `reply_depth`.
    """

    def __init__(self, game: Game, leaves: Values, lines: int, doubt: float, reply_depth: int = 0) -> None:
        super().__init__(game, leaves, depth=1)
        self._lines, self._doubt = lines, doubt
        self._reply = Search(game, leaves, reply_depth, Pruning(2, 0.02) if reply_depth else None)

    def choices(self, positions: Array) -> Choices:
        expansion = self.game.arrays.expand(positions)
        moves, movers = np.arange(len(expansion.move)), positions["player"][expansion.parent]
        move, ends = self._play_out(moves, expansion.positions, movers)
        values, root = self._judge(ends, np.ones(len(ends), np.bool_)), expansion.parent[move]

        # The close lines of a position are searched only if they begin with different moves.
        own = values[np.arange(len(move)), movers[move]]
        close = self._close(values, own, root, move)
        begins = np.bincount(expansion.parent[np.unique(move[close])], minlength=len(positions))
        searched = np.flatnonzero(close & (begins[root] > 1))
        values[searched] = self._next_turn(ends.take(searched))

        # A move is worth as much as the best close line that it begins.
        own = np.where(close, values[np.arange(len(move)), movers[move]], -np.inf)
        order = np.lexsort((-own, move))
        best = order[np.searchsorted(move[order], moves)]
        return Choices(expansion, values[best], own[best], np.searchsorted(expansion.parent, np.arange(len(positions))))

    def _play_out(self, move: Array, ends: Array, movers: Array) -> tuple[Array, Array]:
        """Return the first move and the end of every line."""
        done = ends_turn(self.game, ends, movers[move])
        if done.all():
            return move, ends
        parent, _, _, children = self.game.arrays.expand(ends.compress(~done))
        longer, later = self._play_out(move[~done][parent], children, movers)
        return np.concatenate([move[done], longer]), bytewise.concatenate([ends.compress(done), later])

    def _close(self, values: Array, own: Array, root: Array, move: Array) -> Array:
        """Return which lines are worth a closer look. Of several with the same value, only the first is."""
        count = np.bincount(root)
        variance = sum(np.bincount(root, seat**2) / count - (np.bincount(root, seat) / count) ** 2 for seat in values.T)
        best = np.full(len(count), -np.inf)
        np.maximum.at(best, root, own)
        near = np.flatnonzero(own >= (best - self._doubt * np.maximum(variance, 0))[root])
        near = near[np.lexsort((move[near], -own[near], root[near]))]
        near = near[(np.diff(own[near], prepend=np.inf) != 0) | (np.diff(root[near], prepend=-1) != 0)]
        close = np.zeros(len(own), np.bool_)
        close[near] = np.arange(len(near)) - np.searchsorted(root[near], root[near]) < self._lines
        return close

    def _next_turn(self, ends: Array) -> Array:
        """Return each seat's expected score (N, players) over every outcome and the best reply to it."""
        at_chance, values = self.game.arrays.status(ends).is_chance, np.zeros((len(ends), self.game.num_players))
        values[~at_chance] = self._reply.values(ends.compress(~at_chance))
        parent, _, probability, children = self.game.arrays.expand(ends.compress(at_chance))
        np.add.at(values, np.flatnonzero(at_chance)[parent], probability[:, None] * self._reply.values(children))
        return values

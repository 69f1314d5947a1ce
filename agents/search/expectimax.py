"""Expectimax over a value function, batched across positions.

A chance position is worth the mean of its children. At a decision, each player takes what is best
for its own seat, which is max-n (Luckhardt and Irani, 1986). The search goes level by level, and
holds all moves of a level in flat arrays that are ordered by the position that they are made in.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from agents.agent import PolicyAgent, one_hot
from agents.numbering import numbers
from agents.scores import Values, scores_of
from agents.search.evaluators import checked_values, require_function_and_game
from envs import Batch, Game
from envs.engine.arrays import Expansion
from envs.support import Array, UsageError, checks

MAX_DEPTH = 16
MAX_LEAVES = 10**9
_CHUNK = 4096  # This many positions are expanded at a time on each level, which bounds the memory.
_MAX_TRANSPOSITIONS = 300_000
_PROBES = 64  # The number of random lines of play that estimate the size of a search.

_Transpositions: TypeAlias = dict[tuple[int, bytes], list[float]]
"""The values that one search has found so far, by the depth that was left and the position."""


def first_moves(parent: Array, num_positions: int) -> Array:
    """Return the index (N,) of each position's first move, from each move's `parent` (M,)."""
    return np.searchsorted(parent, np.arange(num_positions))


def best_of_siblings(values: Array, parent: Array, first: Array) -> Array:
    """Return for each move (M,) the highest of `values` (M,) among the moves of its position."""
    return np.maximum.reduceat(values, first)[parent]


def ends_turn(game: Game, positions: Array, mover: Array) -> Array:
    """Return in which positions the turn of `mover` is over: chance, another player or the end."""
    status = game.arrays.status(positions)
    return status.is_terminal | status.is_chance | (status.player != mover)


class Choices(NamedTuple):
    """The M moves of N positions, and what they are worth.

    Attributes:
        expansion: The moves, with the positions that they lead to.
        values: (M, players), each seat's expected score after the move.
        mover_values: (M,), that of the player who makes the move. It is minus infinity if the move
            was pruned.
        first: (N,), the index of each position's first move.
    """

    expansion: Expansion
    values: Array
    mover_values: Array
    first: Array

    def best(self, tolerance: float = 0.0) -> Array:
        """Return which moves (M,) are within `tolerance` of their position's best."""
        highest = best_of_siblings(self.mover_values, self.expansion.parent, self.first)
        return self.mover_values >= highest - tolerance

    def first_best(self) -> Array:
        """Return the index (N,) of each position's best move. A tie goes to the lowest index."""
        num_moves = len(self.mover_values)
        indices_of_best = np.where(self.best(), np.arange(num_moves), num_moves)
        return np.minimum.reduceat(indices_of_best, self.first)


class Pruning(NamedTuple):
    """Which actions a search follows at each decision, by their values without any search.

    Attributes:
        width: The search follows at most this many of the best actions.
        margin: The search follows only actions whose value is within this margin of the best.
    """

    width: int | None = None
    margin: float | None = None

    def drops(self, mover_values: Array, parent: Array, first: Array) -> Array:
        """Return which moves (M,) are not followed. The arguments are as in `Choices`."""
        is_dropped = np.zeros(len(parent), np.bool_)
        if self.width is not None:
            best_first = np.lexsort((-mover_values, parent))
            ranks = np.arange(len(parent)) - first[parent]
            is_dropped[best_first] = ranks >= self.width
        if self.margin is not None:
            is_dropped |= mover_values < best_of_siblings(mover_values, parent, first) - self.margin
        return is_dropped


class Search:
    """Expectimax to a depth that is counted in turns.

    Args:
        game: The game.
        leaves: Gives the values of the positions at which the search stops.
        depth: A turn ends when chance or another player is next. Depth 1 searches the rest of this
            turn, and depth 0 only judges the position after each action.
        pruning: Which actions to follow. By default it follows all.
        tolerance: Actions whose values are within this of the best one's count equally.
    """

    def __init__(
        self,
        game: Game,
        leaves: Values,
        depth: int,
        pruning: Pruning | None = None,
        tolerance: float = 0.0,
    ) -> None:
        self.game = game
        self.leaves = leaves
        self.depth = depth
        self.pruning = pruning or Pruning()
        self.tolerance = tolerance

    def choices(self, positions: Array) -> Choices:
        """Rate the moves of one or more positions that are not over."""
        at_chance = self.game.arrays.status(positions).is_chance
        return self._choices(positions, at_chance, self.depth, {}, is_root=True)

    def values(self, positions: Array) -> Array:
        """Return each seat's expected score (N, players) in any positions.

        Only decisions are searched. A chance position is judged as a leaf.
        """
        status = self.game.arrays.status(positions)
        values = self._judge(positions, status.is_chance)
        is_decision = ~status.is_chance & ~status.is_terminal
        values[is_decision] = self._search(positions.compress(is_decision), self.depth, {})
        return values

    def _judge(self, positions: Array, is_wanted: Array) -> Array:
        """Return values (N, players) without searching.

        A finished game gets its result. Any other position gets its value from `leaves` if
        `is_wanted` is true there, and zeros otherwise.
        """
        status = self.game.arrays.status(positions)
        values = np.zeros(status.rewards.shape)
        values[status.is_terminal] = scores_of(status.rewards[status.is_terminal])
        rows = np.flatnonzero(is_wanted & ~status.is_terminal)
        if len(rows):
            values[rows] = self.leaves(positions.take(rows))
        return values

    def _expand(self, positions: Array) -> Expansion:
        """Return the moves to look at. A subclass may leave some out."""
        return self.game.arrays.expand(positions)

    def _choices(
        self,
        positions: Array,
        at_chance: Array,
        depth: int,
        transpositions: _Transpositions,
        is_root: bool = False,
    ) -> Choices:
        """Rate the moves of `positions`, from which `depth` turns are left to search."""
        expansion = self._expand(positions)
        parent = expansion.parent
        children = expansion.positions
        first = first_moves(parent, len(positions))
        moves = np.arange(len(parent))
        mover = positions["player"][parent]
        status = self.game.arrays.status(children)
        turn_ends = status.is_chance | (status.player != mover)
        depth_left = np.where(turn_ends, depth - 1, depth)
        is_followed = ~status.is_terminal & (depth_left > 0)

        if self.pruning == Pruning():
            values = self._judge(children, ~is_followed)
            is_pruned = np.zeros(len(parent), np.bool_)
        else:
            num_moves = np.diff(first, append=len(parent))
            has_rivals = (~at_chance & (num_moves > 1))[parent]
            values = self._judge(children, ~is_followed | has_rivals)
            is_pruned = has_rivals & self.pruning.drops(values[moves, mover], parent, first)
            is_followed &= ~is_pruned
            if is_root:
                # Only the choice matters at the root, so a sole remaining action needs no search.
                is_followed &= np.bincount(parent, ~is_pruned)[parent] > 1

        in_this_turn = is_followed & ~turn_ends
        values[in_this_turn] = self._search(children.compress(in_this_turn), depth, transpositions)
        in_next_turn = is_followed & turn_ends
        values[in_next_turn] = self._search_new_turns(
            children.compress(in_next_turn), depth - 1, transpositions
        )
        mover_values = np.where(is_pruned, -np.inf, values[moves, mover])
        return Choices(expansion, values, mover_values, first)

    def _search(self, positions: Array, depth: int, transpositions: _Transpositions) -> Array:
        """Return the values (N, players) of any number of positions that are not over."""
        values = np.empty((len(positions), self.game.num_players))
        for start in range(0, len(positions), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            values[chunk] = self._back_up(positions[chunk], depth, transpositions)
        return values

    def _back_up(self, positions: Array, depth: int, transpositions: _Transpositions) -> Array:
        """Return each position's mean over its outcomes, or over its best actions."""
        at_chance = self.game.arrays.status(positions).is_chance
        choices = self._choices(positions, at_chance, depth, transpositions)
        parent, _, probability, _ = choices.expansion
        weights = np.where(at_chance[parent], probability, choices.best(self.tolerance))
        totals = np.add.reduceat(choices.values * weights[:, None], choices.first)
        return totals / np.add.reduceat(weights, choices.first)[:, None]

    def _search_new_turns(
        self, positions: Array, depth: int, transpositions: _Transpositions
    ) -> Array:
        """Do what `_search` does, for positions that begin a turn.

        Many lines of play lead to the same such position, so each distinct one is searched only
        once.
        """
        if not len(positions):
            return np.empty((0, self.game.num_players))
        distinct, examples, inverse = np.unique(
            self._keys(positions), return_index=True, return_inverse=True
        )
        keys = [(depth, key) for key in distinct.tolist()]
        unknown = [np.nan] * self.game.num_players
        values = np.array([transpositions.get(key, unknown) for key in keys])

        new = np.flatnonzero(np.isnan(values[:, 0]))
        values[new] = self._search(positions.take(examples[new]), depth, transpositions)
        if len(transpositions) > _MAX_TRANSPOSITIONS:
            transpositions.clear()
        transpositions.update(zip([keys[row] for row in new], values[new].tolist(), strict=True))
        return values[inverse]

    def _keys(self, positions: Array) -> Array:
        """Return a byte string (N,) for each position. Equivalent positions have equal keys."""
        rows = positions
        if "numbering" in self.game.parts:
            rows = np.column_stack([*numbers(self.game, positions), positions["player"]])
        return np.frombuffer(rows.tobytes(), (np.void, rows.nbytes // len(rows)))


class SearchAgent(PolicyAgent):
    """Plays a search's best action. Ties go to the lowest, or with a tolerance to a random one."""

    def __init__(self, search: Search, seed: int | None = 0) -> None:
        super().__init__(search.game, seed)
        self.search = search
        self.deterministic = not search.tolerance

    def _probabilities(self, positions: Array) -> Array:
        num_actions = self.game.num_actions
        probs = self.game.arrays.masks(positions).astype(np.float64)
        num_legal = probs @ np.ones(num_actions)  # That is quicker than a sum along short rows.
        unforced = np.flatnonzero(num_legal > 1)
        for start in range(0, len(unforced), _CHUNK):
            rows = unforced[start : start + _CHUNK]
            choices = self.search.choices(positions.take(rows))
            parent, move, _, _ = choices.expansion
            if self.search.tolerance:
                is_best = choices.best(self.search.tolerance)
                probs[rows[parent], move] = is_best / np.bincount(parent, is_best)[parent]
            else:
                probs[rows] = one_hot(move[choices.first_best()], num_actions)
        return probs


def from_values(
    f: Values, game: Game, depth: int = 1, width: int | None = None, margin: float | None = None
) -> SearchAgent:
    """Make an agent that plays by expectimax over a value function.

    The search follows every chance outcome, and lets each player take what is best for itself
    (max-n; Luckhardt and Irani, 1986).

    Args:
        f: From N packed positions to each seat's expected score (N, players), from 0 to 1.
        game: The game that it plays.
        depth: How many turns to search, up to 16. A turn ends when chance or another player is
            next, so 1 is the rest of this turn.
        width: At each decision, follow only this many of the actions that look best.
        margin: At each decision, follow only the actions that look at most this much worse than the
            best one.

    Returns:
        An agent with `probabilities`. Of equally good actions, it plays the lowest.

    Raises:
        UsageError: If the search would judge over 10^9 positions for each decision. The agent
            raises it if `f` returns a wrong shape, or values that are no scores.
    """
    require_function_and_game("from_values", f, game)
    depth, pruning = check_budget(game, depth, width, margin)
    agent = SearchAgent(Search(game, checked_values(f, game), depth, pruning))
    # Unlike a policy on observations, `f` can tell the seats apart.
    agent.plays_seats_alike = False
    return agent


def check_budget(game: Game, depth: object, width: object, margin: object) -> tuple[int, Pruning]:
    """Return the depth and the pruning, checked, or refuse a search that would not finish."""
    depth = checks.whole_number(depth, "depth", 1, MAX_DEPTH)
    if width is not None:
        width = checks.whole_number(width, "width", 1)
    # A game that is small enough to number repeats its positions so often that any depth is quick.
    if depth > 2 and "numbering" not in game.parts:
        leaves = _estimate_leaves(game, depth, width or game.num_actions)
        if leaves > MAX_LEAVES:
            raise UsageError(
                f"depth={depth} would judge about {leaves:.0e} positions for each decision, and "
                f"the limit is {MAX_LEAVES:.0e}. Use a smaller depth, or prune with width=2."
            )
    if margin is not None:
        margin = checks.real_number(margin, "margin", 0, 1)
    return depth, Pruning(width, margin)


def _estimate_leaves(game: Game, depth: int, width: int) -> float:
    """Multiply the numbers of moves along random lines of play, which is Knuth's estimate."""
    rng = np.random.default_rng(0)
    batch = Batch(game, _PROBES)
    batch.reset()
    positions = batch.positions
    turns = np.zeros(_PROBES)
    leaves = np.ones(_PROBES)
    while True:
        rows = np.flatnonzero((turns < depth) & ~game.arrays.status(positions).is_terminal)
        if not len(rows):
            return float(leaves.mean())
        before = game.arrays.status(positions.take(rows))
        expansion = game.arrays.expand(positions.take(rows))
        num_moves = np.bincount(expansion.parent)
        leaves[rows] *= np.where(before.is_chance, num_moves, np.minimum(num_moves, width))

        last_moves = np.cumsum(num_moves) - 1
        positions[rows] = expansion.positions.take(last_moves - rng.integers(num_moves))
        turns[rows] += ends_turn(game, positions.take(rows), before.player)

"""Solves a game by backward induction, by its rules and its part `numbering`.

The numbering sorts positions into blocks of equal shape, seen from the player to move. A block's
chance nodes come first and stay inside it. Its decision nodes lead to earlier ones, or to the
chance node that begins a turn. Only chance nodes are stored. Blocks are solved in stages, and a
stage leads only to itself and to those solved before.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from agents.exact.iteration import BEST, Blocks, Edges, Space, Transitions, mix, solve_stages
from agents.exact.solver import (
    Lineup,
    Problem,
    Solver,
    StoredValues,
    UnfitPartError,
    plays_seats_alike,
)
from agents.numbering import OVER, look_up, numbers, positions_at
from envs import Game
from envs.engine import bind
from envs.support import Array, Progress, quiet

_POSITIONS_A_SECOND = 1_000_000
_CHUNK_NODES = 30_000


class _Policy(NamedTuple):
    """A function that returns an agent's probabilities, and the seat for which it is asked."""

    ask: Callable[[Array], Array]
    seat: int


def _transitions(game: Game, blocks: Array, chances: int) -> Transitions:
    """Work out by the rules where chance leads, in one block of each class."""
    _, classes = positions_at(game, blocks, np.zeros(1, np.int64))
    kinds, examples = np.unique(classes, return_index=True)
    shape = (kinds.max() + 1, chances, game.num_outcomes)
    transitions = Transitions(
        size=np.zeros(shape[:2], np.int64),
        node=np.zeros(shape, np.int64),
        probability=np.zeros(shape),
    )
    for kind, example in zip(kinds, examples, strict=True):
        positions, _ = positions_at(game, blocks[[example]], np.arange(chances))
        expansion = game.arrays.expand(positions)
        _, targets = numbers(game, expansion.positions)
        for node in range(chances):
            outcomes = expansion.parent == node
            distinct, merged = np.unique(targets[outcomes], return_inverse=True)
            size = len(distinct)
            transitions.size[kind, node] = size
            transitions.node[kind, node, :size] = distinct
            probabilities = np.bincount(merged, expansion.probability[outcomes])
            transitions.probability[kind, node, :size] = probabilities
    return transitions


def _chunks(stage: Array, size: int) -> Iterator[Array]:
    """Yield where whole stages begin and end, about `size` blocks at a time."""
    bounds = np.flatnonzero(np.diff(stage, prepend=-1, append=-1))
    first_stages = np.searchsorted(bounds, np.arange(0, len(stage), size))
    cuts = np.unique([*first_stages, len(bounds) - 1])
    for low, high in itertools.pairwise(cuts):
        yield bounds[low : high + 1]


def _edges(
    game: Game, blocks: Array, nodes: Array, policies: Sequence[_Policy]
) -> tuple[Edges, Array]:
    """Expand the decision `nodes` of `blocks`. Return their edges, and each block's class."""
    positions, classes = positions_at(game, blocks, nodes)
    parent, move, _, children = game.arrays.expand(positions)
    counts = np.bincount(parent)
    weight = np.ones((len(policies), len(parent)))
    is_open = counts > 1  # An agent is asked only where it has a choice.
    if policies and is_open.any():
        open_edges = np.flatnonzero(is_open[parent])
        rows = (np.cumsum(is_open) - 1)[parent[open_edges]]
        for index, (ask, seat) in enumerate(policies):
            seated = positions_at(game, blocks, nodes, seat)[0] if seat else positions
            probabilities = ask(seated.compress(is_open))
            weight[index, open_edges] = probabilities[rows, move[open_edges]]
    block, node = numbers(game, children)
    turns = np.where(block == OVER, 0, children["player"].astype(np.int64))
    first_edge = np.concatenate([[0], np.cumsum(counts)])
    return Edges(first_edge, block, node, turns, weight), classes


class _NumberedValues(StoredValues):
    """Its arrays are the values (blocks, chance nodes, players), the mixed decisions, and the gap.

    A decision in which the equilibrium mixes unevenly has a row with its block, its node, and the
    probabilities of its legal actions.
    """

    def __init__(
        self, game: Game, arrays: Sequence[Array], is_whole: bool = True, rotates: bool = True
    ) -> None:
        self._values, mixed, gap = arrays
        self._mixed = {(int(row[0]), int(row[1])): row[2:] for row in mixed}
        self._mixed_blocks = mixed[:, 0]
        size = self._values[..., 0].size
        super().__init__(
            game, arrays, size=size, is_whole=is_whole, rotates=rotates, gap=float(gap[0])
        )

    def __call__(self, positions: Array) -> Array:
        return look_up(self.game, self._values, positions)

    def mix(self, positions: Array, parent: Array, first: Array, weights: Array) -> None:
        if not self._mixed:
            return
        blocks, nodes = numbers(self.game, positions)
        for row in np.flatnonzero(np.isin(blocks, self._mixed_blocks)):
            probabilities = self._mixed.get((blocks[row], nodes[row]))
            if probabilities is not None:
                end = np.searchsorted(parent, row, "right")
                weights[first[row] : end] = probabilities[: end - first[row]]


class _Chunk:
    """Consecutive stages, with their actions expanded."""

    def __init__(
        self, game: Game, blocks: Blocks, transitions: Transitions, edges: Edges, stages: Array
    ) -> None:
        self._game = game
        self._blocks = blocks
        self._transitions = transitions
        self._edges = edges
        self._stages = stages
        nodes = int(np.diff(stages).max()) * blocks.nodes
        rows = nodes * (1 + game.num_actions)
        self._space = Space(
            values=np.empty((rows, game.num_players)),
            bounds=np.empty(rows),
            links=np.empty(nodes * game.num_actions, np.int64),
            is_loose=np.empty(nodes, np.bool_),
            todo=np.empty((nodes + 1, 2), np.int64),
        )

    def _sweep(self, stages: Array, edges: Edges, policies: Array, is_free: bool) -> int:
        """Solve stages by value iteration. Return the first that does not settle, or else -1."""
        return bind(solve_stages)(
            self._blocks, stages, self._transitions, edges, policies, is_free, self._space
        )

    def _unsettled(self) -> UnfitPartError:
        return UnfitPartError(
            "numbering",
            f"the values by the part `numbering` do not settle in {self._game.name}. It assumes "
            "that play soon leaves each stage, whatever the players do.",
        )

    def solve(self, policies: Array) -> Iterator[Array]:
        """Fill in the blocks' values, and yield the rows of the decisions that mix."""
        stages = self._stages
        while True:
            stuck = self._sweep(stages, self._edges, policies, bool(policies[0] == BEST))
            if stuck < 0:
                return
            if (policies != BEST).any():
                raise self._unsettled()
            yield from self._mix(stages[stuck : stuck + 2])
            stages = stages[stuck + 1 :]

    def _mix(self, stage: Array) -> Iterator[Array]:
        """Solve a stage that needs mixed choices, and yield the rows of those decisions."""
        chances = self._blocks.values.shape[1]
        choices = self._blocks.nodes - chances
        first = self._edges.first[stage[0] * choices : stage[1] * choices + 1]
        actions = slice(first[0], first[-1])
        edges = self._edges._replace(weight=np.empty((1, len(self._edges.block))))
        policy_rows = np.zeros(self._game.num_players, np.int64)  # Row 0 of `edges.weight`.

        def worth_of(policy: Array) -> Array:
            edges.weight[0, actions] = policy
            if self._sweep(stage, edges, policy_rows, is_free=True) >= 0:
                raise self._unsettled()
            return self._space.values[self._space.links[: len(policy)], -edges.turns[actions]]

        policy, mixes = mix(worth_of, first - first[0])
        worth_of(policy)  # This stores the values of the policy that was kept.
        for decision in np.flatnonzero(mixes).tolist():
            block = self._blocks.numbers[stage[0] + decision // choices]
            probabilities = edges.weight[0, first[decision] : first[decision + 1]]
            padded = np.resize(probabilities, self._game.num_actions)
            yield np.array([block, chances + decision % choices, *padded])


class InductionSolver(Solver):
    """The solver for a game with the part `numbering`."""

    def __init__(self, game: Game) -> None:
        super().__init__(game, "numbering")
        self._numbering = game.part("numbering")

    def memory(self, agents: int = 0) -> int:
        blocks, chances, _ = self._numbering.shape(self.game)
        return blocks * chances * self.game.num_players * 8

    def seconds(self, agents: int = 0, progress: Progress = quiet) -> float:
        blocks, chances, _ = self._numbering.shape(self.game)
        return blocks * chances / _POSITIONS_A_SECOND

    def takes(self, problem: Problem) -> bool:
        has_hero = problem.hero is not None
        return super().takes(problem) and (has_hero or self._is_whole(problem.lineup))

    def _is_whole(self, lineup: Lineup) -> bool:
        return self.serves_rotations(lineup) and all(agent is lineup[0] for agent in lineup)

    def serves_rotations(self, lineup: Lineup) -> bool:
        return all(agent is None or plays_seats_alike(agent) for agent in lineup)

    def from_arrays(self, arrays: Sequence[Array]) -> StoredValues:
        return _NumberedValues(self.game, arrays)

    def _policies(self, problem: Problem) -> tuple[list[_Policy], Array]:
        """Return a lineup's distinct policies, and the one (columns,) that each column follows.

        In column `c`, the player to move sits `c` seats before the hero.
        """
        players = self.game.num_players
        distinct: dict[tuple[int, int], _Policy] = {}
        by_column = np.full(players, BEST)
        for column in range(players):
            seat = ((problem.hero or 0) - column) % players
            agent = problem.lineup[seat]
            if agent is not None:
                asked_for = 0 if plays_seats_alike(agent) else seat
                key = (id(agent), asked_for)
                distinct[key] = _Policy(functools.partial(self.ask, agent), asked_for)
                by_column[column] = list(distinct).index(key)
        return list(distinct.values()), by_column

    def solve(self, problem: Problem, progress: Progress) -> StoredValues:
        game = self.game
        policies, by_column = self._policies(problem)
        count, chances, nodes = self._numbering.shape(game)
        order, stage = self._numbering.stages(game)
        values = np.full((count, chances, game.num_players), np.nan)
        bounds = np.zeros((count, chances), np.float32)
        transitions = _transitions(game, order, chances)
        mixed: list[Array] = []
        for stages in _chunks(stage, max(1, _CHUNK_NODES // nodes)):
            chunk = order[stages[0] : stages[-1]]
            edges, classes = _edges(game, chunk, np.arange(chances, nodes), policies)
            blocks = Blocks(values, bounds, chunk, classes, nodes)
            mixed += _Chunk(game, blocks, transitions, edges, stages - stages[0]).solve(by_column)
            progress(stages[-1] / count)

        start = game.pack([game.start()])
        bound = bounds[numbers(game, start)][0] if game.start().is_chance else bounds.max()
        gap = np.array([len(problem.free_sides) * float(bound)])
        arrays = [values, np.reshape(mixed, (-1, 2 + game.num_actions)), gap]
        lineup = problem.lineup
        return _NumberedValues(game, arrays, self._is_whole(lineup), self.serves_rotations(lineup))

"""Solves a game by backward induction, by its rules and its part `numbering`.

The numbering sorts positions into blocks of equal shape, seen from the player to move. A block's chance nodes come
first and stay inside it; its decision nodes lead to earlier ones, or to the chance node that begins a turn. Only
chance nodes are stored. Blocks are solved in stages, and a stage leads only to itself and to those solved before.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from agents.exact.iteration import BEST, Edges, Transitions, mix, sweep
from agents.exact.solver import Solution, Solver, plays_seats_alike
from agents.numbering import OVER, look_up, numbers, positions_at
from envs import Game
from envs.engine import bind
from envs.support import Array, UsageError
from envs.support.progress import Progress

_Ask = Callable[[Array], Array]
_Askers = Sequence[tuple[_Ask, int]]  # What gives an agent's probabilities, and the seat that it is asked for.
_POSITIONS_A_SECOND = 1_000_000
_CHUNK_NODES = 30_000


def _transitions(game: Game, blocks: Array, chances: int) -> Transitions:
    """Work out by the rules where chance leads, in one block of each class."""
    kinds, examples = np.unique(positions_at(game, blocks, np.zeros(1, np.int64))[1], return_index=True)
    shape = (kinds.max() + 1, chances, game.num_outcomes)
    chance = Transitions(np.zeros(shape[:2], np.int64), np.zeros(shape, np.int64), np.zeros(shape))
    for kind, example in zip(kinds, examples, strict=True):
        expansion = game.arrays.expand(positions_at(game, blocks[[example]], np.arange(chances))[0])
        targets = numbers(game, expansion.positions)[1]
        for node in range(chances):
            own = expansion.parent == node
            distinct, merged = np.unique(targets[own], return_inverse=True)
            chance.size[kind, node] = size = len(distinct)
            chance.node[kind, node, :size] = distinct
            chance.probability[kind, node, :size] = np.bincount(merged, expansion.probability[own])
    return chance


def _chunks(stage: Array, size: int) -> Iterator[Array]:
    """Yield the bounds of whole stages, about `size` blocks at a time."""
    bounds = np.flatnonzero(np.diff(stage, prepend=-1, append=-1))
    cuts = np.unique([*np.searchsorted(bounds, np.arange(0, len(stage), size)), len(bounds) - 1])
    for low, high in itertools.pairwise(cuts):
        yield bounds[low : high + 1]


def _edges(game: Game, blocks: Array, nodes: Array, askers: _Askers) -> tuple[Edges, Array]:
    """Expand the decision `nodes` of `blocks`, with the probability that each of `askers` gives to each action."""
    positions, classes = positions_at(game, blocks, nodes)
    parent, move, _, children = game.arrays.expand(positions)
    counts = np.bincount(parent)
    weight, free = np.ones((len(askers), len(parent))), counts > 1
    if askers and free.any():
        open_edges = np.flatnonzero(free[parent])
        rows = (np.cumsum(free) - 1)[parent[open_edges]]
        for k, (ask, seat) in enumerate(askers):
            seated = positions_at(game, blocks, nodes, seat)[0] if seat else positions
            weight[k, open_edges] = ask(seated.compress(free))[rows, move[open_edges]]
    block, node = numbers(game, children)
    turns = np.where(block == OVER, 0, children["player"].astype(np.int64))
    return Edges(np.concatenate([[0], np.cumsum(counts)]), block, node, turns, weight), classes


class _Table(Solution):
    def __init__(self, game: Game, table: Array) -> None:
        """`table` is (blocks, chance nodes, players)."""
        super().__init__(game, table)
        self.mixed: dict[tuple[int, int], Array] = {}
        """By block and node: the probabilities of the legal actions, where the equilibrium mixes them unevenly."""

    def __call__(self, positions: Array) -> Array:
        return look_up(self.game, self.table, positions)

    def mix(self, positions: Array, probs: Array) -> None:
        blocks, nodes = numbers(self.game, positions)
        for row in np.flatnonzero(np.isin(blocks, [block for block, _ in self.mixed])):
            if (mixed := self.mixed.get((blocks[row], nodes[row]))) is not None:
                probs[row, self.game.arrays.masks(positions[row : row + 1])[0]] = mixed


class _Chunk:
    """Some stages in a row, with their actions expanded."""

    def __init__(
        self, game: Game, solution: _Table, chance: Transitions, blocks: Array, bounds: Array, askers: _Askers
    ) -> None:
        self._game, self._solution, self._chance, self._blocks, self._bounds = game, solution, chance, blocks, bounds
        _, self._chances, self._nodes = game.part("numbering").shape(game)
        self._edges, self._classes = _edges(game, blocks, np.arange(self._chances, self._nodes), askers)
        rows = int(np.diff(bounds).max()) * self._nodes
        self._work = np.empty((rows * (1 + game.num_actions), game.num_players))
        self._links = np.empty(rows * game.num_actions, np.int64)
        self._scratch = self._work, self._links, np.empty(rows, np.bool_), np.empty((rows + 1, 2), np.int64)

    def _sweep(self, bounds: Array, edges: Edges, policies: Array) -> int:
        known = self._solution.table, self._blocks, bounds, self._classes, self._nodes, self._chance
        return bind(sweep)(*known, edges, policies, *self._scratch)

    def solve(self, policies: Array) -> None:
        bounds = self._bounds
        while (stuck := self._sweep(bounds, self._edges, policies)) >= 0:
            if (policies != BEST).any():
                raise UsageError(f"the values of {self._game!r} do not settle: with these agents a game may never end")
            self._mix(bounds[stuck : stuck + 2])
            bounds = bounds[stuck + 1 :]

    def _mix(self, stage: Array) -> None:
        choices = self._nodes - self._chances
        first = self._edges.first[stage[0] * choices : stage[1] * choices + 1]
        edges, own = self._edges._replace(weight=np.empty((1, len(self._edges.block)))), slice(first[0], first[-1])

        def values_of(probs: Array) -> Array:
            edges.weight[0, own] = probs
            self._sweep(stage, edges, np.zeros(self._game.num_players, np.int64))
            return self._work[self._links[: len(probs)], -edges.turns[own]]

        for k in np.flatnonzero(mix(values_of, first - first[0])[1]).tolist():
            key = int(self._blocks[stage[0] + k // choices]), self._chances + k % choices
            self._solution.mixed[key] = edges.weight[0, first[k] : first[k + 1]].copy()


class InductionSolver(Solver):
    """Solves a game with the part `numbering`. That is quick enough for each process to do it again."""

    part = "numbering"

    def memory(self, agents: int = 0) -> int:
        blocks, chances, _ = self.module.shape(self.game)
        return blocks * chances * self.game.num_players * 8

    def seconds(self, agents: int = 0) -> float:
        blocks, chances, _ = self.module.shape(self.game)
        return blocks * chances / _POSITIONS_A_SECOND

    def solve(self, lineup: Sequence[Any], hero: int = 0, progress: Progress | None = None) -> Solution:
        self.require_memory(self.memory())
        game, players = self.game, self.game.num_players
        askers: dict[tuple[int, int], tuple[_Ask, int]] = {}
        policies = np.full(players, BEST)
        for column in range(players):  # In this column the player to move sits `column` seats before the hero.
            if (agent := lineup[seat := (hero - column) % players]) is not None:
                key = (id(agent), 0 if plays_seats_alike(agent) else seat)
                askers[key] = (functools.partial(self.ask, agent), key[1])
                policies[column] = list(askers).index(key)

        count, chances, nodes = self.module.shape(game)
        order, stage = self.module.stages(game)
        solution, chance = _Table(game, np.empty((count, chances, players))), _transitions(game, order, chances)
        for bounds in _chunks(stage, max(1, _CHUNK_NODES // nodes)):
            blocks = order[bounds[0] : bounds[-1]]
            _Chunk(game, solution, chance, blocks, bounds - bounds[0], list(askers.values())).solve(policies)
            if progress:
                progress(bounds[-1] / count)
        return solution

"""What the general solver finds: leads by node, and the choices that the leads leave open.

The glossary in `__init__.py` defines lead, column, node, side, hero and turns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.exact.explorer import Explorer, Reductions
from agents.exact.index import MISSING, PositionIndex
from agents.exact.solver import StoredValues
from agents.scores import turned
from envs import Game
from envs.support import Array


class GraphArrays(NamedTuple):
    """The arrays of a solution, in the order in which its file holds them."""

    gap: Array
    """(1,): a bound on what the free sides could still gain."""
    leads: Array
    """(rows, columns): the leads of each node, then after a draw, then after each seat's win."""
    choice_nodes: Array
    """(actions,): the node of each action whose probability is stored, ascending."""
    choice_probabilities: Array
    """(actions,): those probabilities."""
    slots: Array
    """(slots,): the hash table of the nodes' `PositionIndex`."""
    positions: Array
    """(bytes,): the nodes' positions."""
    reductions: Array
    """(3,) bool: the fields of the `Reductions` under which the nodes were listed."""


class GraphValues(StoredValues):
    """The values of the positions that the general solver holds.

    Args:
        game: the game that was solved.
        arrays: a `GraphArrays`.
        side: (players,), 1 for the seats whose scores are summed if the leads have only one column.
        hero: if the others' scores are unknown, the seat that stands for that side.
    """

    holds_decisions = True

    def __init__(
        self, game: Game, arrays: Sequence[Array], side: Array, hero: int | None = None
    ) -> None:
        found = GraphArrays(*arrays)
        self._arrays = found
        positions = found.positions.view(game.dtype)
        self._index = PositionIndex(positions, len(positions), found.slots)
        self._explorer = Explorer(game, Reductions(*found.reductions.tolist()))
        self._side = side
        self._hero = hero
        super().__init__(
            game,
            arrays,
            size=len(positions),
            has_all_scores=hero is None,
            serves_rotations=False,
            gap=float(found.gap[0]),
        )

    def __call__(self, positions: Array) -> Array:
        players = self.game.num_players
        represented, turns = self._explorer.represent(positions)
        nodes = self._index.numbers(represented)
        is_missing = nodes == MISSING
        leads = np.where(is_missing[:, None], np.nan, self._arrays.leads[nodes])
        if self._hero is not None:
            # The whole side's score goes into the hero's column, and the other columns are 0.
            side_score_in_draw = self._side.mean()
            only_hero = np.eye(players)[self._hero]
            return (leads + side_score_in_draw) * only_hero
        if players == 2:  # Only the lead of seat 0 is stored.
            leads = np.hstack([leads, -leads])
        if turns.any():  # The seats get back the numbers that they have in `positions`.
            leads = turned(leads, -turns)
        return np.clip(leads + 1 / players, 0, 1)

    def mix(self, positions: Array, parent: Array, first: Array, weights: Array) -> None:
        choice_nodes = self._arrays.choice_nodes
        if not len(choice_nodes):
            return
        represented, _ = self._explorer.represent(positions)
        nodes = self._index.numbers(represented)
        first_stored = np.searchsorted(choice_nodes, nodes)
        has_stored_choice = choice_nodes.take(first_stored, mode="clip") == nodes
        moves = np.flatnonzero(has_stored_choice[parent])
        # A decision's stored probabilities are in the same order as its moves.
        rank_in_decision = moves - first[parent[moves]]
        places = first_stored[parent[moves]] + rank_in_decision
        weights[moves] = self._arrays.choice_probabilities[places]

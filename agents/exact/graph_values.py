"""What the general solver finds: leads by node, and the choices that the leads leave open."""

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
    """(rows, columns), as `sweeps.py` describes them."""
    choice_nodes: Array
    """As in `stage.Choices`, and ascending."""
    choice_probabilities: Array
    slots: Array
    positions: Array
    """The bytes of the nodes' positions."""
    reductions: Array
    """(3,) bool"""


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
            is_whole=hero is None,
            rotates=False,
            gap=float(found.gap[0]),
        )

    def __call__(self, positions: Array) -> Array:
        players = self.game.num_players
        represented, turns = self._explorer.represent(positions)
        nodes = self._index.numbers(represented)
        leads = np.where(nodes[:, None] == MISSING, np.nan, self._arrays.leads[nodes])
        if self._hero is not None:
            return (leads + self._side.mean()) * np.eye(players)[self._hero]
        if players == 2:
            leads = np.hstack([leads, -leads])
        if turns.any():
            leads = turned(leads, -turns)
        return np.clip(leads + 1 / players, 0, 1)

    def mix(self, positions: Array, parent: Array, first: Array, weights: Array) -> None:
        held = self._arrays.choice_nodes
        if not len(held):
            return
        nodes = self._index.numbers(self._explorer.represent(positions)[0])
        begins = np.searchsorted(held, nodes)
        has_stored_choice = held.take(begins, mode="clip") == nodes
        moves = np.flatnonzero(has_stored_choice[parent])
        places = (begins - first)[parent[moves]] + moves
        weights[moves] = self._arrays.choice_probabilities[places]

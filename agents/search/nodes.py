"""How `tree_search` stores its trees. All trees of a batch share three flat arrays."""

from typing import NamedTuple

import numpy as np

from envs import Game
from envs.support import Array

# A node's field `mover` holds a seat, or one of these two values.
CHANCE = -1
OVER = -2

EDGE = np.dtype(
    [
        ("move", np.uint32),
        ("child", np.uint32),
        ("prior", np.float32),
        ("visits", np.int32),
        ("q", np.float32),
    ]
)
"""A legal action, or a chance outcome that has been drawn.

`child` is set at the first visit. `prior` is the evaluator's probability of an action, or the true
one of an outcome. `visits` and `q` repeat the child's figures, so that a choice among edges reads
one stretch of memory. `q` is the child's value for the mover, and is 0 before the first visit.
"""


def node_dtype(players: int) -> np.dtype[np.void]:
    """Return the record of a node."""
    return np.dtype(
        [
            ("parent", np.uint32),
            ("edge", np.uint32),  # The one that leads here from the parent.
            ("first", np.uint32),  # The node's own edges are `edges[first:end]`.
            ("end", np.uint32),
            ("mover", np.int32),
            ("visits", np.int32),  # This includes the visit that created the node.
            ("most_child_visits", np.int32),
            ("evaluation", np.float32, (players,)),  # What the evaluator said, by seat.
            ("value", np.float32, (players,)),  # The search's estimate, by seat.
        ]
    )


class Forest(NamedTuple):
    """A tree for each of N roots.

    The roots are the first N nodes. Each simulation has the next N places, and adds at most one
    node to each tree.

    Attributes:
        nodes: Records of `node_dtype`.
        positions: The packed position of each node.
        edges: Records of `EDGE`. They are handed out in order, so the memory of those that no node
            needs is never touched.
        edges_used: (1,), how many have been handed out.
    """

    nodes: Array
    positions: Array
    edges: Array
    edges_used: Array


def _capacities(game: Game, roots: int, simulations: int) -> tuple[int, int]:
    """Return the most nodes and the most edges that a search can need."""
    nodes = roots * (simulations + 1)
    return nodes, nodes * max(game.num_actions, game.num_outcomes)


def forest_bytes(game: Game, roots: int, simulations: int) -> int:
    """Return the memory that `make_forest` reserves."""
    nodes, edges = _capacities(game, roots, simulations)
    node_bytes = node_dtype(game.num_players).itemsize + game.dtype.itemsize
    return nodes * node_bytes + edges * EDGE.itemsize


def make_forest(game: Game, roots: int, simulations: int) -> Forest:
    """Allocate the arrays for a search of `roots` positions."""
    nodes, edges = _capacities(game, roots, simulations)
    return Forest(
        nodes=np.empty(nodes, node_dtype(game.num_players)),
        positions=np.empty(nodes, game.dtype),
        edges=np.empty(edges, EDGE),
        edges_used=np.zeros(1, np.int64),
    )

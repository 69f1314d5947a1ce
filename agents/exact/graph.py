"""One stage of a game as a graph, in which the choices of fixed agents count as chance.

The glossary in `__init__.py` defines stage, node, branch, edge, turns and free seat.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agents.exact.explorer import DRAWN, Explorer, Moves, Reductions
from agents.exact.listing import Listing
from envs import Game
from envs.support import Array, Progress

Policies = Callable[[int, Moves], Array | None]
"""A function of a batch's first node and the batch's moves, which says how the fixed agents play.

It returns the probability (edges,) that an agent takes each edge, with NaN for the edges that a
free seat picks among. It returns None if all seats are free.
"""


# A branch has a uint32 offset, a float64 probability and a uint8 mover. An edge is a uint32.
_BRANCH_BYTES = 13
_EDGE_BYTES = 4
_NODE_BYTES = 26  # Most of this is the working space for finding and solving the components.


class StageOrderError(Exception):
    """A move leads to an earlier stage."""


class Graph(NamedTuple):
    """The nodes of a stage, counted from `start`, as compressed sparse rows.

    A branch has several edges only where a free seat picks among them.
    """

    first_branch: Array
    """(nodes + 1,): where each node's branches begin."""
    first_edge: Array
    """(branches + 1,): where each branch's edges begin."""
    probability: Array
    """(branches,): the probability of each branch, given its node."""
    mover: Array
    """(branches,): the seat that picks the edge."""
    target: Array
    """(edges,): where each edge leads, packed as `row << turn_bits | turns`.

    `row` indexes the game's table of leads, which has a row for each node, then one for a draw,
    and then one for each seat's win. `turns` is how often the seats were rotated on the way there.
    """
    start: int
    """The row of the stage's first node in the table of leads."""
    turn_bits: int
    """How many of the low bits of a target hold its turns."""


def turn_bits(game: Game, reductions: Reductions) -> int:
    """Return how many bits an edge needs for its turns."""
    return (game.num_players - 1).bit_length() if reductions.rotation else 0


def graph_bytes(nodes: float, branches: float, edges: float) -> float:
    """Estimate the bytes that a graph takes, including the solver's working space for each node."""
    return _NODE_BYTES * nodes + _BRANCH_BYTES * branches + _EDGE_BYTES * edges


def _agents_as_chance(moves: Moves, played: Array) -> Moves:
    """Turn the fixed agents' choices into chance.

    Each edge that an agent may take becomes a branch of its own, and an edge that it never takes is
    dropped. `played` (edges,) is the result of a `Policies` function.
    """
    widths = np.diff(moves.first_edge)
    branch_of_edge = np.repeat(np.arange(len(widths)), widths)
    is_free = np.isnan(played)
    # A new branch begins wherever an old one did, and at each edge of an agent.
    begins_branch = ~is_free
    begins_branch[moves.first_edge[:-1]] = True
    kept_edges = np.flatnonzero(played != 0)  # This keeps the free edges, since NaN is not 0.
    first_edge = np.flatnonzero(begins_branch[kept_edges])
    # For each new branch, these give its first edge and its branch in the numbering of `moves`.
    old_edge = kept_edges[first_edge]
    old_branch = branch_of_edge[old_edge]
    action_probability = np.where(is_free[old_edge], 1, played[old_edge])
    return Moves(
        first_branch=np.searchsorted(old_branch, moves.first_branch),
        first_edge=np.append(first_edge, len(kept_edges)),
        probability=moves.probability[old_branch] * action_probability,
        decision=moves.decision.take(old_branch),
        child=moves.child[kept_edges],
        turns=moves.turns[kept_edges],
    )


def build_graph(
    explorer: Explorer, listing: Listing, stage: range, policies: Policies, progress: Progress
) -> Graph:
    """Build the graph of a stage, by following the rules from each of its nodes.

    Raises:
        StageOrderError: if a move leads to an earlier stage.
    """
    bits = turn_bits(explorer.game, explorer.reductions)
    # A bytearray grows in place, whereas joining arrays would need the memory twice.
    # The two arrays of offsets begin with a zero, which takes four bytes as a uint32.
    first_branch = bytearray(4)
    first_edge = bytearray(4)
    probability = bytearray()
    mover = bytearray()
    target = bytearray()
    walk = explorer.walk(listing.index, stage.start)
    while walk.node < stage.stop:
        first_node = walk.node
        moves = walk.next_moves(stage.stop)
        played = policies(first_node, moves)
        if played is not None:
            moves = _agents_as_chance(moves, played)
        is_over = moves.child <= DRAWN
        # The rows for a draw and for each seat's win follow those of the nodes.
        result_rows = listing.size.nodes + (DRAWN - moves.child)
        rows = np.where(is_over, result_rows, moves.child)
        if rows.min() < stage.start:
            raise StageOrderError
        # The batch counts its branches and edges from 0, so its offsets have to be shifted.
        branches_so_far = len(probability) // np.dtype(np.float64).itemsize
        edges_so_far = len(target) // np.dtype(np.uint32).itemsize
        first_branch += (moves.first_branch[1:] + branches_so_far).astype(np.uint32).data
        first_edge += (moves.first_edge[1:] + edges_so_far).astype(np.uint32).data
        probability += moves.probability.data
        mover += moves.decision["player"].astype(np.uint8).data
        target += ((rows << bits) | moves.turns).astype(np.uint32).data
        progress((walk.node - stage.start) / len(stage))
    return Graph(
        first_branch=np.frombuffer(first_branch, np.uint32),
        first_edge=np.frombuffer(first_edge, np.uint32),
        probability=np.frombuffer(probability, np.float64),
        mover=np.frombuffer(mover, np.uint8),
        target=np.frombuffer(target, np.uint32),
        start=stage.start,
        turn_bits=bits,
    )

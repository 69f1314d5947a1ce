"""One stage of a game as a graph, with the agents' choices turned into chance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agents.exact.explorer import DRAWN, Explorer, Moves, Reductions
from agents.exact.listing import Listing
from envs import Game
from envs.support import Array, Progress

Policies = Callable[[int, Moves], Array | None]
"""Given a batch's first node and its moves, it returns the probability (edges,) with which an agent
takes each edge, and NaN where a free seat picks it. It returns None if all seats are free."""


class StageOrderError(Exception):
    """A move leads to an earlier stage."""


class Graph(NamedTuple):
    """The nodes of a stage, counted from `start`, as compressed sparse rows.

    `explorer.py` explains nodes, branches and edges. A branch has several edges only where a free
    seat picks among them.
    """

    first_branch: Array
    """(nodes + 1,)"""
    first_edge: Array
    """(branches + 1,)"""
    probability: Array
    """(branches,)"""
    mover: Array
    """(branches,): the seat that picks the edge."""
    target: Array
    """(edges,): a row of the game's values, and in the lowest `turn_bits` the edge's turns.

    The game's nodes come first among the rows, then a draw, and then each seat's win.
    """
    start: int
    turn_bits: int


def turn_bits(game: Game, reductions: Reductions) -> int:
    """Return how many bits an edge needs for its turns."""
    return (game.num_players - 1).bit_length() if reductions.rotation else 0


def graph_bytes(nodes: float, branches: float, edges: float) -> float:
    """Return about what a graph takes, with what solving it needs for each node."""
    return 26 * nodes + 13 * branches + 4 * edges


def _split(moves: Moves, played: Array) -> Moves:
    """Make a branch of each edge that an agent may take, and drop those that it never takes."""
    branch_of = np.repeat(np.arange(len(moves.probability)), np.diff(moves.first_edge))
    is_free = np.isnan(played)
    begins_branch = ~is_free
    begins_branch[moves.first_edge[:-1]] = True
    kept = np.flatnonzero(played != 0)
    first_edge = np.flatnonzero(begins_branch[kept])
    leading = kept[first_edge]
    origin = branch_of[leading]
    return Moves(
        first_branch=np.searchsorted(origin, moves.first_branch),
        first_edge=np.append(first_edge, len(kept)),
        probability=moves.probability[origin] * np.where(is_free[leading], 1, played[leading]),
        decision=moves.decision.take(origin),
        child=moves.child[kept],
        turns=moves.turns[kept],
    )


def link(
    explorer: Explorer, listing: Listing, stage: range, policies: Policies, progress: Progress
) -> Graph:
    """Follow the rules from each node of a stage.

    Raises:
        StageOrderError: if a move leads to an earlier stage.
    """
    bits = turn_bits(explorer.game, explorer.reductions)
    # A bytearray grows in place, where joining arrays would need the memory twice.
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
            moves = _split(moves, played)
        rows = np.where(moves.child <= DRAWN, listing.size.nodes + DRAWN - moves.child, moves.child)
        if rows.min() < stage.start:
            raise StageOrderError
        first_branch += (moves.first_branch[1:] + len(probability) // 8).astype(np.uint32).data
        first_edge += (moves.first_edge[1:] + len(target) // 4).astype(np.uint32).data
        probability += moves.probability.data
        mover += moves.decision["player"].astype(np.uint8).data
        target += (rows << bits | moves.turns).astype(np.uint32).data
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

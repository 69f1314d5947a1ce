"""Some components of a stage as a small game of its own, in the form that scipy can work on."""

import functools
from dataclasses import dataclass

import numpy as np

from agents.exact.graph import Graph
from envs.support import Array

CHANCE = -1
"""In place of a mover."""


def spans(begins: Array, ends: Array) -> tuple[Array, Array]:
    """Concatenate the ranges from `begins` to `ends`.

    Returns:
        The entries of all ranges, and for each entry the index of the range that it comes from.
    """
    lengths = ends.astype(np.int64) - begins
    owner = np.repeat(np.arange(len(lengths)), lengths)
    starts_in_result = lengths.cumsum() - lengths
    entries = np.arange(len(owner)) + (begins - starts_in_result)[owner]
    return entries, owner


@dataclass(frozen=True)
class Subgame:
    """Vertices at which chance or one seat picks an edge. An edge may be an *exit*, which ends it.

    A *policy* is an array (edges,) of probabilities, which includes those of chance's edges.

    Attributes:
        mover: (vertices,), a seat or `CHANCE`.
        source: (edges,), ascending. Every vertex has an edge.
        child: (edges,), a vertex, or the number of vertices for an exit.
        probability: (edges,), the policy in which the seats pick at random.
        exits: (edges, columns), the leads after an exit, and 0 for the other edges.
    """

    mover: Array
    source: Array
    child: Array
    probability: Array
    exits: Array

    @property
    def size(self) -> int:
        """The number of vertices."""
        return len(self.mover)

    @functools.cached_property
    def first(self) -> Array:
        """(vertices,): where each vertex's edges begin."""
        return np.searchsorted(self.source, np.arange(self.size))

    @functools.cached_property
    def is_choice(self) -> Array:
        """(edges,): whether a seat picks the edge."""
        return self.mover[self.source] != CHANCE

    def after(self, leads: Array) -> Array:
        """Return the leads after each edge (edges, columns), from those at each vertex."""
        with_exit_row = np.vstack([leads, np.zeros(leads.shape[1])])
        return with_exit_row.take(self.child, axis=0) + self.exits

    def worth(self, leads: Array, aims: Array) -> Array:
        """Return what each edge is worth to its mover, by the seats' `aims` (players, columns)."""
        return np.einsum("ij,ij->i", self.after(leads), aims.take(self.mover[self.source], axis=0))

    def sum(self, by_edge: Array) -> Array:
        """Add up each vertex's edges."""
        return np.add.reduceat(by_edge, self.first)

    def max(self, by_edge: Array) -> Array:
        """Return the highest of each vertex's edges."""
        return np.maximum.reduceat(by_edge, self.first)

    def shortfall(self, worth: Array) -> Array:
        """Return by how much each choice (edges,) is worth less than the best of its vertex."""
        return np.where(self.is_choice, self.max(worth)[self.source] - worth, 0)

    def policy(self, weights: Array) -> Array:
        """Return the policy in which the seats pick edges in proportion to `weights` (edges,)."""
        weights = np.where(self.is_choice, weights, self.probability)
        return weights / self.sum(weights)[self.source]

    def improved(self, policy: Array, worth: Array, threshold: float | Array) -> Array | None:
        """Switch to the first best edge wherever `policy` gives away more than `threshold`.

        Returns:
            The new policy, or None if nothing was switched.
        """
        shortfall = self.shortfall(worth)
        switches = self.sum(policy * shortfall) > threshold
        if not switches.any():
            return None
        edges = np.arange(len(policy))
        best = np.minimum.reduceat(np.where(shortfall == 0, edges, len(edges)), self.first)
        return np.where(switches[self.source], edges == best[self.source], policy)


def cut_out(graph: Graph, leads: Array, nodes: Array) -> tuple[Subgame, Array]:
    """Return the subgame of some nodes of a graph without turns, whose exits have their `leads`.

    Each choice that follows chance gets a vertex of its own, just before that of its node.

    Returns:
        The subgame, and the vertex (nodes,) of each node.
    """
    branches, node_of = spans(graph.first_branch[nodes], graph.first_branch[nodes + 1])
    edges, branch_of = spans(graph.first_edge[branches], graph.first_edge[branches + 1])
    widths = np.bincount(branch_of)
    is_choice = widths > 1
    is_added = is_choice & (np.bincount(node_of)[node_of] > 1)
    added_by_node = np.bincount(node_of[is_added], minlength=len(nodes))
    vertices = np.arange(len(nodes)) + added_by_node.cumsum()
    size = vertices[-1] + 1
    picks_at = np.where(is_added, node_of + is_added.cumsum() - 1, vertices[node_of])
    mover = np.full(size, CHANCE)
    mover[picks_at[is_choice]] = graph.mover[branches[is_choice]]

    rows = graph.target[edges].astype(np.int64)
    # Find each edge's target among `nodes` by binary search. An edge that misses them is an exit.
    by_number = np.argsort(nodes)
    nearest = by_number.take(np.searchsorted(nodes[by_number], rows - graph.start), mode="clip")
    reached = np.where(nodes[nearest] == rows - graph.start, vertices[nearest], size)
    chances = graph.probability[branches]

    source = np.concatenate([picks_at[branch_of], vertices[node_of[is_added]]])
    child = np.concatenate([reached, picks_at[is_added]])
    probability = np.concatenate(
        [np.where(is_choice, 1 / widths, chances)[branch_of], chances[is_added]]
    )
    exits = np.zeros((len(source), leads.shape[1]))
    leaving = np.flatnonzero(reached == size)
    exits[leaving] = leads[rows[leaving]]
    order = np.argsort(source, kind="stable")
    return Subgame(mover, source[order], child[order], probability[order], exits[order]), vertices

"""A subgame: the components of a stage that sweeps could not solve, as a small game of their own.

A stage's graph has nodes, branches and edges. A subgame is flatter, so that numpy and scipy can
work on it: it has only vertices and edges, and at each vertex either chance or one seat picks an
edge. `cut_out` converts from the first form to the second.

The glossary in `__init__.py` defines these terms, and also exit, lead, column, aim and worth.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agents.exact.graph import Graph
from envs.support import Array

CHANCE = -1
"""This stands in for the mover of a vertex at which chance picks the edge."""


def spans(begins: Array, ends: Array) -> tuple[Array, Array]:
    """Concatenate the ranges from `begins` to `ends`.

    For example, the begins [5, 2] and the ends [7, 5] give [5, 6, 2, 3, 4] and [0, 0, 1, 1, 1].

    Returns:
        The entries of all ranges, and for each entry the index of the range that it comes from.
    """
    lengths = ends.astype(np.int64) - begins
    owner = np.repeat(np.arange(len(lengths)), lengths)
    starts_in_result = lengths.cumsum() - lengths
    shifts = begins - starts_in_result
    entries = np.arange(len(owner)) + shifts[owner]
    return entries, owner


@dataclass(frozen=True)
class Subgame:
    """Vertices at which chance or one seat picks an edge. An edge may be an *exit*, which ends it.

    A *policy* is an array (edges,) of probabilities, which includes those of chance's edges.

    Attributes:
        mover: (vertices,), a seat or `CHANCE`.
        source: (edges,), the vertex that the edge leaves, ascending. Every vertex has an edge.
        child: (edges,), the vertex that it leads to, or the number of vertices for an exit.
        probability: (edges,), the policy in which the seats pick uniformly at random.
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
        """Return the leads after each edge (edges, columns), given `leads` (vertices, columns)."""
        # An exit reads the added row of zeros, and any other edge has zeros in `exits`.
        with_exit_row = np.vstack([leads, np.zeros(leads.shape[1])])
        return with_exit_row.take(self.child, axis=0) + self.exits

    def after_one_column(self, leads: Array) -> Array:
        """Do what `after` does for a subgame with one column, from (vertices,) to (edges,)."""
        return self.after(leads[:, None])[:, 0]

    def worth(self, leads: Array, aims: Array) -> Array:
        """Return what each edge (edges,) is worth to its mover. It means nothing for chance.

        Args:
            leads: (vertices, columns), the leads at each vertex.
            aims: (players, columns), the aim of each seat.
        """
        aim_of_mover = aims.take(self.mover[self.source], axis=0)
        return np.einsum("ij,ij->i", self.after(leads), aim_of_mover)

    def sum(self, by_edge: Array) -> Array:
        """Add up each vertex's edges, from (edges, ...) to (vertices, ...)."""
        return np.add.reduceat(by_edge, self.first)

    def max(self, by_edge: Array) -> Array:
        """Return the highest of each vertex's edges, from (edges, ...) to (vertices, ...)."""
        return np.maximum.reduceat(by_edge, self.first)

    def shortfall(self, worth: Array) -> Array:
        """Return by how much each choice (edges,) is worth less than the best of its vertex."""
        best = self.max(worth)[self.source]
        return np.where(self.is_choice, best - worth, 0)

    def regrets(self, policy: Array, worth: Array) -> Array:
        """Return the expected shortfall (vertices,) of a policy at each vertex."""
        return self.sum(policy * self.shortfall(worth))

    def policy(self, weights: Array) -> Array:
        """Return the policy in which the seats pick edges in proportion to `weights` (edges,)."""
        weights = np.where(self.is_choice, weights, self.probability)
        return weights / self.sum(weights)[self.source]

    def greedy_policy(self, worth: Array) -> Array:
        """Return the policy in which the seats pick evenly among the edges of the highest worth."""
        is_best = self.shortfall(worth) == 0
        return self.policy(is_best)

    def improved(self, policy: Array, worth: Array, threshold: float | Array) -> Array | None:
        """Switch to the first best edge at each vertex whose regret is above `threshold`.

        Args:
            policy: (edges,), the policy to improve.
            worth: (edges,), what each edge is worth to its mover.
            threshold: a number, or one for each vertex.

        Returns:
            The new policy, or None if nothing was switched.
        """
        shortfall = self.shortfall(worth)
        regrets = self.sum(policy * shortfall)
        switches = regrets > threshold
        if not switches.any():
            return None
        # The other edges get a number past the last, so a vertex's minimum is its first best edge.
        edges = np.arange(len(policy))
        best_edges = np.where(shortfall == 0, edges, len(edges))
        first_best = np.minimum.reduceat(best_edges, self.first)
        is_first_best = edges == first_best[self.source]
        return np.where(switches[self.source], is_first_best, policy)


class EdgeGroup(NamedTuple):
    """Some edges of a subgame, in any order. The fields are those of `Subgame`."""

    source: Array
    child: Array
    probability: Array
    exits: Array


def subgame_of(mover: Array, *groups: EdgeGroup) -> Subgame:
    """Return the subgame with these movers (vertices,) and the edges of all groups."""
    source = np.concatenate([group.source for group in groups])
    child = np.concatenate([group.child for group in groups])
    probability = np.concatenate([group.probability for group in groups])
    exits = np.concatenate([group.exits for group in groups])
    # The sort is stable, so that a decision's edges stay in the order of its actions.
    order = np.argsort(source, kind="stable")
    return Subgame(mover, source[order], child[order], probability[order], exits[order])


class _Branches(NamedTuple):
    """The branches of the nodes that are cut out, node by node."""

    number: Array
    """(branches,): the branch's number in the graph."""
    owner: Array
    """(branches,): the index of its node, among the nodes that are cut out."""
    is_choice: Array
    """(branches,): whether it has several edges, so that a seat picks one."""
    needs_vertex: Array
    """(branches,): whether it is a choice that follows chance, and so needs a vertex of its own."""


class _Vertices(NamedTuple):
    """Where the nodes and branches that are cut out lie in the subgame."""

    size: int
    """The number of vertices."""
    of_node: Array
    """(nodes,): the vertex of each node."""
    of_branch: Array
    """(branches,): the vertex that the branch's edges leave: its own, or else its node's."""


def _branches_of(graph: Graph, nodes: Array) -> _Branches:
    """Return the branches of some nodes."""
    numbers, owner = spans(graph.first_branch[nodes], graph.first_branch[nodes + 1])
    widths = graph.first_edge[numbers + 1] - graph.first_edge[numbers]
    is_choice = widths > 1
    branches_by_node = np.bincount(owner)
    follows_chance = branches_by_node[owner] > 1
    return _Branches(numbers, owner, is_choice, needs_vertex=is_choice & follows_chance)


def _number_vertices(branches: _Branches, num_nodes: int) -> _Vertices:
    """Number the vertices node by node, with those of a node's branches just before its own.

    A sweep then updates a choice before the chance that leads to it. For example, take two nodes.
    The first is a decision. The second is chance, and the first and last of its three branches are
    choices. Then `of_node` is [0, 3], and `of_branch` is [0, 1, 3, 2].
    """
    added_by_node = np.bincount(branches.owner[branches.needs_vertex], minlength=num_nodes)
    of_node = np.arange(num_nodes) + added_by_node.cumsum()
    # Before a branch's own vertex come those of the earlier nodes, and of the earlier branches.
    earlier_nodes = branches.owner
    earlier_branches = branches.needs_vertex.cumsum() - 1
    own_vertex = earlier_nodes + earlier_branches
    of_branch = np.where(branches.needs_vertex, own_vertex, of_node[branches.owner])
    return _Vertices(size=of_node[-1] + 1, of_node=of_node, of_branch=of_branch)


def _vertices_reached(children: Array, nodes: Array, vertices: _Vertices) -> Array:
    """Return the vertex of each of `children`, or `vertices.size` if it is not in `nodes`."""
    # `nodes` is not sorted, so the binary search goes through a sorted copy.
    by_number = np.argsort(nodes)
    place_in_sorted = np.searchsorted(nodes[by_number], children)
    candidate = by_number.take(place_in_sorted, mode="clip")
    is_found = nodes[candidate] == children
    return np.where(is_found, vertices.of_node[candidate], vertices.size)


def _edges_of_graph(
    graph: Graph, leads: Array, nodes: Array, branches: _Branches, vertices: _Vertices
) -> EdgeGroup:
    """Return an edge for each of the graph's edges that leave `nodes`."""
    begins = graph.first_edge[branches.number]
    ends = graph.first_edge[branches.number + 1]
    edges, branch_of_edge = spans(begins, ends)
    # Without turns, a target is a row of `leads`. The stage's nodes count from `graph.start`.
    rows = graph.target[edges].astype(np.int64)
    child = _vertices_reached(rows - graph.start, nodes, vertices)
    is_exit = child == vertices.size
    exits = np.zeros((len(edges), leads.shape[1]))
    exits[is_exit] = leads[rows[is_exit]]

    # The edges of a choice are equally likely. Any other edge is as likely as its branch.
    widths = np.bincount(branch_of_edge)
    by_branch = np.where(branches.is_choice, 1 / widths, graph.probability[branches.number])
    return EdgeGroup(
        source=vertices.of_branch[branch_of_edge],
        child=child,
        probability=by_branch[branch_of_edge],
        exits=exits,
    )


def _edges_to_choices(
    graph: Graph, branches: _Branches, vertices: _Vertices, columns: int
) -> EdgeGroup:
    """Return an edge of chance from a node to each of its branches that has its own vertex."""
    added = np.flatnonzero(branches.needs_vertex)
    return EdgeGroup(
        source=vertices.of_node[branches.owner[added]],
        child=vertices.of_branch[added],
        probability=graph.probability[branches.number[added]],
        exits=np.zeros((len(added), columns)),
    )


def cut_out(graph: Graph, leads: Array, nodes: Array) -> tuple[Subgame, Array]:
    """Make a subgame of some nodes of a stage. Every edge to anywhere else becomes an exit.

    Each node becomes a vertex. So does each choice that follows chance, since a vertex cannot be
    both chance and a decision.

    Args:
        graph: the stage. It must have been built without rotation, so that no edge has turns.
        leads: (rows, columns) for the whole game. The leads after the exits are read from it.
        nodes: (nodes,), the nodes to cut out, counted from the start of the stage.

    Returns:
        The subgame, and the vertex (nodes,) of each node.
    """
    branches = _branches_of(graph, nodes)
    vertices = _number_vertices(branches, num_nodes=len(nodes))
    choices = np.flatnonzero(branches.is_choice)
    mover = np.full(vertices.size, CHANCE)
    mover[vertices.of_branch[choices]] = graph.mover[branches.number[choices]]
    edges_of_graph = _edges_of_graph(graph, leads, nodes, branches, vertices)
    edges_to_choices = _edges_to_choices(graph, branches, vertices, columns=leads.shape[1])
    return subgame_of(mover, edges_of_graph, edges_to_choices), vertices.of_node

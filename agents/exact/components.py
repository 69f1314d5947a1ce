"""Orders a stage's nodes by their strongly connected components."""

from typing import NamedTuple

import numpy as np

from agents.exact.graph import Graph
from envs.engine import bind, rule, wide
from envs.support import Array

_UNSEEN = -1
_NONE = -1


class Components(NamedTuple):
    """The components of a graph, in reverse topological order: successors come first."""

    order: Array
    """(nodes,): the nodes by component. Within one, those that play reaches last come first, so
    that values mostly flow in the direction of a sweep."""
    place: Array
    """(nodes,): where each node is in `order`."""
    first: Array
    """(components + 1,): where each component begins in `order`."""


@rule
def edges_of(graph: Graph, node: int) -> tuple[int, int]:
    """Return where the edges of all a node's branches begin and end."""
    begin = graph.first_edge[graph.first_branch[node]]
    end = graph.first_edge[graph.first_branch[node + 1]]
    return begin, end


@rule
def child_of(graph: Graph, edge: int) -> int:
    """Return the node that an edge leads to. If it leaves the stage, this is past the last node."""
    return wide(graph.target[edge] >> graph.turn_bits) - graph.start


@rule
def _label(
    graph: Graph, mark: Array, stack: Array, roots: Array, path: Array, cursor: Array
) -> int:
    """Run Gabow's path-based search, and return the number of components.

    A node's `mark` is `_UNSEEN` until the search enters the node, and then its place on `stack`.
    Once its component is complete, the mark is the number of nodes plus the component's label. On
    return it is the label alone. `path` holds the nodes of the depth-first path, `cursor` the next
    edge of each, and `roots` the places on `stack` at which the unfinished components begin.
    """
    nodes = len(mark)
    stacked = 0  # The height of `stack`.
    rooted = 0  # The height of `roots`.
    depth = 0  # The length of `path`.
    label = 0
    for origin in range(nodes - 1, -1, -1):
        entered = origin if mark[origin] == _UNSEEN else _NONE
        while entered != _NONE or depth:
            if entered != _NONE:
                mark[entered] = stacked
                roots[rooted] = stacked
                stack[stacked] = entered
                path[depth] = entered
                cursor[depth] = edges_of(graph, entered)[0]
                stacked += 1
                rooted += 1
                depth += 1
            node = path[depth - 1]
            entered = _NONE
            lowest = nodes
            for edge in range(cursor[depth - 1], edges_of(graph, node)[1]):
                child = child_of(graph, edge)
                # An edge that leaves the stage reads the node's own mark, which changes nothing.
                # That avoids a jump, so the processor can fetch several marks at once.
                child_mark = mark[np.uint64(child if child < nodes else node)]
                if child_mark == _UNSEEN:
                    entered = child
                    cursor[depth - 1] = edge + 1
                    break
                lowest = min(lowest, child_mark)
            while roots[rooted - 1] > lowest:
                rooted -= 1
            if entered == _NONE:
                depth -= 1
                if roots[rooted - 1] == mark[node]:
                    rooted -= 1
                    while stacked > roots[rooted]:
                        stacked -= 1
                        mark[stack[stacked]] = nodes + label
                    label += 1
    for node in range(nodes):
        mark[node] -= nodes
    return label


@rule
def _sort(label: Array, first: Array, order: Array) -> None:
    """Fill `first` and `order` by a counting sort, and replace each label with the node's place."""
    for component in label:
        first[component] += 1
    for component in range(1, len(first)):
        first[component] += first[component - 1]
    for node in range(len(label)):
        first[label[node]] -= 1
        label[node] = first[label[node]]
        order[label[node]] = node


def find_components(graph: Graph) -> Components:
    """Return the strongly connected components of a stage."""
    nodes = len(graph.first_branch) - 1
    label = np.full(nodes, _UNSEEN, np.int32)
    stack, roots, path, cursor = np.empty((4, nodes), np.uint32)
    count = bind(_label)(graph, label, stack, roots, path, cursor)
    first = np.zeros(count + 1, np.uint32)
    order = np.empty(nodes, np.uint32)
    bind(_sort)(label, first, order)
    return Components(order=order, place=label, first=first)

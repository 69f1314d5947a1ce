"""Orders a stage's nodes by their strongly connected components.

The glossary in `__init__.py` defines stage, node, branch, edge and sweep.
"""

from typing import NamedTuple

import numpy as np

from agents.exact.graph import Graph
from envs.engine import as_int64, bind, rule
from envs.support import Array

_UNSEEN = -1  # This marks a node that the search has not entered yet.
_NO_NODE = -1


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
    row = as_int64(graph.target[edge] >> graph.turn_bits)
    return row - graph.start


@rule
def _label(
    graph: Graph, mark: Array, stack: Array, roots: Array, path: Array, cursor: Array
) -> int:
    """Run Gabow's path-based search, and return the number of components.

    The search is depth first, and its recursion is written as a loop. It completes a component only
    after all that the component leads to, and labels the components in that order.

    Args:
        graph: the stage.
        mark: (nodes,), all `_UNSEEN`. When the search enters a node, its mark becomes its place on
            `stack`. Once its component is complete, the mark is the number of nodes plus the
            component's label. On return it is the label alone.
        stack: (nodes,), space for the entered nodes whose components are not complete.
        roots: (nodes,), space for the places on `stack` at which those components begin.
        path: (nodes,), space for the nodes of the depth-first path.
        cursor: (nodes,), space for the next edge of each node on the path.
    """
    num_nodes = len(mark)
    stack_height = 0
    roots_height = 0
    path_length = 0
    label = 0
    for origin in range(num_nodes - 1, -1, -1):
        to_enter = origin if mark[origin] == _UNSEEN else _NO_NODE
        while to_enter != _NO_NODE or path_length:
            # A new node extends the path, and begins as a component of its own.
            if to_enter != _NO_NODE:
                mark[to_enter] = stack_height
                roots[roots_height] = stack_height
                stack[stack_height] = to_enter
                path[path_length] = to_enter
                first_edge, _ = edges_of(graph, to_enter)
                cursor[path_length] = first_edge
                stack_height += 1
                roots_height += 1
                path_length += 1

            # Go through the edges of the path's last node, until one leads to an unseen node.
            node = path[path_length - 1]
            to_enter = _NO_NODE
            lowest_mark = num_nodes
            _, end_edge = edges_of(graph, node)
            for edge in range(cursor[path_length - 1], end_edge):
                child = child_of(graph, edge)
                # An edge that leaves the stage reads the node's own mark, which changes nothing.
                # That avoids a jump, so the processor can fetch several marks at once.
                child_mark = mark[np.uint64(child if child < num_nodes else node)]
                if child_mark == _UNSEEN:
                    to_enter = child
                    cursor[path_length - 1] = edge + 1
                    break
                lowest_mark = min(lowest_mark, child_mark)

            # An edge back into the stack closes a cycle, which merges all components above its end.
            while roots[roots_height - 1] > lowest_mark:
                roots_height -= 1

            # A node without unseen children leaves the path. If it is a root, its component is
            # complete, and consists of all that lies on the stack from that node on.
            if to_enter == _NO_NODE:
                path_length -= 1
                if roots[roots_height - 1] == mark[node]:
                    roots_height -= 1
                    while stack_height > roots[roots_height]:
                        stack_height -= 1
                        mark[stack[stack_height]] = num_nodes + label
                    label += 1
    for node in range(num_nodes):
        mark[node] -= num_nodes
    return label


@rule
def _sort(label: Array, first: Array, order: Array) -> None:
    """Fill `first` and `order` by a counting sort, and replace each label with the node's place."""
    for component in label:
        first[component] += 1
    # After this running sum, `first` says where each component ends.
    for component in range(1, len(first)):
        first[component] += first[component - 1]
    # Each component is filled from its end, so that `first` comes to say where it begins.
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
    place = label  # The sort has overwritten the labels, which saves an array.
    return Components(order=order, place=place, first=first)

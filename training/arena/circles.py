"""Finds agents that beat each other in a circle, which ratings cannot show."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import shortest_path


def find_circles(wins: Sequence[tuple[str, str]]) -> list[list[str]]:
    """Return shortest cycles of wins, enough to include every agent that is in any cycle.

    Args:
        wins: pairs of labels (agent, opponent), where the agent scores above 1/players against
            copies of the opponent. With more than two players the reverse pair can be listed too,
            and then neither beats the other.

    Returns:
        Lists of labels, in which each beats the next and the last beats the first.
    """
    # An agent that beats nobody is in no circle.
    labels = list(dict.fromkeys(winner for winner, _ in wins))
    if len(labels) < 3:  # A circle needs at least three agents.
        return []
    index_of = {label: index for index, label in enumerate(labels)}
    is_better = np.zeros((len(labels), len(labels)), np.bool_)
    for winner, loser in wins:
        if loser in index_of:
            is_better[index_of[winner], index_of[loser]] = True
    beats = np.ascontiguousarray(is_better & ~is_better.T)
    distance, predecessor = shortest_path(beats, unweighted=True, return_predecessors=True)

    circles: list[list[int]] = []
    for first in range(len(labels)):
        # A circle is a chain of wins from `first` to an agent that beats `first`.
        chain_lengths = np.where(beats[:, first], distance[first], np.inf)
        if np.isinf(chain_lengths.min()) or any(first in circle for circle in circles):
            continue
        circle = [int(chain_lengths.argmin())]
        while circle[0] != first:
            circle.insert(0, int(predecessor[first, circle[0]]))
        circles.append(circle)
    return [[labels[index] for index in circle] for circle in circles]

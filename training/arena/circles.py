"""Finds agents that beat each other in a circle, as rock, paper and scissors do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.special import ndtri

from training.evaluation.statistics import TAIL, Z

_CHANCE_WINS = 0.4
"""How many equal rivals an agent may beat by chance, on average. Then under 5% of arenas of equals show a circle."""


def circles(matches: Sequence[dict[str, Any]], level: float) -> list[list[str]]:
    """Return circles of labels, each beating the next, until every agent that is in any circle is in one of them.

    One agent beats another if its interval against copies of that one is above `level`, and the reverse does not hold.
    Intervals are widened if there are so many agents that chance alone would close a circle.
    """
    labels = list(dict.fromkeys(match[side] for match in matches for side in ("agent", "opponent")))
    if len(labels) < 3:
        return []
    place, widening = {label: k for k, label in enumerate(labels)}, -ndtri(min(TAIL, _CHANCE_WINS / len(labels))) / Z
    better = np.zeros((len(labels), len(labels)), np.bool_)
    for match in matches:
        low = match["score"] - widening * (match["score"] - match["low"])
        better[place[match["agent"]], place[match["opponent"]]] = low > level
    beats = better & ~better.T
    distance, before = shortest_path(np.ascontiguousarray(beats), unweighted=True, return_predecessors=True)

    found: list[list[int]] = []
    for first in range(len(labels)):
        round_trips = np.where(beats[:, first], distance[first], np.inf)
        if np.isfinite(round_trips.min()) and not any(first in circle for circle in found):
            circle = [int(round_trips.argmin())]
            while circle[0] != first:
                circle.insert(0, int(before[first, circle[0]]))
            found.append(circle)
    return [[labels[k] for k in circle] for circle in found]

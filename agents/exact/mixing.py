"""Damped best-response dynamics, for the few stages that have no pure equilibrium."""

from collections.abc import Callable

import numpy as np

from agents.exact.iteration import TIE
from envs.support import Array

_ROUNDS = 80
_GOOD_ENOUGH = 1e-8


def mix(values_of: Callable[[Array], Array], first: Array) -> tuple[Array, Array]:
    """Return the probabilities with the least regret that were found for a stage's actions, and which nodes mix.

    Node `k` has the actions `first[k]:first[k + 1]`. `values_of(probs)` returns each action's value to its player,
    and was last called with the probabilities that are returned. Each node moves towards its best reply, in steps that
    shrink whenever that reply changes and grow while it stays.
    """
    node = np.repeat(np.arange(len(first) - 1), np.diff(first))
    probs = reply = 1 / np.diff(first)[node]
    steps, least, kept = np.ones(len(first) - 1), np.inf, (probs, reply)
    for round_ in range(_ROUNDS):
        values, before = values_of(probs), reply
        shortfall = np.maximum.reduceat(values, first[:-1])[node] - values
        reply = (shortfall <= TIE) / np.bincount(node, shortfall <= TIE)[node]
        if (regret := np.bincount(node, probs * shortfall).max()) < least:
            least, kept = regret, (probs, reply)
        if regret < _GOOD_ENOUGH:
            break
        turned = (np.bincount(node, reply != before) > 0) & (round_ > 0)
        steps = np.where(turned, steps / 2, np.minimum(steps * 1.2, 1))
        distance = np.maximum.reduceat(np.abs(reply - probs), first[:-1])
        probs = probs + (reply - probs) * (steps / np.maximum(distance, steps))[node]
    values_of(kept[0])
    return kept[0], np.bincount(node, np.abs(kept[0] - kept[1]) > TIE) > 0

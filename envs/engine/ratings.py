"""The kernel that plays by the ratings in a game's part `yardsticks`."""

from typing import Any

import numpy as np

from envs.engine import bits
from envs.engine.arrays import find_legal
from envs.engine.kernels import rule
from envs.support import Array


@rule
def best_actions(
    rules: Any, part: Any, options: Array, positions: Array, greedy: bool, scratch: Array, sets: Array, probs: Array
) -> None:
    """Share each row of `probs` (N, A), which holds zeros, among the actions that are rated highest."""
    o, legal, spare, best = options[0], sets[0], sets[1], sets[2]
    for i in range(len(positions)):
        s, top = positions[i], -np.inf
        find_legal(rules, s, o, legal)
        for _ in range(bits.count(legal)):
            action = bits.pop(legal)
            rating = (
                part.greedy(s, o, action, scratch, spare) if greedy else part.heuristic(s, o, action, scratch, spare)
            )
            if rating > top:
                top = rating
                bits.clear(best)
            if rating == top:
                bits.allow(best, action)
        ties = bits.count(best)
        for _ in range(ties):
            probs[i, bits.pop(best)] = 1 / ties

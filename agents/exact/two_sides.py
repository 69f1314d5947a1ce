"""Optimal policies for a subgame in which one side's gain is the other's loss.

The glossary in `__init__.py` defines subgame, vertex, exit, side, lead, column, aim and pull.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from agents.exact.chains import Chain
from agents.exact.subgame import CHANCE, Subgame
from agents.exact.subgame_sweeps import sweep_best
from envs.support import Array, Progress

_WEAK_PULL = 1e-10
_PULLS = (_WEAK_PULL, 1e-4, 1e-6, 1e-8, _WEAK_PULL, 0.0)
"""The pulls to try, in order. Each gives one policy, and the caller stops at the first good one.

The weak pull alone nearly always gives a good policy. The exception is a loop in which a side is
only just ahead or behind, since so weak a pull then changes its lead by less than `_THRESHOLD`. For
that case the list begins again from a strong pull, whose choices are kept as the pull weakens.
"""
_THRESHOLD = 1e-13  # A smaller regret may be rounding, and switching for it could go on for ever.
_ROUNDS = 500  # Strategy iteration takes at most this many rounds with each pull.
# The first guess sweeps with a strong pull, which converges quickly, and then with the weak one.
_GUESSING_PULLS = (1e-3, _WEAK_PULL)
_GUESSING_SWEEPS = 100


def _worth(subgame: Subgame, sign: Array, leads: Array) -> Array:
    """Return what each edge (edges,) is worth to its mover, given the `leads` (vertices,)."""
    return sign[subgame.source] * subgame.after_one_column(leads)


def _first_guess(subgame: Subgame, sign: Array, progress: Progress) -> Array:
    """Return a policy from some sweeps, which are cheaper than solving chains."""
    # All exits lead to the extra last entry, which stays 0. The sweeps fill in the others.
    leads = np.zeros(subgame.size + 1)
    for pull in _GUESSING_PULLS:
        for _ in range(_GUESSING_SWEEPS):
            progress(0)
            change = sweep_best(subgame, sign, leads, pull)
            if change <= _THRESHOLD:
                break
    return subgame.greedy_policy(_worth(subgame, sign, leads[:-1]))


def _switch(subgame: Subgame, policy: Array, worth: Array, maximises: Array) -> Array | None:
    """Return the policy after one round of switches, or None if neither side can improve.

    The minimiser switches first. The maximiser switches only once the minimiser plays a best
    response, since switches by both at once could go round in a cycle.
    """
    # No regret exceeds an infinite threshold, so this keeps the maximiser's choices as they are.
    only_minimiser = np.where(maximises, np.inf, _THRESHOLD)
    improved = subgame.improved(policy, worth, threshold=only_minimiser)
    if improved is not None:
        return improved
    return subgame.improved(policy, worth, threshold=_THRESHOLD)


def optimal_policies(
    subgame: Subgame, aim: Array, maximises: Array, progress: Progress
) -> Iterator[Array]:
    """Yield a policy (edges,) for each of `_PULLS`, by Hoffman and Karp's strategy iteration.

    Each is optimal under its pull. As the pull gets smaller, the policy becomes optimal for the
    game itself.

    Args:
        subgame: the subgame to work on.
        aim: (columns,), the aim of one of the sides, which is called the maximiser.
        maximises: (vertices,), whether that side is to move. The other side minimises its lead.
        progress: a callback that is called regularly, and may raise to cancel the work.
    """
    # From here on there is only one column, which holds the maximiser's lead.
    subgame = replace(subgame, exits=subgame.exits @ aim[:, None])
    sign = np.where(maximises, 1, -1)
    sign[subgame.mover == CHANCE] = 0
    policy = _first_guess(subgame, sign, progress)
    for pull in _PULLS:
        for _ in range(_ROUNDS):
            progress(0)
            leads, _ = Chain(subgame, policy, pull).leads()
            worth = _worth(subgame, sign, leads[:, 0])
            improved = _switch(subgame, policy, worth, maximises)
            if improved is None:
                break
            policy = improved
        yield policy

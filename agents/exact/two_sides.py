"""Optimal policies for a subgame in which one side's gain is the other's loss."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from agents.exact.chains import Chain
from agents.exact.subgame import CHANCE, Subgame
from agents.exact.subgame_sweeps import sweep_best
from envs.support import Array, Progress

_PULLS = (1e-10, 1e-4, 1e-6, 1e-8, 1e-10, 0.0)
"""The pulls to try, in order. The first is nearly always enough.

A *pull* is the probability with which each step ends the game in a draw. The first is too weak to
show what a loop is worth to a side that is only just ahead or behind. So the rest begin again from
a strong pull, whose choices are kept as the pull weakens.
"""
_THRESHOLD = 1e-13  # A smaller gain may be rounding, and switching for it could go on for ever.
_FIRST_SWEEPS = 100
_ROUNDS = 500


def _first_guess(subgame: Subgame, sign: Array, progress: Progress) -> Array:
    """Return a policy from some sweeps, which are cheaper than solving chains."""
    leads = np.zeros(subgame.size + 1)
    for pull in (1e-3, _PULLS[0]):
        for _ in range(_FIRST_SWEEPS):
            progress(0)
            if sweep_best(subgame, sign, leads, pull) <= _THRESHOLD:
                break
    worth = sign[subgame.source] * subgame.after(leads[:-1, None])[:, 0]
    return subgame.policy(subgame.shortfall(worth) == 0)


def optimal_policies(
    subgame: Subgame, aim: Array, maximises: Array, progress: Progress
) -> Iterator[Array]:
    """Yield better and better policies, by Hoffman and Karp's strategy iteration.

    Each is optimal if every step ends the game in a draw with a small probability, the *pull*. So a
    side that is ahead finishes, and one that is behind stays in a loop if it can. As the pull gets
    smaller, the policy becomes optimal for the game itself.

    Args:
        subgame: the subgame to work on.
        aim: (columns,), the weight of each column in one side's lead.
        maximises: (vertices,), where that side is to move. The other side minimises its lead.
        progress: a callback that is called regularly, and may raise to cancel the work.
    """
    subgame = replace(subgame, exits=subgame.exits @ aim[:, None])
    sign = np.where(maximises, 1, -1) * (subgame.mover != CHANCE)
    minimiser_thresholds = np.where(maximises, np.inf, _THRESHOLD)
    policy = _first_guess(subgame, sign, progress)
    for pull in _PULLS:
        for _ in range(_ROUNDS):
            progress(0)
            leads, _ = Chain(subgame, policy, pull).leads()
            worth = sign[subgame.source] * subgame.after(leads)[:, 0]
            improved = subgame.improved(policy, worth, minimiser_thresholds)
            if improved is None:
                improved = subgame.improved(policy, worth, _THRESHOLD)
            if improved is None:
                break
            policy = improved
        yield policy

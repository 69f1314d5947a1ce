"""Solves the components that sweeps cannot: those with loops, very long play, or mixed choices.

`two_sides.py` or `many_sides.py` proposes policies. Each policy is evaluated by a linear solve and
tested against best responses, so the result is right even if the proposing method is not.
"""

from typing import NamedTuple

import numpy as np

from agents.exact.best_response import best_leads, most_for_side
from agents.exact.chains import Chain
from agents.exact.many_sides import proposed_policies
from agents.exact.subgame import CHANCE, Subgame
from agents.exact.sweeps import ROUNDING, Goals
from agents.exact.two_sides import optimal_policies
from envs.support import Array, Progress

_WANTED_ERROR = 1e-11  # The error in the leads that a linear solve aims for.
_MOST_ERROR = 1e-7  # An answer with a larger error is ranked last.
_MOST_PULLED = 1e-8  # The largest share of a lead that `Goals.pull` may take away.

# The search for a policy ends once no side can gain more than these amounts by deviating. With many
# sides, the limit grows with the subgame up to `_MIXED_GAIN`: a large subgame is slow to search,
# and its remaining gains mostly lie in positions that play hardly ever reaches.
_TWO_SIDED_GAIN = 5e-9
_GAIN_PER_VERTEX = 1e-9
_MIXED_GAIN = 1e-5


class Answer(NamedTuple):
    """How a subgame is played, and what that is worth."""

    policy: Array
    leads: Array
    """(vertices, columns)"""
    error: float
    """The most by which a lead may differ from that of the policy."""
    gains: Array
    """(vertices,): the most that a side can gain beyond `leads`."""

    @property
    def flaw(self) -> float:
        """The mean gain plus the error, by which answers are ranked. Lower is better.

        It is infinite if the error is too large, since wrong leads are worse than any gain.
        """
        error = self.error if self.error < _MOST_ERROR else np.inf
        return float(self.gains.mean()) + error


def _sides(subgame: Subgame, aims: Array) -> Array:
    """Return the aim of each side that has a choice, (sides, columns)."""
    movers = np.unique(subgame.mover[subgame.mover != CHANCE])
    return np.unique(aims[movers], axis=0)


def _choices(subgame: Subgame, aims: Array, side: Array) -> Array:
    """Return at which vertices a side is to move."""
    is_on_side = (aims == side).all(axis=1)
    return is_on_side[subgame.mover] & (subgame.mover != CHANCE)


def is_zero_sum(subgame: Subgame, aims: Array) -> bool:
    """Tell whether one side's lead decides all choices in a subgame."""
    sides = _sides(subgame, aims)
    # The seats' leads add up to 0, so two aims are opposed if their sum is the same for all seats.
    return len(sides) < 2 or (len(sides) == 2 and np.ptp(sides.sum(axis=0)) == 0)


def _measure(
    subgame: Subgame, goals: Goals, policy: Array, to_beat: float, progress: Progress
) -> Answer:
    """Return a policy's leads, error and gains.

    If its mean one-step regret already exceeds `to_beat`, the costly best responses are skipped,
    and the error and the gains are infinite.
    """
    chain = Chain(subgame, policy)
    durations = chain.durations()
    wanted_residual = max(_WANTED_ERROR / (1 + durations.max()), ROUNDING / 2)
    leads, residual = chain.leads(enough=wanted_residual)
    error = (residual + ROUNDING) * durations.max()
    worth = subgame.worth(leads, goals.aims)
    regrets = subgame.sum(policy * subgame.shortfall(worth))
    if not error < 1 or regrets.mean() > to_beat:
        rough_leads = np.nan_to_num(leads).clip(-1, 1)
        return Answer(policy, rough_leads, error=np.inf, gains=np.full(len(leads), np.inf))
    gains = np.zeros(len(leads))
    for side in _sides(subgame, goals.aims):
        chooses = _choices(subgame, goals.aims, side)
        most = most_for_side(subgame, policy, side, chooses, leads, progress)
        gains = np.maximum(gains, most - leads @ side)
    # Shrink the leads of long play a little, as sweeps do, so that a winner prefers to win quickly.
    pulled = np.minimum(goals.pull * durations, _MOST_PULLED)
    return Answer(policy, leads * (1 - pulled[:, None]), error + pulled.max(), gains)


def solve_subgame(subgame: Subgame, goals: Goals, progress: Progress) -> Answer:
    """Return the best of the policies that are proposed, or the first that is good enough.

    If the goals need no policy, the answer's policy is only a placeholder.
    """
    sides = _sides(subgame, goals.aims)
    if not len(sides):
        return _measure(subgame, goals, subgame.probability, np.inf, progress)
    if not goals.needs_policy and sides.shape == (1, 1):
        leads, error = best_leads(subgame, sides[0, 0], progress)
        if error <= _TWO_SIDED_GAIN:
            return Answer(subgame.probability, leads, error, np.zeros(subgame.size))
    is_exact = is_zero_sum(subgame, goals.aims)
    if is_exact:
        maximises = _choices(subgame, goals.aims, sides[0])
        policies = optimal_policies(subgame, sides[0], maximises, progress)
    else:
        policies = proposed_policies(subgame, goals.aims, progress)
    best = None
    for policy in policies:
        answer = _measure(subgame, goals, policy, best.flaw if best else np.inf, progress)
        if best is None or (answer.flaw, answer.error) < (best.flaw, best.error):
            best = answer
        if best.flaw == np.inf:
            continue
        if is_exact and best.gains.max() <= _TWO_SIDED_GAIN:
            break
        if not is_exact and best.gains.mean() <= min(_GAIN_PER_VERTEX * subgame.size, _MIXED_GAIN):
            break
    assert best is not None
    return best

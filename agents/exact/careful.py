"""Solves the components that sweeps cannot: those with loops, very long play, or mixed choices.

`two_sides.py` or `many_sides.py` proposes policies. Each policy is evaluated by a linear solve and
tested against best responses, so the result is right even if the proposing method is not.

The glossary in `__init__.py` defines the terms, such as subgame, vertex, lead, side, aim and pull.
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

_WANTED_ERROR = 1e-11  # A linear solve tries to bring the error in the leads below this.
_MOST_ERROR = 1e-7  # An answer with a larger error is ranked last.
_MOST_PULLED = 1e-8  # `Goals.pull` may take at most this share of a lead away.

# The search for a policy ends once no side can gain more than these amounts by deviating. With many
# sides, the limit grows with the subgame up to `_MIXED_GAIN`: a large subgame is slow to search,
# and its remaining gains mostly lie in positions that play hardly ever reaches.
_TWO_SIDED_GAIN = 5e-9
_GAIN_PER_VERTEX = 1e-9
_MIXED_GAIN = 1e-5


class Answer(NamedTuple):
    """How a subgame is played, and what that is worth."""

    policy: Array
    """(edges,): the probability of each edge."""
    leads: Array
    """(vertices, columns): the leads under that policy."""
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


def _distinct_aims(subgame: Subgame, aims: Array) -> Array:
    """Return the aim of each side that has a choice, (sides, columns)."""
    movers = np.unique(subgame.mover[subgame.mover != CHANCE])
    return np.unique(aims[movers], axis=0)


def _is_to_move(subgame: Subgame, aims: Array, aim: Array) -> Array:
    """Tell at which vertices (vertices,) the side with this `aim` (columns,) is to move."""
    is_on_side = (aims == aim).all(axis=1)
    return is_on_side[subgame.mover] & (subgame.mover != CHANCE)


def is_zero_sum(subgame: Subgame, aims: Array) -> bool:
    """Tell whether one side's lead decides all choices in a subgame."""
    side_aims = _distinct_aims(subgame, aims)
    if len(side_aims) != 2:
        return len(side_aims) < 2
    # The seats' leads add up to 0, so two aims are opposed if their sum is the same for all seats.
    summed = side_aims.sum(axis=0)
    return bool(summed.min() == summed.max())


def _evaluate(
    subgame: Subgame, goals: Goals, policy: Array, flaw_to_beat: float, progress: Progress
) -> Answer:
    """Return a policy's leads, error and gains.

    If its mean regret already exceeds `flaw_to_beat`, the costly best responses are skipped, and
    the error and the gains are infinite.
    """
    # The error is at most the residual times the duration, so long play needs a smaller residual.
    chain = Chain(subgame, policy)
    durations = chain.durations()
    wanted_residual = max(_WANTED_ERROR / (1 + durations.max()), ROUNDING / 2)
    leads, residual = chain.leads(enough=wanted_residual)
    error = (residual + ROUNDING) * durations.max()

    worth = subgame.worth(leads, goals.aims)
    regrets = subgame.regrets(policy, worth)
    is_usable = error < 1  # This is false for NaN too.
    if not is_usable or regrets.mean() > flaw_to_beat:
        rough_leads = np.nan_to_num(leads).clip(-1, 1)
        return Answer(policy, rough_leads, error=np.inf, gains=np.full(len(leads), np.inf))

    gains = np.zeros(len(leads))
    for aim in _distinct_aims(subgame, goals.aims):
        is_to_move = _is_to_move(subgame, goals.aims, aim)
        most = most_for_side(subgame, policy, aim, is_to_move, leads, progress)
        gains = np.maximum(gains, most - leads @ aim)

    # Shrink the leads of long play a little, as sweeps do, so that a winner prefers to win quickly.
    pulled_share = np.minimum(goals.pull * durations, _MOST_PULLED)
    pulled_leads = leads * (1 - pulled_share[:, None])
    return Answer(policy, pulled_leads, error + pulled_share.max(), gains)


def _is_good_enough(answer: Answer, is_two_sided: bool) -> bool:
    """Tell whether the search for a policy may end with this answer."""
    if answer.flaw == np.inf:
        return False
    if is_two_sided:
        return answer.gains.max() <= _TWO_SIDED_GAIN
    vertices = len(answer.gains)
    return answer.gains.mean() <= min(_GAIN_PER_VERTEX * vertices, _MIXED_GAIN)


def solve_subgame(subgame: Subgame, goals: Goals, progress: Progress) -> Answer:
    """Return the best of the policies that are proposed, or the first that is good enough.

    If the goals need no policy, the answer's policy is only a placeholder.
    """
    side_aims = _distinct_aims(subgame, goals.aims)
    num_sides, columns = side_aims.shape
    if num_sides == 0:  # Only chance moves, so there is only one policy.
        return _evaluate(
            subgame, goals, subgame.probability, flaw_to_beat=np.inf, progress=progress
        )
    # The leads of a best response can be found without a policy, which is quicker.
    if num_sides == 1 and columns == 1 and not goals.needs_policy:
        leads, error = best_leads(subgame, sign=side_aims[0, 0], progress=progress)
        if error <= _TWO_SIDED_GAIN:
            return Answer(subgame.probability, leads, error, gains=np.zeros(subgame.size))

    is_two_sided = is_zero_sum(subgame, goals.aims)
    if is_two_sided:
        maximises = _is_to_move(subgame, goals.aims, side_aims[0])
        policies = optimal_policies(subgame, side_aims[0], maximises, progress)
    else:
        policies = proposed_policies(subgame, goals.aims, progress)
    best: Answer | None = None
    for policy in policies:
        flaw_to_beat = np.inf if best is None else best.flaw
        answer = _evaluate(subgame, goals, policy, flaw_to_beat, progress)
        if best is None or (answer.flaw, answer.error) < (best.flaw, best.error):
            best = answer
        if _is_good_enough(best, is_two_sided):
            break
    assert best is not None  # Both methods propose at least one policy.
    return best

"""Looks for an equilibrium of a subgame in which more than two sides have their own aims.

An equilibrium may have to mix its actions, and there may be none that depends on the position
alone. So these methods only propose policies, and the caller measures each one's gap.

Both use a *pull*: each step ends the game in a draw with a small probability. A side that is ahead
then finishes, and one that is behind stays in a loop if it can.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from agents.exact.chains import Chain
from agents.exact.subgame import Subgame
from agents.exact.subgame_sweeps import sweep_replies
from envs.support import Array, Progress

_STEPS = (1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 64)  # The step sizes of `_damped_replies`.
_SWEEPS = 30  # The most sweeps with each step size.
_PULL = 1e-7
_SETTLED = 1e-14
_SLOW = 250  # Play of more steps may come from a winner that dawdles among equal actions.

_LARGEST_SMOOTHED = 20_000  # Newton's method factorises a matrix with up to this many rows.
_ATTEMPTS = 12
_PULLS_BY_TEMPERATURE = (0.01, 100.0, 1.0)  # Ratios of pull to temperature, tried in turn.
_HOTTEST = 0.02
_COLDEST = 1e-11
_COOLING = 0.6
_LONGEST_MOVE = 0.6  # No probability changes by more in one step.
_PATIENCE = 100  # The most Newton steps at one temperature.
_NEGLIGIBLE = 1e-5


def _damped_replies(
    subgame: Subgame, aims: Array, prior: Array, pull: float, progress: Progress
) -> Array:
    """Move each choice from the policy `prior` towards its best reply, in ever smaller steps."""
    policy = prior.copy()
    leads = np.zeros((subgame.size + 1, len(aims)))
    for step in _STEPS:
        if pull:  # Sweeps would pass an outdated lead round a loop for much too long.
            leads[:-1] = Chain(subgame, policy, pull).leads()[0]
        for sweep in range(_SWEEPS):
            progress(0)
            before = policy.copy()
            change = sweep_replies(subgame, aims, leads, policy, prior, step, pull)
            if change <= _SETTLED and np.array_equal(policy, before):
                if sweep == 0:
                    return policy
                break
    return subgame.policy(policy * (policy > _NEGLIGIBLE))


def _barrier_slack(subgame: Subgame, shortfall: Array, temperature: float) -> Array:
    """Return each edge's shortfall plus the constant that makes `temperature / slack` a policy.

    That policy is the best reply under a logarithmic barrier, which keeps every action in play.
    """
    constant = np.full(subgame.size, temperature)
    for _ in range(8):  # Newton's method.
        reply = temperature / (constant[subgame.source] + shortfall)
        total = subgame.sum(reply)
        constant += temperature * total * (total - 1) / subgame.sum(reply**2)
    return constant[subgame.source] + shortfall


def _newton_move(
    subgame: Subgame,
    aims: Array,
    policy: Array,
    leads: Array,
    pull: float,
    temperature: float,
    step: float,
) -> Array:
    """Return how to change a policy towards the smoothed best replies to the *changed* policy.

    This is a step of an interior-point method, damped as in pseudo-transient continuation. With a
    short `step` it follows the best replies, and with a long one it is Newton's method, which also
    reaches equilibria that the best replies circle round.
    """
    source = subgame.source
    shortfall = subgame.shortfall(subgame.worth(leads, aims))
    slack = _barrier_slack(subgame, shortfall, temperature)
    # How far each probability moves when its edge is worth one more than the others.
    mobility = subgame.is_choice / (slack / policy + 1 / step)
    shares = mobility / np.maximum(subgame.sum(mobility), np.finfo(float).tiny)[source]

    def move_for(pressure: Array) -> Array:
        """Return the moves (edges, columns) for some pressures. A vertex's moves add up to 0."""
        return mobility[:, None] * (pressure - subgame.sum(shares[:, None] * pressure)[source])

    # The leads change with the policy, and the policy with the leads. All seats' leads add up to 0,
    # so the linear system for their change leaves out the last column.
    columns = leads.shape[1] - 1
    edge_aims = (aims[:, :-1] - aims[:, -1:])[subgame.mover[source]]
    response = move_for(subgame.after(leads)[:, :-1])
    pressure = temperature / policy - slack
    # Leaving out the edges that hardly matter makes the factorisation much quicker.
    matters = policy + np.abs(response).sum(axis=1) > _NEGLIGIBLE
    inside = np.flatnonzero((subgame.child < subgame.size) & matters)
    blocks = policy[inside, None, None] * np.eye(columns)
    blocks += response[inside, :, None] * edge_aims[inside, None, :]
    row_starts = np.searchsorted(source[inside], np.arange(subgame.size + 1))
    rows = subgame.size * columns
    coupling = sparse.bsr_array((blocks, subgame.child[inside], row_starts), (rows, rows))
    system = sparse.eye_array(rows, format="csc") - (1 - pull) * coupling.tocoo().tocsc()
    factors = linalg.splu(system, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01)
    change = factors.solve((1 - pull) * subgame.sum(response * pressure[:, None]).ravel())
    change = np.vstack([change.reshape(-1, columns), np.zeros(columns)])
    pressure += np.einsum("ij,ij->i", change[subgame.child], edge_aims)
    return move_for(pressure[:, None])[:, 0]


def _cooled(
    subgame: Subgame, aims: Array, policy: Array, pull_by_temperature: float, progress: Progress
) -> Array:
    """Seek the equilibrium of smoothed best replies at a falling temperature.

    Returns:
        The equilibrium at the lowest temperature at which one was found.
    """
    temperature = _HOTTEST
    step = 10.0
    waited = 0
    found = policy
    while temperature > _COLDEST and waited < _PATIENCE:
        progress(0)
        pull = min(pull_by_temperature * temperature, 0.1)
        leads, _ = Chain(subgame, policy, pull).leads()
        worth = subgame.worth(leads, aims)
        regrets = subgame.sum(policy * subgame.shortfall(worth))
        waited += 1
        # A smoothed reply gives away at most the temperature for each of its actions.
        if (regrets <= 2 * temperature * np.bincount(subgame.source)).all():
            found = policy
            temperature *= _COOLING
            waited = 0
        try:
            move = _newton_move(subgame, aims, policy, leads, pull, temperature, step)
        except RuntimeError:  # The system is singular.
            break
        excess = np.abs(move).max() / _LONGEST_MOVE
        if excess < 0.5:
            step *= 2
        elif excess > 1:
            step /= min(excess, 4)
        policy = subgame.policy(np.maximum(policy + move / max(excess, 1), policy / 50))
    return subgame.policy(found * (found > _NEGLIGIBLE))


def proposed_policies(subgame: Subgame, aims: Array, progress: Progress) -> Iterator[Array]:
    """Yield policies that may be equilibria, the cheapest first. They are the same every time.

    Args:
        subgame: the subgame to work on. It has a column for each seat.
        aims: (players, players), the weight of each column in each seat's worth.
        progress: a callback that is called regularly, and may raise to cancel the work.
    """
    policy = _damped_replies(subgame, aims, subgame.probability, 0.0, progress)
    if Chain(subgame, policy).durations().max() <= _SLOW:
        yield policy
    yield _damped_replies(subgame, aims, subgame.probability, _PULL, progress)
    rng = np.random.default_rng(0)
    start = subgame.probability
    rows = subgame.size * (len(aims) - 1)
    if rows > _LARGEST_SMOOTHED:
        return
    for attempt in range(min(_ATTEMPTS, 3 * _LARGEST_SMOOTHED // rows)):
        pull_by_temperature = _PULLS_BY_TEMPERATURE[attempt % len(_PULLS_BY_TEMPERATURE)]
        yield _cooled(subgame, aims, start, pull_by_temperature, progress)
        start = subgame.policy(np.exp(rng.normal(0, 3, len(start))))
        yield _damped_replies(subgame, aims, start, _PULL, progress)

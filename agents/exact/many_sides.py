"""Looks for an equilibrium of a subgame in which more than two sides have their own aims.

An equilibrium may have to mix its actions, and there may be none that depends on the position
alone. So these methods only propose policies, and the caller measures each one's gap.

There are two methods. `_damped_replies` moves each choice towards its best reply, which is cheap.
`_cooled` smooths the best replies by a logarithmic barrier, whose weight is the *temperature*. It
finds their equilibrium by Newton's method, and follows it as the temperature falls.

The glossary in `__init__.py` defines the terms, such as vertex, lead, aim, shortfall and pull.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from agents.exact.chains import Chain
from agents.exact.subgame import Subgame
from agents.exact.subgame_sweeps import sweep_replies
from envs.support import Array, Progress

_NEGLIGIBLE = 1e-5  # An edge with a smaller probability counts as never played.

# These constants are for the damped replies.
_STEP_SIZES = (1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 64)
_SWEEPS = 30  # There are at most this many sweeps with each step size.
_PULL = 1e-7
_SETTLED = 1e-14  # Leads that change by no more than this have settled.
_SLOW = 250  # Play of more steps may come from a winner that dawdles among equal actions.

# These constants are for the attempts at cooling.
_LARGEST_SMOOTHED = 20_000  # Newton's method factorises a matrix with up to this many rows.
_ROWS_OF_ALL_ATTEMPTS = 3 * _LARGEST_SMOOTHED  # So a large subgame gets fewer attempts.
_MOST_ATTEMPTS = 12
_LOGIT_SPREAD = 3  # The logits of a random starting policy have this standard deviation.
_PULLS_PER_TEMPERATURE = (0.01, 100.0, 1.0)  # The attempts take these ratios in turn.
_STRONGEST_PULL = 0.1
_HOTTEST = 0.02
_COLDEST = 1e-11
_COOLING = 0.6  # Each temperature is this share of the one before.
_PATIENCE = 100  # There are at most this many Newton steps at one temperature.

# These constants are for one Newton step.
_FIRST_STEP = 10.0
_LONGEST_MOVE = 0.6  # No probability changes by more in one step.
_MOST_STEP_CUT = 4  # A move that is too long divides the step by at most this.
_MOST_SHRINKING = 50  # One step divides a probability by at most this, so it stays positive.
_BARRIER_ROUNDS = 8


def _without_negligible(subgame: Subgame, policy: Array) -> Array:
    """Return a policy without the actions that it hardly ever takes."""
    return subgame.policy(policy * (policy > _NEGLIGIBLE))


def _damped_replies(
    subgame: Subgame, aims: Array, prior: Array, pull: float, progress: Progress
) -> Array:
    """Move each choice from the policy `prior` towards its best reply, in ever smaller steps."""
    policy = prior.copy()
    # All exits lead to the extra last row, which stays 0. The sweeps fill in the others.
    leads = np.zeros((subgame.size + 1, len(aims)))
    for step in _STEP_SIZES:
        if pull:  # Sweeps would pass an outdated lead round a loop for much too long.
            exact_leads, _ = Chain(subgame, policy, pull).leads()
            leads[:-1] = exact_leads
        for sweep in range(_SWEEPS):
            progress(0)
            before = policy.copy()
            change = sweep_replies(subgame, aims, leads, policy, prior, step, pull)
            has_settled = change <= _SETTLED and np.array_equal(policy, before)
            if has_settled and sweep == 0:  # The policy is already a best reply to itself.
                return policy
            if has_settled:
                break
    return _without_negligible(subgame, policy)


def _barrier_slack(subgame: Subgame, shortfall: Array, temperature: float) -> Array:
    """Return each edge's *slack* (edges,), for which `temperature / slack` is a policy.

    That policy is the best reply under a logarithmic barrier, which keeps every action in play. The
    slack is the edge's shortfall plus an offset, which makes its vertex's probabilities sum to 1.
    """
    offset = np.full(subgame.size, temperature)
    # This is Newton's method for `1 / total = 1`, which is nearly linear in the offset.
    for _ in range(_BARRIER_ROUNDS):
        reply = temperature / (offset[subgame.source] + shortfall)
        total = subgame.sum(reply)
        offset += temperature * total * (total - 1) / subgame.sum(reply**2)
    return offset[subgame.source] + shortfall


class _Mobility:
    """The linear map from the pressures on the edges to the change of a policy.

    The *pressure* on an edge is how much its mover would like to raise its probability, in units of
    worth. Only the differences between the edges of a vertex have an effect.

    Args:
        subgame: the subgame to work on.
        policy: (edges,), the policy that is to change.
        slack: (edges,), from `_barrier_slack`.
        step: the larger it is, the less the change is damped.
    """

    def __init__(self, subgame: Subgame, policy: Array, slack: Array, step: float) -> None:
        self._subgame = subgame
        # A probability moves by this much for each unit of pressure. Those of chance never move.
        self._by_edge = subgame.is_choice / (slack / policy + 1 / step)
        # The floor avoids a division by 0 at the vertices of chance.
        by_vertex = np.maximum(subgame.sum(self._by_edge), np.finfo(float).tiny)
        self._share_of_vertex = self._by_edge / by_vertex[subgame.source]

    def move_for(self, pressures: Array) -> Array:
        """Return the change of the policy (edges, K) for each of K sets of pressures (edges, K)."""
        # Each vertex's mean pressure is taken off, so that its probabilities still add up to 1.
        mean = self._subgame.sum(self._share_of_vertex[:, None] * pressures)
        return self._by_edge[:, None] * (pressures - mean[self._subgame.source])


def _coupling(
    subgame: Subgame, policy: Array, sensitivity: Array, edge_aims: Array
) -> sparse.csc_array:
    """Return the Jacobian of each vertex's backed-up leads, with respect to its children's leads.

    Args:
        subgame: the subgame to work on.
        policy: (edges,), the policy so far.
        sensitivity: (edges, columns), how a unit of pressure on an edge changes its source's leads.
        edge_aims: (edges, columns), the aim of each edge's mover.

    Returns:
        A matrix (vertices * columns, vertices * columns), with a square block for each edge.
    """
    columns = sensitivity.shape[1]
    # Leaving out the edges that hardly matter makes the factorisation much quicker.
    matters = policy + np.abs(sensitivity).sum(axis=1) > _NEGLIGIBLE
    is_exit = subgame.child == subgame.size
    edges = np.flatnonzero(matters & ~is_exit)
    # A child's leads reach the source in two ways. They are passed on with the edge's probability.
    # They also change the edge's worth, and so the pressure on it and the policy.
    blocks = policy[edges, None, None] * np.eye(columns)
    blocks += sensitivity[edges, :, None] * edge_aims[edges, None, :]
    first_block = np.searchsorted(subgame.source[edges], np.arange(subgame.size + 1))
    rows = subgame.size * columns
    matrix = sparse.bsr_array((blocks, subgame.child[edges], first_block), shape=(rows, rows))
    return matrix.tocoo().tocsc()


def _change_of_leads(coupling: sparse.csc_array, direct_change: Array, pull: float) -> Array:
    """Solve `change = (1 - pull) * (direct_change + coupling @ change)` for the change.

    Both changes are (vertices, columns).

    Raises:
        RuntimeError: if the system is singular.
    """
    discount = 1 - pull
    system = sparse.eye_array(direct_change.size, format="csc") - discount * coupling
    # The diagonal makes good pivots, so SuperLU is told to prefer it and to order symmetrically.
    factors = linalg.splu(system, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01)
    change = factors.solve(discount * direct_change.ravel())
    return change.reshape(direct_change.shape)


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

    Args:
        subgame: the subgame to work on. It has a column for each seat.
        aims: (players, players), the aim of each seat.
        policy: (edges,), in which every action has a positive probability.
        leads: (vertices, players), the leads under that policy and the pull.
        pull: the pull.
        temperature: the weight of the barrier.
        step: the length of the step in pseudo-time.

    Returns:
        What to add to the policy, (edges,).

    Raises:
        RuntimeError: if the linear system is singular.
    """
    # The pressure is 0 where the policy is the smoothed best reply to the present leads.
    shortfall = subgame.shortfall(subgame.worth(leads, aims))
    slack = _barrier_slack(subgame, shortfall, temperature)
    pressure = temperature / policy - slack
    mobility = _Mobility(subgame, policy, slack, step)

    # All seats' leads add up to 0, so the last column is left out. Its weight in each aim is taken
    # off the other weights. From here on, `columns` in a shape is `players - 1`.
    leads_after = subgame.after(leads)[:, :-1]
    shortened_aims = aims[:, :-1] - aims[:, -1:]
    edge_aims = shortened_aims[subgame.mover[subgame.source]]

    # The pressure changes the policy, and so the leads. `move_for` is a symmetric map, so applying
    # it to the leads tells how a unit of pressure on each edge changes the leads at its source.
    sensitivity = mobility.move_for(leads_after)
    direct_change = subgame.sum(sensitivity * pressure[:, None])

    # The changed leads in turn change the policy, and so on. One linear system sums all of that up.
    coupling = _coupling(subgame, policy, sensitivity, edge_aims)
    lead_change = _change_of_leads(coupling, direct_change, pull)

    # The move answers the pressure that the changed leads will exert. No exit's leads change.
    with_exit_row = np.vstack([lead_change, np.zeros(lead_change.shape[1])])
    worth_change = np.einsum("ij,ij->i", with_exit_row[subgame.child], edge_aims)
    final_pressure = pressure + worth_change
    return mobility.move_for(final_pressure[:, None])[:, 0]


def _next_step(step: float, relative_length: float) -> float:
    """Lengthen the step after a short move, and shorten it after one that was too long."""
    if relative_length < 0.5:
        return step * 2
    if relative_length > 1:
        return step / min(relative_length, _MOST_STEP_CUT)
    return step


def _cooled(
    subgame: Subgame, aims: Array, policy: Array, pull_per_temperature: float, progress: Progress
) -> Array:
    """Seek the equilibrium of smoothed best replies at a falling temperature, from `policy`.

    Returns:
        The equilibrium (edges,) at the lowest temperature at which one was found.
    """
    edges_by_vertex = np.bincount(subgame.source)
    temperature = _HOTTEST
    step = _FIRST_STEP
    steps_at_temperature = 0
    equilibrium = policy
    while temperature > _COLDEST and steps_at_temperature < _PATIENCE:
        progress(0)
        pull = min(pull_per_temperature * temperature, _STRONGEST_PULL)
        leads, _ = Chain(subgame, policy, pull).leads()
        regrets = subgame.regrets(policy, subgame.worth(leads, aims))
        steps_at_temperature += 1
        # A smoothed reply gives away at most the temperature for each of its actions. A policy that
        # stays within twice that counts as the equilibrium at this temperature.
        if (regrets <= 2 * temperature * edges_by_vertex).all():
            equilibrium = policy
            temperature *= _COOLING
            steps_at_temperature = 0
        try:
            move = _newton_move(subgame, aims, policy, leads, pull, temperature, step)
        except RuntimeError:  # The system is singular.
            break
        relative_length = np.abs(move).max() / _LONGEST_MOVE
        step = _next_step(step, relative_length)
        moved = policy + move / max(relative_length, 1)
        policy = subgame.policy(np.maximum(moved, policy / _MOST_SHRINKING))
    return _without_negligible(subgame, equilibrium)


def proposed_policies(subgame: Subgame, aims: Array, progress: Progress) -> Iterator[Array]:
    """Yield policies that may be equilibria, the cheapest first. They are the same every time.

    Args:
        subgame: the subgame to work on. It has a column for each seat.
        aims: (players, players), the aim of each seat.
        progress: a callback that is called regularly, and may raise to cancel the work.
    """
    uniform = subgame.probability
    without_pull = _damped_replies(subgame, aims, uniform, pull=0.0, progress=progress)
    if Chain(subgame, without_pull).durations().max() <= _SLOW:
        yield without_pull
    yield _damped_replies(subgame, aims, uniform, _PULL, progress)

    # Newton's method has a row for each vertex and each seat but the last.
    rows = subgame.size * (len(aims) - 1)
    if rows > _LARGEST_SMOOTHED:
        return
    attempts = min(_MOST_ATTEMPTS, _ROWS_OF_ALL_ATTEMPTS // rows)
    rng = np.random.default_rng(0)
    start = uniform
    for attempt in range(attempts):
        pull_per_temperature = _PULLS_PER_TEMPERATURE[attempt % len(_PULLS_PER_TEMPERATURE)]
        yield _cooled(subgame, aims, start, pull_per_temperature, progress)
        # Both methods may do better from another start.
        logits = rng.normal(0, _LOGIT_SPREAD, len(start))
        start = subgame.policy(np.exp(logits))
        yield _damped_replies(subgame, aims, start, _PULL, progress)

"""A proven bound on what one side can score in a subgame, while all others keep to a policy.

It is not enough to show that no single change of action helps. A side may gain by staying in a loop
for ever, or by many changes whose gains are each smaller than the rounding error. So the loops are
merged first, which makes all play end. Then the side's problem is solved with a small bonus for
every step. No real step can improve on the resulting values, so they are an upper bound.

The private functions work on a subgame with one column, which every mover maximises. The glossary
in `__init__.py` defines the terms, such as subgame, vertex, exit, side, lead and aim.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from agents.exact.chains import Chain
from agents.exact.subgame import CHANCE, EdgeGroup, Subgame, subgame_of
from agents.exact.subgame_sweeps import sweep_best
from agents.exact.sweeps import ROUNDING
from envs.support import Array, Progress

_BONUSES = (2e-14, 1e-12)  # These are tried in turn. A smaller bonus gives a tighter bound.
_ROUNDS = 100  # Policy iteration takes at most this many rounds.
_SWEEPS_BETWEEN = 100  # There are at most this many sweeps before each round.
_RESPONDER = 0  # This is the mover wherever the side chooses, since its seats need not differ here.


def _end_components(subgame: Subgame) -> tuple[Array, Array]:
    """Find the maximal end components: the sets in which the movers can stay for ever.

    Returns:
        A label for each vertex, and which edges (edges,) stay in an end component.
    """
    size = subgame.size
    stays = subgame.child < size
    # Dropping the edges that cannot be used for ever may split components, so it is repeated.
    while True:
        edges = (subgame.source[stays], subgame.child[stays])
        graph = sparse.csr_array((np.ones(stays.sum()), edges), shape=(size + 1, size + 1))
        _, labels = csgraph.connected_components(graph, connection="strong")
        is_inside = stays & (labels[subgame.source] == labels[subgame.child])
        # Nobody can stay at a vertex from which chance may leave the component.
        chance_may_leave = subgame.max(~is_inside & ~subgame.is_choice)
        still_stays = is_inside & ~chance_may_leave[subgame.source]
        if np.array_equal(still_stays, stays):
            break
        stays = still_stays
    return _in_order_of_appearance(labels[:size]), stays


def _in_order_of_appearance(labels: Array) -> Array:
    """Renumber labels from 0 so that they keep the order of the vertices, which suits a sweep."""
    _, first_vertex, dense_labels = np.unique(labels, return_index=True, return_inverse=True)
    rank_of_label = first_vertex.argsort().argsort()
    return rank_of_label[dense_labels]


def _without_loops(subgame: Subgame) -> tuple[Subgame, Array]:
    """Merge each end component into one vertex, which has all its ways out and an exit to a draw.

    Returns:
        The smaller subgame, and the vertex in it (vertices,) of each original vertex.
    """
    new_vertex, stays = _end_components(subgame)
    size = new_vertex.max() + 1
    loops = np.unique(new_vertex[subgame.source[stays]])
    mover = np.empty(size, np.int64)
    mover[new_vertex] = subgame.mover
    mover[loops] = _RESPONDER
    new_child = np.append(new_vertex, size)  # The extra entry keeps an exit an exit.
    other_edges = EdgeGroup(
        source=new_vertex[subgame.source[~stays]],
        child=new_child[subgame.child[~stays]],
        probability=subgame.probability[~stays],
        exits=subgame.exits[~stays],
    )
    # Staying in a loop for ever is a draw, whose lead is 0.
    exits_to_draw = EdgeGroup(
        source=loops,
        child=np.full(len(loops), size),
        probability=np.ones(len(loops)),
        exits=np.zeros((len(loops), 1)),
    )
    return subgame_of(mover, other_edges, exits_to_draw), new_vertex


def _backed_up(subgame: Subgame, leads: Array) -> Array:
    """Return the leads (vertices,) after one Bellman backup, in which every mover maximises."""
    worth = subgame.after_one_column(leads)
    expected = subgame.sum(subgame.probability * worth)
    return np.where(subgame.mover == CHANCE, expected, subgame.max(worth))


def _swept(
    subgame: Subgame, leads: Array, bonus: float, ceiling: float, progress: Progress
) -> Array:
    """Return the leads (vertices,) after some sweeps, with a bonus for each step."""
    sign = (subgame.mover != CHANCE).astype(np.int64)
    # All exits lead to the extra last entry, which stays 0. The sweeps update the others.
    with_exit = np.append(leads, 0)
    for _ in range(_SWEEPS_BETWEEN):
        progress(0)
        change = sweep_best(subgame, sign, with_exit, bonus=bonus, ceiling=ceiling)
        if change <= bonus / 2:
            break
    return with_exit[:-1]


def _evaluated(
    subgame: Subgame, policy: Array, is_capped: Array, bonus: float, ceiling: float
) -> Array:
    """Return a policy's leads (vertices,), with a bonus for each step, up to the ceiling.

    Play ends at once at the vertices in the mask `is_capped`, with the ceiling as its lead.
    """
    becomes_exit = is_capped[subgame.source]
    exits = np.where(becomes_exit, ceiling, subgame.exits[:, 0])
    child = np.where(becomes_exit, subgame.size, subgame.child)
    capped = replace(subgame, child=child, exits=exits[:, None])
    rewards = capped.sum(policy * exits) + bonus
    leads, _ = Chain(capped, policy).total(rewards)
    return np.minimum(leads, ceiling)


def _bound(subgame: Subgame, leads: Array, bonus: float, progress: Progress) -> Array | None:
    """Run policy iteration from `leads` (vertices,), in a subgame without loops.

    Returns:
        An upper bound (vertices,) on the best leads, or None if none is proven.
    """
    # Nothing is worth more than the best exit, however long the side dawdles.
    ceiling = subgame.exits.max(initial=0)
    # A regret that is well below the bonus cannot spoil the proof, so it needs no switch.
    threshold = bonus / 8
    policy = subgame.policy(np.ones(len(subgame.source)))
    for _ in range(_ROUNDS):
        leads = _swept(subgame, leads, bonus, ceiling, progress)
        cannot_improve = _backed_up(subgame, leads) + ROUNDING <= leads
        is_capped = leads >= ceiling
        if (cannot_improve | is_capped).all():
            return leads
        improved = subgame.improved(policy, subgame.after_one_column(leads), threshold)
        if improved is not None:
            policy = improved
        leads = _evaluated(subgame, policy, is_capped, bonus, ceiling)
    return None


def most_for_side(
    subgame: Subgame, policy: Array, aim: Array, chooses: Array, leads: Array, progress: Progress
) -> Array:
    """Return an upper bound (vertices,) on a side's lead, if it responds to `policy` at its best.

    Args:
        subgame: the subgame to work on.
        policy: (edges,), how the others play.
        aim: (columns,), the side's aim.
        chooses: (vertices,), whether the side is to move.
        leads: (vertices, columns), the leads under `policy`.
        progress: a callback that is called regularly, and may raise to cancel the work.
    """
    # To the side, the others' choices are chance. So it faces a Markov decision process.
    is_possible = (policy > 0) | chooses[subgame.source]
    process = Subgame(
        mover=np.where(chooses, _RESPONDER, CHANCE),
        source=subgame.source[is_possible],
        child=subgame.child[is_possible],
        probability=policy[is_possible],
        exits=subgame.exits[is_possible] @ aim[:, None],
    )
    merged, new_vertex = _without_loops(process)
    # A merged vertex starts from the highest lead of those that went into it.
    start = np.full(merged.size, -np.inf)
    np.maximum.at(start, new_vertex, leads @ aim)
    for bonus in _BONUSES:
        bound = _bound(merged, start, bonus, progress)
        if bound is not None:
            return bound[new_vertex]
    # If no tighter bound is proven, the best exit still is one.
    return np.full(subgame.size, merged.exits.max(initial=0))


def best_leads(subgame: Subgame, sign: float, progress: Progress) -> tuple[Array, float]:
    """Solve a subgame with one column and one side, without saying how to play it.

    Args:
        subgame: the subgame to work on.
        sign: 1 if the side maximises the lead, and -1 if it minimises it.
        progress: a callback that is called regularly, and may raise to cancel the work.

    Returns:
        The leads (vertices, 1), and a bound on their error, which may be infinite.
    """
    maximised = replace(subgame, exits=sign * subgame.exits)
    merged, new_vertex = _without_loops(maximised)
    leads = _bound(merged, np.zeros(merged.size), max(_BONUSES), progress)
    if leads is None:
        return np.zeros((subgame.size, 1)), np.inf
    # The policy that is greedy for the bound reaches it, apart from the bonus.
    policy = merged.greedy_policy(merged.after_one_column(leads))
    residual = np.abs(leads - _backed_up(merged, leads)).max() + ROUNDING
    error = residual * Chain(merged, policy).durations().max()
    return sign * leads[new_vertex, None], error

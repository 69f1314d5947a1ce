"""A proven bound on what one side can score in a subgame, while all others keep to a policy.

It is not enough to show that no single change of action helps. A side may gain by staying in a loop
for ever, or by many changes whose gains are each smaller than the rounding error. So the loops are
merged first, which makes all play end. Then the side's problem is solved with a small bonus for
every step. No real step can improve on the resulting values, so they are an upper bound.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from agents.exact.chains import Chain
from agents.exact.subgame import CHANCE, Subgame
from agents.exact.subgame_sweeps import sweep_best
from agents.exact.sweeps import ROUNDING
from envs.support import Array, Progress

_BONUSES = (2e-14, 1e-12)  # The bonuses per step to try. A smaller one gives a tighter bound.
_ROUNDS = 100  # The most rounds of policy iteration.
_SWEEPS_BETWEEN = 100  # The most sweeps before each round.


def _end_components(subgame: Subgame) -> tuple[Array, Array]:
    """Find the maximal end components: the sets in which the movers can stay for ever.

    Returns:
        A label for each vertex, and which edges (edges,) stay in an end component.
    """
    size = subgame.size
    stays = subgame.child < size
    while True:
        edges = (subgame.source[stays], subgame.child[stays])
        graph = sparse.csr_array((np.ones(len(edges[0])), edges), (size + 1, size + 1))
        labels = csgraph.connected_components(graph, connection="strong")[1]
        inside = stays & (labels[subgame.source] == labels[subgame.child])
        leaks = subgame.max(~inside & ~subgame.is_choice)
        inside &= ~leaks[subgame.source]
        if np.array_equal(inside, stays):
            break
        stays = inside
    # The labels keep the order of the vertices, which suits a sweep.
    _, leaders, labels = np.unique(labels[:size], return_index=True, return_inverse=True)
    rank_of_label = leaders.argsort().argsort()
    return rank_of_label[labels], stays


def _without_loops(subgame: Subgame) -> tuple[Subgame, Array]:
    """Merge each end component into one vertex, which has all its ways out and an exit to a draw.

    Returns:
        The smaller subgame, and where each vertex is in it.
    """
    labels, stays = _end_components(subgame)
    size = labels.max() + 1
    loops = np.unique(labels[subgame.source[stays]])
    mover = np.empty(size, np.int64)
    mover[labels] = subgame.mover
    mover[loops] = 0
    source = np.concatenate([labels[subgame.source[~stays]], loops])
    order = np.argsort(source, kind="stable")
    child = np.append(labels, size)[subgame.child[~stays]]
    merged = Subgame(
        mover=mover,
        source=source[order],
        child=np.concatenate([child, np.full(len(loops), size)])[order],
        probability=np.concatenate([subgame.probability[~stays], np.ones(len(loops))])[order],
        exits=np.vstack([subgame.exits[~stays], np.zeros((len(loops), 1))])[order],
    )
    return merged, labels


def _best_step(subgame: Subgame, leads: Array) -> Array:
    """Return the leads (vertices,) after one Bellman backup, in which every mover maximises."""
    worth = subgame.after(leads[:, None])[:, 0]
    expected = subgame.sum(subgame.probability * worth)
    return np.where(subgame.mover == CHANCE, expected, subgame.max(worth))


def _bound(subgame: Subgame, leads: Array, bonus: float, progress: Progress) -> Array | None:
    """Run policy iteration from `leads`. Return an upper bound, or None if none is proven."""
    ceiling = subgame.exits.max(initial=0)
    policy = subgame.policy(np.ones(len(subgame.source)))
    sign = (subgame.mover != CHANCE).astype(np.int64)
    for _ in range(_ROUNDS):
        swept = np.append(leads, 0)
        for _ in range(_SWEEPS_BETWEEN):
            progress(0)
            if sweep_best(subgame, sign, swept, bonus=bonus, ceiling=ceiling) <= bonus / 2:
                break
        leads = swept[:-1]
        # Nothing is worth more than the best exit, however long the side dawdles.
        cannot_improve = _best_step(subgame, leads) + ROUNDING <= leads
        if (cannot_improve | (leads >= ceiling)).all():
            return leads
        worth = subgame.after(leads[:, None])[:, 0]
        improved = subgame.improved(policy, worth, bonus / 8)
        if improved is not None:
            policy = improved
        is_capped = (leads >= ceiling)[subgame.source]
        capped = Subgame(
            mover=subgame.mover,
            source=subgame.source,
            child=np.where(is_capped, subgame.size, subgame.child),
            probability=subgame.probability,
            exits=np.where(is_capped, ceiling, subgame.exits[:, 0])[:, None],
        )
        rewards = capped.sum(policy * capped.exits[:, 0]) + bonus
        leads = np.minimum(Chain(capped, policy).total(rewards)[0], ceiling)
    return None


def most_for_side(
    subgame: Subgame, policy: Array, aim: Array, chooses: Array, leads: Array, progress: Progress
) -> Array:
    """Return an upper bound (vertices,) on a side's lead, if it responds to `policy` at its best.

    Args:
        subgame: the subgame to work on.
        policy: how the others play.
        aim: (columns,), the weight of each column in the side's lead.
        chooses: (vertices,), where the side is to move.
        leads: (vertices, columns), the leads under `policy`.
        progress: a callback that is called regularly, and may raise to cancel the work.
    """
    possible = (policy > 0) | chooses[subgame.source]
    problem = Subgame(
        mover=np.where(chooses, 0, CHANCE),
        source=subgame.source[possible],
        child=subgame.child[possible],
        probability=policy[possible],
        exits=subgame.exits[possible] @ aim[:, None],
    )
    merged, labels = _without_loops(problem)
    start = np.full(merged.size, -np.inf)
    np.maximum.at(start, labels, leads @ aim)
    for bonus in _BONUSES:
        bound = _bound(merged, start, bonus, progress)
        if bound is not None:
            return bound[labels]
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
    merged, labels = _without_loops(replace(subgame, exits=sign * subgame.exits))
    leads = _bound(merged, np.zeros(merged.size), _BONUSES[-1], progress)
    if leads is None:
        return np.zeros((subgame.size, 1)), np.inf
    # The policy that is greedy for the bound reaches it, apart from the bonus.
    worth = merged.after(leads[:, None])[:, 0]
    policy = merged.policy(merged.shortfall(worth) == 0)
    residual = np.abs(leads - _best_step(merged, leads)).max() + ROUNDING
    error = residual * Chain(merged, policy).durations().max()
    return sign * leads[labels, None], error

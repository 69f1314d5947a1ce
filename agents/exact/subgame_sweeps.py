"""Gauss-Seidel sweeps over a subgame. They are cheap, but prove nothing by themselves.

Each public function unpacks its arguments for the compiled kernel above it. The kernels index with
unsigned numbers, since numba checks a signed index for being negative.

The glossary in `__init__.py` defines subgame, vertex, exit, lead, column, aim, worth and pull.
"""

import numpy as np
from scipy import sparse

from agents.exact.solver import TIE
from agents.exact.subgame import CHANCE, Subgame
from envs.engine import bind, rule
from envs.engine.kernels import borrowed
from envs.support import Array


@rule
def _substitute(first: Array, column: Array, entry: Array, right_side: Array, out: Array) -> None:
    """Do forward substitution. The first three arrays are a matrix in compressed sparse rows."""
    for row in range(len(right_side)):
        rest = right_side[row]
        diagonal = 0.0
        for k in range(np.uint64(first[row]), np.uint64(first[row + 1])):
            if column[k] < row:
                rest -= entry[k] * out[np.uint64(column[k])]
            else:
                diagonal = entry[k]
        out[row] = rest / diagonal


def solve_lower(lower: sparse.csr_array, right_side: Array) -> Array:
    """Solve a lower triangular system. scipy's function would copy the matrix in every call."""
    right_side = np.ascontiguousarray(right_side)
    out = np.empty(len(right_side))
    bind(_substitute)(lower.indptr, lower.indices, lower.data, right_side, out)
    return out


def _edge_offsets(subgame: Subgame) -> Array:
    """Return where each vertex's edges begin, and then where the last end, (vertices + 1,)."""
    return np.append(subgame.first, len(subgame.source))


@rule
def _sweep_best(
    first: Array,
    child: Array,
    probability: Array,
    exits: Array,
    sign: Array,
    leads: Array,
    discount: float,
    bonus: float,
    ceiling: float,
) -> float:
    """Do the work of `sweep_best`, compiled."""
    change = 0.0
    for vertex in range(len(sign)):
        expected = 0.0
        best = -np.inf
        for edge in range(np.uint64(first[vertex]), np.uint64(first[vertex + 1])):
            lead = leads[np.uint64(child[edge])] + exits[edge]
            expected += probability[edge] * lead
            best = max(best, sign[vertex] * lead)
        # Multiplying by the sign again turns the best worth back into a lead. Chance has no sign.
        backed_up = sign[vertex] * best if sign[vertex] else expected
        lead = min(discount * backed_up + bonus, ceiling)
        change = max(change, abs(lead - leads[vertex]))
        leads[vertex] = lead
    return change


def sweep_best(
    subgame: Subgame,
    sign: Array,
    leads: Array,
    pull: float = 0.0,
    bonus: float = 0.0,
    ceiling: float = np.inf,
) -> float:
    """Sweep a subgame with one column, by each mover's best edge. Return the largest change.

    Args:
        subgame: the subgame to work on.
        sign: (vertices,), 1 where the lead is maximised, -1 where minimised, and 0 at chance.
        leads: (vertices + 1,), updated in place. All exits lead to the last one, which is 0.
        pull: the share of the lead that each step takes away.
        bonus: what each step adds.
        ceiling: the most that a lead can be.
    """
    first = _edge_offsets(subgame)
    exits = np.ascontiguousarray(subgame.exits[:, 0])
    discount = 1 - pull
    return bind(_sweep_best)(
        first, subgame.child, subgame.probability, exits, sign, leads, discount, bonus, ceiling
    )


@rule
def _reply(policy: Array, worth: Array, prior: Array, step: float) -> None:
    """Move one vertex's policy by `step` towards its best edges, which it weighs by `prior`.

    The three arrays have an entry for each edge of that vertex.
    """
    best = -np.inf
    for k in range(len(worth)):
        best = max(best, worth[k])
    prior_of_best = 0.0
    for k in range(len(worth)):
        is_best = worth[k] >= best - TIE
        prior_of_best += prior[k] * is_best
    for k in range(len(worth)):
        is_best = worth[k] >= best - TIE
        from_reply = step * prior[k] * is_best / prior_of_best
        policy[k] = (1 - step) * policy[k] + from_reply


@rule
def _sweep_replies(
    first: Array,
    child: Array,
    exits: Array,
    mover: Array,
    aims: Array,
    leads: Array,
    policy: Array,
    prior: Array,
    worth: Array,
    step: float,
    discount: float,
) -> float:
    """Do the work of `sweep_replies`, compiled. `worth` is space for the edges of one vertex."""
    policy, prior, worth = borrowed((policy, prior, worth))
    change = 0.0
    for vertex in range(len(mover)):
        begin = np.uint64(first[vertex])
        end = np.uint64(first[vertex + 1])
        # The mover first changes its policy, and the leads are then backed up under the new one.
        if mover[vertex] != CHANCE:
            for edge in range(begin, end):
                total = 0.0
                for column in range(leads.shape[1]):
                    lead = leads[np.uint64(child[edge]), column] + exits[edge, column]
                    total += aims[mover[vertex], column] * lead
                worth[edge - begin] = total
            _reply(policy[begin:end], worth[: end - begin], prior[begin:end], step)
        for column in range(leads.shape[1]):
            total = 0.0
            for edge in range(begin, end):
                lead = leads[np.uint64(child[edge]), column] + exits[edge, column]
                total += discount * policy[edge] * lead
            change = max(change, abs(total - leads[vertex, column]))
            leads[vertex, column] = total
    return change


def sweep_replies(
    subgame: Subgame,
    aims: Array,
    leads: Array,
    policy: Array,
    prior: Array,
    step: float,
    pull: float,
) -> float:
    """Move each choice towards its best reply while the leads follow. Return their largest change.

    Args:
        subgame: the subgame to work on.
        aims: (players, columns), the aim of each seat.
        leads: (vertices + 1, columns), updated in place. All exits lead to the last row, of 0.
        policy: (edges,), updated in place.
        prior: (edges,), the weights by which the reply picks among equally good edges.
        step: the share of the way to the reply.
        pull: the share of the leads that each step takes away.
    """
    first = _edge_offsets(subgame)
    most_edges = np.diff(first).max()
    worth = np.empty(most_edges)
    discount = 1 - pull
    structure = (first, subgame.child, subgame.exits, subgame.mover)
    return bind(_sweep_replies)(*structure, aims, leads, policy, prior, worth, step, discount)

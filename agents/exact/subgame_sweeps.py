"""Gauss-Seidel sweeps over a subgame. They are cheap, but prove nothing by themselves."""

import numpy as np
from scipy import sparse

from agents.exact.solver import TIE
from agents.exact.subgame import CHANCE, Subgame
from envs.engine import bind, rule
from envs.engine.kernels import borrowed
from envs.support import Array


@rule
def _substitute(first: Array, column: Array, entry: Array, wanted: Array, out: Array) -> None:
    for row in range(len(wanted)):
        rest = wanted[row]
        diagonal = 0.0
        for k in range(np.uint64(first[row]), np.uint64(first[row + 1])):
            if column[k] < row:
                rest -= entry[k] * out[np.uint64(column[k])]
            else:
                diagonal = entry[k]
        out[row] = rest / diagonal


def solve_lower(lower: sparse.csr_array, wanted: Array) -> Array:
    """Solve a lower triangular system. scipy's function would copy the matrix in every call."""
    out = np.empty(len(wanted))
    bind(_substitute)(lower.indptr, lower.indices, lower.data, np.ascontiguousarray(wanted), out)
    return out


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
    change = 0.0
    for vertex in range(len(sign)):
        expected = 0.0
        best = -np.inf
        for edge in range(np.uint64(first[vertex]), np.uint64(first[vertex + 1])):
            lead = leads[np.uint64(child[edge])] + exits[edge]
            expected += probability[edge] * lead
            best = max(best, sign[vertex] * lead)
        lead = min(discount * (sign[vertex] * best if sign[vertex] else expected) + bonus, ceiling)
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
    """Sweep a subgame that has one column, and return the largest change.

    Args:
        subgame: the subgame to work on.
        sign: (vertices,), 1 where the lead is maximised, -1 where minimised, and 0 at chance.
        leads: (vertices + 1,), updated in place. The last one is 0.
        pull: the share of the lead that each step takes away.
        bonus: what each step adds.
        ceiling: the most that a lead can be.
    """
    first = np.append(subgame.first, len(subgame.source))
    exits = np.ascontiguousarray(subgame.exits[:, 0])
    edges = (first, subgame.child, subgame.probability, exits)
    return bind(_sweep_best)(*edges, sign, leads, 1 - pull, bonus, ceiling)


@rule
def _reply(policy: Array, worth: Array, prior: Array, step: float) -> None:
    """Move one vertex's policy by `step` towards its best edges, which it weighs by `prior`."""
    best = -np.inf
    for k in range(len(worth)):
        best = max(best, worth[k])
    total = 0.0
    for k in range(len(worth)):
        total += prior[k] * (worth[k] >= best - TIE)
    for k in range(len(worth)):
        policy[k] = (1 - step) * policy[k] + step * prior[k] * (worth[k] >= best - TIE) / total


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
    policy, prior, worth = borrowed((policy, prior, worth))
    change = 0.0
    for vertex in range(len(mover)):
        begin = np.uint64(first[vertex])
        end = np.uint64(first[vertex + 1])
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
        aims: (players, columns), the weight of each column in each seat's worth.
        leads: (vertices + 1, columns), updated in place. The last row is 0.
        policy: (edges,), updated in place.
        prior: (edges,), the weights by which the reply picks among equally good edges.
        step: the share of the way to the reply.
        pull: the share of the leads that each step takes away.
    """
    first = np.append(subgame.first, len(subgame.source))
    worth = np.empty(np.diff(first).max())
    game = (first, subgame.child, subgame.exits, subgame.mover, aims)
    return bind(_sweep_replies)(*game, leads, policy, prior, worth, step, 1 - pull)

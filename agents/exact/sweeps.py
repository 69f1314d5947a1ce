"""Value iteration (Gauss-Seidel) on a stage, one component at a time, with a bound on its error.

Values are *leads*: a score minus the score of a draw. A game that never ends has a lead of 0.

That a sweep changes little does not show that the values are near the truth. So after the sweeps,
one pass measures the *residual*, the most by which a value differs from one step of play. More
sweeps then bound the *duration*, the expected number of steps in the component, even if the
players stall with any actions that are nearly the best. Residual times duration bounds the error.
A component in which that fails is left to `careful.py`.
"""

from typing import NamedTuple

import numpy as np

from agents.exact.components import Components, child_of, edges_of
from agents.exact.graph import Graph
from envs.engine import rule, wide
from envs.engine.kernels import borrowed
from envs.engine.prefetching import prefetch
from envs.support import Array

# The entries of `Work.status`.
WAITING = 0
SOLVED = 1
FAILED = 2

# The columns of `Work.bounds`.
ERROR = 0
GAIN = 1

# The entries of `Work.shared`.
DONE = 0
STOP = 1

ROUNDING = 1e-15
"""A bound on what floating-point arithmetic adds to the residual of one step."""

_NEARLY_BEST = 1e-7
"""A solved component's error is below this, so an action that is worse by more cannot be best."""
_LOOK_AHEAD = 4  # The leads that a node reads are prefetched this many nodes ahead.
_ROUGH = 1e-2
_MARGINS = (np.inf, _ROUGH, _NEARLY_BEST, np.inf, _NEARLY_BEST, np.inf, _NEARLY_BEST)
"""Each round on a component takes the edges that are within this margin of the best.

The first finds rough values, by which the second can leave out most edges. The third measures the
result. If that is not good enough, further rounds sweep all edges and measure again.
"""

# What a sweep works out.
_ONE_LEAD = 0
_ALL_LEADS = 1
_DURATIONS = 2


class Goals(NamedTuple):
    """What the free seats seek, and how exactly."""

    aims: Array
    """(players, columns): a free seat picks the edges whose leads, so weighted, are highest.

    There is a column for each seat, or else only one, which each seat maximises or minimises.
    """
    needs_policy: bool
    """Whether an agent will play by the result. Otherwise `tie` and `pull` are 0."""
    tie: float
    """Edges that are this close to the best are picked equally often."""
    pull: float
    """In a cycle, each step takes this share of a lead away, so that a winner does not dawdle."""
    error_per_node: float
    """The error that a component should reach, for each of its nodes."""


class Work(NamedTuple):
    """What is known of a stage so far, and the space to work in.

    The *excerpt* is the compact copy of one component that `_copy_component` makes.
    """

    status: Array
    """(components,)"""
    bounds: Array
    """(nodes, 2): the most error in a node's leads, and the most that a side can gain there beyond
    that. They take the leads of later stages as true, and are infinite until the node is solved."""
    leads: Array
    """(rows, columns): the leads of the excerpt's nodes, and then those after its exits."""
    durations: Array
    """(rows, 1): the expected number of steps in the component, for the same rows."""
    worth: Array
    """(actions,): what each edge of one branch is worth to its mover."""
    backed_up: Array
    """(columns,): one node's leads after a step of play."""
    shared: Array
    """(2,): how many nodes are done, and whether another thread says stop."""


@rule
def _lead(graph: Graph, leads: Array, edge: int | np.uint64, column: int, columns: int) -> float:
    """Return the lead after an edge, with the seats named as they are before it."""
    row = graph.target[edge] >> np.uint32(graph.turn_bits)
    turns = wide(graph.target[edge]) & ((1 << graph.turn_bits) - 1)
    if columns == 1:
        return leads[row, 0] * (1 - 2 * turns)
    return leads[row, column - turns]  # A negative index wraps round, as the seats do.


@rule
def _back_up_branch(
    graph: Graph, goals: Goals, leads: Array, work: Work, branch: int, columns: int
) -> tuple[float, float]:
    """Fill `work.worth`, and add a branch's share of the leads to `work.backed_up`.

    Returns:
        The worth of the best edge, and the *slack*: what the mover gives away by also picking the
        edges that only tie with it.
    """
    begin = np.uint64(graph.first_edge[branch])
    width = np.uint64(graph.first_edge[branch + 1] - begin)
    best = -np.inf
    second = -np.inf
    best_edge = begin
    for k in range(width):
        worth = 0.0
        for column in range(columns):
            aim = goals.aims[graph.mover[branch], column]
            worth += aim * _lead(graph, leads, begin + k, column, columns)
        work.worth[k] = worth
        second = max(second, min(best, worth))
        best_edge = begin + k if worth > best else best_edge
        best = max(best, worth)
    share = graph.probability[branch]
    if second < best - goals.tie:
        for column in range(columns):
            work.backed_up[column] += share * _lead(graph, leads, best_edge, column, columns)
        return best, 0.0
    ties = 0
    slack = 0.0
    for k in range(width):
        if work.worth[k] >= best - goals.tie:
            ties += 1
            slack += best - work.worth[k]
    for column in range(columns):
        total = 0.0
        for k in range(width):
            if work.worth[k] >= best - goals.tie:
                total += _lead(graph, leads, begin + k, column, columns)
        work.backed_up[column] += share * (total / ties)
    return best, share * slack / ties


@rule
def _update(
    graph: Graph, goals: Goals, leads: Array, work: Work, node: int, pull: float
) -> tuple[float, float]:
    """Give a node the leads after one step of play. Return their largest change, and the slack."""
    columns = leads.shape[1]
    for column in range(columns):
        work.backed_up[column] = 0
    slack = 0.0
    for branch in range(graph.first_branch[node], graph.first_branch[node + 1]):
        slack += _back_up_branch(graph, goals, leads, work, branch, columns)[1]
    change = 0.0
    for column in range(columns):
        lead = work.backed_up[column] * (1 - pull)
        change = max(change, abs(lead - leads[graph.start + node, column]))
        leads[graph.start + node, column] = lead
    return change, slack


@rule
def _sweep_one_column(
    excerpt: Graph, goals: Goals, values: Array, size: int, counts_steps: bool
) -> float:
    """Update each node's one lead, or its duration if it `counts_steps`. Return the largest change.

    It takes the best edge alone, since ties hardly move a single column. Most of the time is spent
    here, in loops of one or two rounds. As `for` loops they would be unrolled, and so be slower.
    """
    one = np.uint64(1)  # numba checks a signed index for being negative.
    bits = np.uint32(excerpt.turn_bits)
    branch = np.uint64(0)
    edge = np.uint64(0)
    change = 0.0
    for node in range(np.uint64(size)):
        value = 0.0
        while branch < excerpt.first_branch[node + one]:
            aim = 1.0 if counts_steps else goals.aims[excerpt.mover[branch], 0]
            end = excerpt.first_edge[branch + one]
            best = -np.inf
            while True:
                target = excerpt.target[edge]
                turns = 0 if counts_steps else wide(target & bits)
                worth = aim * (1 - 2 * turns) * values[target >> bits, 0]
                best = worth if worth > best else best
                edge += one
                if edge == end:
                    break
            value += excerpt.probability[branch] * aim * best
            branch += one
        value = value + 1 if counts_steps else value * (1 - goals.pull)
        change = max(change, abs(value - values[node, 0]))
        values[node, 0] = value
    return change


@rule
def _iterate(excerpt: Graph, goals: Goals, work: Work, size: int, kind: int, enough: float) -> bool:
    """Sweep until the change is at most `enough`. Return False if it halves too slowly."""
    # With several columns the best replies may cycle for ever, so give up sooner.
    patience = (40 if kind == _ALL_LEADS else 100) + 10_000 // size
    last_halving = np.inf
    waited = 0
    while waited < patience and not work.shared[STOP]:
        if kind == _ONE_LEAD:
            change = _sweep_one_column(excerpt, goals, work.leads, size, False)
        elif kind == _DURATIONS:
            change = _sweep_one_column(excerpt, goals, work.durations, size, True)
        else:
            change = 0.0
            for node in range(size):
                change = max(change, _update(excerpt, goals, work.leads, work, node, goals.pull)[0])
        if change <= enough:
            return True
        waited += 1
        if change < last_halving / 2:
            last_halving = change
            waited = 0
    return False


@rule
def _copy_component(
    graph: Graph,
    goals: Goals,
    leads: Array,
    components: Components,
    component: int,
    margin: float,
    excerpt: Graph,
    work: Work,
    columns: int,
) -> tuple[float, float]:
    """Copy a component into `excerpt`, with only the edges that are within `margin` of the best.

    The copy is compact and in the order of a sweep, so that a sweep is several times as quick.

    Returns:
        The largest residual and the largest slack in the whole component.
    """
    low = wide(components.first[component])
    size = components.first[component + 1] - low
    rows = size
    branches = 0
    edges = 0
    residual = 0.0
    most_slack = 0.0
    for row in range(size):
        begin, end = edges_of(graph, components.order[low + min(row + _LOOK_AHEAD, size - 1)])
        for edge in range(begin, end):
            prefetch(leads, (graph.target[edge] >> graph.turn_bits) * columns)
        node = components.order[low + row]
        for column in range(columns):
            work.backed_up[column] = 0
        slack = 0.0
        for branch in range(graph.first_branch[node], graph.first_branch[node + 1]):
            best, branch_slack = _back_up_branch(graph, goals, leads, work, branch, columns)
            slack += branch_slack
            begin = graph.first_edge[branch]
            for edge in range(begin, graph.first_edge[branch + 1]):
                if work.worth[edge - begin] < best - margin:
                    continue
                child = child_of(graph, edge)
                place = components.place[child] - low if child < len(components.place) else -1
                if place >= 0:
                    turns = graph.target[edge] & ((1 << graph.turn_bits) - 1)
                    excerpt.target[edges] = place << graph.turn_bits | turns
                else:
                    excerpt.target[edges] = rows << graph.turn_bits
                    for column in range(columns):
                        work.leads[rows, column] = _lead(graph, leads, edge, column, columns)
                    rows += 1
                edges += 1
            excerpt.probability[branches] = graph.probability[branch]
            excerpt.mover[branches] = graph.mover[branch]
            branches += 1
            excerpt.first_edge[branches] = edges
        excerpt.first_branch[row + 1] = branches
        for column in range(columns):
            lead = leads[graph.start + node, column]
            residual = max(residual, abs(work.backed_up[column] * (1 - goals.pull) - lead))
            work.leads[row, column] = lead
        most_slack = max(most_slack, slack)
    if margin == _NEARLY_BEST:
        work.durations[:rows] = 0
    return residual, most_slack


@rule
def _solve_cycles(
    graph: Graph,
    goals: Goals,
    leads: Array,
    components: Components,
    component: int,
    excerpt: Graph,
    work: Work,
) -> tuple[float, float]:
    """Solve a component with cycles. Return its error and gain, which are infinite if it failed."""
    nodes = components.order[components.first[component] : components.first[component + 1]]
    size = len(nodes)
    kind = _ONE_LEAD if leads.shape[1] == 1 else _ALL_LEADS
    duration = 32.0  # This is a guess until it is measured.
    error = np.inf
    gain = np.inf
    for step, margin in enumerate(_MARGINS):
        arguments = (graph, goals, leads, components, component, margin, excerpt, work)
        if leads.shape[1] == 1:  # With a constant, the compiler drops the loops over columns.
            residual, slack = _copy_component(*arguments, wide(1))
        else:
            residual, slack = _copy_component(*arguments, leads.shape[1])
        if margin == _NEARLY_BEST:
            if not _iterate(excerpt, goals, work, size, _DURATIONS, 0.5):
                return np.inf, np.inf
            # No duration is more than half a step short of its next step, so twice it is a bound.
            duration = 2 * work.durations[:size].max()
            error = (residual + goals.pull + ROUNDING) * duration
            gain = slack * duration
            if residual <= max(goals.error_per_node * size / duration, ROUNDING):
                break
            if residual <= 2 * slack:
                kind = _ALL_LEADS  # What is left comes from ties.
            continue
        enough = max(goals.error_per_node * size / duration, ROUNDING) / 2
        if not _iterate(excerpt, goals, work, size, kind, enough if step else _ROUGH):
            if margin == np.inf:
                return np.inf, np.inf
            continue
        for row in range(size):
            for column in range(leads.shape[1]):
                leads[graph.start + nodes[row], column] = work.leads[row, column]
    if error + gain > _NEARLY_BEST:
        return np.inf, np.inf
    return error, gain


@rule
def inherit(
    graph: Graph, components: Components, component: int, bounds: Array
) -> tuple[float, float, bool]:
    """Return the largest error and gain after a component's exits, and whether it has a cycle."""
    low = components.first[component]
    error = 0.0
    gain = 0.0
    has_cycle = False
    for place in range(low, components.first[component + 1]):
        begin, end = edges_of(graph, components.order[place])
        for edge in range(begin, end):
            child = child_of(graph, edge)
            if child >= len(bounds):
                continue
            if components.place[child] >= low:
                has_cycle = True
            else:
                error = max(error, bounds[child, ERROR])
                gain = max(gain, bounds[child, GAIN])
        if error == np.inf:
            break
    return error, gain, has_cycle


@rule
def solve_components(
    graph: Graph,
    goals: Goals,
    leads: Array,
    components: Components,
    excerpt: Graph,
    work: Work,
    continues_after_failure: bool,
) -> None:
    """Try each waiting component whose exits are solved. Record the outcome in `work`."""
    graph = borrowed(graph)
    goals = borrowed(goals)
    components = borrowed(components)
    excerpt = borrowed(excerpt)
    work = borrowed(work)
    (leads,) = borrowed((leads,))
    for component in range(len(work.status)):
        if work.status[component] != WAITING or work.shared[STOP]:
            continue
        error, gain, has_cycle = inherit(graph, components, component, work.bounds)
        if error == np.inf:
            continue
        nodes = components.order[components.first[component] : components.first[component + 1]]
        if has_cycle:
            new_error, new_gain = _solve_cycles(
                graph, goals, leads, components, component, excerpt, work
            )
        else:
            new_error = 0.0
            new_gain = _update(graph, goals, leads, work, nodes[0], 0.0)[1]
        for node in nodes:
            work.bounds[node, ERROR] = error + new_error
            work.bounds[node, GAIN] = gain + new_gain
        if new_error < np.inf:
            work.status[component] = SOLVED
            work.shared[DONE] += len(nodes)
        else:
            work.status[component] = FAILED
            if not continues_after_failure:
                return

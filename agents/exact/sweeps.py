"""Value iteration (Gauss-Seidel) on a stage, one component at a time, with a bound on its error.

The glossary in `__init__.py` defines the terms, such as lead, column, aim, pull, branch and exit.

That a sweep changes little does not show that the leads are near the truth. So after the sweeps,
one pass measures the residual. More sweeps then bound the duration of play in the component, even
if the players stall with any actions that are nearly the best. Residual times duration bounds the
error. A component in which that fails is left to `careful.py`.

The sweeps run on an *excerpt*: a compact copy of one component, which may leave out poor edges. The
*slack* of a node is what its movers give away by also picking edges that only tie with the best.
Slack times duration bounds the gain.

`solve_components`, at the end of the file, is where the work begins.
"""

from typing import NamedTuple

import numpy as np

from agents.exact.components import Components, child_of, edges_of
from agents.exact.graph import Graph
from envs.engine import as_int64, rule
from envs.engine.kernels import borrowed
from envs.engine.prefetching import prefetch
from envs.support import Array

# An entry of `Work.status` is one of these.
WAITING = 0
SOLVED = 1
FAILED = 2

# These are the columns of `Work.bounds`.
ERROR = 0
GAIN = 1

# These are the places in `Work.shared`.
DONE = 0
STOP = 1

ROUNDING = 1e-15
"""A bound on what floating-point arithmetic adds to the residual of one step."""

_NEARLY_BEST = 1e-7
"""A solved component's error is below this, so an action that is worse by more cannot be best."""
_ROUGH = 1e-2
"""The first round sweeps until no lead changes by more than this."""
_ALL_EDGES = np.inf
_MARGINS = (_ALL_EDGES, _ROUGH, _NEARLY_BEST, _ALL_EDGES, _NEARLY_BEST, _ALL_EDGES, _NEARLY_BEST)
"""Each round on a component takes the edges that are within this margin of the best.

The first round finds rough leads, by which the second can leave out most edges. A round with the
margin `_NEARLY_BEST` changes no leads, but measures their error. If the first such round finds too
much, further rounds sweep all edges and measure again.
"""
_GUESSED_DURATION = 32.0  # This stands in for a component's duration until that is measured.
_DURATION_CHANGE = 0.5  # Durations are swept until none changes by more than this many steps.

# Sweeps are given up if their change has not halved in this many of them. With several columns the
# best replies may cycle for ever, so the patience is shorter. Small components are cheap to sweep,
# and get as many more sweeps as make up `_EXTRA_UPDATES` updates of a node.
_PATIENCE = 100
_PATIENCE_WITH_ALL_LEADS = 40
_EXTRA_UPDATES = 10_000

_LOOK_AHEAD = 4  # The leads that a node reads are prefetched this many nodes ahead.

# There are three kinds of sweep.
_ONE_LEAD = 0  # It updates a single column quickly, and ignores ties.
_ALL_LEADS = 1  # It updates any number of columns, and averages over ties.
_DURATIONS = 2  # It updates the durations, for players who stall.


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
    """What is known of a stage so far, and the space to work in."""

    status: Array
    """(components,): `WAITING`, `SOLVED` or `FAILED`."""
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
def _turns_of(graph: Graph, edge: int | np.uint64) -> int:
    """Return the turns of an edge, which are the low bits of its target."""
    mask = (1 << graph.turn_bits) - 1
    return as_int64(graph.target[edge]) & mask


@rule
def _lead(graph: Graph, leads: Array, edge: int | np.uint64, column: int, columns: int) -> float:
    """Return the lead after an edge, with the seats named as they are before it.

    Here and below, `columns` is `leads.shape[1]`. It is an argument so that it can be a constant.
    """
    row = graph.target[edge] >> np.uint32(graph.turn_bits)
    turns = _turns_of(graph, edge)
    if columns == 1:
        # A single column has turns only with two players. One turn swaps them, and so the sign.
        sign = 1 - 2 * turns
        return leads[row, 0] * sign
    return leads[row, column - turns]  # A negative index wraps round, as the seats do.


@rule
def _back_up_branch(
    graph: Graph, goals: Goals, leads: Array, work: Work, branch: int, columns: int
) -> tuple[float, float]:
    """Fill `work.worth`, and add a branch's share of the leads to `work.backed_up`.

    Returns:
        The worth of the best edge, and the branch's share of its node's slack.
    """
    begin = np.uint64(graph.first_edge[branch])
    width = np.uint64(graph.first_edge[branch + 1] - begin)
    best = -np.inf
    second_best = -np.inf
    best_edge = begin
    for k in range(width):
        worth = 0.0
        for column in range(columns):
            weight = goals.aims[graph.mover[branch], column]
            worth += weight * _lead(graph, leads, begin + k, column, columns)
        work.worth[k] = worth
        second_best = max(second_best, min(best, worth))
        best_edge = begin + k if worth > best else best_edge
        best = max(best, worth)

    probability = graph.probability[branch]
    least_tying = best - goals.tie
    if second_best < least_tying:
        for column in range(columns):
            work.backed_up[column] += probability * _lead(graph, leads, best_edge, column, columns)
        return best, 0.0

    # Several edges tie, and the mover picks each of them equally often.
    num_ties = 0
    total_shortfall = 0.0
    for k in range(width):
        if work.worth[k] >= least_tying:
            num_ties += 1
            total_shortfall += best - work.worth[k]
    for column in range(columns):
        total = 0.0
        for k in range(width):
            if work.worth[k] >= least_tying:
                total += _lead(graph, leads, begin + k, column, columns)
        work.backed_up[column] += probability * (total / num_ties)
    return best, probability * total_shortfall / num_ties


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
        _, branch_slack = _back_up_branch(graph, goals, leads, work, branch, columns)
        slack += branch_slack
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
    """Sweep the excerpt's `size` nodes once, and return the largest change.

    `values` (rows, 1) holds their leads. If `counts_steps` is true it holds their durations, which
    every mover maximises.

    It takes the best edge alone, since ties hardly move a single column. Most of the time is spent
    here, in loops of one or two rounds. As `for` loops they would be unrolled, and so be slower.
    """
    one = np.uint64(1)  # All indices are unsigned, since numba checks a signed one for being < 0.
    bits = np.uint32(excerpt.turn_bits)
    # A single column has turns only with two players. So `bits` is 0 or 1, and is its own mask.
    turn_mask = bits
    # The branches and edges lie in the order of the nodes, so these two only ever count up.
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
                turns = 0 if counts_steps else as_int64(target & turn_mask)
                sign = 1 - 2 * turns
                worth = aim * sign * values[target >> bits, 0]
                best = worth if worth > best else best
                edge += one
                if edge == end:
                    break
            # The aim is 1 or -1, so multiplying by it again turns the worth back into a lead.
            value += excerpt.probability[branch] * aim * best
            branch += one
        if counts_steps:
            value = value + 1
        else:
            value = value * (1 - goals.pull)
        change = max(change, abs(value - values[node, 0]))
        values[node, 0] = value
    return change


@rule
def _iterate(excerpt: Graph, goals: Goals, work: Work, size: int, kind: int, enough: float) -> bool:
    """Make sweeps of one `kind` over the excerpt, until the change is at most `enough`.

    Returns:
        False if the change halves too slowly, or another thread says stop.
    """
    base_patience = _PATIENCE_WITH_ALL_LEADS if kind == _ALL_LEADS else _PATIENCE
    patience = base_patience + _EXTRA_UPDATES // size
    change_at_last_halving = np.inf
    sweeps_since_halving = 0
    while sweeps_since_halving < patience and not work.shared[STOP]:
        if kind == _ONE_LEAD:
            change = _sweep_one_column(excerpt, goals, work.leads, size, counts_steps=False)
        elif kind == _DURATIONS:
            change = _sweep_one_column(excerpt, goals, work.durations, size, counts_steps=True)
        else:
            change = 0.0
            for node in range(size):
                node_change, _ = _update(excerpt, goals, work.leads, work, node, goals.pull)
                change = max(change, node_change)
        if change <= enough:
            return True
        sweeps_since_halving += 1
        if change < change_at_last_halving / 2:
            change_at_last_halving = change
            sweeps_since_halving = 0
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

    The copy is compact and in the order of a sweep, so that a sweep is several times as quick. Its
    leads go into `work.leads`, which gets a row for each node, and after those a row for each exit.
    Choosing the edges takes a Bellman backup of each node, so the residual is measured on the way.

    Returns:
        The largest residual and the largest slack in the whole component.
    """
    first_place = as_int64(components.first[component])
    size = components.first[component + 1] - first_place
    num_rows = size
    num_branches = 0
    num_edges = 0
    residual = 0.0
    most_slack = 0.0
    for row in range(size):
        # The leads are scattered over a large table, so those of a later node are asked for early.
        later_row = min(row + _LOOK_AHEAD, size - 1)
        begin, end = edges_of(graph, components.order[first_place + later_row])
        for edge in range(begin, end):
            row_to_fetch = graph.target[edge] >> graph.turn_bits
            prefetch(leads, row_to_fetch * columns)

        node = components.order[first_place + row]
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
                # All components that this one leads to come before it in the order. So the child's
                # row is negative exactly if the edge is an exit.
                child = child_of(graph, edge)
                is_in_stage = child < len(components.place)
                child_row = components.place[child] - first_place if is_in_stage else -1
                if child_row >= 0:
                    turns = _turns_of(graph, edge)
                    excerpt.target[num_edges] = (child_row << graph.turn_bits) | turns
                else:
                    # The exit's row gets leads that are already turned, so its edge has no turns.
                    excerpt.target[num_edges] = num_rows << graph.turn_bits
                    for column in range(columns):
                        work.leads[num_rows, column] = _lead(graph, leads, edge, column, columns)
                    num_rows += 1
                num_edges += 1
            excerpt.probability[num_branches] = graph.probability[branch]
            excerpt.mover[num_branches] = graph.mover[branch]
            num_branches += 1
            excerpt.first_edge[num_branches] = num_edges
        excerpt.first_branch[row + 1] = num_branches

        for column in range(columns):
            lead = leads[graph.start + node, column]
            backed_up = work.backed_up[column] * (1 - goals.pull)
            residual = max(residual, abs(backed_up - lead))
            work.leads[row, column] = lead
        most_slack = max(most_slack, slack)
    if margin == _NEARLY_BEST:  # The durations are swept next.
        work.durations[:num_rows] = 0
    return residual, most_slack


@rule
def _wanted_residual(goals: Goals, size: int, duration: float) -> float:
    """Return the residual at which a component of `size` nodes has the error that it should."""
    return max(goals.error_per_node * size / duration, ROUNDING)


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
    """Solve a component with cycles, in the rounds that `_MARGINS` describes.

    Returns:
        Its error and its gain, which are infinite if it failed.
    """
    nodes = components.order[components.first[component] : components.first[component + 1]]
    size = len(nodes)
    kind = _ONE_LEAD if leads.shape[1] == 1 else _ALL_LEADS
    duration = _GUESSED_DURATION
    error = np.inf
    gain = np.inf
    for round_number, margin in enumerate(_MARGINS):
        arguments = (graph, goals, leads, components, component, margin, excerpt, work)
        if leads.shape[1] == 1:  # With a constant, the compiler drops the loops over columns.
            residual, slack = _copy_component(*arguments, as_int64(1))
        else:
            residual, slack = _copy_component(*arguments, leads.shape[1])

        if margin == _NEARLY_BEST:  # This round measures the leads.
            if not _iterate(excerpt, goals, work, size, _DURATIONS, _DURATION_CHANGE):
                return np.inf, np.inf
            # No duration is more than half a step short of its backup, so twice it is a bound.
            duration = 2 * work.durations[:size].max()
            error = (residual + goals.pull + ROUNDING) * duration
            gain = slack * duration
            if residual <= _wanted_residual(goals, size, duration):
                break
            if residual <= 2 * slack:
                kind = _ALL_LEADS  # What is left comes from ties, which only this kind averages.
        else:  # This round improves the leads.
            if round_number == 0:
                enough = _ROUGH
            else:
                enough = _wanted_residual(goals, size, duration) / 2
            if _iterate(excerpt, goals, work, size, kind, enough):
                for row in range(size):
                    for column in range(leads.shape[1]):
                        leads[graph.start + nodes[row], column] = work.leads[row, column]
            elif margin == _ALL_EDGES:
                # Had edges been left out, a later round with all of them might still succeed.
                return np.inf, np.inf
    if error + gain > _NEARLY_BEST:
        return np.inf, np.inf
    return error, gain


@rule
def inspect_edges(
    graph: Graph, components: Components, component: int, bounds: Array
) -> tuple[float, float, bool]:
    """Return the largest error and gain after a component's exits, and whether it has a cycle.

    `bounds` is `Work.bounds`. If an exit leads to an unsolved node, the error is infinite and the
    other two results mean nothing.
    """
    first_place = components.first[component]
    error = 0.0
    gain = 0.0
    has_cycle = False
    for place in range(first_place, components.first[component + 1]):
        begin, end = edges_of(graph, components.order[place])
        for edge in range(begin, end):
            child = child_of(graph, edge)
            if child >= len(bounds):  # The edge leaves the stage, so its leads count as true.
                continue
            if components.place[child] >= first_place:  # The edge stays in the component.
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
    """Try each waiting component whose exits are solved. Record the outcome in `work`.

    Args:
        graph: the stage.
        goals: what the free seats seek.
        leads: (rows, columns) for the whole game. The rows of solved nodes are filled in.
        components: the stage's components.
        excerpt: arrays with room for a copy of any component.
        work: what is known of the stage so far.
        continues_after_failure: whether to try the other components once one has failed.
    """
    graph = borrowed(graph)
    goals = borrowed(goals)
    components = borrowed(components)
    excerpt = borrowed(excerpt)
    work = borrowed(work)
    (leads,) = borrowed((leads,))
    for component in range(len(work.status)):
        if work.status[component] != WAITING or work.shared[STOP]:
            continue
        exit_error, exit_gain, has_cycle = inspect_edges(graph, components, component, work.bounds)
        if exit_error == np.inf:  # The component has to wait for one that it leads to.
            continue
        nodes = components.order[components.first[component] : components.first[component + 1]]
        if has_cycle:
            own_error, own_gain = _solve_cycles(
                graph, goals, leads, components, component, excerpt, work
            )
        else:
            # The component is a single node, so one backup is exact and needs no pull.
            own_error = 0.0
            _, own_gain = _update(graph, goals, leads, work, nodes[0], pull=0.0)
        for node in nodes:
            work.bounds[node, ERROR] = exit_error + own_error
            work.bounds[node, GAIN] = exit_gain + own_gain
        if own_error < np.inf:
            work.status[component] = SOLVED
            work.shared[DONE] += len(nodes)
        else:
            work.status[component] = FAILED
            if not continues_after_failure:
                return

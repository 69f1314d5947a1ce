"""Value iteration (Gauss-Seidel) over the stages of a numbered game, for `induction.py`.

That module explains blocks, nodes and classes. The glossary in `__init__.py` defines stage, exit,
turns, worth, shortfall and regret.

A node has one value for each column. Column `c` belongs to the seat that comes `c` seats after the
player to move. So after an edge with some turns, that seat's column is `c - turns`. A negative
column counts from the end, which wraps round as the seats do.

A node also has a *bound* on what any one seat could gain from there, and on the error of its
values. The bound is the expected sum of all regrets to come, plus a little for each step, if all
players act to maximise that sum. It converges only if no player can keep a stage from ending.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agents.exact.solver import TIE
from agents.numbering import OVER
from envs.engine import rule
from envs.engine.kernels import borrowed
from envs.support import Array

BEST = -1
"""This stands in for a policy: take the actions that are best for column 0, all equally often."""
ALL_SETTLED = -1
"""`solve_stages` returns this if no stage failed to settle."""

# A chance node has settled once a sweep changes its values and its bound by no more than these.
_SETTLED = 1e-14
_BOUND_SETTLED = 1e-13
_BOUND_PER_STEP = 2e-13  # It exceeds what is left in the values and the bounds when both settle.
_MAX_SWEEPS = 60
# After this many sweeps, all remaining nodes count as loose. Few are left by then, and checking
# their children would cost more than it saves.
_PRUNING_SWEEPS = 2

_MIXING_ROUNDS = 80
_MIXING_REGRET = 1e-8  # Mixing ends once no decision has as much regret as this.
_STEP_GROWTH = 1.2  # A decision's step grows by this factor while its best reply stays the same.


class Transitions(NamedTuple):
    """For each class of block and each chance node, the nodes of the same block that can follow."""

    size: Array
    """(classes, chance nodes): how many nodes can follow. Only so many entries below are used."""
    node: Array
    """(classes, chance nodes, outcomes): those nodes."""
    probability: Array
    """(classes, chance nodes, outcomes): the probability of each."""


class Edges(NamedTuple):
    """The actions of every decision node of some blocks, in order."""

    first: Array
    """(decision nodes + 1,): where each node's actions begin."""
    block: Array
    """(actions,): the block that the action leads to, or `OVER`."""
    node: Array
    """(actions,): the node there. After the end it is the winner's column, or -1 for a draw."""
    turns: Array
    """(actions,): the number of seats from the mover to the next player."""
    weight: Array
    """(policies, actions): the probability with which each policy takes the action."""


class Blocks(NamedTuple):
    """The whole game's results so far, and the blocks that are being solved."""

    values: Array
    """(all blocks, chance nodes, columns): the values, which are NaN until they are solved."""
    bounds: Array
    """(all blocks, chance nodes): the bounds."""
    numbers: Array
    """(blocks,): the blocks that are being solved, stage by stage."""
    classes: Array
    """(blocks,): their rows of `Transitions`."""
    nodes_per_block: int
    """The number of chance nodes plus that of decision nodes."""


class Space(NamedTuple):
    """What a sweep works in.

    It has a row for each node of a stage, block by block. After those it has a row for each action
    of the stage, which is used if that action is an exit.
    """

    values: Array
    """(rows, columns): the values."""
    bounds: Array
    """(rows,): the bounds."""
    links: Array
    """(actions,): the row that each action of the stage leads to."""
    is_loose: Array
    """(nodes,): whether a node is *loose*: it may still change, because one of its children may."""
    todo: Array
    """(nodes + 1, 2): for each loose node, its block's index in the stage, and its number."""


@rule
def _link(blocks: Blocks, stage: Array, edges: Edges, begin: int, end: int, space: Space) -> None:
    """Point each edge at a node of this stage, or at a new row whose values are already known.

    `stage` holds the numbers of the stage's blocks, and its edges are those from `begin` to `end`.
    """
    _, chance_nodes, columns = blocks.values.shape
    node_rows = len(stage) * blocks.nodes_per_block
    for edge in range(begin, end):
        block = edges.block[edge]
        node = edges.node[edge]
        # The edge is an exit with a row of its own, unless its block turns out to be in the stage.
        row = node_rows + edge - begin
        for index in range(len(stage)):
            if stage[index] == block:
                row = index * blocks.nodes_per_block + node
        space.links[edge - begin] = row
        if row < node_rows:
            continue
        is_stored = block != OVER and node < chance_nodes
        space.bounds[row] = blocks.bounds[block, node] if is_stored else 0
        for column in range(columns):
            if block == OVER:
                winner = node
                if winner < 0:
                    space.values[row, column] = 1 / columns
                else:
                    space.values[row, column] = 1.0 * (column == winner)
            elif is_stored:
                space.values[row, column] = blocks.values[block, node, column]
            else:
                # An exit must not lead to a decision. The NaN fails the check against the rules.
                space.values[row, column] = np.nan


@rule
def _update_decision(
    edges: Edges, decision: int, begin: int, policies: Array, is_free: bool, space: Space, row: int
) -> None:
    """Update the values and the bound of a decision node.

    Args:
        edges: the actions of the blocks that are being solved.
        decision: the node's index in `edges.first`.
        begin: the stage's first edge, from which `space.links` counts.
        policies: as in `solve_stages`.
        is_free: as in `solve_stages`.
        space: what the sweep works in.
        row: the node's row there.
    """
    values, bounds, links, _, _ = space
    first_edge = edges.first[decision]
    end_edge = edges.first[decision + 1]
    # The mover has column 0 here, and so the column `-turns` after an edge.
    best = -1.0
    bound = 0.0
    for edge in range(first_edge, end_edge):
        child = links[edge - begin]
        best = max(best, values[child, -edges.turns[edge]])
        bound = max(bound, bounds[child])
    num_ties = 0
    if policies[0] == BEST:
        for edge in range(first_edge, end_edge):
            worth = values[links[edge - begin], -edges.turns[edge]]
            num_ties += worth >= best - TIE
    for column in range(len(policies)):
        total = 0.0
        for edge in range(first_edge, end_edge):
            child = links[edge - begin]
            turns = edges.turns[edge]
            if policies[column] != BEST:
                total += edges.weight[policies[column], edge] * values[child, column - turns]
            elif values[child, -turns] >= best - TIE:
                total += values[child, column - turns]
        values[row, column] = total / num_ties if policies[column] == BEST else total
    regret = best - values[row, 0] if is_free else 0.0
    bounds[row] = bound + regret + _BOUND_PER_STEP


@rule
def _update_chance(
    transitions: Transitions, block_class: int, node: int, first_row: int, space: Space
) -> bool:
    """Update a chance node of the block that begins at `first_row`. Tell whether it has settled."""
    row = first_row + node
    size = transitions.size[block_class, node]
    children = transitions.node[block_class, node]
    probabilities = transitions.probability[block_class, node]
    change = 0.0
    for column in range(space.values.shape[1]):
        total = 0.0
        for k in range(size):
            # The index is unsigned, since numba checks a signed one for being negative.
            total += probabilities[k] * space.values[np.uint64(first_row + children[k]), column]
        change = max(change, abs(total - space.values[row, column]))
        space.values[row, column] = total
    bound = _BOUND_PER_STEP
    for k in range(size):
        bound += probabilities[k] * space.bounds[np.uint64(first_row + children[k])]
    bound_change = abs(bound - space.bounds[row])
    space.bounds[row] = bound
    is_changing = change > _SETTLED or bound_change > _BOUND_SETTLED
    return not is_changing


@rule
def _solve_stage(
    blocks: Blocks,
    first_block: int,
    end_block: int,
    transitions: Transitions,
    edges: Edges,
    policies: Array,
    is_free: bool,
    space: Space,
) -> bool:
    """Solve the stage `blocks.numbers[first_block:end_block]`, and tell whether it has settled.

    In this function, a `block` is counted from the start of the stage.
    """
    _, chance_nodes, columns = blocks.values.shape
    nodes_per_block = blocks.nodes_per_block
    decision_nodes = nodes_per_block - chance_nodes
    stage = blocks.numbers[first_block:end_block]
    node_rows = len(stage) * nodes_per_block
    begin = edges.first[first_block * decision_nodes]
    end = edges.first[end_block * decision_nodes]
    _link(blocks, stage, edges, begin, end, space)

    # Every node begins as loose, and with the values of a draw.
    num_loose = 0
    for block in range(len(stage)):
        for rank in range(nodes_per_block):
            # A block's decisions are swept first, since its chance nodes lead to them.
            node = rank + chance_nodes if rank < decision_nodes else rank - decision_nodes
            row = block * nodes_per_block + node
            space.todo[num_loose, 0] = block
            space.todo[num_loose, 1] = node
            space.is_loose[row] = True
            space.bounds[row] = 0
            for column in range(columns):
                space.values[row, column] = 1 / columns
            num_loose += 1

    # Each sweep updates the loose nodes. One without a loose child is then final, and is dropped.
    has_settled = False
    for sweep in range(_MAX_SWEEPS):
        has_settled = True
        still_loose = 0
        for place in range(num_loose):
            block = space.todo[place, 0]
            node = space.todo[place, 1]
            first_row = block * nodes_per_block
            row = first_row + node
            is_loose = sweep >= _PRUNING_SWEEPS
            if node >= chance_nodes:
                decision = (first_block + block) * decision_nodes + node - chance_nodes
                _update_decision(edges, decision, begin, policies, is_free, space, row)
                if not is_loose:
                    for edge in range(edges.first[decision], edges.first[decision + 1]):
                        child = space.links[edge - begin]
                        is_loose |= child < node_rows and space.is_loose[child]
            else:
                block_class = blocks.classes[first_block + block]
                has_settled &= _update_chance(transitions, block_class, node, first_row, space)
                if not is_loose:
                    for k in range(transitions.size[block_class, node]):
                        child = first_row + transitions.node[block_class, node, k]
                        is_loose |= space.is_loose[child]
            space.is_loose[row] = is_loose
            # To avoid a jump, the node is always written, but the list grows only if it is loose.
            space.todo[still_loose, 0] = block
            space.todo[still_loose, 1] = node
            still_loose += is_loose
        num_loose = still_loose
        if has_settled:
            break

    # Only the chance nodes are stored.
    for block in range(len(stage)):
        for node in range(chance_nodes):
            row = block * nodes_per_block + node
            blocks.bounds[stage[block], node] = space.bounds[row]
            for column in range(columns):
                blocks.values[stage[block], node, column] = space.values[row, column]
    return has_settled


@rule
def solve_stages(
    blocks: Blocks,
    stage_offsets: Array,
    transitions: Transitions,
    edges: Edges,
    policies: Array,
    is_free: bool,
    space: Space,
) -> int:
    """Fill in the values and bounds of some stages, until one does not settle.

    Args:
        blocks: the blocks of those stages, and the results so far.
        stage_offsets: (stages + 1,), where each stage begins in `blocks.numbers`.
        transitions: where chance leads.
        edges: the actions of those blocks.
        policies: (columns,), the row of `edges.weight` that each column follows, or `BEST`.
        is_free: whether the mover of column 0 is meant to play its best, and so has a regret.
        space: what the sweeps work in.

    Returns:
        The index of the stage that did not settle, or `ALL_SETTLED`.
    """
    blocks = borrowed(blocks)
    transitions = borrowed(transitions)
    edges = borrowed(edges)
    space = borrowed(space)
    for index in range(len(stage_offsets) - 1):
        first_block = stage_offsets[index]
        end_block = stage_offsets[index + 1]
        has_settled = _solve_stage(
            blocks, first_block, end_block, transitions, edges, policies, is_free, space
        )
        if not has_settled:
            return index
    return ALL_SETTLED


def mixed_policy(worth_of: Callable[[Array], Array], first: Array) -> tuple[Array, Array]:
    """Run damped best-response dynamics, for a stage without a pure equilibrium.

    Each node moves towards its best reply, in steps that shrink whenever that reply changes and
    grow while it stays.

    Args:
        worth_of: a function from the actions' probabilities to each action's worth to its player.
        first: (nodes + 1,), where each node's actions begin.

    Returns:
        The probabilities (actions,) that had the least regret, and which nodes (nodes,) then differ
        from an even choice among their best actions.
    """
    num_actions = np.diff(first)
    node_of_action = np.repeat(np.arange(len(num_actions)), num_actions)

    def sum_by_node(by_action: Array) -> Array:
        return np.bincount(node_of_action, weights=by_action)

    def max_by_node(by_action: Array) -> Array:
        return np.maximum.reduceat(by_action, first[:-1])

    policy = 1 / num_actions[node_of_action]
    reply = policy
    best_policy = policy
    reply_to_best = reply
    least_regret = np.inf
    steps = np.ones(len(num_actions))  # No probability of a node moves by more than its step.
    for round_number in range(_MIXING_ROUNDS):
        worth = worth_of(policy)
        shortfall = max_by_node(worth)[node_of_action] - worth
        is_best = shortfall <= TIE
        last_reply = reply
        reply = is_best / sum_by_node(is_best)[node_of_action]
        regret = sum_by_node(policy * shortfall).max()
        if regret < least_regret:
            least_regret = regret
            best_policy = policy
            reply_to_best = reply
        if regret < _MIXING_REGRET:
            break

        # In the first round there is no earlier reply, so none counts as changed.
        reply_has_changed = (sum_by_node(reply != last_reply) > 0) & (round_number > 0)
        longer_steps = np.minimum(steps * _STEP_GROWTH, 1)
        steps = np.where(reply_has_changed, steps / 2, longer_steps)
        distance = max_by_node(np.abs(reply - policy))
        share_of_the_way = steps / np.maximum(distance, steps)
        policy = policy + (reply - policy) * share_of_the_way[node_of_action]
    differs_from_reply = np.abs(best_policy - reply_to_best) > TIE
    return best_policy, sum_by_node(differs_from_reply) > 0

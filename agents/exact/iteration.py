"""Value iteration (Gauss-Seidel) over the stages of a numbered game, for `induction.py`.

A node has one value for each column, and column `c` belongs to the seat `c` turns after the player
to move. A node also has a *bound* on what any one seat could gain from there, and on the error of
its values. The bound is the expected sum of all regrets to come, plus a little for each step, if
all players act to maximise that sum. It converges only if no player can keep a stage from ending.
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
"""In place of a policy: take the actions that are best for column 0, all equally often."""

_SETTLED = 1e-14
_BOUND_SETTLED = 1e-13
_BOUND_PER_STEP = 2e-13  # It exceeds what is left in the values and the bounds when both settle.
_MAX_SWEEPS = 60
_MIXING_ROUNDS = 80
_MIXING_REGRET = 1e-8


class Transitions(NamedTuple):
    """For each class of block and each chance node, the nodes of the same block that can follow."""

    size: Array
    """(classes, chance nodes)"""
    node: Array
    """(classes, chance nodes, outcomes)"""
    probability: Array
    """(classes, chance nodes, outcomes)"""


class Edges(NamedTuple):
    """The actions of every decision node of some blocks, in order."""

    first: Array
    """(decision nodes + 1,): where each node's actions begin."""
    block: Array
    """(actions,): where the action leads, or `OVER`."""
    node: Array
    """(actions,): the node there. After the end it is the winner's column, or -1 for a draw."""
    turns: Array
    """(actions,): the number of seats from the mover to the next player."""
    weight: Array
    """(policies, actions): the probability with which each policy takes the action."""


class Blocks(NamedTuple):
    """The whole game's results so far, and the blocks that are being solved."""

    values: Array
    """(all blocks, chance nodes, columns)"""
    bounds: Array
    """(all blocks, chance nodes)"""
    numbers: Array
    """(blocks,)"""
    classes: Array
    """(blocks,): their rows of `Transitions`."""
    nodes: int
    """The chance nodes and decision nodes of a block."""


class Space(NamedTuple):
    """What a sweep works in. It has a row for each node of a stage, and then one for each exit."""

    values: Array
    """(rows, columns)"""
    bounds: Array
    """(rows,)"""
    links: Array
    """(actions,): the row that each action of the stage leads to."""
    is_loose: Array
    """(nodes,): whether a node may still change, because one of its children may."""
    todo: Array
    """(nodes + 1, 2): the block and the node of each loose one."""


@rule
def _link(blocks: Blocks, stage: Array, edges: Edges, begin: int, end: int, space: Space) -> None:
    """Point each edge at a node of this stage, or at a new row whose values are already known."""
    _, chances, columns = blocks.values.shape
    inner_rows = len(stage) * blocks.nodes
    for edge in range(begin, end):
        block = edges.block[edge]
        node = edges.node[edge]
        row = inner_rows + edge - begin
        for index in range(len(stage)):
            if stage[index] == block:
                row = index * blocks.nodes + node
        space.links[edge - begin] = row
        if row < inner_rows:
            continue
        is_stored = block != OVER and node < chances
        space.bounds[row] = blocks.bounds[block, node] if is_stored else 0
        for column in range(columns):
            if block == OVER:
                space.values[row, column] = 1 / columns if node < 0 else 1.0 * (column == node)
            else:
                space.values[row, column] = (
                    blocks.values[block, node, column] if is_stored else np.nan
                )


@rule
def _update_decision(
    edges: Edges, decision: int, begin: int, policies: Array, is_free: bool, space: Space, row: int
) -> None:
    """Update a decision node. A negative column counts from the end, as the seats wrap round."""
    values, bounds, links, _, _ = space
    low = edges.first[decision]
    high = edges.first[decision + 1]
    best = -1.0
    bound = 0.0
    for edge in range(low, high):
        best = max(best, values[links[edge - begin], -edges.turns[edge]])
        bound = max(bound, bounds[links[edge - begin]])
    ties = 0
    if policies[0] == BEST:
        for edge in range(low, high):
            ties += values[links[edge - begin], -edges.turns[edge]] >= best - TIE
    for column in range(len(policies)):
        total = 0.0
        for edge in range(low, high):
            child = links[edge - begin]
            turns = edges.turns[edge]
            if policies[column] != BEST:
                total += edges.weight[policies[column], edge] * values[child, column - turns]
            elif values[child, -turns] >= best - TIE:
                total += values[child, column - turns]
        values[row, column] = total / ties if policies[column] == BEST else total
    regret = best - values[row, 0] if is_free else 0.0
    bounds[row] = bound + regret + _BOUND_PER_STEP


@rule
def _update_chance(
    transitions: Transitions, kind: int, node: int, first_row: int, space: Space
) -> bool:
    """Update a chance node of the block that begins at `first_row`. Tell whether it has settled."""
    row = first_row + node
    size = transitions.size[kind, node]
    targets = transitions.node[kind, node]
    chances = transitions.probability[kind, node]
    change = 0.0
    for column in range(space.values.shape[1]):
        total = 0.0
        for k in range(size):
            total += chances[k] * space.values[np.uint64(first_row + targets[k]), column]
        change = max(change, abs(total - space.values[row, column]))
        space.values[row, column] = total
    bound = _BOUND_PER_STEP
    for k in range(size):
        bound += chances[k] * space.bounds[np.uint64(first_row + targets[k])]
    bound_change = abs(bound - space.bounds[row])
    space.bounds[row] = bound
    return not (change > _SETTLED or bound_change > _BOUND_SETTLED)


@rule
def _solve_stage(
    blocks: Blocks,
    low: int,
    high: int,
    transitions: Transitions,
    edges: Edges,
    policies: Array,
    is_free: bool,
    space: Space,
) -> bool:
    """Solve the stage `blocks.numbers[low:high]`, and tell whether it has settled."""
    _, chances, columns = blocks.values.shape
    nodes = blocks.nodes
    choices = nodes - chances
    stage = blocks.numbers[low:high]
    begin = edges.first[low * choices]
    _link(blocks, stage, edges, begin, edges.first[high * choices], space)
    count = 0
    for block in range(len(stage)):
        for step in range(nodes):  # Decisions come first, since chance leads to them.
            node = step + chances if step < choices else step - choices
            row = block * nodes + node
            space.todo[count, 0] = block
            space.todo[count, 1] = node
            space.is_loose[row] = True
            space.bounds[row] = 0
            for column in range(columns):
                space.values[row, column] = 1 / columns
            count += 1

    has_settled = False
    for sweep in range(_MAX_SWEEPS):
        has_settled = True
        kept = 0
        for at in range(count):
            block = space.todo[at, 0]
            node = space.todo[at, 1]
            row = block * nodes + node
            # From the third sweep on, all remaining nodes count as loose. Few are left by then, and
            # checking their children would cost more than it saves.
            is_loose = sweep >= 2
            if node >= chances:
                decision = (low + block) * choices + node - chances
                _update_decision(edges, decision, begin, policies, is_free, space, row)
                if not is_loose:
                    for edge in range(edges.first[decision], edges.first[decision + 1]):
                        child = space.links[edge - begin]
                        is_loose |= child < len(stage) * nodes and space.is_loose[child]
            else:
                kind = blocks.classes[low + block]
                has_settled &= _update_chance(transitions, kind, node, block * nodes, space)
                if not is_loose:
                    for k in range(transitions.size[kind, node]):
                        is_loose |= space.is_loose[block * nodes + transitions.node[kind, node, k]]
            space.is_loose[row] = is_loose
            space.todo[kept, 0] = block
            space.todo[kept, 1] = node
            kept += is_loose
        count = kept
        if has_settled:
            break

    for block in range(len(stage)):
        for node in range(chances):
            row = block * nodes + node
            blocks.bounds[stage[block], node] = space.bounds[row]
            for column in range(columns):
                blocks.values[stage[block], node, column] = space.values[row, column]
    return has_settled


@rule
def solve_stages(
    blocks: Blocks,
    stages: Array,
    transitions: Transitions,
    edges: Edges,
    policies: Array,
    is_free: bool,
    space: Space,
) -> int:
    """Fill in the values and bounds of some stages, until one does not settle.

    Args:
        stages: (stages + 1,), where each begins in `blocks.numbers`.
        policies: (columns,), the row of `edges.weight` that each column follows, or `BEST`.
        is_free: whether the mover of column 0 is meant to play its best, and so has a regret.

    Returns:
        The index of the stage that did not settle, or -1.
    """
    blocks = borrowed(blocks)
    transitions = borrowed(transitions)
    edges = borrowed(edges)
    space = borrowed(space)
    for index in range(len(stages) - 1):
        low = stages[index]
        high = stages[index + 1]
        if not _solve_stage(blocks, low, high, transitions, edges, policies, is_free, space):
            return index
    return -1


def mix(worth_of: Callable[[Array], Array], first: Array) -> tuple[Array, Array]:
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
    node = np.repeat(np.arange(len(first) - 1), np.diff(first))
    policy = 1 / np.diff(first)[node]
    reply = policy
    best = (policy, reply)
    least_regret = np.inf
    steps = np.ones(len(first) - 1)
    for round_number in range(_MIXING_ROUNDS):
        worth = worth_of(policy)
        shortfall = np.maximum.reduceat(worth, first[:-1])[node] - worth
        last_reply = reply
        is_best = shortfall <= TIE
        reply = is_best / np.bincount(node, is_best)[node]
        regret = np.bincount(node, policy * shortfall).max()
        if regret < least_regret:
            least_regret = regret
            best = (policy, reply)
        if regret < _MIXING_REGRET:
            break
        has_turned = (np.bincount(node, reply != last_reply) > 0) & (round_number > 0)
        steps = np.where(has_turned, steps / 2, np.minimum(steps * 1.2, 1))
        distance = np.maximum.reduceat(np.abs(reply - policy), first[:-1])
        policy = policy + (reply - policy) * (steps / np.maximum(distance, steps))[node]
    policy, reply = best
    return policy, np.bincount(node, np.abs(policy - reply) > TIE) > 0

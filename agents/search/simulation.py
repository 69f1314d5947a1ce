"""The compiled steps of `tree_search`. Each is taken for all trees at once.

`plant` starts the trees. Each simulation is then a `descend` to the leaves, the evaluator's call,
and a `back_up` of its answers. `report` reads the results off the roots.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.search import selection
from agents.search.nodes import CHANCE, OVER, Forest
from agents.search.selection import Constants
from envs.engine import as_int64, bits, rule
from envs.engine.arrays import find_legal
from envs.engine.kernels import borrowed
from envs.support import Array, Record
from envs.support.reprs import summary

_MAX_FORCED = 100  # A line of forced actions is cut here, in case it never ends.
_LOWEST_LOGIT = -60.0  # A logit this far below the largest still has a prior that float32 can hold.


class Plan(NamedTuple):
    """How to search.

    Attributes:
        is_gumbel: Whether the method is Gumbel search. Otherwise it is PUCT.
        simulations: How many each tree gets.
        num_outcomes: The game's number of chance outcomes.
        constants: The method's constants.
    """

    is_gumbel: bool
    simulations: int
    num_outcomes: int
    constants: Constants


class Work(NamedTuple):
    """What the steps hand each other, for N roots.

    Attributes:
        leaves: (N,), the node at which each tree's simulation ended.
        waiting: (N,), whose first entries are the leaves that need the evaluator.
        root_noise: (N, A), for each edge of a root. In Gumbel search it is `g + logit`, and in PUCT
            it is `g`.
        halving_visits: For each number of actions that a root may consider, the visit count that
            an action must have for sequential halving to take it in this simulation.
        legal: Room for a set of actions.
        scratch: (A,), room for a float for each action of one node.
    """

    leaves: Array
    waiting: Array
    root_noise: Array
    halving_visits: Array
    legal: Array
    scratch: Array


class Found(NamedTuple):
    """What a search found at N roots.

    Attributes:
        action: (N,) int64, the action to play.
        policy: (N, A), the target for training a policy. It is zero where illegal, and each row
            sums to 1.
        visits: (N, A) int64. Each row sums to the number of simulations.
        action_values: (N, A), the mover's expected score after each action, or NaN if that was not
            visited.
        values: (N, players), each seat's expected score.
    """

    action: Array
    policy: Array
    visits: Array
    action_values: Array
    values: Array

    def __repr__(self) -> str:
        return summary(self)


# Growing a tree


@rule
def _edges_of(forest: Forest, node: Record) -> Array:
    return forest.edges[node["first"] : node["end"]]


@rule
def _add_edge(forest: Forest, node: Record, move: int, prior: float) -> None:
    edge = forest.edges[node["end"]]
    edge["move"] = move
    edge["prior"] = prior
    edge["visits"] = 0
    edge["q"] = 0.0
    node["end"] += 1


@rule
def _add_node(rules: Any, forest: Forest, index: int, legal: Array) -> None:
    """Make the node for the position at `index`, whose actions are `legal`."""
    s = forest.positions[index]
    node = forest.nodes[index]
    node["visits"] = 0
    node["most_child_visits"] = 0
    if rules.is_over(s):
        node["mover"] = OVER
    elif rules.is_chance(s):
        node["mover"] = CHANCE
    else:
        node["mover"] = s["player"]

    node["first"] = forest.edges_used[0]
    node["end"] = forest.edges_used[0]
    for word in range(len(legal)):
        rest = legal[word]
        while rest:
            _add_edge(forest, node, 64 * word + bits.lowest(rest), 0.0)
            rest &= rest - 1  # That clears the lowest bit.
    forest.edges_used[0] = node["end"]

    if node["mover"] == OVER:
        players = len(node["value"])
        for seat in range(players):
            if s["winner"] < 0:
                node["value"][seat] = 1 / players
            else:
                node["value"][seat] = 1.0 if seat == s["winner"] else 0.0


@rule
def _draw_edge(
    rules: Any, options: Record, forest: Forest, index: int, stream: Array, draws_on_path: int
) -> int:
    """Draw an outcome at a chance node, and return which of its edges that is. It may be new."""
    s = forest.positions[index]
    node = forest.nodes[index]
    tickets = rules.count_tickets(s, options)
    drawn = selection.draw_ticket(node, tickets, stream, draws_on_path)
    outcome = rules.ticket_outcome(s, options, drawn)

    k = 0
    while node["first"] + k < node["end"] and forest.edges[node["first"] + k]["move"] != outcome:
        k += 1
    if node["first"] + k == node["end"]:
        tickets_of_outcome = 0
        for ticket in range(tickets):
            tickets_of_outcome += rules.ticket_outcome(s, options, ticket) == outcome
        _add_edge(forest, node, outcome, tickets_of_outcome / tickets)
    return k


@rule
def _play_to_next_choice(rules: Any, s: Record, options: Record, move: int, legal: Array) -> None:
    """Make a move and the forced actions after it. Leave the next actions in `legal`."""
    for _ in range(_MAX_FORCED):
        if rules.is_chance(s):
            rules.resolve(s, options, move)
        else:
            rules.act(s, options, move)
        find_legal(rules, s, options, legal)
        if bits.count(legal) != 1:
            break
        move = bits.nth(legal, 0)


@rule
def plant(rules: Any, options: Array, forest: Forest, work: Work, positions: Array) -> None:
    """Start a tree at each position. The roots are the first leaves."""
    forest.edges_used[0] = 0
    for tree in range(len(positions)):
        work.leaves[tree] = tree
        work.waiting[tree] = tree
        forest.positions[tree] = positions[tree]
        find_legal(rules, positions[tree], options[0], work.legal)
        _add_node(rules, forest, tree, work.legal)


@rule
def add_noise(forest: Forest, work: Work, plan: Plan, noise: bool, dice: Array) -> None:
    """Draw each root's noise, once it has its priors. Without `noise`, that only breaks ties."""
    for tree in range(len(dice)):
        edges = _edges_of(forest, forest.nodes[tree])
        if plan.is_gumbel:
            selection.draw_gumbel_logits(edges, noise, dice[tree], work.root_noise[tree])
            continue
        if noise:
            selection.add_dirichlet(edges, plan.constants, dice[tree], work.scratch)
        selection.prepare_puct_root(edges, noise, dice[tree], work.root_noise[tree])


@rule
def descend(
    rules: Any, options: Array, forest: Forest, work: Work, plan: Plan, dice: Array, simulation: int
) -> int:
    """Walk each tree down to a finished game or to a new node.

    Returns:
        How many of those leaves wait for the evaluator.
    """
    forest = borrowed(forest)
    work = borrowed(work)
    game_options = options[0]
    nodes = forest.nodes
    constants = plan.constants
    halving_visits = work.halving_visits
    for actions in range(1, len(halving_visits)):
        halving_visits[actions] = selection.halving_visits(actions, simulation, plan.simulations)

    num_waiting = 0
    for tree in range(len(dice)):
        new_index = (1 + simulation) * len(dice) + tree
        index = tree
        draws_on_path = 0
        while index != new_index and nodes[index]["mover"] != OVER:
            node = nodes[index]
            edges = _edges_of(forest, node)
            if node["mover"] == CHANCE:
                # Most chance nodes stay leaves, so a node gets room for edges on its second visit.
                if node["visits"] == 1:
                    node["first"] = forest.edges_used[0]
                    node["end"] = forest.edges_used[0]
                    forest.edges_used[0] += plan.num_outcomes
                draws_on_path += 1
                k = _draw_edge(rules, game_options, forest, index, dice[tree], draws_on_path)
            elif not plan.is_gumbel:
                k = selection.puct(node, edges, constants)
            elif index == tree:
                visits = halving_visits[min(len(edges), len(halving_visits) - 1)]
                k = selection.gumbel_at_root(node, edges, work.root_noise[tree], visits, constants)
            else:
                k = selection.gumbel_below_root(node, edges, constants, work.scratch)

            edge_index = node["first"] + k
            edge = forest.edges[edge_index]
            if edge["visits"] == 0:
                edge["child"] = new_index
                nodes[new_index]["parent"] = index
                nodes[new_index]["edge"] = edge_index
                forest.positions[new_index] = forest.positions[index]
                s = forest.positions[new_index]
                _play_to_next_choice(rules, s, game_options, as_int64(edge["move"]), work.legal)
                _add_node(rules, forest, new_index, work.legal)
            index = as_int64(edge["child"])

        work.leaves[tree] = index
        if nodes[index]["mover"] != OVER:
            work.waiting[num_waiting] = index
            num_waiting += 1
    return num_waiting


# Backing up values


@rule
def _set_priors(edges: Array, logits: Array) -> None:
    """Take the softmax of `logits` over the legal actions."""
    highest = np.float32(-math.inf)
    for k in range(len(edges)):
        highest = max(highest, logits[edges[k]["move"]])
    total = np.float32(0)
    for k in range(len(edges)):
        logit = max(logits[edges[k]["move"]] - highest, np.float32(_LOWEST_LOGIT))
        edges[k]["prior"] = math.exp(logit)
        total += edges[k]["prior"]
    for k in range(len(edges)):
        edges[k]["prior"] /= total


@rule
def _replace_share(node: Record, child: Record, share: float) -> None:
    """In a node's value, replace a `share` of its evaluation by a child's value."""
    for seat in range(len(node["value"])):
        value = node["value"][seat] + share * (child["value"][seat] - node["evaluation"][seat])
        # Rounding must not take it out of the range of scores.
        node["value"][seat] = min(max(value, 0.0), 1.0)


@rule
def _update_value(node: Record, edges: Array, nodes: Array) -> None:
    """Work a node's value out again from its children, as expectimax would.

    Each tried outcome counts with its true probability. The tried actions count with the sum of
    their priors, and with the values of the one that is best for the mover. What is not yet tried
    counts with the node's evaluation. A mean over the visits would instead carry the luck of the
    draws, and the cost of every bad action that was explored.
    """
    for seat in range(len(node["value"])):
        node["value"][seat] = node["evaluation"][seat]
    if node["mover"] == CHANCE:
        for k in range(len(edges)):
            _replace_share(node, nodes[edges[k]["child"]], edges[k]["prior"])
        return

    tried_prior = 0.0
    best = 0
    best_merit = -1.0
    for k in range(len(edges)):
        # This is 1 or 0. Computing with it spares a branch that the processor could not predict.
        tried = min(edges[k]["visits"], 1)
        tried_prior += edges[k]["prior"] * tried
        merit = edges[k]["q"] + tried
        best = k if merit > best_merit else best
        best_merit = max(best_merit, merit)
    _replace_share(node, nodes[edges[best]["child"]], tried_prior)


@rule
def back_up(forest: Forest, work: Work, trees: int, logits: Array, values: Array) -> None:
    """Give the waiting leaves the evaluator's answers, and update each path up to its root."""
    forest = borrowed(forest)
    work = borrowed(work)
    logits, values = borrowed((logits, values))
    nodes = forest.nodes
    row = 0
    for tree in range(trees):
        index = work.leaves[tree]
        node = nodes[index]
        if node["mover"] != OVER:
            _set_priors(_edges_of(forest, node), logits[row])
            for seat in range(len(node["value"])):
                node["evaluation"][seat] = values[row, seat]
                node["value"][seat] = values[row, seat]
            row += 1
        node["visits"] += 1

        while index != tree:
            child = node
            index = as_int64(child["parent"])
            node = nodes[index]
            edge = forest.edges[child["edge"]]
            edge["visits"] = child["visits"]
            edge["q"] = child["value"][max(node["mover"], 0)]  # Nothing reads an outcome's q.
            node["visits"] += 1
            node["most_child_visits"] = max(node["most_child_visits"], child["visits"])
            if index != tree:  # Only the report needs a root's value.
                _update_value(node, _edges_of(forest, node), nodes)


@rule
def report(
    forest: Forest, work: Work, plan: Plan, noise: bool, found: Found, chosen_values: Array
) -> None:
    """Fill in `found` for the legal actions, and each seat's value after the chosen action."""
    weights = work.scratch
    for tree in range(len(found.action)):
        root = forest.nodes[tree]
        edges = _edges_of(forest, root)
        root_noise = work.root_noise[tree]
        if plan.is_gumbel:
            most_visits = root["most_child_visits"]
            chosen = selection.gumbel_at_root(root, edges, root_noise, most_visits, plan.constants)
            total = selection.improved_policy(root, edges, plan.constants, weights)
        else:
            chosen = selection.by_visits(edges, noise, root_noise)
            total = plan.simulations
        _update_value(root, edges, forest.nodes)

        found.action[tree] = edges[chosen]["move"]
        for k in range(len(edges)):
            action = edges[k]["move"]
            visits = edges[k]["visits"]
            found.visits[tree, action] = visits
            found.policy[tree, action] = (weights[k] if plan.is_gumbel else visits) / total
            found.action_values[tree, action] = edges[k]["q"] if visits else math.nan
        for seat in range(len(root["value"])):
            found.values[tree, seat] = root["value"][seat]
            chosen_values[tree, seat] = forest.nodes[edges[chosen]["child"]]["value"][seat]

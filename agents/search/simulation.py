"""The compiled steps of `tree_search`, each for all trees: plant, then descend and back up in turn, then report."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.search import selection
from agents.search.nodes import CHANCE, OVER, UNTRIED, Forest
from agents.search.selection import Constants
from envs.engine import bits, rule, wide
from envs.engine.arrays import find_legal
from envs.support import Array, Record

_MAX_FORCED = 100  # A line of forced actions is cut here, in case it never ends.
_LOWEST_LOGIT = -60.0  # Below the largest. Every legal action keeps a prior that float32 can hold.


class Plan(NamedTuple):
    gumbel: bool
    """Gumbel search, or else PUCT."""
    simulations: int
    outcomes: int
    """The game's number of chance outcomes."""
    constants: Constants


class Work(NamedTuple):
    """What the steps hand each other, for N roots."""

    leaves: Array
    """(N,): the node at which each tree's simulation ended."""
    waiting: Array
    """(N,) packed: the positions of those leaves that need the evaluator, with no gaps."""
    gumbel_logits: Array
    """(N, A), by a root's edges."""
    legal: Array
    scratch: Array
    """(A,): a float for each action of one node."""


@rule
def _root(tree: int, plan: Plan) -> int:
    return 1 + tree * (plan.simulations + 1)


@rule
def _edges(forest: Forest, node: Record) -> Array:
    return forest.edges[node["first"] : node["end"]]


@rule
def _add_edge(forest: Forest, node: Record, move: int, prior: float) -> None:
    edge = forest.edges[node["end"]]
    edge["move"], edge["child"], edge["prior"] = move, UNTRIED, prior
    node["end"] += 1


@rule
def _add_node(rules: Any, forest: Forest, index: int, parent: int, legal: Array) -> None:
    """Make the node for the position at `index`, whose actions are `legal`."""
    s, node = forest.positions[index], forest.nodes[index]
    node["parent"], node["visits"], node["most"] = parent, 0, 0
    node["mover"] = OVER if rules.is_over(s) else CHANCE if rules.is_chance(s) else s["player"]
    node["first"] = node["end"] = forest.edges_used[0]
    for rank in range(bits.count(legal)):
        _add_edge(forest, node, bits.nth(legal, rank), 0.0)
    forest.edges_used[0] = node["end"]
    if node["mover"] == OVER:
        players = len(node["value"])
        for seat in range(players):
            node["value"][seat] = 1 / players if s["winner"] < 0 else 1.0 * (seat == s["winner"])


@rule
def _draw(rules: Any, o: Record, forest: Forest, index: int, stream: Array, depth: int) -> int:
    """Draw an outcome at a chance node and return its edge, which is made if the outcome is new."""
    s, node = forest.positions[index], forest.nodes[index]
    tickets = rules.count_tickets(s, o)
    outcome = rules.ticket_outcome(s, o, selection.draw_ticket(node, tickets, stream, depth))
    k = 0
    while node["first"] + k < node["end"] and forest.edges[node["first"] + k]["move"] != outcome:
        k += 1
    if node["first"] + k == node["end"]:
        alike = 0
        for ticket in range(tickets):
            alike += rules.ticket_outcome(s, o, ticket) == outcome
        _add_edge(forest, node, outcome, alike / tickets)
    return k


@rule
def _play(rules: Any, s: Record, o: Record, move: int, legal: Array) -> None:
    """Make a move and the forced actions after it, which need no evaluation. Leave the next actions in `legal`."""
    for _ in range(_MAX_FORCED):
        if rules.is_chance(s):
            rules.resolve(s, o, move)
        else:
            rules.act(s, o, move)
        find_legal(rules, s, o, legal)
        if bits.count(legal) != 1:
            break
        move = bits.nth(legal, 0)


@rule
def plant(rules: Any, options: Array, forest: Forest, work: Work, plan: Plan, positions: Array) -> None:
    """Start a tree at each position. The roots are the first leaves."""
    forest.edges_used[0] = 0
    for tree in range(len(positions)):
        work.leaves[tree] = root = _root(tree, plan)
        forest.positions[root] = positions[tree]
        work.waiting[tree] = positions[tree]
        find_legal(rules, positions[tree], options[0], work.legal)
        _add_node(rules, forest, root, UNTRIED, work.legal)


@rule
def add_noise(forest: Forest, work: Work, plan: Plan, noise: bool, dice: Array) -> None:
    for tree in range(len(dice)):
        edges = _edges(forest, forest.nodes[_root(tree, plan)])
        if plan.gumbel:
            selection.draw_gumbels(edges, noise, dice[tree], work.gumbel_logits[tree])
        elif noise:
            selection.add_dirichlet(edges, plan.constants, dice[tree], work.scratch)


@rule
def descend(rules: Any, options: Array, forest: Forest, work: Work, plan: Plan, dice: Array, simulation: int) -> int:
    """Walk each tree down to a finished game or a new node. Return how many leaves wait for the evaluator."""
    o, nodes, constants, waiting = options[0], forest.nodes, plan.constants, 0
    for tree in range(len(dice)):
        index = root = _root(tree, plan)
        new, draws = root + 1 + simulation, 0
        while index != new and nodes[index]["mover"] != OVER:
            node = nodes[index]
            edges = _edges(forest, node)
            if node["mover"] == CHANCE:
                if node["visits"] == 1:  # Most chance nodes are never passed through, and need no room for edges.
                    node["first"] = node["end"] = forest.edges_used[0]
                    forest.edges_used[0] += plan.outcomes
                draws += 1
                k = _draw(rules, o, forest, index, dice[tree], draws)
            elif not plan.gumbel:
                k = selection.puct(node, edges, nodes, constants)
            elif index == root:
                visits = selection.halving_visits(len(edges), simulation, plan.simulations, constants)
                k = selection.gumbel_at_root(node, edges, nodes, work.gumbel_logits[tree], visits, constants)
            else:
                k = selection.gumbel_below_root(node, edges, nodes, constants, work.scratch)
            edge = forest.edges[node["first"] + k]
            if edge["child"] == UNTRIED:
                edge["child"] = new
                forest.positions[new] = forest.positions[index]
                _play(rules, forest.positions[new], o, wide(edge["move"]), work.legal)
                _add_node(rules, forest, new, index, work.legal)
            index = wide(edge["child"])
        work.leaves[tree] = index
        if nodes[index]["mover"] != OVER:
            work.waiting[waiting] = forest.positions[index]
            waiting += 1
    return waiting


@rule
def _set_priors(edges: Array, logits: Array) -> None:
    """Take the softmax of `logits` over the legal actions."""
    top, total = np.float32(-math.inf), np.float32(0)
    for k in range(len(edges)):
        top = max(top, logits[edges[k]["move"]])
    for k in range(len(edges)):
        edges[k]["prior"] = math.exp(max(logits[edges[k]["move"]] - top, np.float32(_LOWEST_LOGIT)))
        total += edges[k]["prior"]
    for k in range(len(edges)):
        edges[k]["prior"] /= total


@rule
def _update_value(node: Record, edges: Array, nodes: Array) -> None:
    """Work a node's value out again from its children, as expectimax (max-n) would.

    Each tried outcome counts with its true probability. The tried actions count with the sum of their priors, and with
    the values of the one that is best for the mover. What is not yet tried counts with the node's evaluation. A mean
    over visits would instead carry the luck of the draws, and the cost of every bad action that was explored.
    """
    value, evaluation, mover = node["value"], node["evaluation"], node["mover"]
    for seat in range(len(value)):
        value[seat] = evaluation[seat]
    tried, best, top = 0.0, UNTRIED, -1.0
    for k in range(len(edges)):
        child = edges[k]["child"]
        prior = edges[k]["prior"] * (child != UNTRIED)
        if mover == CHANCE:
            for seat in range(len(value)):
                value[seat] += prior * (nodes[child]["value"][seat] - evaluation[seat])
        else:
            q = nodes[child]["value"][mover] if child != UNTRIED else -1.0
            best, top = (wide(child), q) if q > top else (best, top)
            tried += prior
    for seat in range(len(value)):
        value[seat] = min(max(value[seat] + tried * (nodes[best]["value"][seat] - evaluation[seat]), 0.0), 1.0)


@rule
def back_up(forest: Forest, work: Work, trees: int, logits: Array, values: Array) -> None:
    """Give the waiting leaves the evaluator's answers, and update each path from its leaf to its root."""
    nodes, row = forest.nodes, 0
    for tree in range(trees):
        node = nodes[work.leaves[tree]]
        if node["mover"] != OVER:
            _set_priors(_edges(forest, node), logits[row])
            for seat in range(len(node["value"])):
                node["value"][seat] = node["evaluation"][seat] = values[row, seat]
            row += 1
        node["visits"] += 1
        while node["parent"] != UNTRIED:
            visits, node = node["visits"], nodes[node["parent"]]
            node["visits"], node["most"] = node["visits"] + 1, max(node["most"], visits)
            _update_value(node, _edges(forest, node), nodes)


@rule
def report(forest: Forest, work: Work, plan: Plan, found: Any, chosen_values: Array) -> None:
    """Fill in the legal actions' entries of `found`, a `Found`, and the values after each chosen action."""
    nodes = forest.nodes
    for tree in range(len(found.action)):
        root = nodes[_root(tree, plan)]
        edges = _edges(forest, root)
        if plan.gumbel:
            most = root["most"]
            chosen = selection.gumbel_at_root(root, edges, nodes, work.gumbel_logits[tree], most, plan.constants)
            selection.improve_policy(root, edges, nodes, plan.constants, work.scratch)
        else:
            chosen = selection.most_visited(root, edges, nodes)
        found.action[tree] = edges[chosen]["move"]
        for k in range(len(edges)):
            action, child = edges[k]["move"], nodes[edges[k]["child"]]
            found.visits[tree, action] = child["visits"]
            found.policy[tree, action] = work.scratch[k] if plan.gumbel else child["visits"] / plan.simulations
            if child["visits"]:
                found.action_values[tree, action] = child["value"][root["mover"]]
        for seat in range(len(root["value"])):
            found.values[tree, seat] = root["value"][seat]
            chosen_values[tree, seat] = nodes[edges[chosen]["child"]]["value"][seat]

"""Monte Carlo tree search by UCT (Kocsis and Szepesvári, 2006), with random rollouts.

The tree has chance nodes, and each node keeps the score of the player whose move led to it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.agent import decisions
from envs import Game
from envs.engine import bits, rule, streams
from envs.engine.arrays import draw_outcome, find_legal
from envs.support import Array, Record, checks, metering

MAX_SIMULATIONS = 10**7
_SIMULATIONS_PER_CALL = 100_000  # Ctrl-C takes effect only between calls of compiled code.
_NONE = -1
_ROOT = 0

# A node's children are a linked list: `child` is the first, and `sibling` the next. So a tree takes
# one node for each simulation, whatever the number of moves. `score` is the mover's, summed over
# the visits.
_NODE = np.dtype(
    [
        ("parent", np.int32),
        ("child", np.int32),
        ("sibling", np.int32),
        ("move", np.int32),
        ("mover", np.int32),
        ("visits", np.int32),
        ("score", np.float64),
    ]
)


class _Constants(NamedTuple):
    """What stays the same throughout a search. A rollout ends after `max_steps` actions."""

    players: int
    exploration: float
    max_steps: int


@rule
def _add_node(tree: Array, node: int, parent: int, move: int, mover: int) -> None:
    new = tree[node]
    new["parent"] = parent
    new["child"] = _NONE
    new["sibling"] = _NONE
    new["move"] = move
    new["mover"] = mover
    new["visits"] = 0
    new["score"] = 0.0
    if parent != _NONE:
        new["sibling"] = tree[parent]["child"]
        tree[parent]["child"] = node


@rule
def _find_child(tree: Array, node: int, move: int) -> int:
    child = tree[node]["child"]
    while child != _NONE and tree[child]["move"] != move:
        child = tree[child]["sibling"]
    return child


@rule
def _select(tree: Array, node: int, legal: Array, exploration: float, stream: Array) -> int:
    """Return a random untried action, or else the one with the highest upper confidence bound.

    The tried actions are taken out of `legal`.
    """
    best = _NONE
    best_bound = -1.0
    spread = exploration * math.sqrt(math.log(max(tree[node]["visits"], 1)))
    child = tree[node]["child"]
    while child != _NONE:
        move = tree[child]["move"]
        visits = tree[child]["visits"]
        legal[move >> 6] ^= np.int64(1) << (move & 63)  # Clear the move's bit.
        bound = tree[child]["score"] / visits + spread / math.sqrt(visits)
        if bound > best_bound:
            best = move
            best_bound = bound
        child = tree[child]["sibling"]
    untried = bits.count(legal)
    return bits.nth(legal, streams.below(stream, untried)) if untried else best


@rule
def _simulate(
    rules: Any,
    s: Record,
    options: Record,
    constants: _Constants,
    tree: Array,
    new_node: int,
    legal: Array,
    stream: Array,
) -> int:
    """Play `s` to its end: down the tree, into `new_node`, and then at random.

    Returns:
        The last node on the way.
    """
    node = _ROOT
    is_in_tree = True
    actions = 0
    while not rules.is_over(s) and actions < constants.max_steps:
        mover = s["player"]
        if rules.is_chance(s):
            move = draw_outcome(rules, s, options, stream)
            rules.resolve(s, options, move)
        else:
            find_legal(rules, s, options, legal)
            if is_in_tree:
                move = _select(tree, node, legal, constants.exploration, stream)
            else:
                move = bits.nth(legal, streams.below(stream, bits.count(legal)))
            rules.act(s, options, move)
            actions += 1
        if is_in_tree:
            child = _find_child(tree, node, move)
            if child == _NONE:
                _add_node(tree, new_node, node, move, mover)
                child = new_node
                is_in_tree = False
            node = child
    return node


@rule
def _back_up(tree: Array, node: int, winner: int, players: int) -> None:
    """Count a game's result in `node` and in all nodes above it."""
    while node != _NONE:
        tree[node]["visits"] += 1
        if winner < 0:
            tree[node]["score"] += 1 / players
        else:
            tree[node]["score"] += 1.0 if winner == tree[node]["mover"] else 0.0
        node = tree[node]["parent"]


@rule
def _most_visited(tree: Array) -> int:
    """Return the root's action with the most visits. A tie goes to the best score."""
    best = _NONE
    best_merit = -1.0
    child = tree[_ROOT]["child"]
    while child != _NONE:
        visits = tree[child]["visits"]
        merit = visits + tree[child]["score"] / (visits + 1)  # The second term is below 1.
        if merit > best_merit:
            best = tree[child]["move"]
            best_merit = merit
        child = tree[child]["sibling"]
    return best


@rule
def _search(
    rules: Any,
    options: Array,
    positions: Array,
    constants: _Constants,
    tree: Array,
    scratch: Array,
    legal: Array,
    stream: Array,
    actions: Array,
) -> None:
    """Write an action for each position. `tree` has room for the root and each simulation."""
    for i in range(len(positions)):
        find_legal(rules, positions[i], options[0], legal)
        if bits.count(legal) == 1:
            actions[i] = bits.nth(legal, 0)
            continue
        _add_node(tree, _ROOT, _NONE, _NONE, _NONE)
        for new_node in range(1, len(tree)):
            scratch[0] = positions[i]
            s = scratch[0]
            last_node = _simulate(rules, s, options[0], constants, tree, new_node, legal, stream)
            _back_up(tree, last_node, s["winner"], constants.players)
        actions[i] = _most_visited(tree)


class MCTS:
    """Plays by UCT. It draws its own random numbers, so it has no `probabilities`.

    Args:
        game: The game that it plays.
        seed: For the rollouts.
        simulations: How many rollouts it plays for each decision.
        exploration: The weight of the bonus for actions with few visits.
    """

    def __init__(
        self, game: Game, seed: int | None = 0, simulations: int = 1000, exploration: float = 0.7
    ) -> None:
        self.game = game
        self.simulations = checks.whole_number(simulations, "simulations", 1, MAX_SIMULATIONS)
        self.exploration = checks.real_number(exploration, "exploration", 0, 100)
        self._stream = streams.make_streams(streams.check_seed(seed), 1, streams.Purpose.AGENT)[0]

    def act(self, positions: Array) -> Array:
        """Return a legal action (N,) for each packed position (N,) that awaits a decision."""
        game = self.game
        positions = decisions(game, positions)
        metering.note_look_ahead()
        constants = _Constants(game.num_players, self.exploration, game.max_steps)
        tree = np.empty(1 + self.simulations, _NODE)
        scratch = np.empty(1, game.dtype)
        legal = np.empty(game.arrays.words, np.int64)
        actions = np.empty(len(positions), np.int64)

        search = game.bind(_search, "rules")
        positions_per_call = max(1, _SIMULATIONS_PER_CALL // self.simulations)
        for start in range(0, len(positions), positions_per_call):
            rows = slice(start, start + positions_per_call)
            search(positions[rows], constants, tree, scratch, legal, self._stream, actions[rows])
        return actions

"""Expands the positions that the solver holds, by following the rules to the next held positions.

A held position is a *node*. It has one or more *branches*, each with a probability, and a branch
has one or more *edges*, of which a player picks one. At chance, each outcome is a branch, whose
edges are the actions of the decision that follows. That decision then needs no node of its own.
At a decision that is held, the only branch has an edge for each action.
"""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from agents.exact.index import PositionIndex, Probes, are_equal, as_keys, find, make_probes, slot_of
from envs import Game
from envs.engine import bits, bytewise, rule, wide
from envs.engine.kernels import borrowed
from envs.support import Array, Record, UsageError

DRAWN = -2
"""In place of a node: the game has ended in a draw. A win of seat `k` is `DRAWN - 1 - k`."""

_EDGES_AT_A_TIME = 2**14
_TICKETS_AT_A_TIME = 2**18
_BATCHES_AT_A_TIME = 64
_MOST_BRANCHES = 64
"""If chance has more branches than this, the decisions after it get nodes of their own.

Otherwise their edges would be repeated in every chance node that leads to them.
"""

# The entries of a walk's tally: the next node to expand, the nodes in the index, and sums so far.
_NEXT = 0
_NODES = 1
_BRANCHES = 2
_EDGES = 3
_OUTCOMES = 4
_TICKETS = 5


class Size(NamedTuple):
    """How large a game is, or the part of it that has been walked."""

    nodes: int
    expanded: int
    """The number of nodes whose moves have been followed. The fields below count those moves."""
    branches: int
    edges: int
    outcomes: int
    """Outcomes that lead to the same position share a branch, so they may outnumber branches."""
    tickets: int

    @property
    def effort(self) -> int:
        """The time that following the rules takes, in units of the time for one edge."""
        return max(self.edges, self.outcomes, self.tickets // 8)


class Reductions(NamedTuple):
    """The ways in which the solver holds fewer positions than play reaches."""

    canonical: bool = False
    """Positions with one canonical form share a node."""
    rotation: bool = False
    """A node's seats are renamed so that seat 0 is the player."""
    skips_decisions: bool = False
    """A decision that follows chance is worked out from the nodes after it."""


class Moves(NamedTuple):
    """The branches and edges of consecutive nodes, as compressed sparse rows."""

    first_branch: Array
    """(nodes + 1,): where each node's branches begin."""
    first_edge: Array
    """(branches + 1,): where each branch's edges begin."""
    probability: Array
    """(branches,): the probability of each branch, given its node."""
    decision: Array
    """(branches,): the position in which the edge is picked."""
    child: Array
    """(edges,): the node that the edge leads to, or the result, as `DRAWN` describes."""
    turns: Array
    """(edges,): how often the position was rotated to become that node."""


class _Space(NamedTuple):
    """The kernel's scratch arrays. The keys are views of `children` and of `Moves.decision`."""

    children: Array
    child_keys: Array
    decision_keys: Array
    legal: Array
    tickets: Array  # The number of tickets of each outcome.
    outcomes: Array  # The outcomes that have at least one ticket.
    recent: Array  # A small hash table of branches, by their decisions.
    tally: Array


@rule
def _represent(
    canonical: ModuleType, rotation: ModuleType, s: Record, options: Record, rotates: bool
) -> int:
    """Rewrite `s` as its node's position, and return how often it was rotated."""
    turns = wide(s["player"]) if rotates else 0
    for _ in range(turns):
        rotation.rotate(s, options)
    canonical.canonical(s, options)
    return turns


@rule
def _represent_all(
    canonical: ModuleType,
    rotation: ModuleType,
    options: Array,
    positions: Array,
    rotates: bool,
    turns: Array,
) -> None:
    for row in range(len(positions)):
        turns[row] = _represent(canonical, rotation, positions[row], options[0], rotates)


@rule
def _add_outcomes(
    rules: ModuleType,
    canonical: ModuleType,
    s: Record,
    options: Record,
    moves: Moves,
    space: _Space,
    first: int,
) -> int:
    """Add a branch for each position that chance leads to, from `first` on. Return the end."""
    tickets = wide(rules.count_tickets(s, options))
    outcomes = 0
    for ticket in range(tickets):
        outcome = np.uint64(rules.ticket_outcome(s, options, ticket))
        space.outcomes[outcomes] = outcome
        outcomes += space.tickets[outcome] == 0
        space.tickets[outcome] += 1
    space.tally[_TICKETS] += tickets
    space.tally[_OUTCOMES] += outcomes
    end = first
    for k in range(outcomes):
        outcome = space.outcomes[k]
        moves.decision[end] = s
        rules.resolve(moves.decision[end], options, wide(outcome))
        if not rules.is_over(moves.decision[end]):
            canonical.canonical(moves.decision[end], options)
        slot = slot_of(space.decision_keys[end], len(space.recent))
        branch = wide(space.recent[slot])
        is_repeated = first <= branch < end and are_equal(
            space.decision_keys[branch], space.decision_keys[end]
        )
        if not is_repeated:
            branch = end
            space.recent[slot] = branch
            moves.probability[branch] = 0
            end += 1
        moves.probability[branch] += space.tickets[outcome]
        space.tickets[outcome] = 0
    for branch in range(first, end):
        moves.probability[branch] /= tickets
    return end


@rule
def _add_actions(rules: ModuleType, s: Record, options: Record, space: _Space, edge: int) -> int:
    """Add the position after each legal action, from `edge` on. Return the end."""
    bits.clear(space.legal)
    rules.legal_actions(s, options, space.legal)
    for _ in range(bits.count(space.legal)):
        space.children[edge] = s
        rules.act(space.children[edge], options, bits.pop(space.legal))
        edge += 1
    return edge


@rule
def _add_nodes(
    rules: ModuleType,
    canonical: ModuleType,
    options: Record,
    skips_decisions: bool,
    nodes: Array,
    moves: Moves,
    space: _Space,
) -> int:
    """Fill `moves` and `space.children` for a batch from the front of `nodes`.

    Returns:
        The number of nodes in the batch, or 0 if `moves.decision[0]` is a position without a move.
    """
    most_tickets = space.tally[_TICKETS] + _TICKETS_AT_A_TIME
    node = 0
    branches = 0
    edges = 0
    while node < len(nodes) and edges < _EDGES_AT_A_TIME and space.tally[_TICKETS] < most_tickets:
        s = nodes[node]
        end = branches + 1
        decides = True
        if rules.is_chance(s):
            end = _add_outcomes(rules, canonical, s, options, moves, space, branches)
            decides = skips_decisions and end - branches <= _MOST_BRANCHES
        else:
            moves.decision[branches] = s
            moves.probability[branches] = 1
        if end == branches:
            moves.decision[0] = s
            return 0
        for branch in range(branches, end):
            decision = moves.decision[branch]
            if decides and not (rules.is_chance(decision) or rules.is_over(decision)):
                edges = _add_actions(rules, decision, options, space, edges)
            else:
                space.children[edges] = decision
                edges += 1
            if edges == moves.first_edge[branch]:
                moves.decision[0] = decision
                return 0
            moves.first_edge[branch + 1] = edges
        branches = end
        node += 1
        moves.first_branch[node] = branches
    return node


@rule
def _explore(
    rules: ModuleType,
    canonical: ModuleType,
    rotation: ModuleType,
    options: Array,
    reductions: Reductions,
    positions: Array,
    keys: Array,
    slots: Array,
    moves: Moves,
    space: _Space,
    probes: Probes,
    stop: int,
    adds: bool,
) -> bool:
    """Expand one batch of the nodes before `stop`. With `adds`, index new nodes and do several.

    A game with a turn counter has only a few new positions at a time, so the loop over batches
    has to be compiled too.

    Returns:
        False if a position has no move. It is then `moves.decision[0]`.
    """
    positions, keys, slots = borrowed((positions, keys, slots))
    moves = borrowed(moves)
    space = borrowed(space)
    probes = borrowed(probes)
    tally = space.tally
    most_edges = tally[_EDGES] + _BATCHES_AT_A_TIME * _EDGES_AT_A_TIME
    most_tickets = tally[_TICKETS] + _BATCHES_AT_A_TIME * _TICKETS_AT_A_TIME
    while True:
        nodes = positions[tally[_NEXT] : min(stop, tally[_NODES])]
        skips = reductions.skips_decisions
        expanded = _add_nodes(rules, canonical, options[0], skips, nodes, moves, space)
        if not expanded:
            return False
        branches = moves.first_branch[expanded]
        edges = moves.first_edge[branches]
        pending = 0
        for edge in range(edges):
            child = space.children[edge]
            if rules.is_over(child):
                moves.child[edge] = DRAWN - 1 - max(wide(child["winner"]), -1)
                moves.turns[edge] = 0
            else:
                moves.turns[edge] = _represent(
                    canonical, rotation, child, options[0], reductions.rotation
                )
                probes.row[pending] = edge
                pending += 1
        tally[_NODES] = find(
            keys, slots, tally[_NODES], space.child_keys, probes, pending, moves.child, adds
        )
        tally[_NEXT] += expanded
        tally[_BRANCHES] += branches
        tally[_EDGES] += edges
        has_room = tally[_NODES] + len(space.children) <= len(positions)
        has_time = tally[_EDGES] < most_edges and tally[_TICKETS] < most_tickets
        if not (adds and has_room and has_time and tally[_NEXT] < tally[_NODES]):
            return True


class Explorer:
    """A game's compiled rules, under some reductions."""

    def __init__(self, game: Game, reductions: Reductions) -> None:
        self.game = game
        self.reductions = reductions
        canonical = "canonical" if reductions.canonical else None
        # The kernels are told whether to rotate, so that one compilation serves all lineups.
        rotation = "rotation" if "rotation" in game.parts else None
        self._explore = game.bind(_explore, "rules", canonical, rotation)
        self._represent = game.bind(_represent_all, canonical, rotation)

    def represent(self, positions: Array) -> tuple[Array, Array]:
        """Return the positions (N,) as nodes hold them, and how often (N,) each was rotated."""
        turns = np.zeros(len(positions), np.int64)
        positions = bytewise.copy(positions)
        if self.reductions.canonical or self.reductions.rotation:
            self._represent(positions, self.reductions.rotation, turns)
        return positions, turns

    def walk(self, index: PositionIndex, start: int = 0) -> "Walk":
        """Return a walk over the nodes of `index`, from the node `start` on."""
        return Walk(self.game, self._explore, self.reductions, index, start)


class Walk:
    """Expands the nodes of an index in the order of their numbers."""

    def __init__(
        self,
        game: Game,
        explore: Callable[..., bool],
        reductions: Reductions,
        index: PositionIndex,
        start: int,
    ) -> None:
        self._game = game
        self._explore = explore
        self._reductions = reductions
        self._index = index
        self._tally = np.array([start, index.count, 0, 0, 0, 0])
        widest_node = min(game.num_outcomes, _MOST_BRANCHES) * game.num_actions
        size = _EDGES_AT_A_TIME + max(widest_node, game.num_actions, game.num_outcomes) + 1
        children = np.empty(size, game.dtype)
        self._moves = Moves(
            first_branch=np.zeros(size, np.uint32),
            first_edge=np.zeros(size, np.uint32),
            probability=np.empty(size),
            decision=np.empty(size, game.dtype),
            child=np.empty(size, np.int64),
            turns=np.empty(size, np.int16),
        )
        self._space = _Space(
            children=children,
            child_keys=as_keys(children),
            decision_keys=as_keys(self._moves.decision),
            legal=np.zeros(game.arrays.words, np.int64),
            tickets=np.zeros(game.num_outcomes, np.uint32),
            outcomes=np.zeros(game.num_outcomes + 1, np.uint32),
            recent=np.zeros(4096, np.uint32),
            tally=self._tally,
        )
        self._probes = make_probes(size)

    @property
    def node(self) -> int:
        """The next node to expand."""
        return int(self._tally[_NEXT])

    @property
    def size(self) -> Size:
        """What has been found so far."""
        expanded, nodes, *sums = self._tally.tolist()
        return Size(nodes, expanded, *sums)

    def _run(self, stop: int, adds: bool) -> None:
        index = self._index
        has_moves = self._explore(
            self._reductions,
            index.positions,
            as_keys(index.positions),
            index.slots,
            self._moves,
            self._space,
            self._probes,
            stop,
            adds,
        )
        if not has_moves:
            position = self._game.write_dict(self._moves.decision[0])
            raise UsageError(f"{self._game.name} has no move in {position}")

    def discover(self) -> None:
        """Expand a few batches of nodes, and give each new position a number in the index."""
        self._index.reserve(self._index.count + 2 * len(self._space.children))
        self._run(len(self._index.positions), adds=True)
        self._index.count = int(self._tally[_NODES])

    def next_moves(self, stop: int) -> Moves:
        """Expand a batch of the nodes before `stop`. The next call overwrites what this returns."""
        first = self.node
        self._run(stop, adds=False)
        first_branch = self._moves.first_branch[: self.node - first + 1]
        branches = int(first_branch[-1])
        edges = int(self._moves.first_edge[branches])
        return Moves(
            first_branch=first_branch,
            first_edge=self._moves.first_edge[: branches + 1],
            probability=self._moves.probability[:branches],
            decision=self._moves.decision[:branches],
            child=self._moves.child[:edges],
            turns=self._moves.turns[:edges],
        )

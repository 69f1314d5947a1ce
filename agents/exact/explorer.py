"""Follows the rules from the general solver's nodes, to find their branches and edges.

An `Explorer` holds a game's compiled rules. Its `Walk` expands the nodes in the order of their
numbers, a batch at a time. A walk is used twice: to discover all nodes, and later to get the moves
of each stage.

The glossary in `__init__.py` defines node, branch, edge, rotation and turns. A *ticket* is one of
the equally likely results of a chance move, and several tickets may give the same outcome.
"""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from agents.exact.index import PositionIndex, Probes, are_equal, as_keys, find, make_probes, slot_of
from envs import Game
from envs.engine import as_int64, bits, bytewise, rule
from envs.engine.kernels import borrowed
from envs.support import Array, Record, UsageError

DRAWN = -2
"""This stands in for a node if the game is drawn. A win of seat `k` is `DRAWN - 1 - k`."""

# A batch ends once it has this many edges, or has gone through this many tickets.
_EDGES_AT_A_TIME = 2**14
_TICKETS_AT_A_TIME = 2**18
_BATCHES_AT_A_TIME = 64  # After the work of this many batches, the kernel returns to Python.
_TICKETS_PER_EFFORT = 8  # This many tickets take about as long as one edge.
_RECENT_SLOTS = 4096  # This is the size of `_Space.recent`.
_MOST_BRANCHES = 64
"""If chance has more branches than this, the decisions after it get nodes of their own.

Otherwise their edges would be repeated in every chance node that leads to them.
"""

# A walk's *tally* is an array of counters, which the kernel updates in place. It holds the next
# node to expand, the number of nodes in the index, and the totals that `Size` reports.
_NEXT = 0
_NODES = 1
_BRANCHES = 2
_EDGES = 3
_OUTCOMES = 4
_TICKETS = 5
_TALLY_LENGTH = 6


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
        return max(self.edges, self.outcomes, self.tickets // _TICKETS_PER_EFFORT)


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
    """(branches,): the position in which the edge is picked. At chance it follows the outcome."""
    child: Array
    """(edges,): the node that the edge leads to, or the result, as `DRAWN` describes."""
    turns: Array
    """(edges,): how often the position was rotated to become that node."""


class _Space(NamedTuple):
    """The kernel's scratch arrays."""

    children: Array
    """(edges,): the position after each edge."""
    child_keys: Array
    """(edges,): `children`, viewed as keys for hashing."""
    decision_keys: Array
    """(branches,): `Moves.decision`, viewed as keys for hashing."""
    legal: Array
    """(words,): the legal actions of one decision, as a set of bits."""
    tickets: Array
    """(outcomes,): the number of tickets of each outcome. All are 0 between two nodes."""
    outcomes: Array
    """(outcomes + 1,): its front lists the outcomes that have at least one ticket."""
    recent: Array
    """(slots,): for each hash of a decision, the branch that had that hash last."""
    tally: Array
    """(6,): the counters, from `_NEXT` to `_TICKETS`."""


@rule
def _represent(
    canonical: ModuleType, rotation: ModuleType, position: Record, options: Record, rotates: bool
) -> int:
    """Rewrite a position in the form that its node holds, and return how often it was rotated."""
    turns = as_int64(position["player"]) if rotates else 0
    for _ in range(turns):
        rotation.rotate(position, options)
    canonical.canonical(position, options)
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
    """Apply `_represent` to positions (N,) in place, and write its results to `turns` (N,)."""
    for row in range(len(positions)):
        turns[row] = _represent(canonical, rotation, positions[row], options[0], rotates)


@rule
def _add_outcomes(
    rules: ModuleType,
    canonical: ModuleType,
    position: Record,
    options: Record,
    moves: Moves,
    space: _Space,
    first_branch: int,
) -> int:
    """Add a branch for each position that chance leads to, from `first_branch` on.

    Returns:
        The number after that of the last branch.
    """
    # Count each outcome's tickets, and list the outcomes that have any.
    num_tickets = as_int64(rules.count_tickets(position, options))
    num_outcomes = 0
    for ticket in range(num_tickets):
        outcome = np.uint64(rules.ticket_outcome(position, options, ticket))
        # To avoid a jump, the outcome is always written, but the list grows only if it is new.
        space.outcomes[num_outcomes] = outcome
        is_new = space.tickets[outcome] == 0
        num_outcomes += is_new
        space.tickets[outcome] += 1
    space.tally[_TICKETS] += num_tickets
    space.tally[_OUTCOMES] += num_outcomes

    # Play each outcome in the first unused branch. It keeps that branch unless an earlier outcome
    # has led to the same position. A collision in `recent` can hide that, which only costs memory.
    end = first_branch
    for k in range(num_outcomes):
        outcome = space.outcomes[k]
        moves.decision[end] = position
        rules.resolve(moves.decision[end], options, as_int64(outcome))
        if not rules.is_over(moves.decision[end]):
            canonical.canonical(moves.decision[end], options)
        slot = slot_of(space.decision_keys[end], len(space.recent))
        branch = as_int64(space.recent[slot])
        is_of_this_node = first_branch <= branch < end
        is_repeated = is_of_this_node and are_equal(
            space.decision_keys[branch], space.decision_keys[end]
        )
        if not is_repeated:
            branch = end
            space.recent[slot] = branch
            moves.probability[branch] = 0
            end += 1
        moves.probability[branch] += space.tickets[outcome]
        space.tickets[outcome] = 0
    for branch in range(first_branch, end):
        moves.probability[branch] /= num_tickets
    return end


@rule
def _add_actions(
    rules: ModuleType, decision: Record, options: Record, space: _Space, edge: int
) -> int:
    """Add the position after each legal action to `space.children`, from `edge` on.

    Returns:
        The number after that of the last edge.
    """
    bits.clear(space.legal)
    rules.legal_actions(decision, options, space.legal)
    for _ in range(bits.count(space.legal)):
        space.children[edge] = decision
        action = bits.pop(space.legal)
        rules.act(space.children[edge], options, action)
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
    """Expand a batch from the front of `nodes`, which are positions.

    It fills `space.children`, and all of `moves` but `child` and `turns`.

    Returns:
        The number of nodes in the batch, or 0 if `moves.decision[0]` is a position without a move.
    """
    most_tickets = space.tally[_TICKETS] + _TICKETS_AT_A_TIME
    node = 0
    num_branches = 0
    num_edges = 0
    while (
        node < len(nodes) and num_edges < _EDGES_AT_A_TIME and space.tally[_TICKETS] < most_tickets
    ):
        # The node's branches are those from `num_branches` to `end`.
        position = nodes[node]
        if rules.is_chance(position):
            end = _add_outcomes(rules, canonical, position, options, moves, space, num_branches)
            expands_decisions = skips_decisions and end - num_branches <= _MOST_BRANCHES
        else:
            end = num_branches + 1
            expands_decisions = True
            moves.decision[num_branches] = position
            moves.probability[num_branches] = 1
        if end == num_branches:  # Chance has no outcome.
            moves.decision[0] = position
            return 0
        for branch in range(num_branches, end):
            decision = moves.decision[branch]
            if expands_decisions and not (rules.is_chance(decision) or rules.is_over(decision)):
                num_edges = _add_actions(rules, decision, options, space, num_edges)
            else:
                # Nobody picks an edge here, so the branch leads straight to its position.
                space.children[num_edges] = decision
                num_edges += 1
            if num_edges == moves.first_edge[branch]:  # The decision has no legal action.
                moves.decision[0] = decision
                return 0
            moves.first_edge[branch + 1] = num_edges
        num_branches = end
        node += 1
        moves.first_branch[node] = num_branches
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
    """Expand the next batch of nodes before the node `stop` into `moves`.

    `positions`, `keys` and `slots` are the arrays of the `PositionIndex`. If `adds` is true, new
    children are added to that index, and several batches are expanded. That loop has to be compiled
    too, since a game with a turn counter has only a few new positions at a time.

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
        end = min(stop, tally[_NODES])
        waiting = positions[tally[_NEXT] : end]
        expanded = _add_nodes(
            rules, canonical, options[0], reductions.skips_decisions, waiting, moves, space
        )
        if not expanded:
            return False
        num_branches = moves.first_branch[expanded]
        num_edges = moves.first_edge[num_branches]

        # A finished game needs no node. The other children are collected, and looked up together.
        pending = 0
        for edge in range(num_edges):
            child = space.children[edge]
            if rules.is_over(child):
                winner = max(as_int64(child["winner"]), -1)  # A draw has the winner -1.
                moves.child[edge] = DRAWN - 1 - winner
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
        tally[_BRANCHES] += num_branches
        tally[_EDGES] += num_edges

        # The index must have room for the next batch, even if all its children are new.
        has_room = tally[_NODES] + len(space.children) <= len(positions)
        has_time = tally[_EDGES] < most_edges and tally[_TICKETS] < most_tickets
        has_more = tally[_NEXT] < tally[_NODES]
        if not (adds and has_room and has_time and has_more):
            return True


class Explorer:
    """A game's compiled rules, under some reductions."""

    def __init__(self, game: Game, reductions: Reductions) -> None:
        self.game = game
        self.reductions = reductions
        # `bind` takes the names of parts. For None it supplies a part that does nothing.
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
        self._tally = np.zeros(_TALLY_LENGTH, np.int64)
        self._tally[_NEXT] = start
        self._tally[_NODES] = index.count
        # A batch ends only between nodes, so its arrays need room for the edges of one more.
        most_edges_after_chance = min(game.num_outcomes, _MOST_BRANCHES) * game.num_actions
        most_edges_of_node = max(most_edges_after_chance, game.num_actions, game.num_outcomes)
        size = _EDGES_AT_A_TIME + most_edges_of_node + 1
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
            recent=np.zeros(_RECENT_SLOTS, np.uint32),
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
        tally = self._tally.tolist()
        return Size(
            nodes=tally[_NODES],
            expanded=tally[_NEXT],
            branches=tally[_BRANCHES],
            edges=tally[_EDGES],
            outcomes=tally[_OUTCOMES],
            tickets=tally[_TICKETS],
        )

    def _run(self, stop: int, adds: bool) -> None:
        """Call `_explore`, and refuse a game that has a position without a move."""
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
        most_new_in_batch = len(self._space.children)
        self._index.reserve(self._index.count + 2 * most_new_in_batch)
        self._run(stop=len(self._index.positions), adds=True)
        self._index.count = int(self._tally[_NODES])

    def next_moves(self, stop: int) -> Moves:
        """Expand a batch of the nodes before `stop`. The next call overwrites what this returns."""
        first_node = self.node
        self._run(stop, adds=False)
        num_nodes = self.node - first_node
        num_branches = int(self._moves.first_branch[num_nodes])
        num_edges = int(self._moves.first_edge[num_branches])
        return Moves(
            first_branch=self._moves.first_branch[: num_nodes + 1],
            first_edge=self._moves.first_edge[: num_branches + 1],
            probability=self._moves.probability[:num_branches],
            decision=self._moves.decision[:num_branches],
            child=self._moves.child[:num_edges],
            turns=self._moves.turns[:num_edges],
        )

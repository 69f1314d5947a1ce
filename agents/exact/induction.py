"""Solves a game by backward induction, by its rules and its part `numbering`.

The numbering sorts positions into *blocks* of equal shape, seen from the player to move. Here a
*node* is a position's number within its block. The chance nodes have the lowest numbers, and lead
to nodes of the same block. A decision node leads to an earlier one, or to the chance node that
begins a turn. Only the values of chance nodes are stored. Blocks in which chance has the same
probabilities form a *class*.

Blocks are solved in stages, and a stage leads only to itself and to those solved before. This
module works out the moves from the rules, and `iteration.py` sweeps over them.

The glossary in `__init__.py` defines lineup, hero, column, turns, worth and gap.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from agents.exact.iteration import (
    ALL_SETTLED,
    BEST,
    Blocks,
    Edges,
    Space,
    Transitions,
    mixed_policy,
    solve_stages,
)
from agents.exact.solver import (
    Lineup,
    Problem,
    Solver,
    StoredValues,
    UnfitPartError,
    is_self_play,
    plays_seats_alike,
)
from agents.numbering import OVER, look_up, numbers, positions_at
from envs import Game
from envs.engine import bind
from envs.support import Array, Progress, quiet

_POSITIONS_A_SECOND = 1_000_000
_CHUNK_NODES = 30_000  # The moves of about this many nodes are in memory at a time.
_VALUE_BYTES = 8


class _Policy(NamedTuple):
    """A function that returns an agent's probabilities, and the seat for which it is asked."""

    ask: Callable[[Array], Array]
    seat: int


def _transitions(game: Game, blocks: Array, chance_nodes: int) -> Transitions:
    """Work out by the rules where chance leads, in one block of each class."""
    only_node_0 = np.zeros(1, np.int64)
    _, class_of_block = positions_at(game, blocks, only_node_0)
    classes, examples = np.unique(class_of_block, return_index=True)
    shape = (classes.max() + 1, chance_nodes, game.num_outcomes)
    transitions = Transitions(
        size=np.zeros(shape[:2], np.int64),
        node=np.zeros(shape, np.int64),
        probability=np.zeros(shape),
    )
    for block_class, example in zip(classes, examples, strict=True):
        positions, _ = positions_at(game, blocks[[example]], np.arange(chance_nodes))
        expansion = game.arrays.expand(positions)
        _, children = numbers(game, expansion.positions)
        for node in range(chance_nodes):
            is_outcome = expansion.parent == node
            # Outcomes that lead to the same node are merged, and their probabilities added.
            distinct, merged_into = np.unique(children[is_outcome], return_inverse=True)
            probabilities = np.bincount(merged_into, weights=expansion.probability[is_outcome])
            size = len(distinct)
            transitions.size[block_class, node] = size
            transitions.node[block_class, node, :size] = distinct
            transitions.probability[block_class, node, :size] = probabilities
    return transitions


def _chunks(stage_of_block: Array, blocks_per_chunk: int) -> Iterator[Array]:
    """Group whole stages into chunks of about `blocks_per_chunk` blocks.

    Args:
        stage_of_block: (blocks,), the stage of each block, in the order of solving.
        blocks_per_chunk: the size to aim for. A larger stage is not split.

    Yields:
        For each chunk, where in that order its stages begin and the last one ends, (stages + 1,).
    """
    # No stage has the number -1, so the padding marks the two ends as changes too.
    stage_changes = np.diff(stage_of_block, prepend=-1, append=-1)
    offsets = np.flatnonzero(stage_changes)
    num_stages = len(offsets) - 1
    # Each wanted cut moves on to where the next stage begins.
    wanted_cuts = np.arange(0, len(stage_of_block), blocks_per_chunk)
    first_stages = np.searchsorted(offsets, wanted_cuts)
    cuts = np.unique([*first_stages, num_stages])
    for first_stage, end_stage in itertools.pairwise(cuts):
        yield offsets[first_stage : end_stage + 1]


def _edges(
    game: Game, blocks: Array, nodes: Array, policies: Sequence[_Policy]
) -> tuple[Edges, Array]:
    """Expand the decision `nodes` of `blocks`. Return their edges, and each block's class."""
    # Seat 0 is to move in these positions.
    positions, classes = positions_at(game, blocks, nodes)
    parent, move, _, children = game.arrays.expand(positions)
    num_actions = np.bincount(parent)
    weight = np.ones((len(policies), len(parent)))
    has_choice = num_actions > 1  # An agent is asked only where it has a choice.
    if policies and has_choice.any():
        asked_edges = np.flatnonzero(has_choice[parent])
        row_in_answers = np.cumsum(has_choice) - 1
        rows = row_in_answers[parent[asked_edges]]
        for index, (ask, seat) in enumerate(policies):
            if seat == 0:
                seated = positions
            else:
                seated, _ = positions_at(game, blocks, nodes, player=seat)
            answers = ask(seated.compress(has_choice))
            weight[index, asked_edges] = answers[rows, move[asked_edges]]
    block, node = numbers(game, children)
    # Counted from seat 0, the next player's seat is the number of turns.
    turns = np.where(block == OVER, 0, children["player"].astype(np.int64))
    first_edge = np.concatenate([[0], np.cumsum(num_actions)])
    return Edges(first_edge, block, node, turns, weight), classes


class _NumberedValues(StoredValues):
    """What the induction solver has found.

    Args:
        game: the game that was solved.
        arrays: the values (blocks, chance nodes, players), the mixed decisions, and the gap (1,).
            The mixed decisions (decisions, 2 + A) are those in which the equilibrium mixes
            unevenly. Each has its block, its node, and the probabilities of its legal actions.
        has_all_scores: as in `StoredValues`.
        serves_rotations: as in `StoredValues`.
    """

    def __init__(
        self, game: Game, arrays: Sequence[Array], *, has_all_scores: bool, serves_rotations: bool
    ) -> None:
        self._values, mixed, gap = arrays
        self._mixed: dict[tuple[int, int], Array] = {}
        for row in mixed:
            block, node = row[:2]
            self._mixed[int(block), int(node)] = row[2:]
        self._mixed_blocks = mixed[:, 0]
        num_blocks, chance_nodes, _ = self._values.shape
        super().__init__(
            game,
            arrays,
            size=num_blocks * chance_nodes,
            has_all_scores=has_all_scores,
            serves_rotations=serves_rotations,
            gap=float(gap[0]),
        )

    def __call__(self, positions: Array) -> Array:
        return look_up(self.game, self._values, positions)

    def mix(self, positions: Array, parent: Array, first: Array, weights: Array) -> None:
        if not self._mixed:
            return
        blocks, nodes = numbers(self.game, positions)
        # Few blocks have a mixed decision, so this spares most positions the loop in Python.
        for row in np.flatnonzero(np.isin(blocks, self._mixed_blocks)):
            probabilities = self._mixed.get((blocks[row], nodes[row]))
            if probabilities is not None:
                begin = first[row]
                end = np.searchsorted(parent, row, side="right")
                weights[begin:end] = probabilities[: end - begin]


class _Chunk:
    """Consecutive stages, with their actions expanded.

    Args:
        game: the game to solve.
        blocks: the blocks of those stages, and the results so far.
        transitions: where chance leads.
        edges: the actions of those blocks.
        stage_offsets: (stages + 1,), where each stage begins in `blocks.numbers`.
    """

    def __init__(
        self,
        game: Game,
        blocks: Blocks,
        transitions: Transitions,
        edges: Edges,
        stage_offsets: Array,
    ) -> None:
        self._game = game
        self._blocks = blocks
        self._transitions = transitions
        self._edges = edges
        self._stage_offsets = stage_offsets
        # The space must hold the largest stage, even if each of its actions is an exit.
        most_blocks = int(np.diff(stage_offsets).max())
        most_nodes = most_blocks * blocks.nodes_per_block
        most_actions = most_nodes * game.num_actions
        most_rows = most_nodes + most_actions
        self._space = Space(
            values=np.empty((most_rows, game.num_players)),
            bounds=np.empty(most_rows),
            links=np.empty(most_actions, np.int64),
            is_loose=np.empty(most_nodes, np.bool_),
            todo=np.empty((most_nodes + 1, 2), np.int64),
        )

    def _sweep(self, stage_offsets: Array, edges: Edges, policies: Array, is_free: bool) -> int:
        """Call `solve_stages`. Return the first stage that does not settle, or `ALL_SETTLED`."""
        return bind(solve_stages)(
            self._blocks, stage_offsets, self._transitions, edges, policies, is_free, self._space
        )

    def _unsettled(self) -> UnfitPartError:
        """Return the error for a stage whose values do not settle."""
        return UnfitPartError(
            "numbering",
            f"the values by the part `numbering` do not settle in {self._game.name}. It assumes "
            "that play soon leaves each stage, whatever the players do.",
        )

    def solve(self, policies: Array) -> list[Array]:
        """Fill in the blocks' values.

        Args:
            policies: (columns,), the row of `Edges.weight` that each column follows, or `BEST`.

        Returns:
            A row for each decision that mixes, as `_NumberedValues` describes.
        """
        is_free = bool(policies[0] == BEST)
        mixed: list[Array] = []
        offsets = self._stage_offsets
        while True:
            stuck = self._sweep(offsets, self._edges, policies, is_free)
            if stuck == ALL_SETTLED:
                return mixed
            # Mixing can help only where the best replies of several free seats go round in a cycle.
            if (policies != BEST).any():
                raise self._unsettled()
            mixed += self._solve_by_mixing(first_block=offsets[stuck], end_block=offsets[stuck + 1])
            offsets = offsets[stuck + 1 :]

    def _solve_by_mixing(self, first_block: int, end_block: int) -> list[Array]:
        """Solve a stage that needs mixed choices, and return the rows of those decisions.

        The stage is `blocks.numbers[first_block:end_block]`.
        """
        stage_offsets = np.array([first_block, end_block])
        chance_nodes = self._blocks.values.shape[1]
        decision_nodes = self._blocks.nodes_per_block - chance_nodes
        first_decision = first_block * decision_nodes
        end_decision = end_block * decision_nodes
        first_edge = self._edges.first[first_decision : end_decision + 1]
        actions = slice(first_edge[0], first_edge[-1])
        # All seats follow one policy, which is the only row of the weights in this copy.
        edges = self._edges._replace(weight=np.empty((1, len(self._edges.block))))
        all_follow_row_0 = np.zeros(self._game.num_players, np.int64)

        def worth_of(policy: Array) -> Array:
            """Store the stage's values under a policy, and return each action's worth."""
            edges.weight[0, actions] = policy
            if self._sweep(stage_offsets, edges, all_follow_row_0, is_free=True) != ALL_SETTLED:
                raise self._unsettled()
            child_rows = self._space.links[: len(policy)]
            mover_columns = -edges.turns[actions]  # A negative column counts from the end.
            return self._space.values[child_rows, mover_columns]

        policy, is_mixed = mixed_policy(worth_of, first_edge - first_edge[0])
        worth_of(policy)  # This stores the values of the policy that was kept.
        rows = []
        for decision in np.flatnonzero(is_mixed).tolist():
            block_in_stage, decision_in_block = divmod(decision, decision_nodes)
            block = self._blocks.numbers[first_block + block_in_stage]
            node = chance_nodes + decision_in_block
            probabilities = edges.weight[0, first_edge[decision] : first_edge[decision + 1]]
            # All rows must be equally long. Nothing reads the padding.
            padded = np.resize(probabilities, self._game.num_actions)
            rows.append(np.array([block, node, *padded]))
        return rows


class InductionSolver(Solver):
    """The solver for a game with the part `numbering`."""

    def __init__(self, game: Game) -> None:
        super().__init__(game, "numbering")
        self._numbering = game.part("numbering")

    def _stored_positions(self) -> int:
        """Return the number of chance nodes in all blocks."""
        num_blocks, chance_nodes, _ = self._numbering.shape(self.game)
        return num_blocks * chance_nodes

    def bytes_needed(self, num_agents: int = 0) -> int:
        return self._stored_positions() * self.game.num_players * _VALUE_BYTES

    def seconds(self, num_agents: int = 0, progress: Progress = quiet) -> float:
        return self._stored_positions() / _POSITIONS_A_SECOND

    def takes(self, problem: Problem) -> bool:
        has_hero = problem.hero is not None
        return super().takes(problem) and (has_hero or self._gives_all_scores(problem.lineup))

    def _gives_all_scores(self, lineup: Lineup) -> bool:
        """Tell whether all seats play alike, so that the hero's values are those of every seat."""
        return self.serves_rotations(lineup) and is_self_play(lineup)

    def serves_rotations(self, lineup: Lineup) -> bool:
        return all(agent is None or plays_seats_alike(agent) for agent in lineup)

    def from_arrays(self, arrays: Sequence[Array]) -> StoredValues:
        return _NumberedValues(self.game, arrays, has_all_scores=True, serves_rotations=True)

    def _policies(self, problem: Problem) -> tuple[list[_Policy], Array]:
        """Return a lineup's distinct policies, and the one (columns,) that each column follows.

        Column `c` holds the hero's value if the player to move sits `c` seats before the hero. So
        that column follows the agent in that seat, or `BEST` if the seat is free.
        """
        players = self.game.num_players
        hero = problem.hero or 0
        distinct: dict[tuple[int, int], _Policy] = {}
        by_column = np.full(players, BEST)
        for column in range(players):
            seat = (hero - column) % players
            agent = problem.lineup[seat]
            if agent is not None:
                # An agent that plays all seats alike is asked only once, as seat 0.
                asked_for = 0 if plays_seats_alike(agent) else seat
                key = (id(agent), asked_for)
                distinct[key] = _Policy(functools.partial(self.ask, agent), asked_for)
                by_column[column] = list(distinct).index(key)
        return list(distinct.values()), by_column

    def _bound_at_start(self, bounds: Array) -> float:
        """Return what one seat could gain in the game, given `bounds` (blocks, chance nodes)."""
        start = self.game.start()
        if not start.is_chance:  # Only chance nodes have a bound, so the largest has to serve.
            return float(bounds.max())
        blocks, nodes = numbers(self.game, self.game.pack([start]))
        return float(bounds[blocks[0], nodes[0]])

    def solve(self, problem: Problem, progress: Progress) -> StoredValues:
        game = self.game
        policies, policy_by_column = self._policies(problem)
        num_blocks, chance_nodes, nodes_per_block = self._numbering.shape(game)
        blocks_in_order, stage_of_block = self._numbering.stages(game)
        values = np.full((num_blocks, chance_nodes, game.num_players), np.nan)
        bounds = np.zeros((num_blocks, chance_nodes), np.float32)
        transitions = _transitions(game, blocks_in_order, chance_nodes)
        decision_nodes = np.arange(chance_nodes, nodes_per_block)
        blocks_per_chunk = max(1, _CHUNK_NODES // nodes_per_block)
        mixed: list[Array] = []
        for stage_offsets in _chunks(stage_of_block, blocks_per_chunk):
            begin = stage_offsets[0]
            end = stage_offsets[-1]
            block_numbers = blocks_in_order[begin:end]
            edges, classes = _edges(game, block_numbers, decision_nodes, policies)
            blocks = Blocks(values, bounds, block_numbers, classes, nodes_per_block)
            chunk = _Chunk(game, blocks, transitions, edges, stage_offsets - begin)
            mixed += chunk.solve(policy_by_column)
            del chunk  # The next chunk needs the memory.
            progress(end / num_blocks)

        gap = len(problem.free_sides) * self._bound_at_start(bounds)
        mixed_rows = np.reshape(mixed, (-1, 2 + game.num_actions))
        return _NumberedValues(
            game,
            arrays=[values, mixed_rows, np.array([gap])],
            has_all_scores=self._gives_all_scores(problem.lineup),
            serves_rotations=self.serves_rotations(problem.lineup),
        )

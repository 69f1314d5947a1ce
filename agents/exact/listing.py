"""Lists the positions that the general solver holds, and sorts them into stages.

The glossary in `__init__.py` defines node, stage and rotation.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from agents.exact.explorer import Explorer, Size
from agents.exact.index import PositionIndex, as_keys
from envs.engine import bind, rule
from envs.support import Array

LEAST_STAGE = 2**15
"""Stages with fewer nodes are joined, since each one costs some calls from Python."""
_BLOCK = 2**20  # The nodes are sorted in blocks of this many, to save memory.


@dataclass
class Listing:
    """All nodes of a game. Within a stage, those that play reaches sooner come first."""

    index: PositionIndex
    """The position of each node."""
    stages: list[range]
    """The nodes of each stage, from the start of the game to its end."""
    size: Size

    @property
    def bytes(self) -> int:
        """The memory that it takes."""
        return self.index.positions.nbytes + self.index.slots.nbytes


def _stage_numbers(explorer: Explorer, positions: Array) -> Array:
    """Return the stage (N,) of some nodes.

    With a rotation, a node stands for its position with any seat to move, and those may have
    different stages. The node's stage is then the sum of those stages, which no move lowers.
    """
    arrays = explorer.game.arrays
    total = arrays.stages(positions)
    if explorer.reductions.rotation:
        for _ in range(explorer.game.num_players - 1):
            positions = arrays.rotated(positions)
            total += arrays.stages(positions)
    return total


def _count_stages(explorer: Explorer, blocks: list[Array]) -> tuple[Array, Array]:
    """Return the stage numbers (stages,) that occur, ascending, and the nodes (stages,) in each."""
    numbers_by_block = []
    counts_by_block = []
    for block in blocks:
        numbers, counts = np.unique(_stage_numbers(explorer, block), return_counts=True)
        numbers_by_block.append(numbers)
        counts_by_block.append(counts)
    numbers, stage_of_count = np.unique(np.concatenate(numbers_by_block), return_inverse=True)
    totals = np.bincount(stage_of_count, weights=np.concatenate(counts_by_block))
    return numbers, totals.astype(np.int64)


def _join_small_stages(numbers: Array, counts: Array) -> tuple[Array, Array]:
    """Join the stages that begin within the same stretch of `LEAST_STAGE` nodes.

    Returns:
        For each joined stage, its lowest stage number and its first node.
    """
    first_nodes = counts.cumsum() - counts
    stretch = first_nodes // LEAST_STAGE
    begins_stretch = np.diff(stretch, prepend=-1) != 0
    return numbers[begins_stretch], first_nodes[begins_stretch]


@rule
def _distribute(keys: Array, stage: Array, next_place: Array, out: Array) -> None:
    """Copy each key (N,) to the next free place of its `stage` (N,) in `out`."""
    for row in range(len(keys)):
        out[next_place[stage[row]]] = keys[row]
        next_place[stage[row]] += 1


def _sort_by_stage(explorer: Explorer, positions: Array) -> tuple[Array, list[range]]:
    """Return the positions sorted by stage, and the range of each stage.

    This is a counting sort. It works on a block at a time, to save memory.
    """
    blocks = [positions[first : first + _BLOCK] for first in range(0, len(positions), _BLOCK)]
    numbers, counts = _count_stages(explorer, blocks)
    lowest_numbers, first_nodes = _join_small_stages(numbers, counts)

    next_place = first_nodes.copy()
    ordered = np.empty(len(positions), positions.dtype)
    distribute = bind(_distribute, types=str(positions.itemsize))
    for block in blocks:
        # A node belongs to the last joined stage whose lowest number is not above its own.
        stage = np.searchsorted(lowest_numbers, _stage_numbers(explorer, block), side="right") - 1
        distribute(as_keys(block), stage, next_place, as_keys(ordered))
    bounds = [*first_nodes.tolist(), len(positions)]
    return ordered, [range(start, stop) for start, stop in itertools.pairwise(bounds)]


def list_game(explorer: Explorer, is_staged: bool, watch: Callable[[Size], None]) -> Listing:
    """Search the game breadth first.

    Args:
        explorer: the game's rules. The game must not be over at its start.
        is_staged: whether to use the part `stages`.
        watch: a callback that gets the size so far, and may raise to end the search.
    """
    game = explorer.game
    start, _ = explorer.represent(game.pack([game.start()]))
    index = PositionIndex(start, count=1)
    walk = explorer.walk(index)
    while walk.node < index.count:
        walk.discover()
        watch(walk.size)

    size = walk.size
    positions = index.positions[: index.count]
    del index, walk  # Sorting needs the memory.
    stages = [range(len(positions))]
    if is_staged:
        positions, stages = _sort_by_stage(explorer, positions)
    return Listing(PositionIndex(positions, count=len(positions)), stages, size)

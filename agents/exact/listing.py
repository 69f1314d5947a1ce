"""Lists the positions that the solver holds, and sorts them into stages."""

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
_BLOCK = 2**20


@dataclass
class Listing:
    """All nodes of a game. Within a stage, those that play reaches sooner come first."""

    index: PositionIndex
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


@rule
def _distribute(keys: Array, stage: Array, next_place: Array, out: Array) -> None:
    for row in range(len(keys)):
        out[next_place[stage[row]]] = keys[row]
        next_place[stage[row]] += 1


def _sort_by_stage(explorer: Explorer, positions: Array) -> tuple[Array, list[range]]:
    """Return the positions sorted by stage, and the range of each stage.

    This is a counting sort. It works on a block at a time, to save memory.
    """
    blocks = [positions[first : first + _BLOCK] for first in range(0, len(positions), _BLOCK)]
    tallies = [np.unique(_stage_numbers(explorer, block), return_counts=True) for block in blocks]
    seen, times = map(np.concatenate, zip(*tallies, strict=True))
    numbers, inverse = np.unique(seen, return_inverse=True)
    counts = np.bincount(inverse, times).astype(np.int64)
    starts = counts.cumsum() - counts
    # Small stages are joined. A leader is the first of the stages that are joined into one.
    leaders = np.flatnonzero(np.diff(starts // LEAST_STAGE, prepend=-1))

    next_place = starts[leaders]
    bounds = [*next_place.tolist(), len(positions)]
    ordered = np.empty(len(positions), positions.dtype)
    distribute = bind(_distribute, (), str(positions.itemsize))
    for block in blocks:
        stage = np.searchsorted(numbers[leaders], _stage_numbers(explorer, block), "right") - 1
        distribute(as_keys(block), stage, next_place, as_keys(ordered))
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
    return Listing(PositionIndex(positions, len(positions)), stages, size)

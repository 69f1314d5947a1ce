"""Converts between positions and their numbers in a game's part `numbering`.

That part groups the positions into *blocks* of equal shape. A *node* is a place within a block.
"""

from typing import Any

import numpy as np

from agents.scores import turned
from envs import Game
from envs.engine import rule
from envs.support import Array

OVER = -1  # In place of a block: the game is over.


@rule
def _place(
    numbering: Any,
    options: Array,
    blocks: Array,
    nodes: Array,
    player: int,
    out: Array,
    classes: Array,
) -> None:
    """Do the work of `positions_at`, compiled."""
    for b in range(len(blocks)):
        first = b * len(nodes)
        for k in range(len(nodes)):
            numbering.place(out[first + k], options[0], blocks[b], nodes[k], player)
        classes[b] = numbering.odds_class(out[first], options[0])


@rule
def _number(
    rules: Any, numbering: Any, options: Array, positions: Array, blocks: Array, nodes: Array
) -> None:
    """Do the work of `numbers`, compiled."""
    for i in range(len(positions)):
        if rules.is_over(positions[i]):
            blocks[i] = OVER
            nodes[i] = positions[i]["winner"]
        else:
            blocks[i], nodes[i] = numbering.number(positions[i], options[0])


def positions_at(game: Game, blocks: Array, nodes: Array, player: int = 0) -> tuple[Array, Array]:
    """Make a position for each of `nodes` in each of `blocks`.

    Args:
        game: A game with the part `numbering`.
        blocks: (B,), the numbers of blocks.
        nodes: (K,), the numbers of nodes within a block.
        player: Who is to move.

    Returns:
        The positions (B * K,), block by block, and each block's `odds_class` (B,).
    """
    positions = np.empty(len(blocks) * len(nodes), game.dtype)
    classes = np.empty(len(blocks), np.int64)
    game.bind(_place, "numbering")(blocks, nodes, player, positions, classes)
    return positions, classes


def numbers(game: Game, positions: Array) -> tuple[Array, Array]:
    """Return each position's block (N,) and node (N,).

    A game that is over has the block `OVER`, and its winner in place of a node.
    """
    blocks = np.empty(len(positions), np.int64)
    nodes = np.empty(len(positions), np.int64)
    game.bind(_number, "rules", "numbering")(positions, blocks, nodes)
    return blocks, nodes


def look_up(game: Game, table: Array, positions: Array) -> Array:
    """Return each seat's value (N, players).

    Args:
        game: A game with the part `numbering`.
        table: (blocks, chance nodes, players), with the mover's value first.
        positions: (N,), in which chance is to move.
    """
    blocks, nodes = numbers(game, positions)
    return turned(table[blocks, nodes], -positions["player"])

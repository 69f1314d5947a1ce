"""The part `numbering`, which numbers Floh am Po's positions for the exact solver.

The fleas' colours are dropped, and seats are counted from the player to move. A *block* holds all
positions in which the dogs stand on the same tiles. A *node* within a block is given by the number
of fleas on each dog, and the number that must still jump.
"""

import functools
from itertools import product
from typing import NamedTuple

import numpy as np

from envs.engine import as_int64, ones, rule, seat_after
from envs.floh_am_po import rules
from envs.floh_am_po.pieces import CENTRE, FLEAS, MAX_DICE, MAX_PLAYERS, Phase
from envs.game import Game
from envs.support import Array, Record

DROPPED = "flea colours"
_ROLLING = -1  # The value of `_Node.jumping` before the dice are thrown.


class _Node(NamedTuple):
    """A position within a block."""

    jumping: int  # How many fleas must still jump, or _ROLLING.
    fleas: tuple[int, ...]  # How many each dog has, beginning with the mover's.


def _nodes(players: int) -> list[_Node]:
    """List a block's nodes in the order of their numbers. The chance nodes come first."""
    all_counts = product(range(FLEAS + 1), repeat=players)
    holdings = [fleas for fleas in all_counts if sum(fleas) <= FLEAS]
    nodes = []
    for jumping in range(_ROLLING, MAX_DICE + 1):
        for fleas in holdings:
            # After a throw the mover holds at least one flea, and every one that is to jump.
            if jumping == _ROLLING or fleas[0] >= max(jumping, 1):
                nodes.append(_Node(jumping, fleas))
    return nodes


def _tables() -> tuple[Array, Array]:
    """Return the tables that map a node to its number and back, for each number of players.

    Returns:
        Two tables. The first holds the numbers, indexed by `[players, jumping - _ROLLING, key]`.
        The digits of `key`, in base `FLEAS + 1`, are the numbers of fleas on the dogs. The second
        holds the nodes, indexed by `[players, number]`. Each is a row with `jumping`, and then the
        dog that each flea sits on.
    """
    numbers = np.full((MAX_PLAYERS + 1, FLEAS + 2, (FLEAS + 1) ** MAX_PLAYERS), -1, np.int16)
    nodes = np.zeros((MAX_PLAYERS + 1, len(_nodes(MAX_PLAYERS)), 1 + FLEAS), np.int8)
    for players in range(2, MAX_PLAYERS + 1):
        for node, (jumping, fleas) in enumerate(_nodes(players)):
            key = sum(count * (FLEAS + 1) ** dog for dog, count in enumerate(fleas))
            numbers[players, jumping - _ROLLING, key] = node
            in_centre = FLEAS - sum(fleas)
            dogs = np.repeat([*range(players), CENTRE], [*fleas, in_centre])
            nodes[players, node] = [jumping, *dogs]
    return numbers, nodes


_NUMBERS, _NODES = _tables()


@functools.cache
def shape(game: Game) -> tuple[int, int, int]:
    """Return the number of blocks, of chance nodes in a block, and of all its nodes."""
    players = game.num_players
    blocks = (game.options["road_tiles"] + 1) ** players
    most_dice = players if game.options["advanced"] else 2
    nodes = [node for node in _nodes(players) if node.jumping <= most_dice]
    chance_nodes = [node for node in nodes if node.jumping == _ROLLING]
    return blocks, len(chance_nodes), len(nodes)


def stages(game: Game) -> tuple[Array, Array]:
    """Return all blocks in the order to solve them, and the stage of each.

    Dogs never go back, so the blocks nearest the destination come first. A dog without fleas stands
    still, so the rotations of one set of tiles lead to each other and make one stage.
    """
    players = game.num_players
    # The digits of a block's number are the dogs' tiles, with the mover's as the lowest.
    base = game.options["road_tiles"] + 1
    blocks = np.arange(base**players)
    rotated = blocks
    stage = blocks  # A stage is identified by the lowest number among its blocks.
    distance = np.zeros_like(blocks)
    for _ in range(players):
        tile = rotated % base
        distance += tile
        rotated = rotated // base + tile * base ** (players - 1)
        stage = np.minimum(stage, rotated)
    order = np.lexsort((stage, -distance))
    return order, stage[order]


@rule
def number(s: Record, options: Record) -> tuple[int, int]:
    """Return the block and the node of a position that is not over.

    The node is -1 if no throw leads there.
    """
    players = len(s["tiles"])
    block = 0
    key = 0
    for k in range(players - 1, -1, -1):
        seat = as_int64(seat_after(s["player"], k, players))
        block = block * as_int64(options["destination"]) + as_int64(s["tiles"][seat])
        key = key * (FLEAS + 1) + rules.fleas_on(s, seat)
    jumping = _ROLLING if rules.is_chance(s) else ones(rules.jumpers(s))
    return block, as_int64(_NUMBERS[players, jumping - _ROLLING, key])


@rule
def place(s: Record, options: Record, block: int, node: int, player: int) -> None:
    """Write into `s` a position that has this block and node, with `player` to move."""
    players = len(s["tiles"])
    jumping = _NODES[players, node, 0]
    s["player"] = player
    s["winner"] = -1
    s["phase"] = Phase.ROLL.value if jumping == _ROLLING else Phase.ACT.value

    base = np.uint32(options["destination"])
    digits = np.uint32(block)
    for k in range(players):
        s["tiles"][seat_after(player, k, players)] = digits % base
        digits = np.uint32(digits // base)

    # The mover's fleas come first, so the first colours are those that jump.
    for colour in range(FLEAS):
        dog = as_int64(_NODES[players, node, 1 + colour])
        s["fleas"][colour] = CENTRE if dog == CENTRE else as_int64(seat_after(player, dog, players))
        s["jumping"][colour] = colour < jumping


@rule
def odds_class(s: Record, options: Record) -> int:
    """Return the class of a position's block, which is the number of dice that are thrown.

    Blocks of one class have the same probabilities of going from each chance node to each node.
    """
    return rules.dice(s, options)


def disguise(positions: Array, rng: np.random.Generator) -> Array:
    """Return equivalent positions, in which the fleas' colours are randomly permuted."""
    in_order = np.tile(np.arange(FLEAS), (len(positions), 1))
    colours = rng.permuted(in_order, axis=1)
    disguised = positions.copy()
    for field in ("fleas", "jumping"):
        disguised[field] = np.take_along_axis(positions[field], colours, axis=1)
    return disguised

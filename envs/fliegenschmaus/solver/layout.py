"""Where each position lies in a table of values.

Positions whose flies are on the same spots make up a *block*. Within a block the pads are the
digits of a mixed-radix number, with pad 1 as the lowest. A digit's value is a class of equivalent
cards. The swatter is the highest value, so a pad that holds a fly, and therefore no swatter, has a
radix that is one smaller.
"""

import functools
import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from envs.engine import as_int64, rule
from envs.fliegenschmaus.pieces import FEAST, KINDS, MAX_FLIES, PADS, SPOTS, SWATTER, Phase
from envs.fliegenschmaus.solver.cards import draws, effect, pad_cards
from envs.game import Game
from envs.support import Array, Record

Block = tuple[int, ...]
"""The indices of the mover's formation and of the rival's. `Layout` defines formations."""

_BINOMIALS = np.array(
    [[math.comb(n, k) for k in range(MAX_FLIES + 1)] for n in range(SPOTS + MAX_FLIES)]
)


class Layout(NamedTuple):
    """The shape of a table. There are F formations, which are ways to spread one player's flies.

    Attributes:
        cards: (classes,), the card that stands for each digit. Digit 0 is the empty pad.
        digits: (2, KINDS + 1), each card's digit, and its digit if red and yellow change places.
            The last column serves `NO_CARD`.
        flies: (F, SPOTS), how many flies each formation has on each spot.
        radices: (F, F, PADS), how many digits each pad can show in each block.
        starts: (F, F), where each block begins.
        positions: The size of the table.
    """

    cards: Array
    digits: Array
    flies: Array
    radices: Array
    starts: Array
    positions: int


def _formations(flies: int) -> Array:
    """Return the flies on each spot (F, SPOTS), in the order of `_formation_number`."""
    formations = list(combinations_with_replacement(range(SPOTS), flies))
    formations.sort(key=lambda spots: spots[::-1])
    # The last one has every fly home. That ends the game, so it needs no place in a table.
    return np.array([np.bincount(spots, minlength=SPOTS) for spots in formations[:-1]])


@functools.lru_cache(maxsize=16)
def layout_of(game: Game) -> Layout:
    """Return the layout for a game's deck and its number of flies."""
    cards = pad_cards(game.pack([game.start()])[0])
    first_card_with = {effect(card): card for card in reversed(cards)}
    effects = sorted(first_card_with)
    digits = np.zeros((2, KINDS + 1), np.int64)
    for mirrored in (False, True):
        for card in cards:
            card_effect = effect(card, mirrored)
            if card_effect in effects:
                digits[int(mirrored), card] = effects.index(card_effect)

    flies = _formations(game.options["flies"])
    on_pads = flies[:, 1:FEAST]
    is_occupied = (on_pads[:, None] + on_pads[None, :]) > 0
    radices = np.full(is_occupied.shape, len(effects), np.int64)
    if effect(SWATTER) in effects:
        radices[is_occupied] -= 1
    sizes = radices.prod(axis=2)
    return Layout(
        cards=np.array([first_card_with[card_effect] for card_effect in effects]),
        digits=digits,
        flies=flies,
        radices=radices,
        starts=sizes.cumsum().reshape(sizes.shape) - sizes,
        positions=int(sizes.sum()),
    )


@rule
def _formation_number(counts: Array) -> int:
    """Number one player's flies by the combinatorial number system."""
    number = 0
    fly = 0
    for spot in range(SPOTS):
        for _ in range(counts[spot]):
            number += _BINOMIALS[spot + fly, fly + 1]
            fly += 1
    return number


@rule
def index(s: Record, layout: Layout, mirrored: bool) -> int:
    """Return the index of an unfinished position in the table of its mover.

    If `mirrored`, it is the index in the rival's table, with red and yellow exchanged.
    """
    seat = as_int64(s["player"])
    mover = _formation_number(s["flies"][seat])
    rival = _formation_number(s["flies"][1 - seat])
    arrangement = 0
    for pad in range(PADS - 1, -1, -1):
        digit = layout.digits[int(mirrored), s["pads"][pad]]
        arrangement = arrangement * layout.radices[mover, rival, pad] + digit
    return layout.starts[mover, rival] + arrangement


def with_all_pads(layout: Layout, position: Array, radices: Array) -> Array:
    """Return a position (1,) once with each arrangement of the pads, in the order of its block."""
    positions = position.repeat(radices.prod())
    # In numpy the last axis changes fastest, but in a block the first pad does.
    reversed_digits = np.indices(radices[::-1].tolist()).reshape(PADS, -1)
    positions["pads"] = layout.cards[reversed_digits[::-1].T]
    return positions


def decisions(game: Game, block: Block, seat: int) -> tuple[Array, Array]:
    """Return the decisions that `seat` can face in a block, all on empty pads.

    Returns:
        The position (1,) before the ordinary move, and one after each class of cards is drawn.
    """
    cards, _ = draws(game)
    position = game.pack([game.start()])
    position["player"] = seat
    position["flies"][0, [seat, 1 - seat]] = layout_of(game).flies[list(block)]
    after_draw = game.arrays.children(position.repeat(len(cards)), cards)
    position["phase"] = Phase.MOVE
    return position, after_draw


@rule
def _locate(options: Array, layout: Layout, positions: Array, mirrored: Array, out: Array) -> None:
    """Write the `index` of each position into `out`."""
    for i in range(len(positions)):
        out[i] = index(positions[i], layout, mirrored[i])


def look_up(game: Game, table: Array, positions: Array, rotation: int = 0) -> Array:
    """Return each seat's score (N, 2).

    Args:
        game: The game.
        table: What `solve` returned.
        positions: (N,), each at the start of a turn.
        rotation: By how many seats the policies have been rotated since the table was solved.
    """
    mover = positions["player"]
    row = (mover - rotation) % len(table)
    is_mirrored = row != mover
    places = np.empty(len(positions), np.int64)
    game.bind(_locate)(layout_of(game), positions, is_mirrored, places)
    mover_score = table[row, places].astype(np.float64)
    red_score = np.where(mover == 0, mover_score, 1 - mover_score)
    return np.column_stack([red_score, 1 - red_score])

"""The board, cards and actions of Fliegenschmaus, and the record that holds a position."""

import functools
from enum import IntEnum
from itertools import combinations

import numpy as np

# The spots are the start, the pads 1 to 7, and the feast.
START = 0
PADS = 7
FEAST = 8
SPOTS = FEAST + 1

MAX_FLIES = 4
MAX_COPIES = 99
MAX_CARDS = 250

COLOURS = ("red", "yellow", "green", "blue")
CARDS = (
    *COLOURS,
    *("+".join(pair) for pair in combinations(COLOURS, 2)),
    "swatter",
    "brush",
    "scent",
)
"""The name of each kind of card. All before the swatter are flight cards."""
KINDS = len(CARDS)
NO_CARD = -1
SWATTER = CARDS.index("swatter")
BRUSH = CARDS.index("brush")
SCENT = CARDS.index("scent")
BOX = (5, 5, 5, 5, 3, 3, 3, 3, 3, 3, 9, 9, 6)
"""The copies of each card in the printed game."""


def _seats_shown(card: str) -> int:
    return sum(1 << seat for seat, colour in enumerate(COLOURS) if colour in card.split("+"))


SHOWS = np.array([*map(_seats_shown, CARDS), 0])
"""The seats whose colour a card shows, as bits. The last entry is the one for `NO_CARD`."""

# Actions are numbered in three ranges: place a card on a pad, swap one of the PAIRS, move a fly.
PAIRS = np.array(list(combinations(range(1, PADS + 1), 2)))
FIRST_SWAP = PADS
FIRST_MOVE = FIRST_SWAP + len(PAIRS)


def move_action(spot: int, distance: int) -> int:
    """Return the action that moves a fly on from `spot`, by 1 or 2."""
    return FIRST_MOVE + 2 * spot + distance - 1


class Phase(IntEnum):
    """What the player to move has to do. DRAW is chance."""

    DRAW = 0
    PLACE = 1
    SWAP = 2
    SCENT = 3
    MOVE = 4
    OVER = 5


PHASE_OF_CARD = np.array([Phase.PLACE] * BRUSH + [Phase.SWAP, Phase.SCENT], np.int8)
"""The phase in which each kind of card is played."""

SETTINGS = np.dtype([("flies", np.int8), ("deck", np.int8, KINDS), ("endless", np.int8)])
"""The record that the rules get as `options`."""


@functools.cache
def position_dtype(players: int) -> np.dtype[np.void]:
    """Return the record that holds a position."""
    return np.dtype(
        [
            ("player", np.int8),
            ("phase", np.int8),
            ("card", np.int8),
            ("winner", np.int8),
            ("flies", np.int8, (players, SPOTS)),
            ("pads", np.int8, PADS),
            ("deck", np.int8, KINDS),
        ]
    )

"""The part `features`: what a small value network would be slow to work out from the observation.

Saved value networks depend on these, so they never change within a version of the game. The game's
page in the manual lists them.
"""

import numpy as np

from envs.engine import as_int64, rule, seat_after
from envs.fliegenschmaus import rules
from envs.fliegenschmaus.pieces import FEAST, KINDS, SPOTS, SWATTER, Phase
from envs.game import Game
from envs.support import Array, Record

_MAX_MOVES = 6  # A fly that needs more moves to the feast counts as needing this many.
# Each threshold in these three tuples gives a feature, which is 1 if the count is at most that.
_FLIES_AWAY = (1, 2)
_TOTAL_MOVES = (1, 2, 3, 4, 6, 8)
_CARDS_LEFT = (0, 1, 2, 4, 8, 16)

_SPOTS_BEFORE_FEAST = SPOTS - 1
_SPECIAL_CARDS = KINDS - SWATTER  # They are the last kinds of card, from the swatter on.

# The last four features of a seat are its total moves, its total distance, and two for stuck flies.
_SEAT_FEATURES = 2 * _SPOTS_BEFORE_FEAST + SPOTS + len(_FLIES_AWAY) + len(_TOTAL_MOVES) + 4
_PILE_FEATURES = len(_CARDS_LEFT) + _SPECIAL_CARDS


def size(game: Game) -> int:
    """Return the number of features."""
    return game.num_players * _SEAT_FEATURES + _PILE_FEATURES


def follows_action(positions: Array) -> Array:
    """Return which positions are decisions that follow an action, and not the draw of a card."""
    return positions["phase"] == Phase.MOVE


@rule
def features(s: Record, options: Record, out: Array) -> None:
    """Write the features of each seat, from the player to move on, and then those of the pile."""
    players = len(s["flies"])
    for offset in range(players):
        seat = seat_after(s["player"], offset, players)
        _write_seat(s, options, seat, out, offset * _SEAT_FEATURES)

    at = players * _SEAT_FEATURES
    cards = rules.pile(s)
    for step in range(len(_CARDS_LEFT)):
        out[at + step] = cards <= _CARDS_LEFT[step]
    at += len(_CARDS_LEFT)
    for kind in range(SWATTER, KINDS):  # This is the probability of drawing each special card next.
        out[at + kind - SWATTER] = np.float32(s["deck"][kind]) / np.float32(max(cards, 1))


@rule
def _write_seat(s: Record, options: Record, seat: int, out: Array, at: int) -> None:
    """Write where a seat's flies are and how far they have to go, from `out[at]` on."""
    flies = s["flies"][seat]
    routes = rules.routes(s, as_int64(seat))
    total_moves = 0
    total_distance = 0
    stuck_flies = 0
    for spot in range(_SPOTS_BEFORE_FEAST):
        count = as_int64(flies[spot])
        moves = rules.moves_from(routes, spot)
        out[at + spot] = min(moves, _MAX_MOVES) * np.float32(1 / _MAX_MOVES)
        out[at + _SPOTS_BEFORE_FEAST + spot] = count > 1
        total_moves += count * min(moves, _MAX_MOVES)
        total_distance += count * (FEAST - spot)
        stuck_flies += count if moves == rules.NEVER else 0
    at += 2 * _SPOTS_BEFORE_FEAST

    for spot in range(SPOTS):
        out[at + spot] = flies[spot] > 0
    at += SPOTS
    flies_away = as_int64(options["flies"]) - as_int64(flies[FEAST])
    for step in range(len(_FLIES_AWAY)):
        out[at + step] = flies_away <= _FLIES_AWAY[step]
    at += len(_FLIES_AWAY)
    for step in range(len(_TOTAL_MOVES)):
        out[at + step] = total_moves <= _TOTAL_MOVES[step]
    at += len(_TOTAL_MOVES)

    # The divisors only bring typical values near 1.
    out[at] = total_moves * np.float32(1 / 8)
    out[at + 1] = total_distance * np.float32(1 / 16)
    out[at + 2] = stuck_flies * np.float32(1 / 2)
    out[at + 3] = stuck_flies > 0

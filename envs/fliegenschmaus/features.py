"""Extra inputs for value networks: what a small network would be slow to work out from the observation.

Saved value networks depend on these, so they never change within a version of the game.
"""

import numpy as np

from envs.engine import rule, seat_after, wide
from envs.fliegenschmaus import rules
from envs.fliegenschmaus.pieces import FEAST, MAX_FLIES, SCENT, SPOTS, SWATTER, Phase
from envs.game import Game
from envs.support import Array, Record

_CAP = 6
_STEPS = (1, 2, 3, 4, 6, 8)
_PER_SEAT = FEAST + SPOTS + FEAST + (MAX_FLIES - 2) + len(_STEPS) + 4
_PILES = (0, 1, 2, 4, 8, 16)
_SHARED = len(_PILES) + SCENT + 1 - SWATTER


def size(game: Game) -> int:
    return game.num_players * _PER_SEAT + _SHARED


def follows_action(positions: Array) -> Array:
    """Return which positions are decisions that follow an action, and not a draw."""
    return positions["phase"] == Phase.MOVE


@rule
def features(s: Record, options: Record, out: Array) -> None:
    """Write, for each seat from the player to move on, where its flies are and how far they have to go."""
    players, at = len(s["flies"]), 0
    for k in range(players):
        seat = seat_after(s["player"], k, players)
        flies, routes = s["flies"][seat], rules.routes(s, wide(seat))
        moves, stuck, distance = 0, 0, 0
        for spot in range(FEAST):
            way, count = rules.moves_from(routes, spot), wide(flies[spot])
            out[at + spot] = min(way, _CAP) * np.float32(1 / _CAP)
            out[at + FEAST + spot] = count > 1
            moves += count * min(way, _CAP)
            stuck += count * (way == rules.NEVER)
            distance += count * (FEAST - spot)
        at += 2 * FEAST
        for spot in range(SPOTS):
            out[at + spot] = flies[spot] > 0
        at += SPOTS
        away = wide(options["flies"]) - wide(flies[FEAST])
        for most in range(1, MAX_FLIES - 1):
            out[at + most - 1] = away <= most
        at += MAX_FLIES - 2
        for step in range(len(_STEPS)):
            out[at + step] = moves <= _STEPS[step]
        at += len(_STEPS)
        out[at] = moves * np.float32(1 / 8)
        out[at + 1] = distance * np.float32(1 / 16)
        out[at + 2] = stuck * np.float32(1 / 2)
        out[at + 3] = stuck > 0
        at += 4
    cards = rules.pile(s)
    for step in range(len(_PILES)):
        out[at + step] = cards <= _PILES[step]
    at += len(_PILES)
    for kind in range(SWATTER, SCENT + 1):  # The probability of drawing each special card next.
        out[at + kind - SWATTER] = np.float32(s["deck"][kind]) / np.float32(max(cards, 1))

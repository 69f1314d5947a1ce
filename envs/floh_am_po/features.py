"""Extra inputs for value networks: counts as steps, since the value jumps from one tile or flea to the next.

Saved value networks depend on these, so they never change within a version of the game.
"""

from envs.engine import rule, seat_after, wide
from envs.floh_am_po import rules
from envs.floh_am_po.pieces import FLEAS, MAX_DICE
from envs.game import Game
from envs.support import Array, Record

_NEAR = 10


def size(game: Game) -> int:
    return game.num_players * (_NEAR + FLEAS + 2) + MAX_DICE - 1


@rule
def features(s: Record, options: Record, out: Array) -> None:
    """Write, for each dog from the player's on, its tiles to go, its fleas and its place in the race."""
    players, at = len(s["tiles"]), 0
    for k in range(players):
        seat = wide(seat_after(s["player"], k, players))
        tile = s["tiles"][seat]
        for tiles in range(_NEAR):
            out[at + tiles] = options["destination"] - tile <= tiles + 1
        at += _NEAR
        for fleas in range(FLEAS):
            out[at + fleas] = rules.fleas_on(s, seat) > fleas
        at += FLEAS
        ahead, behind = 0, 0
        for other in range(players):
            ahead += s["tiles"][other] > tile
            behind += s["tiles"][other] < tile
        out[at], out[at + 1] = ahead / players, behind / players
        at += 2
    for dice in range(1, MAX_DICE):
        out[at + dice - 1] = rules.dice(s, options) > dice

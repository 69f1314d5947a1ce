"""The part `features`: thermometer codes of counts, since each tile and flea changes the value.

Saved value networks depend on these, so they never change within a version of the game. The game's
page in the manual lists them.
"""

from envs.engine import as_int64, rule, seat_after
from envs.floh_am_po import rules
from envs.floh_am_po.pieces import FLEAS, MAX_DICE
from envs.game import Game
from envs.support import Array, Record

_LAST_TILES = 10  # Each of this many tiles before the destination has a feature.
_PER_DOG = _LAST_TILES + FLEAS + 2


def size(game: Game) -> int:
    """Return the number of features."""
    return game.num_players * _PER_DOG + MAX_DICE - 1


@rule
def features(s: Record, options: Record, out: Array) -> None:
    """Write the features of each dog, from that of the player to move on, and then of the dice."""
    players = len(s["tiles"])
    for offset in range(players):
        seat = as_int64(seat_after(s["player"], offset, players))
        _write_dog(s, options, seat, out, offset * _PER_DOG)
    at = players * _PER_DOG
    for dice in range(1, MAX_DICE):
        out[at + dice - 1] = rules.dice(s, options) > dice


@rule
def _write_dog(s: Record, options: Record, seat: int, out: Array, at: int) -> None:
    """Write a dog's tiles to go, its fleas and its place in the race, from `out[at]` on."""
    tile = s["tiles"][seat]
    for step in range(_LAST_TILES):
        out[at + step] = options["destination"] - tile <= step + 1
    at += _LAST_TILES
    for step in range(FLEAS):
        out[at + step] = rules.fleas_on(s, seat) > step
    at += FLEAS

    players = len(s["tiles"])
    ahead = 0
    behind = 0
    for other in range(players):
        ahead += s["tiles"][other] > tile
        behind += s["tiles"][other] < tile
    out[at] = ahead / players
    out[at + 1] = behind / players

"""The rules of Floh am Po, on one record `s`.

A set of colours, or of actions, is held as a bit mask. Conditions are joined by `&` and `|` where a
branch would be slower.
"""

from enum import IntEnum

import numpy as np

from envs.engine import as_int64, ones, rule, seat_after, vectors
from envs.floh_am_po.pieces import CENTRE, FLEAS, MAX_DICE, RUN, Phase
from envs.support import Array, Record

_THROWS = FLEAS ** np.arange(MAX_DICE + 1)
"""Entry `n` is the number of different throws of `n` dice."""


def _tabulate_throws() -> Array:
    """Return the set of colours that each throw shows, indexed by [dice - 1, throw].

    A throw is a number whose base-6 digits are the faces of the dice.
    """
    throws = np.arange(_THROWS[MAX_DICE])
    faces = np.array([throws // FLEAS**die % FLEAS for die in range(MAX_DICE)])
    return np.bitwise_or.accumulate(1 << faces).astype(np.uint8)


_COLOURS_OF_THROW = _tabulate_throws()


@rule
def is_chance(s: Record) -> bool:
    return s["phase"] == Phase.ROLL.value


@rule
def is_over(s: Record) -> bool:
    return s["phase"] == Phase.OVER.value


@rule
def fleas_on(s: Record, seat: int) -> int:
    """Return the number of fleas on a dog, or in the CENTRE."""
    return ones(vectors.places(s["fleas"], seat))


@rule
def jumpers(s: Record) -> int:
    """Return the set of colours that still have to jump off the player's dog."""
    return vectors.places(s["jumping"], 1)


# Throwing the dice


@rule
def dice(s: Record, options: Record) -> int:
    """Count the dice that the player throws."""
    if not options["advanced"]:
        return 2
    tiles = s["tiles"]
    count = 1
    for seat in range(len(tiles)):
        adds_die = tiles[seat] > tiles[s["player"]]
        for earlier in range(seat):  # Several dogs on one tile add only one die.
            adds_die &= tiles[earlier] != tiles[seat]
        count += adds_die
    return count


@rule
def count_tickets(s: Record, options: Record) -> int:
    """Return the number of equally likely throws of the player's dice."""
    return _THROWS[dice(s, options)]


@rule
def ticket_outcome(s: Record, options: Record, ticket: int) -> int:
    """Return the set of colours that a throw shows."""
    return as_int64(_COLOURS_OF_THROW[dice(s, options) - 1, ticket])


@rule
def resolve(s: Record, options: Record, colours: int) -> None:
    """Put the fleas of these colours on the player's dog. Those that were there have to jump."""
    player = s["player"]
    vectors.fill(s["jumping"], colours & vectors.places(s["fleas"], player), 1)
    vectors.fill(s["fleas"], colours, player)
    s["phase"] = Phase.ACT.value


# Actions


@rule
def legal_actions(s: Record, options: Record, legal: Array) -> None:
    other_dogs = (1 << len(s["tiles"])) - 2  # These are the actions from 1 to players - 1.
    legal[0] = other_dogs if jumpers(s) else 1 << RUN


@rule
def act(s: Record, options: Record, action: int) -> None:
    """Give away the lowest colour that has to jump, and let the dog run once none is left."""
    player = as_int64(np.uint8(s["player"]))
    players = len(s["tiles"])
    colours = jumpers(s)
    # With no flea to jump, this set is empty, and the next two lines change nothing.
    lowest_colour = colours & -colours
    vectors.fill(s["fleas"], lowest_colour, seat_after(player, action, players))
    vectors.fill(s["jumping"], lowest_colour, 0)
    if colours != lowest_colour:
        return

    s["tiles"][player] = min(s["tiles"][player] + fleas_on(s, player), options["destination"])
    if s["tiles"][player] == options["destination"]:
        s["winner"] = player
        s["phase"] = Phase.OVER.value
    else:
        s["player"] = seat_after(player, 1, players)
        s["phase"] = Phase.ROLL.value


# Positions that the user has made


class Fault(IntEnum):
    """What `fault` returns. `notation.FAULTS` has a message for each."""

    NONE = 0
    RANGE = 1
    WINNER = 2
    JUMPING = 3


@rule
def fault(s: Record, options: Record) -> int:
    """Return the `Fault` of a record, or 0 if it is valid. The record may hold any bytes."""
    if _is_out_of_range(s, options):
        return Fault.RANGE.value

    winner = s["winner"]
    has_wrong_winner = is_over(s) != (winner >= 0)
    for seat in range(len(s["tiles"])):
        has_wrong_winner |= (s["tiles"][seat] == options["destination"]) != (seat == winner)
    if has_wrong_winner:
        return Fault.WINNER.value

    has_wrong_jumper = False
    for colour in range(FLEAS):
        cannot_jump = (s["phase"] != Phase.ACT.value) | (s["fleas"][colour] != s["player"])
        has_wrong_jumper |= (s["jumping"][colour] == 1) & cannot_jump
    return Fault.JUMPING.value if has_wrong_jumper else Fault.NONE.value


@rule
def _is_out_of_range(s: Record, options: Record) -> bool:
    players = len(s["tiles"])
    is_wrong = (s["player"] < 0) | (s["player"] >= players)
    is_wrong |= (s["phase"] < 0) | (s["phase"] > Phase.OVER.value)
    is_wrong |= (s["winner"] < -1) | (s["winner"] >= players)
    is_wrong |= vectors.outside(s["tiles"], 0, options["destination"])
    is_wrong |= vectors.outside(s["fleas"], CENTRE, players - 1)
    return is_wrong | vectors.outside(s["jumping"], 0, 1)

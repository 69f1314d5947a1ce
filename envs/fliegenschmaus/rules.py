"""The rules of Fliegenschmaus, on one record `s`.

Pad `p` is spot `p`, and its top card is `s["pads"][p - 1]`. A set of spots, or of actions, is held
as a bit mask. Conditions are joined by `&` and `|` where a branch would be slower.
"""

from enum import IntEnum

import numpy as np

from envs.engine import as_int64, ones, rule, seat_after, vectors
from envs.fliegenschmaus import pieces
from envs.fliegenschmaus.pieces import (
    FEAST,
    FIRST_MOVE,
    FIRST_SWAP,
    KINDS,
    NO_CARD,
    PADS,
    PAIRS,
    SPOTS,
    START,
    SWATTER,
    Phase,
)
from envs.support import Array, Record

SWATTED = -1
"""What `landing` returns for a fly that lands on a swatter."""
NEVER = 99
"""Stands for the number of moves to the feast when swatters block every route."""

_BEFORE_FEAST = (1 << FEAST) - 1  # This is the set of the spots that a fly can move from.


def _legal_actions_of(phase: Phase, occupied: list[int]) -> list[int]:
    """Return the legal actions of a player who has flies on the spots `occupied`."""
    if phase == Phase.PLACE:
        return list(range(PADS))
    if phase == Phase.SWAP:
        pairs = enumerate(PAIRS.tolist(), FIRST_SWAP)
        return [action for action, (a, b) in pairs if a not in occupied and b not in occupied]
    if phase == Phase.SCENT:
        return [pieces.move_action(spot, 1) for spot in occupied]
    if phase == Phase.MOVE:
        return [pieces.move_action(spot, distance) for spot in occupied for distance in (1, 2)]
    return []


def _tabulate_legal_actions() -> Array:
    """Return a table of the sets of legal actions, indexed by [phase, set of occupied spots]."""
    legal = np.zeros((len(Phase), _BEFORE_FEAST + 1), np.int64)
    for spots in range(_BEFORE_FEAST + 1):
        occupied = [spot for spot in range(FEAST) if spots & (1 << spot)]
        for phase in Phase:
            legal[phase, spots] = sum(1 << action for action in _legal_actions_of(phase, occupied))
    return legal


_LEGAL = _tabulate_legal_actions()


@rule
def is_chance(s: Record) -> bool:
    return s["phase"] == Phase.DRAW.value


@rule
def is_over(s: Record) -> bool:
    return s["phase"] == Phase.OVER.value


# Drawing a card


@rule
def pile(s: Record) -> int:
    """Count the cards that are not yet drawn."""
    return vectors.total(s["deck"])


@rule
def count_tickets(s: Record, options: Record) -> int:
    """Return the number of equally likely draws, which is the number of cards in the pile."""
    return pile(s)


@rule
def ticket_outcome(s: Record, options: Record, ticket: int) -> int:
    """Return the kind of the card at place `ticket` in the sorted pile."""
    return vectors.holder(s["deck"], ticket)


@rule
def resolve(s: Record, options: Record, card: int) -> None:
    """Draw a card."""
    s["deck"][card] -= 0 if options["endless"] else 1
    s["card"] = card
    s["phase"] = pieces.PHASE_OF_CARD[card]


# Actions


@rule
def _occupied(s: Record) -> int:
    """Return the spots that hold flies, as one set of `SPOTS` bits for each seat in turn."""
    return ~vectors.places(s["flies"], 0)


@rule
def legal_actions(s: Record, options: Record, legal: Array) -> None:
    players_spots = (_occupied(s) >> (SPOTS * as_int64(s["player"]))) & _BEFORE_FEAST
    legal[0] = _LEGAL[np.uint8(s["phase"]), players_spots]


@rule
def act(s: Record, options: Record, action: int) -> None:
    card = s["card"]
    s["card"] = NO_CARD
    if action < FIRST_SWAP:
        _place(s, action + 1, card)
        s["phase"] = Phase.MOVE.value
    elif action < FIRST_MOVE:
        _swap(s, PAIRS[action - FIRST_SWAP, 0], PAIRS[action - FIRST_SWAP, 1])
        s["phase"] = Phase.MOVE.value
    else:
        origin, target = hop(action)
        move_fly(s, options, origin, landing(s, as_int64(s["player"]), target))


@rule
def _place(s: Record, pad: int, card: int) -> None:
    """Put a card on a pad. A swatter sends all flies on that pad back to the start."""
    s["pads"][pad - 1] = card
    for seat in range(len(s["flies"])):
        flies = s["flies"][seat, pad]
        swatted = flies if card == SWATTER else 0
        s["flies"][seat, pad] -= swatted
        s["flies"][seat, START] += swatted


@rule
def _swap(s: Record, a: int, b: int) -> None:
    """Exchange the pads `a` and `b`, with their cards and flies."""
    pads = s["pads"]
    flies = s["flies"]
    pads[a - 1], pads[b - 1] = pads[b - 1], pads[a - 1]
    for seat in range(len(flies)):
        flies[seat, a], flies[seat, b] = flies[seat, b], flies[seat, a]


@rule
def hop(action: int) -> tuple[int, int]:
    """Return the spot that an action takes a fly from, and the one that it first lands on."""
    origin = (action - FIRST_MOVE) >> 1
    distance = ((action - FIRST_MOVE) & 1) + 1
    return origin, origin + distance


@rule
def carries(card: int, seat: int) -> bool:
    """Tell whether `card` is a flight card that shows the colour of `seat`."""
    return (pieces.SHOWS[card] >> seat) & 1 == 1


@rule
def landing(s: Record, seat: int, spot: int) -> int:
    """Return where a fly of `seat` that lands on `spot` comes to rest, or SWATTED."""
    while spot < FEAST:
        card = s["pads"][spot - 1]
        if not carries(card, seat):
            return SWATTED if card == SWATTER else spot
        spot += 2
    return FEAST


@rule
def move_fly(s: Record, options: Record, origin: int, rest: int) -> None:
    """Move one of the player's flies from `origin` to `rest`, a result of `landing`.

    Then advance the phase. A SWATTED fly goes back to the start.
    """
    seat = s["player"]
    s["flies"][seat, origin] -= 1
    s["flies"][seat, max(rest, START)] += 1
    if s["flies"][seat, FEAST] == options["flies"]:
        s["winner"] = seat
        s["phase"] = Phase.OVER.value
    elif s["phase"] == Phase.SCENT.value and rest != SWATTED:
        s["phase"] = Phase.MOVE.value
    else:
        _end_turn(s)


@rule
def _end_turn(s: Record) -> None:
    """Pass the turn to the next seat, or end the game as a draw if it is locked."""
    if pile(s) > 0:
        s["phase"] = Phase.DRAW.value
    elif _is_locked(s):
        s["phase"] = Phase.OVER.value
        return
    else:
        s["phase"] = Phase.MOVE.value
    s["player"] = seat_after(as_int64(s["player"]), 1, len(s["flies"]))


# The way to the feast


@rule
def routes(s: Record, seat: int) -> int:
    """Return the fewest ordinary moves to the feast from every spot, with the pads as they are now.

    The result has a byte for each spot, which `moves_from` reads. Going back to the start never
    helps, because a fly that passes a spot must land on one of the next two.
    """
    table = 0
    # These are the moves still needed after landing on `spot + 1`, and on `spot + 2`.
    after_one = 0
    after_two = 0
    for spot in range(FEAST - 1, START - 1, -1):
        moves = min(1 + min(after_one, after_two), NEVER)
        table = (table << 8) | moves
        if spot > START:
            card = s["pads"][spot - 1]
            if_not_carried = NEVER if card == SWATTER else moves
            after_landing_here = after_two if carries(card, seat) else if_not_carried
            after_two = after_one
            after_one = after_landing_here
    return table


@rule
def moves_from(table: int, spot: int) -> int:
    """Return the moves from a spot to the feast, or NEVER. `table` is what `routes` gave."""
    return (table >> (8 * spot)) & 0xFF


@rule
def _is_locked(s: Record) -> bool:
    """Tell whether every player has a fly with no way to the feast."""
    for seat in range(len(s["flies"])):
        table = routes(s, seat)
        is_stuck = False
        for spot in range(FEAST):
            is_stuck |= (s["flies"][seat, spot] > 0) & (moves_from(table, spot) == NEVER)
        if not is_stuck:
            return False
    return True


# Positions that the user has made


class Fault(IntEnum):
    """What `fault` returns. `notation.FAULTS` has a message for each."""

    NONE = 0
    RANGE = 1
    FLIES = 2
    CARD = 3
    WINNER = 4
    ON_SWATTER = 5
    EMPTY_PILE = 6
    TOO_MANY_CARDS = 7
    NOT_LOCKED = 8
    PILE_CHANGED = 9


@rule
def fault(s: Record, options: Record) -> int:
    """Return the `Fault` of a record, or 0 if it is valid. The record may hold any bytes."""
    if _is_out_of_range(s):
        return Fault.RANGE.value
    phase = s["phase"]
    card = s["card"]
    needs_card = (phase >= Phase.PLACE.value) & (phase <= Phase.SCENT.value)
    if (needs_card != (card != NO_CARD)) | (needs_card & (pieces.PHASE_OF_CARD[card] != phase)):
        return Fault.CARD.value
    found = _fault_of_flies(s, options)
    if found:
        return found
    found = _fault_of_cards(s, options)
    if found:
        return found
    if is_chance(s) and pile(s) == 0:
        return Fault.EMPTY_PILE.value
    if is_over(s) and s["winner"] < 0 and (pile(s) > 0 or not _is_locked(s)):
        return Fault.NOT_LOCKED.value
    return Fault.NONE.value


@rule
def _is_out_of_range(s: Record) -> bool:
    players = len(s["flies"])
    is_wrong = (s["player"] < 0) | (s["player"] >= players)
    is_wrong |= (s["winner"] < -1) | (s["winner"] >= players)
    is_wrong |= (s["phase"] < 0) | (s["phase"] > Phase.OVER.value)
    is_wrong |= (s["card"] < NO_CARD) | (s["card"] >= KINDS)
    is_wrong |= vectors.outside(s["pads"], NO_CARD, SWATTER)
    return is_wrong | vectors.outside(s["deck"], 0, 127)


@rule
def _fault_of_flies(s: Record, options: Record) -> int:
    flies = s["flies"]
    winner = s["winner"]
    swatters = vectors.places(s["pads"], SWATTER) << 1  # The shift turns pad indices into spots.
    occupied = _occupied(s)
    for seat in range(len(flies)):
        total = 0
        for spot in range(SPOTS):
            total += as_int64(np.uint8(flies[seat, spot]))  # A negative count is then too large.
        if total != options["flies"]:
            return Fault.FLIES.value
        is_home = flies[seat, FEAST] == total
        if (is_home != (winner == seat)) | ((winner >= 0) & (not is_over(s))):
            return Fault.WINNER.value
        if (occupied >> (SPOTS * seat)) & swatters:
            return Fault.ON_SWATTER.value
    return Fault.NONE.value


@rule
def _fault_of_cards(s: Record, options: Record) -> int:
    has_too_many = False
    for kind in range(KINDS):
        in_game = options["deck"][kind]
        in_pile = s["deck"][kind]
        showing = ones(vectors.places(s["pads"], kind)) + (s["card"] == kind)
        if not options["endless"]:
            has_too_many |= showing + as_int64(in_pile) > in_game
        elif in_pile != in_game:
            return Fault.PILE_CHANGED.value
        else:
            has_too_many |= (showing > 0) & (in_game == 0)
    return Fault.TOO_MANY_CARDS.value if has_too_many else Fault.NONE.value

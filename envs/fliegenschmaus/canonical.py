"""The part `canonical`: flight cards that carry the same players are treated as equal."""

from envs.engine import rule
from envs.fliegenschmaus.pieces import NO_CARD, PADS, SHOWS, SWATTER
from envs.support import Record


@rule
def _first_alike(card: int, seats: int, options: Record) -> int:
    """Return the first flight card in the deck that carries the same players as `card` does.

    `seats` is a bit mask of the seats in play. Unless the pile is endless, `card` is returned as it
    is, since a finite pile must account for each card.
    """
    if options["endless"] and card < SWATTER:
        for other in range(card):
            if options["deck"][other] and (SHOWS[other] & seats) == (SHOWS[card] & seats):
                return other
    return card


@rule
def canonical(s: Record, options: Record) -> None:
    """Replace each card by its first equivalent, and clear the pads whose card does nothing."""
    seats = (1 << len(s["flies"])) - 1
    s["card"] = _first_alike(s["card"], seats, options)
    for pad in range(PADS):
        card = s["pads"][pad]
        if card == SWATTER or SHOWS[card] & seats:
            s["pads"][pad] = _first_alike(card, seats, options)
        else:
            s["pads"][pad] = NO_CARD

"""What a seat sees in Fliegenschmaus. Seats are counted from the observer: "me", then "+1", "+2" and "+3"."""

import numpy as np

from envs.engine import RELATIVE_SEATS, rule, seat_after, wide
from envs.fliegenschmaus import pieces
from envs.fliegenschmaus.notation import SPOT_NAMES
from envs.fliegenschmaus.pieces import COLOURS, KINDS, MAX_CARDS, MAX_FLIES, PADS, SCENT, SHOWS, SPOTS, SWATTER, Phase
from envs.fliegenschmaus.rules import pile
from envs.support import Array, Record

_SEATS = len(COLOURS)
_PHASES = Phase.OVER.value  # At the end no phase is set.


def _carried(card: int, players: int, observer: int) -> tuple[int, ...]:
    """Return the seats, counted from the observer, whose flies a card carries."""
    return tuple(k for k in range(players) if SHOWS[card] >> (observer + k) % players & 1)


def _flight_groups(players: int) -> list[tuple[int, ...]]:
    """Flight cards that carry the same players are alike, so the pile counts them together."""
    return sorted({_carried(card, players, 0) for card in range(SWATTER)}, key=lambda seats: (len(seats), seats))


def _tables() -> tuple[Array, Array, Array]:
    """Tabulate a card's entries, its group for seat 0, and the card that is to an observer what it is to seat 0."""
    faces = np.zeros((_SEATS + 1, _SEATS, KINDS + 1, _SEATS + 1), np.float32)
    group = np.zeros((_SEATS + 1, KINDS), np.uint8)
    turned = np.tile(np.arange(KINDS, dtype=np.uint8), (_SEATS + 1, _SEATS, 1))
    for players in range(2, _SEATS + 1):
        groups = _flight_groups(players)
        faces[players, :, SWATTER, players] = 1
        group[players, SWATTER:] = len(groups) + np.arange(KINDS - SWATTER)
        for card in range(SWATTER):
            group[players, card] = groups.index(_carried(card, players, 0))
            unplayed = SHOWS[card] >> players << players
            for observer in range(players):
                faces[players, observer, card, list(_carried(card, players, observer))] = 1
                colours = sum(1 << (observer + k) % players for k in _carried(card, players, 0))
                turned[players, observer, card] = SHOWS.tolist().index(colours | unplayed)
    return faces, group, turned


_FACES, _GROUP, _TURNED = _tables()
_ORDER = np.argsort(_GROUP, kind="stable").astype(np.uint8)
_CLOSES = np.diff(np.sort(_GROUP).astype(int), append=KINDS) > 0  # The last kind of its group, in that order.

# c / (c + k) keeps every count apart for any deck, and spends most of [0, 1] on the counts of the box.
_COPIES = (np.arange(MAX_CARDS + 1) / (np.arange(MAX_CARDS + 1) + 8)).astype(np.float32)
_PILE = (np.arange(MAX_CARDS + 1) / (np.arange(MAX_CARDS + 1) + 32)).astype(np.float32)
_SHARE = (np.arange(MAX_FLIES + 1) / MAX_FLIES).astype(np.float32)


def names(players: int) -> list[str]:
    seats = RELATIVE_SEATS[:players]
    face = [*(f"carries {seat}" for seat in seats), "swatter"]
    flights = [" and ".join(seats[k] for k in group) or "nobody" for group in _flight_groups(players)]
    return [
        *(f"flies of {seat} on {spot}" for seat in seats for spot in SPOT_NAMES),
        *(f"pad {pad} {entry}" for pad in range(1, PADS + 1) for entry in face),
        *(f"card {entry}" for entry in face),
        *(f"phase {Phase(phase).name.lower()}" for phase in range(_PHASES)),
        *(f"turn of {seat}" for seat in seats),
        *(f"pile carries {flight}" for flight in flights),
        *(f"pile {pieces.CARDS[card]}" for card in (SWATTER, pieces.BRUSH, SCENT)),
        "pile size",
    ]


def layout(players: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each piece of the observation, in order."""
    return {
        "flies": (players, SPOTS),
        "pads": (PADS, players + 1),
        "card": (players + 1,),
        "phase": (_PHASES,),
        "turn": (players,),
        "pile": (len(_flight_groups(players)) + KINDS - SWATTER,),
        "pile_size": (1,),
    }


@rule
def observe(s: Record, options: Record, observer: int, out: Array) -> None:
    # Indices are made unsigned, which spares numba's test for negative ones.
    players, me, at = len(s["flies"]), np.uint64(observer), 0
    for k in range(players):
        seat = seat_after(observer, k, players)
        for spot in range(SPOTS):
            out[at + spot] = _SHARE[np.uint8(s["flies"][seat, spot])]
        at += SPOTS
    for pad in range(PADS + 1):
        card = s["pads"][pad] if pad < PADS else s["card"]
        for entry in range(players + 1):
            out[at + entry] = _FACES[players, me, card, entry]
        at += players + 1
    for phase in range(_PHASES):
        out[at + phase] = s["phase"] == phase
    at += _PHASES
    for k in range(players):
        out[at + k] = s["player"] == seat_after(observer, k, players)
    at += players
    # Colours in play are turned to the observer's view, so the kinds that add up to each count are fixed.
    copies = 0
    for place in range(KINDS):
        copies += wide(s["deck"][_TURNED[players, me, _ORDER[players, place]]])
        if _CLOSES[players, place]:
            out[at] = _COPIES[np.uint64(copies)]
            copies, at = 0, at + 1
    out[at] = _PILE[np.uint64(pile(s))]

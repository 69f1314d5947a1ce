"""What a seat sees in Fliegenschmaus.

Seats are counted from the observer: "me", and then "+1", "+2" and "+3". `observe` copies almost
every entry out of a table, which is why this file is mostly tables.
"""

import numpy as np

from envs.engine import RELATIVE_SEATS, as_int64, rule, seat_after, turns_until, vectors
from envs.fliegenschmaus import pieces
from envs.fliegenschmaus.notation import SPOT_NAMES
from envs.fliegenschmaus.pieces import (
    COLOURS,
    KINDS,
    MAX_CARDS,
    MAX_FLIES,
    PADS,
    SCENT,
    SHOWS,
    SPOTS,
    SWATTER,
    Phase,
)
from envs.fliegenschmaus.rules import pile
from envs.support import Array, Record

_MAX_PLAYERS = len(COLOURS)
_PHASES = Phase.OVER.value  # The end has no entry of its own.
_ROW = 8  # Rows of the tables are padded to this length, so that `observe` can copy extra entries.


def _carried(card: int, players: int, observer: int) -> tuple[int, ...]:
    """Return the seats, counted from the observer, whose flies a card carries."""
    seats = [(observer + offset) % players for offset in range(players)]
    return tuple(offset for offset, seat in enumerate(seats) if SHOWS[card] & (1 << seat))


def _flight_groups(players: int) -> list[tuple[int, ...]]:
    """Return each set of seats that some flight card carries. The pile counts cards by these."""
    groups = {_carried(card, players, 0) for card in range(SWATTER)}
    return sorted(groups, key=lambda seats: (len(seats), seats))


def _tabulate_faces() -> Array:
    """Return whom a card carries and whether it swats, indexed by [players, observer, card + 1]."""
    faces = np.zeros((_MAX_PLAYERS + 1, _MAX_PLAYERS, KINDS + 1, _ROW), np.float32)
    for players in range(2, _MAX_PLAYERS + 1):
        faces[players, :, SWATTER + 1, players] = 1
        for observer, card in np.ndindex(players, SWATTER):
            faces[players, observer, card + 1, list(_carried(card, players, observer))] = 1
    return faces


def _tabulate_groups() -> Array:
    """Return the pile entry that counts each card, indexed by [players, observer, card]."""
    groups = np.zeros((_MAX_PLAYERS + 1, _MAX_PLAYERS, KINDS), np.uint8)
    for players in range(2, _MAX_PLAYERS + 1):
        flight_groups = _flight_groups(players)
        groups[players, :, SWATTER:] = len(flight_groups) + np.arange(KINDS - SWATTER)
        for observer, card in np.ndindex(players, SWATTER):
            groups[players, observer, card] = flight_groups.index(_carried(card, players, observer))
    return groups


def _squashed_counts(half_at: int) -> Array:
    """Return `count / (count + half_at)` for each count.

    This gives every count a distinct value below 1, for any deck. Most of the range goes to the
    counts that occur with the standard deck.
    """
    counts = np.arange(MAX_CARDS + 1)
    return (counts / (counts + half_at)).astype(np.float32)


_FACES = _tabulate_faces()
_GROUPS = _tabulate_groups()
# Cards that share a group do so for every observer. The next two tables have a row for each number
# of players. The first lists the cards group by group, and the second marks each group's last card.
_CARDS_BY_GROUP = np.argsort(_GROUPS[:, 0], kind="stable").astype(np.uint8)
_ENDS_GROUP = np.diff(np.sort(_GROUPS[:, 0]).astype(int), append=KINDS) > 0
_GROUP_SIZE = _squashed_counts(half_at=8)
_PILE_SIZE = _squashed_counts(half_at=32)
_ONE_HOT = np.eye(_ROW, dtype=np.float32)


def names(players: int) -> list[str]:
    """Return the name of each entry."""
    seats = RELATIVE_SEATS[:players]
    face = [*(f"carries {seat}" for seat in seats), "swatter"]
    flights = [
        " and ".join(seats[offset] for offset in group) or "nobody"
        for group in _flight_groups(players)
    ]
    return [
        *(f"flies of {seat} on {spot}" for seat in seats for spot in SPOT_NAMES),
        *(f"pad {pad} {entry}" for pad in range(1, PADS + 1) for entry in face),
        *(f"card {entry}" for entry in face),
        *(f"phase {Phase(phase).name.lower()}" for phase in range(_PHASES)),
        *(f"turn of {seat}" for seat in seats),
        *(f"pile carries {flight}" for flight in flights),
        *(f"pile {card}" for card in pieces.CARDS[SWATTER:]),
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
    """Write the pieces of `layout`."""
    # Indices are made unsigned, which spares numba's test for negative ones.
    players = len(s["flies"])
    faces = _FACES[players, np.uint64(observer)]
    groups = _GROUPS[players, np.uint64(observer)]
    turns_to_mover = turns_until(observer, s["player"], players)

    at = 0
    for offset in range(players):
        seat = seat_after(observer, offset, players)
        vectors.put_scaled(out, at, s["flies"], seat, 1 / MAX_FLIES)
        at += SPOTS
    # Copying four entries takes one instruction, so four are copied even where three are needed.
    # The next piece overwrites the surplus.
    for pad in range(PADS + 1):
        card = s["pads"][pad] if pad < PADS else s["card"]
        vectors.put(out, at, faces[np.uint64(card + 1)], 4 if players < 4 else 5)
        at += players + 1
    vectors.put(out, at, _ONE_HOT[np.uint8(s["phase"])], _PHASES)
    at += _PHASES
    vectors.put(out, at, _ONE_HOT[turns_to_mover], 4)
    at += players

    copies = 0
    for place in range(KINDS):
        kind = _CARDS_BY_GROUP[players, place]
        copies += as_int64(s["deck"][kind])
        if _ENDS_GROUP[players, place]:
            out[at + groups[kind]] = _GROUP_SIZE[np.uint64(copies)]
            copies = 0
    num_groups = _GROUPS[players, 0, SCENT] + 1
    out[at + num_groups] = _PILE_SIZE[pile(s)]

"""What a seat sees in Floh am Po: counts of fleas, but never their colours.

Dogs are counted from the observer's. `observe` copies every entry out of a table, which is quicker
than dividing or branching.
"""

import numpy as np

from envs.engine import RELATIVE_SEATS, ones, rule, seat_after, turns_until, vectors
from envs.floh_am_po.pieces import CENTRE, FLEAS, MAX_ROAD, Phase
from envs.floh_am_po.rules import fleas_on, jumpers
from envs.support import Array, Record

_REACHES = (FLEAS, 16, MAX_ROAD + 1)
"""A distance is given on three scales, since no single one suits both 2 tiles and 100."""
_SCALES = len(_REACHES)
_PER_DOG = _SCALES + 2

_TILES = np.arange(MAX_ROAD + 2)
# Rows are padded to four entries, which take one instruction to copy. `observe` then overwrites the
# padding.
_DISTANCE = np.minimum(_TILES[:, None] / (*_REACHES, 1), 1).astype(np.float32)
_SHARE_OF_FLEAS = (np.arange(FLEAS + 1) / FLEAS).astype(np.float32)
_FLAG = np.array([0, 1], np.float32)
_PHASE = np.eye(len(Phase), 2, dtype=np.float32)
_ROAD_BY_DESTINATION = ((_TILES - 1) / MAX_ROAD).astype(np.float32)


def names(players: int) -> list[str]:
    """Return the name of each entry."""
    entries = []
    for seat in RELATIVE_SEATS[:players]:
        entries += [f"tiles to go for {seat}, up to {reach}" for reach in _REACHES]
        entries += [f"fleas on {seat}", f"turn of {seat}"]
    entries += ["fleas in the centre", "fleas jumping", "phase roll", "phase act"]
    return [*entries, "advanced", "road tiles"]


def layout(players: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each piece of the observation, in order."""
    return {"dogs": (players, _PER_DOG), "fleas": (2,), "phase": (2,), "options": (2,)}


@rule
def observe(s: Record, options: Record, observer: int, out: Array) -> None:
    """Write the pieces of `layout`."""
    # Indices are made unsigned, which spares numba's test for negative ones.
    players = len(s["tiles"])
    offset_of_mover = turns_until(observer, s["player"], players)
    destination = np.uint8(options["destination"])

    at = 0
    for offset in range(players):
        seat = seat_after(observer, offset, players)
        tiles_to_go = np.uint8(destination - s["tiles"][seat])
        vectors.put(out, at, _DISTANCE[tiles_to_go], _SCALES + 1)
        out[at + _SCALES] = _SHARE_OF_FLEAS[fleas_on(s, seat)]
        out[at + _SCALES + 1] = _FLAG[np.uint8(offset == offset_of_mover)]
        at += _PER_DOG
    out[at] = _SHARE_OF_FLEAS[fleas_on(s, CENTRE)]
    out[at + 1] = _SHARE_OF_FLEAS[ones(jumpers(s))]
    vectors.put(out, at + 2, _PHASE[np.uint8(s["phase"])], 2)
    out[at + 4] = _FLAG[np.uint8(options["advanced"])]
    out[at + 5] = _ROAD_BY_DESTINATION[destination]

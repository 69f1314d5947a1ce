"""What a seat sees in Floh am Po: counts of fleas, never their colours, and dogs counted from the observer's."""

import numpy as np

from envs.engine import RELATIVE_SEATS, ones, rule, seat_after, wide
from envs.floh_am_po.pieces import CENTRE, FLEAS, MAX_ROAD, Phase
from envs.floh_am_po.rules import census, fleas_on, jumpers
from envs.support import Array, Record

# One scale cannot serve both the last throw and a road of 100 tiles, so a distance is given on three.
_REACHES = (FLEAS, 16, MAX_ROAD + 1)
_DISTANCE = np.minimum(np.arange(MAX_ROAD + 2)[:, None] / _REACHES, 1).astype(np.float32)
_SHARE = (np.arange(FLEAS + 1) / FLEAS).astype(np.float32)
_ROAD = (np.arange(-1, MAX_ROAD + 1) / MAX_ROAD).astype(np.float32)  # By the destination's tile.


def names(players: int) -> list[str]:
    dog = [*(f"tiles to go for {{}}, up to {reach}" for reach in _REACHES), "fleas on {}", "turn of {}"]
    shared = ["fleas in the centre", "fleas jumping", "phase roll", "phase act", "advanced", "road tiles"]
    return [entry.format(seat) for seat in RELATIVE_SEATS[:players] for entry in dog] + shared


def layout(players: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each piece of the observation, in order."""
    return {"dogs": (players, len(_REACHES) + 2), "fleas": (2,), "phase": (2,), "options": (2,)}


@rule
def observe(s: Record, options: Record, observer: int, out: Array) -> None:
    players, scales, at = len(s["tiles"]), len(_REACHES), 0
    counts, player, phase, destination = census(s), s["player"], s["phase"], np.uint8(options["destination"])
    jumping = ones(jumpers(s))
    for k in range(players):
        seat = seat_after(observer, k, players)
        to_go = np.uint8(destination - s["tiles"][seat])
        for scale in range(scales):
            out[at + scale] = _DISTANCE[to_go, scale]
        out[at + scales] = _SHARE[fleas_on(counts, wide(seat))]
        out[at + scales + 1] = player == seat
        at += scales + 2
    out[at] = _SHARE[fleas_on(counts, CENTRE)]
    out[at + 1] = _SHARE[jumping]
    out[at + 2] = phase == Phase.ROLL.value
    out[at + 3] = phase == Phase.ACT.value
    out[at + 4] = options["advanced"]
    out[at + 5] = _ROAD[destination]

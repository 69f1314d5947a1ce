"""The fleas, dice and road of Floh am Po, and the record that holds a position."""

import functools
from enum import IntEnum

import numpy as np

FLEAS = 6
CENTRE = -1
RUN = 0
MAX_PLAYERS, MAX_DICE, MAX_ROAD = 4, 4, 100


class Phase(IntEnum):
    ROLL = 0
    ACT = 1
    OVER = 2


SETTINGS = np.dtype([("advanced", np.bool_), ("destination", np.int8)])


@functools.cache
def position_dtype(players: int) -> np.dtype[np.void]:
    arrays = ("tiles", np.int8, (players,)), ("fleas", np.int8, FLEAS), ("jumping", np.int8, FLEAS)
    return np.dtype([*((name, np.int8) for name in ("player", "phase", "winner")), *arrays])

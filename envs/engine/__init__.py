"""Compiled kernels, and what they work on. Nothing here knows a `Game`.

The built-in games' rules are written with the names below.
"""

from envs.engine import vectors
from envs.engine.bits import allow, lowest, ones
from envs.engine.kernels import as_int64, bind, rule
from envs.engine.seats import RELATIVE_SEATS, seat_after, turns_until

__all__ = [
    "RELATIVE_SEATS",
    "allow",
    "as_int64",
    "bind",
    "lowest",
    "ones",
    "rule",
    "seat_after",
    "turns_until",
    "vectors",
]

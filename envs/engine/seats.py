"""Seats as an observer counts them, and as a position's dict spells them."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from envs.engine.kernels import as_int64, rule
from envs.support import Record, checks

RELATIVE_SEATS = ("me", "+1", "+2", "+3")
"""The names of the seats in an observation, by the number of turns after the observer."""

# `seat_after` and `turns_until` return a uint8. The compiler then knows that the result is not
# negative, and omits the code for negative indices.


@rule
def seat_after(seat: int, turns: int, players: int) -> int:
    """Return the seat that plays `turns` turns after `seat`, for up to one round."""
    later = seat + turns
    return np.uint8(later - players if later >= players else later)  # type: ignore[return-value]


@rule
def turns_until(seat: int, other: int, players: int) -> int:
    """Return how many turns after `seat` the seat `other` plays."""
    turns = as_int64(np.uint8(other)) - seat
    return np.uint8(turns + players if turns < 0 else turns)  # type: ignore[return-value]


def seat_or_none(seat: int) -> int | None:
    """Return a packed seat as a dict holds it, with None for -1."""
    return None if seat < 0 else int(seat)


def read_seat(value: object, what: str, players: int) -> int:
    """Return a dict's seat as it is packed, with -1 for None."""
    if value is None:
        return -1
    return checks.whole_number(value, f"{what} (a seat, or null)", 0, players - 1)


def write_turn(record: Record, phases: type[IntEnum]) -> dict[str, Any]:
    """Return the `player` and the `phase` of a packed position, for its dict."""
    return {"player": int(record["player"]), "phase": phases(record["phase"]).name.lower()}


def read_turn(
    description: Mapping[str, Any], record: Record, phases: type[IntEnum], players: int
) -> None:
    """Pack the `player`, the `phase` and the `winner` of a dict into `record`."""
    record["player"] = checks.whole_number(description["player"], "player", 0, players - 1)
    phase_by_name = {phase.name.lower(): phase for phase in phases}
    record["phase"] = phase_by_name[checks.pick(description["phase"], phase_by_name, "phase")]
    record["winner"] = read_seat(description["winner"], "winner", players)

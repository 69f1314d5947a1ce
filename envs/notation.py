"""What the games' notations share."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from envs import checks
from envs.kernels import Record


def seat_or_none(seat: int) -> int | None:
    return None if seat < 0 else int(seat)


def read_seat(value: object, what: str, players: int) -> int:
    """Return a seat, or -1 for None."""
    return -1 if value is None else checks.whole_number(value, f"{what} (a seat, or null)", 0, players - 1)


def read_turn(description: Mapping[str, Any], record: Record, phases: type[IntEnum], players: int) -> None:
    """Pack the `player`, `phase` and `winner` of a dict."""
    record["player"] = checks.whole_number(description["player"], "player", 0, players - 1)
    record["phase"] = phases[checks.pick(description["phase"], [p.name.lower() for p in phases], "phase").upper()]
    record["winner"] = read_seat(description["winner"], "winner", players)

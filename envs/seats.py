"""Seats as an observer counts them."""

import numpy as np

from envs.kernels import rule

RELATIVE_SEATS = ("me", "+1", "+2", "+3")


@rule
def seat_after(seat: int, turns: int, players: int) -> int:
    """Return the seat that plays `turns` turns after `seat`, for up to one round."""
    return np.uint8(seat + turns - players if seat + turns >= players else seat + turns)  # type: ignore[return-value]

"""Rules that change nothing. A kernel takes this module in place of a part that a game lacks."""

from envs.engine.kernels import rule
from envs.support import Record


@rule
def canonical(s: Record, options: Record) -> None:
    """Leave the position as it is."""


@rule
def rotate(s: Record, options: Record) -> None:
    """Leave the seats as they are."""

"""The measures, colours and phrases of every drawing. The terminal uses them too, so they need no drawing library."""

from collections.abc import Iterable
from typing import NamedTuple

Point = tuple[float, float]
WIDTH, MARGIN, TOP = 480, 12, 80  # Narrow enough for a phone. `TOP` is where the headline ends.

PAPER, WHITE, INK, MUTED, LINE = "#f8f3e7", "#ffffff", "#2b2733", "#6b6459", "#d9cfb9"
SAND, GOLD, ALARM = "#e4d9bf", "#ffd75e", "#b3261e"
PAGE_COLOUR = "currentColor"  # The colour of a hidden mark, which the page that shows it chooses.


class Seat(NamedTuple):
    """A player's colours, and the outline of their emblem: a path about 24 wide around (0, 0)."""

    colour: str
    tint: str
    ink: str
    outline: str


SEATS = (
    Seat("#d63c36", "#fbdcd6", WHITE, "M-12 0a12 12 0 1 0 24 0a12 12 0 1 0-24 0Z"),
    Seat("#f5b91e", "#fdeeba", INK, "M0-16L15 10H-15Z"),
    Seat("#23874d", "#d3edd7", WHITE, "M-11-11H11V11H-11Z"),
    Seat("#2c6bd0", "#d7e5fa", WHITE, "M0-15L15 0L0 15L-15 0Z"),
)


def listed(items: Iterable[object]) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, one: str, many: str = "") -> str:
    """Return "1 tile" or "3 tiles"."""
    return f"{count} {one if count == 1 else many or one + 's'}"

"""The sizes, colours and helpers for text that all drawings share.

The terminal uses them too, so this module needs no drawing library.
"""

from collections.abc import Iterable
from typing import NamedTuple

Point = tuple[float, float]

WIDTH = 480
"""The width of every picture, which is narrow enough for a phone."""
MARGIN = 12
TOP = 80
"""The y coordinate below the headline, where a game's own drawing begins."""

PAPER = "#f8f3e7"
WHITE = "#ffffff"
INK = "#2b2733"
MUTED = "#6b6459"
LINE = "#d9cfb9"
SAND = "#e4d9bf"
GOLD = "#ffd75e"
ALARM = "#b3261e"
PAGE_COLOUR = "currentColor"
"""The colour of an action's preview. It stands for whichever colour the web page sets in CSS."""


class Seat(NamedTuple):
    """How a player looks.

    Attributes:
        colour: the player's colour.
        tint: a pale form of it, for backgrounds.
        ink: the colour of text on `colour`.
        outline: the form of the player's emblem, as an SVG path about 24 wide around (0, 0).
    """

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
    """Return a count with its noun, such as "1 tile" or "3 tiles".

    `one` is the singular and `many` is the plural. By default the plural adds an s.
    """
    plural = many or f"{one}s"
    return f"{count} {one if count == 1 else plural}"

"""Small phrases that the games' captions share. The terminal uses them too, so they need no drawing library."""

from collections.abc import Iterable


def listed(items: Iterable[object]) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, one: str, many: str = "") -> str:
    """Return "1 tile" or "3 tiles"."""
    return f"{count} {one if count == 1 else many or one + 's'}"

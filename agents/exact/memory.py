"""The solver's memory limit, and a least-recently-used cache that stays within that limit."""

import os
from collections.abc import Callable, Hashable
from typing import Protocol, TypeVar, cast

from agents.messages import title
from envs import Game
from envs.support import UsageError, checks, parsing

_VARIABLE = "FLYFLEA_SOLVER_GB"
_DEFAULT_GB = 4
_MOST_GB = 10_000
_SAMPLE_INSTEAD = "Sample games instead: the arena without --exact, or training.play_games."

ADVICE = f"Set {_VARIABLE} to change it, or choose a smaller game."
"""What follows a refusal that names the limit."""


class _Sized(Protocol):
    """Something that the cache can hold, since it knows how much memory it takes."""

    @property
    def bytes(self) -> int: ...


_Kept = TypeVar("_Kept", bound=_Sized)

_kept: dict[Hashable, _Sized] = {}  # The least recently used entry comes first.


class NotExactError(UsageError):
    """A game or an agent allows no exact answer.

    Args:
        reason: why not.
        instead: what the user can do instead. A caller that has another way out replaces it.
    """

    def __init__(self, reason: str, instead: str = _SAMPLE_INSTEAD) -> None:
        super().__init__(reason, instead)
        self.reason = reason
        self.instead = instead

    def cause(self) -> str:
        """Return the reason, followed by what the user can do instead."""
        return f"{self.reason} {self.instead}".strip()


def limit() -> float:
    """Return the most bytes that solving may take."""
    setting = parsing.value(os.environ.get(_VARIABLE, str(_DEFAULT_GB)))
    limit_in_gb = checks.real_number(setting, _VARIABLE, 0, _MOST_GB)
    return limit_in_gb * 1e9


def gigabytes(size: float) -> str:
    """Return a number of bytes as text, which never says less than 0.001 GB."""
    in_gb = size / 1e9
    if size >= 1e9:
        return f"{in_gb:,.1f} GB"
    return f"{max(in_gb, 0.001):.2g} GB"


def require(game: Game, needed: int) -> None:
    """Refuse a game whose solution needs more bytes than the limit."""
    if needed > limit():
        sizes = f"needs {gigabytes(needed)} of memory, and the limit is {limit() / 1e9:g} GB"
        raise NotExactError(f"solving this game ({title(game)}) {sizes}. {ADVICE}")


def _bytes_kept() -> int:
    """Return the memory that the cache's entries take."""
    entries = list(_kept.values())  # Another thread may change the cache during the sum.
    return sum(entry.bytes for entry in entries)


def make_room(needed: int) -> None:
    """Evict the least recently used entries, until `needed` bytes fit beside the rest."""
    while _kept and needed + _bytes_kept() > limit():
        oldest_key = next(iter(_kept))
        _kept.pop(oldest_key, None)


def holds(key: Hashable) -> bool:
    """Tell whether something is kept under `key`."""
    return key in _kept


def kept(key: Hashable, needed: int, make: Callable[[], _Kept]) -> _Kept:
    """Return the value cached under `key`. On a miss, free `needed` bytes and cache `make()`."""
    # Taking the entry out and putting it back makes it the most recently used one.
    value = _kept.pop(key, None)
    if value is None:
        make_room(needed)
        value = make()
    _kept[key] = value
    return cast(_Kept, value)

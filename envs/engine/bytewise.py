"""Copies packed positions as bytes.

numpy copies a structured array field by field, which is 30 times slower.
"""

from collections.abc import Sequence

import numpy as np

from envs.support import Array


def _opaque(packed: Array) -> Array:
    """Return a view in which each position is one item without fields."""
    return packed.view(np.dtype((np.void, packed.dtype.itemsize)))


def copy(packed: Array) -> Array:
    """Return a contiguous, writable copy."""
    return _opaque(packed).copy().view(packed.dtype)


def repeat(record: Array, size: int) -> Array:
    """Return `size` copies of the one record in an array (1,)."""
    return _opaque(record).repeat(size).view(record.dtype)


def put(packed: Array, rows: Array, values: Array) -> None:
    """Do `packed[rows] = values`."""
    _opaque(packed)[rows] = _opaque(values)


def concatenate(parts: Sequence[Array]) -> Array:
    """Join one or more arrays of the same game's positions."""
    return np.concatenate([_opaque(part) for part in parts]).view(parts[0].dtype)


def distinct(packed: Array) -> tuple[Array, Array]:
    """Return each position once, and how often each occurs."""
    unique, counts = np.unique(_opaque(packed), return_counts=True)
    return unique.view(packed.dtype), counts

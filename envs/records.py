"""Fast copies of packed positions. numpy copies structured arrays field by field, 30 times slower than bytes."""

from collections.abc import Sequence

import numpy as np

from envs.kernels import Array


def _opaque(records: Array) -> Array:
    return records.view(np.dtype((np.void, records.dtype.itemsize)))


def copy(records: Array) -> Array:
    """Return a contiguous, writable copy."""
    return _opaque(records).copy().view(records.dtype)


def repeat(record: Array, size: int) -> Array:
    """Return `size` copies of the one record in an array (1,)."""
    return _opaque(record).repeat(size).view(record.dtype)


def put(records: Array, rows: Array, values: Array) -> None:
    """Do `records[rows] = values`."""
    _opaque(records)[rows] = _opaque(values)


def concatenate(parts: Sequence[Array]) -> Array:
    return np.concatenate([_opaque(part) for part in parts]).view(parts[0].dtype)

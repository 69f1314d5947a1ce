"""Sets of actions as bits: action `a` is bit `a % 64` of word `a // 64` in an int64 array."""

import functools
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from envs.engine.kernels import rule
from envs.support import Array, Record

_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)  # Eight bits as eight bools.


def words_for(actions: int) -> int:
    """Return the number of words in a set of `actions` actions."""
    return (actions + 63) // 64


@intrinsic
def _ctpop(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def ones(word: int) -> int:
    """Count the bits that are set in a 64-bit word."""
    return (int(word) & (2**64 - 1)).bit_count()


@overload(ones, jit_options={"forceinline": True})
def _compiled_ones(word):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
    return lambda word: _ctpop(word)


@rule
def lowest(word: int) -> int:
    """Return the place of the lowest bit that is set."""
    return ones(~word & (word - 1))


@rule
def allow(legal: Array, action: int) -> None:
    """Add `action` to the set `legal`."""
    legal[action >> 6] |= np.int64(1) << (action & 63)


@rule
def allows(legal: Array, action: int) -> bool:
    """Tell whether `action`, which may be any integer, is in the set."""
    return 0 <= action < 64 * len(legal) and (legal[action >> 6] >> (action & 63)) & 1 == 1


@rule
def clear(legal: Array) -> None:
    for word in range(len(legal)):
        legal[word] = 0


@rule
def count(legal: Array) -> int:
    total = 0
    for word in range(len(legal)):
        total += ones(legal[word])
    return total


@rule
def nth(legal: Array, rank: int) -> int:
    """Return the action that has `rank` smaller ones in the set."""
    word = 0
    while word + 1 < len(legal) and rank >= ones(legal[word]):
        rank -= ones(legal[word])
        word += 1
    # A binary search with no branches: a loop over the bits is mispredicted on every random rank.
    rest, action = legal[word], 64 * word
    for width in (32, 16, 8, 4, 2, 1):
        below = ones(rest & ((1 << width) - 1))
        beyond = -int(rank >= below)
        rank -= below & beyond
        rest >>= width & beyond
        action += width & beyond
    return action


@functools.cache
def _row_dtype(actions: int) -> np.dtype[np.void]:
    return np.dtype([("eights", np.uint64, (actions // 8,)), ("rest", np.uint8, (actions % 8,))])


def as_rows(masks: Array) -> Array:
    """View masks (N, A) as records (N,) that `spread` can fill eight entries at a time, with no loop left."""
    return masks.view(_row_dtype(masks.shape[1])).ravel()


@rule
def spread(legal: Array, row: Record) -> None:
    """Write a set of actions into a record from `as_rows`."""
    eights, rest = row["eights"], row["rest"]
    for byte in range(len(eights)):
        eights[byte] = _BYTES[legal[byte >> 3] >> 8 * (byte & 7) & 0xFF]
    for bit in range(len(rest)):
        rest[bit] = allows(legal, 8 * len(eights) + bit)

"""Sets of actions as bits: action `a` is bit `a % 64` of word `a // 64` in an int64 array.

The kernels write `a % 64` as `a & 63` and `a // 64` as `a >> 6`, which is quicker for a signed `a`.
"""

import functools

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from envs.engine.kernels import as_int64, rule
from envs.engine.vectors import BITS_OF_BYTE, SET_BITS_OF_BYTE, compiles, put
from envs.support import Array, Record

# One word


def ones(word: int) -> int:
    """Count the bits that are set in a 64-bit word."""
    return (int(word) & (2**64 - 1)).bit_count()


@compiles(ones, types.int64)
def _ones(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    """Use the processor's instruction."""
    return builder.ctpop(word)


def lowest(word: int) -> int:
    """Return the place of the lowest bit that is set, or 64 if there is none."""
    bits_below_lowest = ~word & (word - 1)
    return ones(bits_below_lowest)


@compiles(lowest, types.int64)
def _lowest(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    """Use the processor's instruction, which counts trailing zeros."""
    return builder.cttz(word, cgutils.false_bit)


# A set of actions


def words_for(actions: int) -> int:
    """Return the number of words in a set of `actions` actions."""
    return (actions + 63) // 64


@rule
def allow(legal: Array, action: int) -> None:
    """Mark an action as legal. The rule `legal_actions` calls this for each one.

    Args:
        legal: The set of actions that the rule was given.
        action: From 0 to the game's `num_actions - 1`.
    """
    legal[action >> 6] |= np.int64(1) << (action & 63)


@rule
def allows(legal: Array, action: int) -> bool:
    """Tell whether `action`, which may be any integer, is in the set."""
    # With `&` in place of `and`, the compiled code has no branch.
    is_in_range = (action >= 0) & (action < 64 * len(legal))
    word = legal[action >> 6 if is_in_range else 0]
    is_set = (word >> (action & 63)) & 1 == 1
    return is_in_range & is_set


@rule
def clear(legal: Array) -> None:
    """Take all actions out of the set."""
    for word in range(len(legal)):
        legal[word] = 0


@rule
def count(legal: Array) -> int:
    """Return the number of actions in the set."""
    total = 0
    for word in range(len(legal)):
        total += ones(legal[word])
    return total


@rule
def pop(legal: Array) -> int:
    """Take the lowest action out of a set that is not empty, and return it."""
    word = 0
    while not legal[word]:
        word += 1
    bits = legal[word]
    legal[word] = bits & (bits - 1)  # This clears the lowest bit that is set.
    return 64 * word + lowest(bits)


@rule
def nth(legal: Array, rank: int) -> int:
    """Return the set's action at index `rank`, counting from 0 in ascending order."""
    word = 0
    while word + 1 < len(legal) and rank >= ones(legal[word]):
        rank -= ones(legal[word])
        word += 1

    # This is a binary search, which skips the lower half of the bits if the action is not there. It
    # uses a mask in place of an `if`, since the processor cannot predict a branch on a random rank.
    bits = legal[word]
    action = 64 * word
    for half in (32, 16, 8, 4, 2, 1):
        in_lower_half = ones(bits & ((1 << half) - 1))
        skip_mask = -as_int64(rank >= in_lower_half)  # All its bits are set, or none.
        rank -= in_lower_half & skip_mask
        bits >>= half & skip_mask
        action += half & skip_mask
    return action


@rule
def nth_in_byte(word: int, rank: int) -> int:
    """Do what `nth` does, but faster, for a set that fits into the lowest eight bits of `word`."""
    return as_int64(SET_BITS_OF_BYTE[word & 0xFF, rank & 7])


# From sets to masks


@functools.cache
def row_dtype(actions: int) -> np.dtype[np.void]:
    """Return the type of the record that holds one game's mask."""
    return np.dtype([("flags", np.uint8, (actions,))])


def as_rows(masks: Array) -> Array:
    """View masks (N, A) as records (N,). The compiler then knows A, and unrolls `spread`."""
    return np.frombuffer(masks, row_dtype(masks.shape[1]))


@rule
def spread(legal: Array, row: Record) -> None:
    """Write a set of actions into a record from `as_rows`, eight flags at a time."""
    flags = row["flags"]
    for first in range(0, len(flags), 8):
        byte = (legal[first >> 6] >> (first & 63)) & 0xFF
        put(flags, first, BITS_OF_BYTE[byte], min(8, len(flags) - first))

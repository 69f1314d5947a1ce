"""Numbers positions by their bytes, in a hash table with linear probing."""

import functools
from typing import NamedTuple

import numpy as np

from envs.engine import bind, rule, streams, wide
from envs.engine.kernels import borrowed
from envs.support import Array, Record

MISSING = -1
"""The number of a position that the index does not hold."""

_EMPTY = 2**32 - 1
_LOAD = 0.7  # The share of the slots that a full index uses.
_BLOCK = 2**14  # This many positions are looked up at a time, which suits the processor's cache.

SLOT_BYTES = 4 / _LOAD
"""What a position costs in a full index, beside its own bytes."""


@functools.cache
def _key_dtype(size: int) -> np.dtype[np.void]:
    return np.dtype([("words", np.uint64, (size // 8,)), ("tail", np.uint8, (size % 8,))])


def as_keys(positions: Array) -> Array:
    """View packed positions as records of whole words and a tail of bytes, to compare and hash."""
    return positions.view(_key_dtype(positions.dtype.itemsize))


@rule
def _tail(key: Record) -> np.uint64:
    word = np.uint64(0)
    for place in range(len(key["tail"])):
        word |= np.uint64(key["tail"][place]) << np.uint64(8 * place)
    return word


@rule
def are_equal(first: Record, second: Record) -> bool:
    """Compare two keys, without a branch."""
    difference = _tail(first) ^ _tail(second)
    for place in range(len(first["words"])):
        difference |= first["words"][place] ^ second["words"][place]
    return bool(difference == 0)


@rule
def slot_of(key: Record, slots: int) -> int:
    """Hash a key to a slot number below `slots`."""
    code = streams.mix(_tail(key))  # type: ignore[arg-type]
    for place in range(len(key["words"])):
        code = streams.mix(code ^ key["words"][place])
    return wide((code >> np.uint64(32)) * np.uint64(slots) >> np.uint64(32))


class Probes(NamedTuple):
    """The working space of `find`, with an entry for each key that it still looks for."""

    row: Array
    slot: Array
    candidate: Array
    is_match: Array


def make_probes(size: int) -> Probes:
    """Return the space to look for `size` keys."""
    return Probes(
        row=np.empty(size, np.uint32),
        slot=np.empty(size, np.uint32),
        candidate=np.empty(size, np.uint32),
        is_match=np.empty(size, np.bool_),
    )


@rule
def find(
    keys: Array,
    slots: Array,
    count: int,
    wanted: Array,
    probes: Probes,
    pending: int,
    numbers: Array,
    adds: bool,
) -> int:
    """Look up the rows `probes.row[:pending]` of `wanted`, and write their `numbers`.

    Nearly every read of a large table misses the processor's cache. So all keys make one probe
    before any makes its next, in loops without a branch, and the processor waits for many at once.

    Returns:
        The number of keys in the table, which is `count` plus the keys that were added.
    """
    row, slot, candidate, is_match = probes
    for k in range(pending):
        slot[k] = slot_of(wanted[row[k]], len(slots))
    while pending:
        for k in range(pending):
            candidate[k] = slots[slot[k]]
        for k in range(pending):
            is_taken = candidate[k] != _EMPTY
            key = keys[np.uint32(candidate[k] * is_taken)]
            is_match[k] = is_taken & are_equal(key, wanted[row[k]])
        left = 0
        for k in range(pending):
            next_slot = wide(slot[k])
            if is_match[k]:
                numbers[row[k]] = candidate[k]
                continue
            if candidate[k] != _EMPTY:
                next_slot = next_slot + 1 if next_slot + 1 < len(slots) else 0
            elif not adds:
                numbers[row[k]] = MISSING
                continue
            elif slots[slot[k]] == _EMPTY:  # Otherwise a key of this round has just taken it.
                keys[count] = wanted[row[k]]
                slots[slot[k]] = count
                numbers[row[k]] = count
                count += 1
                continue
            row[left] = row[k]
            slot[left] = next_slot
            left += 1
        pending = left
    return count


@rule
def _find_all(
    keys: Array, slots: Array, count: int, wanted: Array, probes: Probes, numbers: Array, adds: bool
) -> int:
    keys, slots, wanted, numbers = borrowed((keys, slots, wanted, numbers))
    for row in range(len(wanted)):
        probes.row[row] = row
    return find(keys, slots, count, wanted, borrowed(probes), len(wanted), numbers, adds)


@rule
def _enter(slots: Array, homes: Array, first: int) -> None:
    """Store the numbers from `first` on, each in the first empty slot from its home slot on."""
    for k in range(len(homes)):
        slot = wide(homes[k])
        while slots[slot] != _EMPTY:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        slots[slot] = first + k


@rule
def _enter_distinct(keys: Array, slots: Array, first: int, homes: Array, seen: Array) -> None:
    for k in range(len(homes)):
        homes[k] = slot_of(keys[first + k], len(slots))
    for k in range(len(homes)):  # This fetches the slots into the processor's cache.
        seen[k] = slots[homes[k]]
    _enter(slots, homes, first)


class PositionIndex:
    """Gives each distinct position a number, from 0 on.

    Args:
        positions: the packed positions in the order of their numbers, and room for more.
        count: how many of them are in use. They must be distinct.
        slots: the hash table of an index with the same positions. By default it is built.
    """

    def __init__(self, positions: Array, count: int, slots: Array | None = None) -> None:
        self.positions = positions
        self.count = count
        self.slots = self._build_slots() if slots is None else slots

    def _build_slots(self) -> Array:
        slots = np.full(int(len(self.positions) / _LOAD) + 1, _EMPTY, np.uint32)
        enter = bind(_enter_distinct, (), str(self.positions.itemsize))
        for first in range(0, self.count, _BLOCK):
            homes, seen = np.empty((2, min(_BLOCK, self.count - first)), np.uint32)
            enter(as_keys(self.positions), slots, first, homes, seen)
        return slots

    def reserve(self, size: int) -> None:
        """Make room for `size` positions in all."""
        if size <= len(self.positions):
            return
        del self.slots  # The copy needs the memory.
        larger = np.empty(max(size, 2 * len(self.positions)), self.positions.dtype)
        larger[: self.count].view(np.uint8)[:] = self.positions[: self.count].view(np.uint8)
        self.positions = larger
        self.slots = self._build_slots()

    def numbers(self, positions: Array, adds: bool = False) -> Array:
        """Return each position's number (N,). A new one is added if `adds`, or else `MISSING`."""
        if adds:
            self.reserve(self.count + len(positions))
        numbers = np.empty(len(positions), np.int64)
        probes = make_probes(min(len(positions), _BLOCK))
        find_all = bind(_find_all, (), str(self.positions.itemsize))
        for first in range(0, len(positions), _BLOCK):
            block = slice(first, first + _BLOCK)
            wanted = as_keys(positions[block])
            keys = as_keys(self.positions)
            self.count = find_all(
                keys, self.slots, self.count, wanted, probes, numbers[block], adds
            )
        return numbers

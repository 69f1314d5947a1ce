"""Numbers positions by their bytes, in a hash table with linear probing.

The positions lie in an array, in the order of their numbers. A *key* is a position viewed as plain
words and bytes. Each *slot* of the hash table holds the number of a position, or is empty.
"""

import functools
from typing import NamedTuple

import numpy as np

from envs.engine import as_int64, bind, rule, streams
from envs.engine.kernels import borrowed
from envs.support import Array, Record

MISSING = -1
"""The number of a position that the index does not hold."""

_EMPTY = 2**32 - 1  # An empty slot holds this in place of a number.
_LOAD = 0.7  # A full index uses this share of its slots.
_BLOCK = 2**14  # This many positions are looked up at a time, which suits the processor's cache.

SLOT_BYTES = np.dtype(np.uint32).itemsize / _LOAD
"""What a position costs in a full index, beside its own bytes."""


@functools.cache
def _key_dtype(size: int) -> np.dtype[np.void]:
    """Return the type of a key for positions of `size` bytes."""
    words, tail_bytes = divmod(size, 8)
    return np.dtype([("words", np.uint64, (words,)), ("tail", np.uint8, (tail_bytes,))])


def as_keys(positions: Array) -> Array:
    """View packed positions as records of whole words and a tail of bytes, to compare and hash."""
    return positions.view(_key_dtype(positions.dtype.itemsize))


@rule
def _tail(key: Record) -> np.uint64:
    """Return the bytes that follow a key's whole words, as one more word."""
    word = np.uint64(0)
    for place in range(len(key["tail"])):
        word |= np.uint64(key["tail"][place]) << np.uint64(8 * place)
    return word


@rule
def are_equal(first: Record, second: Record) -> bool:
    """Compare two keys, without a conditional jump."""
    difference = _tail(first) ^ _tail(second)
    for place in range(len(first["words"])):
        difference |= first["words"][place] ^ second["words"][place]
    return bool(difference == 0)


@rule
def slot_of(key: Record, num_slots: int) -> int:
    """Hash a key to a slot number below `num_slots`."""
    code = streams.mix(_tail(key))  # type: ignore[arg-type]
    for place in range(len(key["words"])):
        code = streams.mix(code ^ key["words"][place])
    # The high half, read as a fraction of 2**32, scales to a slot without a slow division.
    high_half = code >> np.uint64(32)
    return as_int64((high_half * np.uint64(num_slots)) >> np.uint64(32))


class Probes(NamedTuple):
    """The working space of `find`, with an entry for each key that it still looks for."""

    row: Array
    """(size,): where the key is among the wanted ones."""
    slot: Array
    """(size,): the slot to try next."""
    candidate: Array
    """(size,): the number in that slot."""
    is_match: Array
    """(size,): whether that number is the key's."""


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
    before any makes its next, in loops without a jump, and the processor waits for many at once.

    Args:
        keys: (capacity,), the index's keys, in the order of their numbers.
        slots: (slots,), the hash table.
        count: how many of `keys` are in use.
        wanted: (N,), keys of which some are to be looked up.
        probes: the working space, whose `row` begins with the rows to look up.
        pending: how many rows to look up.
        numbers: (N,), which gets the number of each of those rows.
        adds: whether a key that is not found is added. Otherwise its number is `MISSING`.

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
            # For an empty slot this reads key 0, whose comparison is then ignored.
            key = keys[np.uint32(candidate[k] * is_taken)]
            is_match[k] = is_taken & are_equal(key, wanted[row[k]])
        # Each key is now either settled, or moved to the front of `probes` for the next round.
        still_pending = 0
        for k in range(pending):
            next_slot = as_int64(slot[k])
            if is_match[k]:
                numbers[row[k]] = candidate[k]
                continue
            if candidate[k] != _EMPTY:
                next_slot = next_slot + 1 if next_slot + 1 < len(slots) else 0
            elif not adds:
                numbers[row[k]] = MISSING
                continue
            elif slots[slot[k]] == _EMPTY:
                keys[count] = wanted[row[k]]
                slots[slot[k]] = count
                numbers[row[k]] = count
                count += 1
                continue
            # If another key has just taken the empty slot, the same slot is tried again, since
            # the two keys may be equal.
            row[still_pending] = row[k]
            slot[still_pending] = next_slot
            still_pending += 1
        pending = still_pending
    return count


@rule
def _find_all(
    keys: Array, slots: Array, count: int, wanted: Array, probes: Probes, numbers: Array, adds: bool
) -> int:
    """Call `find` for all rows of `wanted`."""
    keys, slots, wanted, numbers = borrowed((keys, slots, wanted, numbers))
    for row in range(len(wanted)):
        probes.row[row] = row
    return find(keys, slots, count, wanted, borrowed(probes), len(wanted), numbers, adds)


@rule
def _enter(slots: Array, homes: Array, first: int) -> None:
    """Store the numbers from `first` on, each in the first empty slot from its home slot on."""
    for k in range(len(homes)):
        slot = as_int64(homes[k])
        while slots[slot] != _EMPTY:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        slots[slot] = first + k


@rule
def _enter_distinct(keys: Array, slots: Array, first: int, homes: Array, fetched: Array) -> None:
    """Enter a block of keys from `first` on, none of which is in the table yet.

    `homes` and `fetched` are scratch arrays, whose length is that of the block.
    """
    for k in range(len(homes)):
        homes[k] = slot_of(keys[first + k], len(slots))
    # Nothing reads `fetched`. This loop only brings the slots into the processor's cache.
    for k in range(len(homes)):
        fetched[k] = slots[homes[k]]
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
        """Return a hash table of the positions in use, with room for as many as fit the array."""
        num_slots = int(len(self.positions) / _LOAD) + 1
        slots = np.full(num_slots, _EMPTY, np.uint32)
        enter = bind(_enter_distinct, types=str(self.positions.itemsize))
        for first in range(0, self.count, _BLOCK):
            block_size = min(_BLOCK, self.count - first)
            homes, fetched = np.empty((2, block_size), np.uint32)
            enter(as_keys(self.positions), slots, first, homes, fetched)
        return slots

    def reserve(self, size: int) -> None:
        """Make room for `size` positions in all."""
        if size <= len(self.positions):
            return
        del self.slots  # The copy needs the memory.
        larger = np.empty(max(size, 2 * len(self.positions)), self.positions.dtype)
        # numpy copies records field by field, so they are copied as plain bytes.
        in_use = slice(self.count)
        larger[in_use].view(np.uint8)[:] = self.positions[in_use].view(np.uint8)
        self.positions = larger
        self.slots = self._build_slots()

    def numbers(self, positions: Array, adds: bool = False) -> Array:
        """Return each position's number (N,). A new one is added if `adds`, or else `MISSING`."""
        if adds:
            self.reserve(self.count + len(positions))
        numbers = np.empty(len(positions), np.int64)
        probes = make_probes(min(len(positions), _BLOCK))
        find_all = bind(_find_all, types=str(self.positions.itemsize))
        for first in range(0, len(positions), _BLOCK):
            block = slice(first, first + _BLOCK)
            wanted = as_keys(positions[block])
            keys = as_keys(self.positions)
            self.count = find_all(
                keys, self.slots, self.count, wanted, probes, numbers[block], adds
            )
        return numbers

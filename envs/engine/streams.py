"""Random streams that can be copied, saved and split freely.

A stream is two uint64: a key, and a counter of its draws. A draw is a hash of the two, as in
SplitMix64 (Steele, Lea and Flood, 2014). The arithmetic is meant to wrap round. It is written with
`np.add` and `np.multiply`, since `+` and `*` would warn of overflow when they run as plain Python.
"""

import secrets
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from envs.engine.kernels import as_int64, bind, rule
from envs.support import Array, UsageError
from envs.support.checks import show, whole_number

MAX_SEED = 2**64 - 1
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""SplitMix64's step from one draw to the next, which is 2**64 divided by the golden ratio."""


class Purpose(IntEnum):
    """Streams for different purposes are independent, so using one never disturbs another."""

    DICE = 1
    RANDOM_ACTIONS = 2
    SEATING = 3
    OPPONENTS = 4
    AGENT = 5


# Drawing from one stream, in a kernel


@rule
def mix(x: Array) -> Array:
    """Return SplitMix64's hash of a uint64, or of each one in an array."""
    x = np.multiply(x ^ (x >> np.uint64(30)), np.uint64(0xBF58476D1CE4E5B9))
    x = np.multiply(x ^ (x >> np.uint64(27)), np.uint64(0x94D049BB133111EB))
    return x ^ (x >> np.uint64(31))


@rule
def _random_bits(stream: Array, ahead: int) -> Array:
    """Return the 64 bits of the draw that comes `ahead` draws after the stream's last one."""
    key = stream[0]
    counter = np.add(stream[1], np.uint64(ahead))
    return mix(np.add(key, np.multiply(counter, _GOLDEN)))


@rule
def advance(stream: Array) -> None:
    """Count one more draw."""
    stream[1] += np.uint64(1)


@rule
def peek_below(stream: Array, ahead: int, bound: int) -> int:
    """Return a future draw of `below` without advancing the stream. `ahead=1` is the next draw."""
    # The highest 44 bits are a fraction of 2**44, and its product with the bound fits 64 bits.
    fraction = _random_bits(stream, ahead) >> np.uint64(20)
    return as_int64((fraction * np.uint64(bound)) >> np.uint64(44))


@rule
def below(stream: Array, bound: int) -> int:
    """Draw an integer from 0 to `bound - 1`, for a bound of up to 2**20.

    The probability of each integer differs from `1 / bound` by at most 2**-44.
    """
    advance(stream)
    return peek_below(stream, ahead=0, bound=bound)


@rule
def uniform(stream: Array) -> float:
    """Draw a float from [0, 1)."""
    advance(stream)
    highest_53_bits = _random_bits(stream, ahead=0) >> np.uint64(11)
    return as_int64(highest_53_bits) * 2.0**-53


# Seeds


def check_seed(seed: object) -> int:
    """Return `seed` as an int, or a fresh seed from the operating system if it is None.

    Raises:
        UsageError: If it is not a whole number from 0 to `MAX_SEED`.
    """
    return secrets.randbits(64) if seed is None else whole_number(seed, "seed", 0, MAX_SEED)


def _check_seeds(seeds: Sequence[object] | Array, size: int) -> Array:
    """Return a seed for each of `size` slots, as uint64."""
    if len(seeds) != size:
        raise UsageError(
            f"seed must be one number, or one for each of the {size} slots, not {show(seeds)}"
        )
    # An array of integers is checked as a whole, which is far quicker.
    if isinstance(seeds, np.ndarray):
        is_integers = seeds.ndim == 1 and seeds.dtype.kind in "iu"
        if is_integers and seeds.min() >= 0:
            return seeds.astype(np.uint64)
    return np.array([whole_number(seed, "seed", 0, MAX_SEED) for seed in seeds], np.uint64)


def derive_seeds(*parts: int | Array) -> Array:
    """Return uint64 seeds that depend on all of `parts`, and on their order.

    Arrays among the parts give one seed for each entry. Without any array, the shape is (1,).
    """
    seeds = np.zeros(1, np.uint64)
    for part in parts:
        seeds = mix((seeds + _GOLDEN) ^ np.uint64(part))
    return seeds


def derive_seed(*parts: int) -> int:
    """Return one seed that depends on all of `parts`, and on their order."""
    return int(derive_seeds(*parts)[0])


def make_streams(seed: object, size: int, purpose: Purpose) -> Array:
    """Return new streams (size, 2).

    Args:
        seed: One seed, so that stream `i` depends on `(seed, i)`. Or one for each stream, so that
            stream `i` depends on `seed[i]` alone. None takes a fresh one.
        size: The number of streams.
        purpose: What they are for.

    Raises:
        UsageError: If `seed` is none of those.
    """
    if isinstance(seed, list | tuple | range) or (isinstance(seed, np.ndarray) and seed.ndim):
        seeds = _check_seeds(seed, size)
        slots = np.zeros(size, np.uint64)
    else:
        seeds = np.array([check_seed(seed)], np.uint64)
        slots = np.arange(size, dtype=np.uint64)
    keys_for_purpose = mix(mix(seeds + _GOLDEN) + np.uint64(purpose))
    streams = np.zeros((size, 2), np.uint64)
    streams[:, 0] = mix(keys_for_purpose + slots * _GOLDEN)
    return streams


# Drawing for many games, from Python


@rule
def _uniforms(streams: Array, rows: Array, out: Array) -> None:
    """Do the work of `uniforms`, compiled."""
    for i in range(len(rows)):
        out[i] = uniform(streams[rows[i]])


def uniforms(streams: Array, rows: Array) -> Array:
    """Draw one float from [0, 1) out of each of `streams[rows]`, in order. A row may repeat."""
    out = np.empty(len(rows))
    bind(_uniforms)(streams, rows, out)
    return out


@rule
def _choose(weights: Array, draws: Array, running_sums: Array, out: Array) -> None:
    """Do the work of `choose`, compiled."""
    for i in range(len(weights)):
        total = 0.0
        for column in range(len(running_sums)):
            total += weights[i, column]
            running_sums[column] = total
        # The choice is the number of sums that the draw has passed. Counting needs no branch.
        choice = 0
        for column in range(len(running_sums) - 1):
            choice += running_sums[column] <= draws[i] * total
        out[i] = choice


def choose(weights: Array, draws: Array) -> Array:
    """Pick a column in each row, in proportion to the weights. A weight of zero is never picked.

    Args:
        weights: (N, A), such as probabilities or masks.
        draws: (N,), uniform random numbers from [0, 1).

    Returns:
        (N,) int64.
    """
    weights = np.require(weights, np.float32, ["C", "W"])
    running_sums = np.empty(weights.shape[1])
    out = np.empty(len(weights), np.int64)
    bind(_choose)(weights, draws, running_sums, out)
    return out

"""The solver's inner loop: a Bellman backup of one block of positions.

`layout.py` defines blocks and digits, and `links.py` defines links. A block is processed one *row*
at a time. Within a row only the lowest pads differ, so a link that leaves those pads alone reads
neighbouring values, and its loop vectorises. Indices are unsigned, so that numba omits its test for
negative ones.
"""

import numpy as np

from envs.engine import rule
from envs.fliegenschmaus.pieces import PADS, START
from envs.fliegenschmaus.solver.links import Links
from envs.support import Array

_LOW_PADS = 3  # The number of pads that differ within a row.
LANES = 32
"""Rows are padded to a multiple of this, so that loops have no slow remainder.

A loop may thus read past the end of a row, so the array of values needs this many spare entries.
"""


@rule
def _sums(terms: Array, radices: Array, first_pad: int, end_pad: int) -> tuple[Array, int]:
    """Add up each link's terms for some of the pads, in every arrangement of those pads.

    Args:
        terms: (L, PADS, classes), what each pad adds by showing each digit.
        radices: (PADS,), how many digits each pad can show.
        first_pad: The lowest of the pads.
        end_pad: The pad after the highest.

    Returns:
        The sums (L, arrangements padded to `LANES`), and the number of arrangements.
    """
    arrangements = 1
    for pad in range(first_pad, end_pad):
        arrangements *= radices[pad]
    padded = (arrangements + LANES - 1) // LANES * LANES
    sums = np.zeros((len(terms), padded), np.uint32)
    for link in range(len(terms)):
        # Each digit of the next pad repeats the sums so far, with its own term added.
        filled = np.uint64(1)
        for pad in range(first_pad, end_pad):
            for digit in range(1, radices[pad]):
                term = terms[link, pad, digit]
                start = np.uint64(digit) * filled
                for i in range(filled):
                    sums[link, start + i] = sums[link, i] + term
            filled *= np.uint64(radices[pad])
    return sums, arrangements


@rule
def _find_contiguous(low_sums: Array, width: np.uint64) -> Array:
    """Tell for each link whether it leads from a row to neighbouring values, in the same order."""
    is_contiguous = np.ones(len(low_sums), np.bool_)
    for link in range(len(low_sums)):
        for i in range(width):
            is_contiguous[link] &= low_sums[link, i] == i
    return is_contiguous


@rule
def _landing_columns(radices: Array, classes: int) -> tuple[Array, Array]:
    """Return tables `low` and `high`. Entry `i` of a row has the column `low[i] + high[row]`.

    That is its column in `landings`.

    Unlike a block, `landings` numbers the pads as if each could show every digit.
    """
    terms = np.empty((1, PADS, classes), np.uint32)
    for pad in range(PADS):
        for digit in range(classes):
            terms[0, pad, digit] = digit * classes**pad
    low_columns, _ = _sums(terms, radices, 0, _LOW_PADS)
    high_columns, _ = _sums(terms, radices, _LOW_PADS, PADS)
    return low_columns[0], high_columns[0]


@rule
def back_up(
    values: Array,
    radices: Array,
    landings: Array,
    links: Links,
    probabilities: Array,
    weights: Array,
    out: Array,
) -> float:
    """Work out the player's expected score in one block, for each arrangement of the pads.

    Args:
        values: All the values that the links lead to.
        radices: (PADS,), how many digits each pad can show in this block.
        landings: Where the player's flies come to rest, from `links.landings`.
        links: Where the actions of the block's D decisions lead.
        probabilities: (D,), how likely the player is to face each decision.
        weights: (actions, arrangements), how often the player takes each action. It is empty if
            the player always takes the best action.
        out: (arrangements,), the scores so far, which are overwritten.

    Returns:
        The largest change of a score.
    """
    first_action, first_link, target, base, terms, offset, sign = links
    low_sums, row_length = _sums(terms, radices, 0, _LOW_PADS)
    high_sums, rows = _sums(terms, radices, _LOW_PADS, PADS)
    width = np.uint64(row_length)
    padded_width = np.uint64(low_sums.shape[1])
    is_contiguous = _find_contiguous(low_sums, width)
    low_columns, high_columns = _landing_columns(radices, terms.shape[2])

    # Each of these has an entry for every position in a row.
    action_values = np.zeros(padded_width, np.float32)
    best = np.zeros(padded_width, np.float32)
    weighted_sum = np.zeros(padded_width)
    total_weight = np.zeros(padded_width)
    expected = np.zeros(padded_width)
    changes = np.zeros(padded_width)

    starts = np.empty(len(base), np.uint64)
    for row in range(rows):
        row_start = np.uint64(row) * width
        row_column = high_columns[row]
        for link in range(len(base)):
            starts[link] = base[link] + high_sums[link, row]

        for decision in range(len(probabilities)):
            for action in range(first_action[decision], first_action[decision + 1]):
                first = np.uint64(first_link[action])
                spot = np.uint64(target[action])
                link = first + landings[spot, row_column]
                start = starts[link]
                shift = offset[link]
                scale = sign[link]
                if START < spot <= _LOW_PADS:
                    # The fly lands on a low pad, so where it comes to rest differs within the row.
                    for i in range(width):
                        link = first + landings[spot, row_column + low_columns[i]]
                        value = values[starts[link] + low_sums[link, i]]
                        action_values[i] = offset[link] + sign[link] * value
                elif is_contiguous[link]:
                    for i in range(padded_width):
                        action_values[i] = shift + scale * values[start + i]
                else:
                    for i in range(width):
                        action_values[i] = shift + scale * values[start + low_sums[link, i]]

                if len(weights):
                    for i in range(width):
                        weight = weights[action, row_start + i]
                        weighted_sum[i] += weight * np.float64(action_values[i])
                        total_weight[i] += weight
                else:
                    # Adding zero keeps LLVM from using masked stores, which are slow.
                    for i in range(padded_width):
                        best[i] = max(best[i], action_values[i]) + np.float32(0)

            probability = probabilities[decision]
            if len(weights):
                for i in range(width):
                    expected[i] += probability * weighted_sum[i] / total_weight[i]
                    weighted_sum[i] = 0
                    total_weight[i] = 0
            else:
                for i in range(padded_width):
                    expected[i] += probability * best[i]
                    best[i] = 0

        for i in range(width):
            changes[i] = max(changes[i], abs(expected[i] - out[row_start + i])) + 0.0
            out[row_start + i] = expected[i]
            expected[i] = 0

    largest_change = 0.0
    for i in range(width):
        largest_change = max(largest_change, changes[i])
    return largest_change

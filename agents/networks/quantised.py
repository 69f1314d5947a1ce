"""A perceptron that is quick on the positions of a search, in the manner of NNUE (Nasu, 2018).

Neighbours in a search differ in few inputs, so the first layer's sums are updated from one row to the next. They are
kept in fixed point, where no rounding builds up, so a row's outputs do not depend on the other rows. The later
layers skip the units that ReLU has set to zero, which are most of them.
"""

import numpy as np

from agents.networks.weights import Weights, network_shape, read_layers
from envs.engine import bind, lowest, rule
from envs.support import Array, UsageError

_INPUT_SCALE, _MAX_INPUT = 2**11, 8
_HASHES = 4093
_GATHER = 0x0102040810204080  # Multiplying eight bools by this brings them together as the top eight bits.
_u = np.uint64  # An unsigned index spares numba's test for a negative one, so that loops become vector instructions.


@rule
def _add_product(
    sums: Array, width: int, x: Array, size: int, matrix: Array, flags: Array, words: Array, rows: Array
) -> None:
    """Add `x[:size] @ matrix` to `sums[:width]`, skipping the zeros in `x`. `words` is `flags`, eight at a time."""
    for i in range(size):
        flags[i] = x[i] != 0
    found = 0
    for first in range(0, size, 64):
        word = 0
        for byte in range(8):
            word |= (words[_u(first // 8 + byte)] * _GATHER >> 56 & 0xFF) << 8 * byte
        word &= (2 << min(size - first - 1, 63)) - 1
        while word:
            rows[_u(found)] = first + lowest(word)
            word, found = word & (word - 1), found + 1

    # Four rows at a time spare loads and stores of the sums. The matrix ends with a row of zeros to fill up with.
    for k in range(3):
        rows[_u(found + k)] = size
    for k in range(0, found, 4):
        a, b, c, d = rows[k], rows[_u(k + 1)], rows[_u(k + 2)], rows[_u(k + 3)]
        xa, xb, xc, xd = x[a], x[b], x[c], x[d]
        for j in range(width):
            sums[j] += (xa * matrix[a, j] + xb * matrix[b, j]) + (xc * matrix[c, j] + xd * matrix[d, j])


@rule
def _forward(
    inputs: Array,
    originals: Array,
    first: Array,
    unit: float,
    later: Array,
    biases: Array,
    widths: Array,
    outputs: Array,
    whole: Array,
    real: Array,
    flags: Array,
    words: Array,
    rows: Array,
) -> None:
    known, change, sums, x, y = whole[0], whole[1], whole[2], real[0], real[1]
    for row in range(len(inputs)):
        if originals[row] != row:
            continue
        for i in range(inputs.shape[1]):
            value = np.int32(np.rint(inputs[row, i] * np.float32(_INPUT_SCALE)))
            change[i], known[i] = value - known[i], value
        _add_product(sums, widths[0], change, inputs.shape[1], first, flags, words, rows)
        for j in range(widths[0]):
            y[j] = np.float32(sums[j]) * unit + biases[0, j]
        for depth in range(1, len(widths)):
            for j in range(widths[depth - 1]):
                x[j] = y[j] if y[j] > 0 else np.float32(0)
            for j in range(widths[depth]):
                y[j] = biases[depth, j]
            _add_product(y, widths[depth], x, widths[depth - 1], later[depth - 1], flags, words, rows)
        for j in range(outputs.shape[1]):
            outputs[row, j] = y[j]


@rule
def _first_alike(inputs: Array, hashes: Array, table: Array, originals: Array) -> None:
    """Give each row an equal one before it, or else itself. `table` holds the latest original for each hash."""
    for row in range(len(inputs)):
        earlier, differences = table[hashes[row]], 0
        for i in range(inputs.shape[1]):
            differences += inputs[row, i] != inputs[earlier, i]
        originals[row] = table[hashes[row]] = row if differences else earlier


def _stacked(arrays: list[Array], *shape: int) -> Array:
    """Stack arrays that are filled up with zeros to one shape."""
    return np.stack(
        [np.pad(each, [(0, n - m) for m, n in zip(each.shape, shape, strict=True)]) for each in arrays]
    ).copy("C")


class Quantised:
    """Stands in for `weights.forward`. Its outputs differ from those by about 0.001."""

    def __init__(self, weights: Weights) -> None:
        if weights.code or not weights.widths:
            raise UsageError("only the built-in network with a hidden layer can be quantised")
        matrices, biases = zip(*read_layers(weights.tensors, *network_shape(weights.kind, weights.game)), strict=True)
        self._widths = np.array([len(bias) for bias in biases])
        self._random = np.random.default_rng(0).random(matrices[0].shape[1], np.float32)
        sizes = np.abs(matrices[0]) + 1e-9
        scale = 0.99 * min(2**15 / sizes.max(), 2**31 / (_INPUT_SCALE * _MAX_INPUT * sizes.sum(axis=1).max()))
        first = np.rint(matrices[0].T * scale).astype(np.int16)
        self._network = (
            _stacked([first], len(first) + 1, self._widths[0])[0],
            np.float32(1 / (scale * _INPUT_SCALE)),
            _stacked([matrix.T for matrix in matrices[1:]], self._widths.max() + 1, self._widths[1:].max()),
            _stacked(list(biases), self._widths.max()),
        )

    def __call__(self, inputs: Array) -> Array:
        if not -_MAX_INPUT <= inputs.min(initial=0) <= inputs.max(initial=0) <= _MAX_INPUT:
            raise UsageError(f"a quantised network needs inputs from -{_MAX_INPUT} to {_MAX_INPUT}")
        # In a search many positions look alike, since cards that carry the same players do.
        hashes = (inputs @ self._random).view(np.uint32) % np.uint32(_HASHES)
        originals = np.empty(len(inputs), np.uint32)
        bind(_first_alike)(inputs, hashes, np.zeros(_HASHES, np.uint32), originals)

        room = (max(inputs.shape[1], *self._widths) // 64 + 2) * 64
        outputs, flags = np.empty((len(inputs), self._widths[-1]), np.float32), np.zeros(room, np.bool_)
        whole, real, rows = np.zeros((3, room), np.int32), np.zeros((2, room), np.float32), np.zeros(room, np.uint32)
        bind(_forward)(
            inputs, originals, *self._network, self._widths, outputs, whole, real, flags, flags.view(np.int64), rows
        )
        outputs = outputs.take(originals, axis=0)
        if not np.isfinite(outputs).all():
            raise UsageError("the network's outputs are not finite: its weights may be too large")
        return outputs

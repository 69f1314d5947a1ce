"""A perceptron that is quick on the positions of a search, in the manner of NNUE (Nasu, 2018).

Neighbours in a search differ in few inputs, so the first layer's sums are updated from one row to the next. They are
kept in fixed point, where no rounding builds up, so a row's outputs do not depend on the other rows. The later
layers skip the units that ReLU has set to zero, which are most of them. Equal rows are computed once.
"""

from collections.abc import Sequence

import numpy as np

from agents.networks.weights import Weights, network_shape, read_layers, require_finite
from envs.engine import bind, lowest, rule
from envs.engine.vectors import BLOCK, add_rows
from envs.support import Array, UsageError

_INPUT_SCALE, _MAX_INPUT = 2**11, 8
_HASHES = 4093
_GATHER = 0x0102040810204080  # Multiplying eight bools by this brings them together as the top eight bits.


@rule
def _find_originals(inputs: Array, hashes: Array, latest: Array, originals: Array) -> bool:
    """Give each row an equal one before it, or else itself. Return whether all inputs are within the limit."""
    outside = np.int32(0)
    for row in range(len(inputs)):
        earlier, differences = latest[hashes[row]], np.int32(0)
        for i in range(inputs.shape[1]):
            differences |= np.int32(inputs[row, i] != inputs[earlier, i])
            outside |= np.int32(not abs(inputs[row, i]) <= np.float32(_MAX_INPUT))
        originals[row] = latest[hashes[row]] = row if np.int32(differences) else earlier
    return not np.int32(outside)


@rule
def _add_product(sums: Array, width: int, x: Array, size: int, blocks: Array, scratch: tuple[Array, ...]) -> None:
    """Add `x[:size]` times a matrix, given as `blocks` of columns, to `sums[:width]`. Zeros in `x` are skipped."""
    flags, eights, rows = scratch
    for i in range(size):
        flags[i] = x[i] != 0
    count = 0
    for first in range(0, size, 64):
        word = 0
        for byte in range(8):
            word |= (eights[np.uint64(first // 8 + byte)] * _GATHER >> 56 & 0xFF) << 8 * byte
        word &= -1 if size - first >= 64 else ~(-1 << size - first)
        while word:
            rows[np.uint64(count)] = first + lowest(word)
            word, count = word & (word - 1), count + 1
    for at in range(0, width, BLOCK):
        add_rows(sums, at, blocks[at // BLOCK], x, rows, count)


@rule
def _forward(
    inputs: Array,
    originals: Array,
    network: tuple[Array, ...],
    whole: Array,
    real: Array,
    scratch: tuple[Array, ...],
    outputs: Array,
) -> None:
    first, unit, later, biases, widths = network
    known, change, sums, x, y = whole[0], whole[1], whole[2], real[0], real[1]
    for row in range(len(inputs)):
        if originals[row] != row:
            continue
        for i in range(inputs.shape[1]):
            value = np.int32(np.rint(inputs[row, i] * np.float32(_INPUT_SCALE)))
            change[i], known[i] = value - known[i], value
        _add_product(sums, widths[0], change, inputs.shape[1], first, scratch)
        for j in range(widths[0]):
            y[j] = np.float32(sums[j]) * unit + biases[0, j]
        for depth in range(1, len(widths)):
            for j in range(biases.shape[1]):
                x[j], y[j] = y[j] if y[j] > 0 else np.float32(0), biases[depth, j]
            _add_product(y, widths[depth], x, widths[depth - 1], later[depth - 1], scratch)
        for j in range(outputs.shape[1]):
            outputs[row, j] = y[j]


def _stacked(arrays: Sequence[Array]) -> Array:
    """Stack arrays, filled up with zeros to whole blocks along every axis."""
    shape = -(-np.max([each.shape for each in arrays], axis=0) // BLOCK) * BLOCK
    return np.stack([np.pad(each, [(0, more) for more in shape - each.shape]) for each in arrays])


def _in_blocks(matrices: Sequence[Array]) -> Array:
    """Return matrices (outputs, inputs) as one array (matrix, block, input, BLOCK)."""
    stack = _stacked(matrices)
    blocks = stack.reshape(len(stack), -1, BLOCK, stack.shape[2]).swapaxes(2, 3)
    memory = np.empty(blocks.nbytes + 64, np.uint8)  # A load that crosses a cache line costs double.
    aligned = np.ndarray(blocks.shape, blocks.dtype, memory, offset=-memory.ctypes.data % 64)
    aligned[:] = blocks
    return aligned


class Quantised:
    """Stands in for `weights.forward`. Its outputs differ from those by about 0.001."""

    def __init__(self, weights: Weights) -> None:
        if weights.code or not weights.widths:
            raise UsageError("only the built-in network with a hidden layer can be quantised")
        matrices, biases = zip(*read_layers(weights.tensors, *network_shape(weights.kind, weights.game)), strict=True)
        sizes = np.abs(matrices[0]) + 1e-9
        # A weight must fit into 16 bits, and every sum into 32.
        scale = 0.99 * min(2**15 / sizes.max(), 2**31 / (_INPUT_SCALE * _MAX_INPUT * sizes.sum(axis=1).max()))
        first, unit = np.rint(matrices[0] * scale).astype(np.int16), np.float32(1 / (scale * _INPUT_SCALE))
        self._widths = np.array([len(bias) for bias in biases])
        self._network = _in_blocks([first])[0], unit, _in_blocks(matrices[1:]), _stacked(biases), self._widths
        self._random = np.random.default_rng(0).random(first.shape[1], np.float32)

    def __call__(self, inputs: Array) -> Array:
        hashes, originals = (
            (inputs @ self._random).view(np.uint32) % np.uint32(_HASHES),
            np.empty(len(inputs), np.uint32),
        )
        if not bind(_find_originals)(inputs, hashes, np.zeros(_HASHES, np.uint32), originals):
            raise UsageError(f"a quantised network needs inputs from -{_MAX_INPUT} to {_MAX_INPUT}")
        room = (max(inputs.shape[1], *self._widths) // 64 + 3) * 64
        whole, real, flags = np.zeros((3, room), np.int32), np.zeros((2, room), np.float32), np.zeros(room, np.bool_)
        scratch = flags, flags.view(np.int64), np.empty(room, np.int64)
        outputs = np.empty((len(inputs), self._widths[-1]), np.float32)
        bind(_forward)(inputs, originals, self._network, whole, real, scratch, outputs)
        return require_finite(outputs.take(originals, axis=0))

"""A perceptron that is quick on the positions of a search, in the manner of NNUE (Nasu, 2018).

It saves work in three ways:

- Neighbours in a search differ in few inputs, so the first layer's sums are updated from one row to
  the next. They are kept in fixed point, where no rounding builds up, so a row's outputs do not
  depend on the other rows.
- The later layers skip the units that ReLU has set to zero, which are most of them.
- Equal rows are computed once.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from agents.networks.blas import one_blas_thread
from agents.networks.weights import Weights, require_finite
from envs.engine import bind, rule
from envs.engine.vectors import BLOCK, add_rows, nonzero
from envs.support import Array, UsageError

_INPUT_SCALE = 2**11  # An input times this is rounded to a whole number.
_MAX_INPUT = 8
_HASHES = 4093  # The size of the hash table that finds equal rows. It is a prime.
_CACHE_LINE = 64  # In bytes.


class _Layers(NamedTuple):
    """A perceptron's parameters, filled up with zeros to whole blocks of `BLOCK` units.

    Attributes:
        first: (block, input, BLOCK) int16, the first layer's weights in fixed point.
        unit: The factor that turns the first layer's integer sums back into floats.
        later: (layer, block, input, BLOCK) float32, the weights of the other layers.
        biases: (layer, unit) float32, those of all layers.
        widths: (layer,), the number of units in each, rounded up to whole blocks.
    """

    first: Array
    unit: np.float32
    later: Array
    biases: Array
    widths: Array


@rule
def _find_originals(inputs: Array, hashes: Array, last_with_hash: Array, originals: Array) -> bool:
    """Write for each row the index of an equal earlier row, or else its own.

    Returns:
        Whether all inputs are within the limit.
    """
    # The flags are int32 and are combined without a branch, so that the inner loop is vectorised.
    is_outside = np.int32(0)
    for row in range(len(inputs)):
        earlier = last_with_hash[hashes[row]]
        differs = np.int32(0)
        for i in range(inputs.shape[1]):
            differs |= np.int32(inputs[row, i] != inputs[earlier, i])
            is_outside |= np.int32(not abs(inputs[row, i]) <= np.float32(_MAX_INPUT))
        original = row if np.int32(differs) else earlier
        originals[row] = original
        last_with_hash[hashes[row]] = original
    return not np.int32(is_outside)


@rule
def _add_product(
    sums: Array, width: int, x: Array, size: int, matrix: Array, scratch: Array
) -> None:
    """Add `x[:size]` times a matrix in blocks to `sums[:width]`. Zeros in `x` cost nothing."""
    count = nonzero(x, size, scratch)
    for start in range(0, width, BLOCK):
        add_rows(sums, start, matrix[start // BLOCK], x, scratch, count)


@rule
def _forward(
    inputs: Array, originals: Array, layers: _Layers, integers: Array, floats: Array, outputs: Array
) -> None:
    """Write the outputs of each row that is not a repeat of an earlier one.

    `integers` (4, width) and `floats` (2, width) are scratch space, and must hold zeros.
    """
    first, unit, later, biases, widths = layers
    last_inputs = integers[0]
    changes = integers[1]
    sums = integers[2]
    scratch = integers[3]
    x = floats[0]
    y = floats[1]
    for row in range(len(inputs)):
        if originals[row] != row:
            continue
        for i in range(inputs.shape[1]):
            value = np.int32(np.rint(inputs[row, i] * np.float32(_INPUT_SCALE)))
            changes[i] = value - last_inputs[i]
            last_inputs[i] = value
        _add_product(sums, widths[0], changes, first.shape[1], first, scratch)
        for j in range(widths[0]):
            y[j] = np.float32(sums[j]) * unit + biases[0, j]

        for depth in range(1, len(widths)):
            for j in range(widths[depth - 1]):
                x[j] = y[j] if y[j] > 0 else np.float32(0)
            for j in range(widths[depth]):
                y[j] = biases[depth, j]
            _add_product(y, widths[depth], x, widths[depth - 1], later[depth - 1], scratch)
        for j in range(outputs.shape[1]):
            outputs[row, j] = y[j]


def _whole_blocks(sizes: ArrayLike) -> Array:
    """Round each size up to a multiple of `BLOCK`."""
    return (np.asarray(sizes) + BLOCK - 1) // BLOCK * BLOCK


def _aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return zeros that start at a cache line, since a load across two lines is slower."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % _CACHE_LINE)


def _stacked(arrays: Sequence[Array]) -> Array:
    """Stack arrays, each filled up with zeros to one shape of whole blocks."""
    shape = _whole_blocks(np.max([array.shape for array in arrays], axis=0))
    stack = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for padded, array in zip(stack, arrays, strict=True):
        padded[tuple(map(slice, array.shape))] = array
    return stack


def _in_blocks(matrices: Sequence[Array]) -> Array:
    """Return matrices (outputs, inputs) as one array (matrix, block, input, BLOCK)."""
    stack = _stacked(matrices)
    blocks = stack.reshape(len(stack), -1, BLOCK, stack.shape[2]).swapaxes(2, 3)
    aligned = _aligned_zeros(blocks.shape, blocks.dtype)
    aligned[:] = blocks
    return aligned


def _fixed_point_scale(matrix: Array) -> float:
    """Return the largest factor with which each weight fits into 16 bits, and each sum into 32."""
    magnitudes = np.abs(matrix) + 1e-9  # The addition avoids a division by zero.
    largest_sum = _INPUT_SCALE * _MAX_INPUT * magnitudes.sum(axis=1).max()
    # The factor 0.99 leaves room for rounding.
    return 0.99 * min(2**15 / magnitudes.max(), 2**31 / largest_sum)


class Quantised:
    """A faster replacement for `weights.forward`. Their outputs differ by about 0.001.

    Raises:
        UsageError: If the weights are not those of a perceptron with a hidden layer.
    """

    def __init__(self, weights: Weights) -> None:
        if weights.code or not weights.widths:
            raise UsageError("only the built-in network with a hidden layer can be quantised")
        matrices, biases = zip(*weights.layers(), strict=True)
        scale = _fixed_point_scale(matrices[0])
        first = np.rint(matrices[0] * scale).astype(np.int16)
        self._layers = _Layers(
            first=_in_blocks([first])[0],
            unit=np.float32(1 / (scale * _INPUT_SCALE)),
            later=_in_blocks(matrices[1:]),
            biases=_stacked(biases),
            widths=_whole_blocks([len(bias) for bias in biases]),
        )
        num_inputs = first.shape[1]
        self._num_outputs = len(biases[-1])
        self._longest_vector = _whole_blocks([num_inputs, *self._layers.widths]).max()
        self._hash_factors = np.random.default_rng(0).random(num_inputs, np.float32)

    def __call__(self, inputs: Array) -> Array:
        with one_blas_thread():
            projections = inputs @ self._hash_factors
        hashes = projections.view(np.uint32) % np.uint32(_HASHES)
        originals = np.empty(len(inputs), np.uint32)
        if not bind(_find_originals)(inputs, hashes, np.zeros(_HASHES, np.uint32), originals):
            raise UsageError(f"a quantised network needs inputs from -{_MAX_INPUT} to {_MAX_INPUT}")

        integers = _aligned_zeros((4, self._longest_vector), np.int32)
        floats = _aligned_zeros((2, self._longest_vector), np.float32)
        outputs = np.empty((len(inputs), self._num_outputs), np.float32)
        bind(_forward)(inputs, originals, self._layers, integers, floats, outputs)
        return require_finite(outputs.take(originals, axis=0))

"""Operations on all entries of a small array at once, in vector instructions and with no branch.

numba vectorises only long loops. So each operation here comes twice. The first function is plain
Python, which says what it does. The second writes the same in LLVM's generic vector instructions,
which suit any processor, and compiled code gets that one.

A `field` is a record's array of at most 64 int8, whose size the compiler knows. A `lane` is one
entry of a vector.

Keep all helpers of these operations in this file. The cache notices an edit only in a file that
defines a function that the kernel calls.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from envs.support import Array

BLOCK = 80
"""The width of the matrices of `add_rows`. This many sums fit into a processor's registers."""

BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
"""(256, 8), the bits of each byte, from the lowest on."""
SET_BITS_OF_BYTE = np.argsort(1 - BITS_OF_BYTE, kind="stable").astype(np.uint8)
"""(256, 8), for each byte the indices of its set bits, followed by those of its clear bits."""

_BIT = ir.IntType(1)
_INT8 = ir.IntType(8)
_INT16 = ir.IntType(16)
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_FLOAT32 = ir.FloatType()
_MIN_LANES = 16
_MAY_FUSE = ("contract",)  # This lets LLVM make one instruction of a product and a sum.

Emitter: TypeAlias = Callable[..., ir.Value | None]
"""Writes the instructions of an operation, and returns its result if it has one."""


# Teaching numba an operation


def compiles(
    function: Callable[..., Any], result: types.Type = types.none
) -> Callable[[Emitter], None]:
    """Let compiled code call `function`. The decorated function writes its instructions.

    The decorated function gets LLVM's builder, and then the arguments. Arrays come as `_Buffer`,
    and integers as int64.

    Args:
        function: The operation in plain Python.
        result: numba's type for what it returns.
    """

    def signature_for(*argument_types: types.Type) -> Any:
        widened = []
        for argument_type in argument_types:
            if isinstance(argument_type, types.Array) and argument_type.layout != "C":
                return None
            is_integer = isinstance(argument_type, types.Integer)
            widened.append(types.int64 if is_integer else argument_type)
        return result(*widened)

    def register(emit: Emitter) -> None:
        @lower_builtin(function, types.VarArg(types.Any))
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            arguments = []
            for argument_type, value in zip(signature.args, values, strict=True):
                if isinstance(argument_type, types.Array):
                    value = _Buffer(context, builder, argument_type, value)
                arguments.append(value)
            return emit(builder, *arguments) or context.get_dummy_value()

    signature_for.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: signature_for)
    return register


class _Buffer:
    """A contiguous array in compiled code. `size`, `load` and `store` are only for fields.

    Attributes:
        type: numba's type for the array.
    """

    def __init__(
        self, context: Any, builder: ir.IRBuilder, array_type: types.Array, value: ir.Value
    ) -> None:
        self.type = array_type
        self._builder = builder
        self._data = context.make_array(array_type)(context, builder, value).data

    def pointer(self, index: ir.Value, to: ir.Type = _INT8) -> ir.Value:
        """Return the address of an entry, cast to a pointer to the type `to`."""
        address = self._builder.gep(self._data, [index], inbounds=True)
        return self._builder.bitcast(address, to.as_pointer())

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.type.shape)

    def load(self) -> ir.Value:
        """Return the field as a vector, padded with zeros to a size that processors have."""
        builder = self._builder
        next_power_of_two = 1 << (self.size - 1).bit_length()
        lanes = max(_MIN_LANES, next_power_of_two)
        vector = _zeros(ir.VectorType(_INT8, lanes))
        for pointer, vector_type, lane in self._pieces(lanes):
            vector = builder.bitcast(vector, vector_type)
            vector = builder.insert_element(vector, builder.load(pointer, align=1), lane)
        return builder.bitcast(vector, ir.VectorType(_INT8, lanes))

    def store(self, vector: ir.Value) -> None:
        """Write a vector like that of `load` to the field, and nothing beyond it."""
        builder = self._builder
        for pointer, vector_type, lane in self._pieces(vector.type.count):
            piece = builder.extract_element(builder.bitcast(vector, vector_type), lane)
            builder.store(piece, pointer, align=1)

    def _pieces(self, lanes: int) -> Iterator[tuple[ir.Value, ir.VectorType, ir.Value]]:
        """Split the field into a few wide integers, since LLVM moves an odd size byte by byte.

        Yields:
            For each integer: its address, the type of the whole vector when viewed as integers of
            that width, and the integer's lane in that view.
        """
        start = 0
        for width in (8, 4, 2, 1):
            piece_type = ir.IntType(8 * width)
            while start + width <= self.size:
                pointer = self.pointer(_INT64(start), piece_type)
                yield pointer, ir.VectorType(piece_type, lanes // width), _INT32(start // width)
                start += width


def _zeros(vector_type: ir.VectorType) -> ir.Value:
    """Return a vector of zeros."""
    return ir.Constant(vector_type, None)


def _take(builder: ir.IRBuilder, vector: ir.Value, lanes: Iterable[int]) -> ir.Value:
    """Return some lanes of a vector, with zero for a negative lane."""
    first_zero = vector.type.count  # Lanes from here on select from the second vector, of zeros.
    picks = [_INT32(lane if lane >= 0 else first_zero) for lane in lanes]
    mask = ir.Constant(ir.VectorType(_INT32, len(picks)), picks)
    return builder.shuffle_vector(vector, _zeros(vector.type), mask)


def _repeat(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    """Return a vector that has `value` in every lane."""
    single = builder.insert_element(_zeros(ir.VectorType(value.type, 1)), value, _INT32(0))
    return _take(builder, single, [0] * lanes)


def _repeat_byte(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    """Return a vector that has the lowest byte of `value` in every lane."""
    return _repeat(builder, builder.trunc(value, _INT8), lanes)


def _compare(
    builder: ir.IRBuilder, vector: ir.Value, relation: str, value: ir.Value, size: int
) -> ir.Value:
    """Compare the first `size` lanes with `value`, as unsigned bytes. Return a bit for each."""
    lanes = vector.type.count
    holds = builder.icmp_unsigned(relation, vector, _repeat_byte(builder, value, lanes))
    bits = builder.bitcast(holds, ir.IntType(lanes))
    return builder.zext(builder.trunc(bits, ir.IntType(size)), _INT64)


# Operations on a position's fields


def places(field: Array, value: int) -> int:
    """Return a bit mask of the entries that equal `value`. Bit `k` is for `field.flat[k]`."""
    return sum(1 << place for place in np.flatnonzero(field == value).tolist())


@compiles(places, types.int64)
def _places(builder: ir.IRBuilder, field: _Buffer, value: ir.Value) -> ir.Value:
    """Compare all lanes at once."""
    return _compare(builder, field.load(), "==", value, field.size)


def outside(field: Array, low: int, high: int) -> bool:
    """Tell whether any entry is below `low` or above `high`."""
    return bool(field.min() < low or field.max() > high)


@compiles(outside, types.boolean)
def _outside(builder: ir.IRBuilder, field: _Buffer, low: ir.Value, high: ir.Value) -> ir.Value:
    """Subtract `low`. What was below it wraps round, so one comparison tests both bounds."""
    vector = field.load()
    above_low = builder.sub(vector, _repeat_byte(builder, low, vector.type.count))
    too_large = _compare(builder, above_low, ">", builder.sub(high, low), field.size)
    return builder.icmp_unsigned("!=", too_large, _INT64(0))


def fill(field: Array, where: int, value: int) -> None:
    """Set the entries whose bits are set in `where` to `value`."""
    chosen = [place for place in range(field.size) if (int(where) >> place) & 1]
    field.flat[chosen] = value


@compiles(fill)
def _fill(builder: ir.IRBuilder, field: _Buffer, where: ir.Value, value: ir.Value) -> None:
    """Let each bit choose between the old lane and the value."""
    old = field.load()
    lanes = old.type.count
    chosen = builder.bitcast(builder.trunc(where, ir.IntType(lanes)), ir.VectorType(_BIT, lanes))
    field.store(builder.select(chosen, _repeat_byte(builder, value, lanes), old))


def total(counts: Array) -> int:
    """Return the sum of a field of counts. That sum must be below 256."""
    return int(counts.sum())


@compiles(total, types.int64)
def _total(builder: ir.IRBuilder, counts: _Buffer) -> ir.Value:
    """Call LLVM's sum of all lanes."""
    vector = counts.load()
    name = f"llvm.vector.reduce.add.v{vector.type.count}i8"
    function_type = ir.FunctionType(_INT8, [vector.type])
    add_up = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.zext(builder.call(add_up, [vector]), _INT64)


def holder(counts: Array, rank: int) -> int:
    """Return which entry of `counts` holds the item that has `rank` items before it.

    With the counts 2, 0 and 3, the ranks 0 and 1 give entry 0, and the ranks 2 to 4 give entry 2.
    The sum of the counts must be below 256.
    """
    return int((counts.cumsum() <= rank).sum())


@compiles(holder, types.int64)
def _holder(builder: ir.IRBuilder, counts: _Buffer, rank: ir.Value) -> ir.Value:
    """Compute the cumulative sums in log2(lanes) steps, and count those that are at most `rank`."""
    sums = counts.load()
    lanes = sums.type.count
    distance = 1
    while distance < lanes:
        shifted = _take(builder, sums, [lane - distance for lane in range(lanes)])
        sums = builder.add(sums, shifted)
        distance *= 2
    return builder.ctpop(_compare(builder, sums, "<=", rank, counts.size))


# Operations that write observations


def put(out: Array, at: int, row: Array, size: int) -> None:
    """Copy `size` entries of `row` to `out`, from `at` on. Both have the same dtype.

    It is quick if `size` is a constant that the compiler knows.
    """
    out[at : at + size] = row[:size]


@compiles(put)
def _put(builder: ir.IRBuilder, out: _Buffer, at: ir.Value, row: _Buffer, size: ir.Value) -> None:
    """Call `memcpy`, which LLVM turns into a few moves if it knows the size."""
    entry_bytes = out.type.dtype.bitwidth // 8
    cgutils.raw_memcpy(builder, out.pointer(at), row.pointer(_INT64(0)), size, entry_bytes)


def put_scaled(out: Array, at: int, field: Array, row: int, scale: float) -> None:
    """Write a row of a field, times `scale`, to the float32 `out`, from `at` on."""
    out[at : at + field.shape[1]] = field[row] * np.float32(scale)


@compiles(put_scaled)
def _put_scaled(
    builder: ir.IRBuilder,
    out: _Buffer,
    at: ir.Value,
    field: _Buffer,
    row: ir.Value,
    scale: ir.Value,
) -> None:
    """Load, convert, multiply and store the row as one vector."""
    size = field.type.shape[1]
    floats = ir.VectorType(_FLOAT32, size)
    start = builder.mul(row, _INT64(size))
    entries = builder.load(field.pointer(start, ir.VectorType(_INT8, size)), align=1)
    scales = _repeat(builder, builder.fptrunc(scale, _FLOAT32), size)
    scaled = builder.fmul(builder.sitofp(entries, floats), scales)
    builder.store(scaled, out.pointer(at, floats), align=4)


# Operations for a network's layers, whose inputs are mostly zero


def nonzero(x: Array, size: int, found: Array) -> int:
    """List which of the first `size` entries of `x` are not zero, and return their number.

    Args:
        x: int32 or float32.
        size: A multiple of 8.
        found: int32, receives the indices. Up to `size` of its entries may be overwritten.
    """
    indices = np.flatnonzero(x[:size].view(np.int32))
    found[: len(indices)] = indices
    return len(indices)


@compiles(nonzero, types.int64)
def _nonzero(builder: ir.IRBuilder, x: _Buffer, size: ir.Value, found: _Buffer) -> ir.Value:
    """Turn eight entries at a time into a byte, and look up the places of its set bits."""
    eight_ints = ir.VectorType(_INT32, 8)
    count = cgutils.alloca_once_value(builder, _INT64(0))
    table_bytes = cgutils.make_bytearray(SET_BITS_OF_BYTE.tobytes())
    table = cgutils.global_constant(builder, "set_bits", table_bytes)
    table = builder.bitcast(table, ir.VectorType(_INT8, 8).as_pointer())

    with cgutils.for_range_slice(builder, _INT64(0), size, _INT64(8)) as (first, _):
        entries = builder.load(x.pointer(first, eight_ints), align=4)
        is_nonzero = builder.icmp_unsigned("!=", entries, _zeros(eight_ints))
        byte = builder.zext(builder.bitcast(is_nonzero, _INT8), _INT64)
        count_before = builder.load(count)
        offsets = builder.zext(builder.load(builder.gep(table, [byte]), align=1), eight_ints)
        indices = builder.add(offsets, _repeat(builder, builder.trunc(first, _INT32), 8))
        # All eight are stored. The next round overwrites those of the entries that are zero.
        builder.store(indices, found.pointer(count_before, eight_ints), align=4)
        builder.store(builder.add(count_before, builder.ctpop(byte)), count)
    return builder.load(count)


def add_rows(sums: Array, at: int, matrix: Array, factors: Array, rows: Array, count: int) -> None:
    """Add some rows of a matrix, each times its factor, to `BLOCK` sums.

    Args:
        sums: float32 or int32.
        at: The first of the sums that is added to.
        matrix: (R, BLOCK). It is float32 for sums of float32, and int16 for sums of int32.
        factors: (R,), of the same type as the sums.
        rows: int32, the indices of the rows, as from `nonzero`.
        count: The number of entries of `rows` to use.
    """
    sums[at : at + BLOCK] += factors[rows[:count]] @ matrix[rows[:count]]


@compiles(add_rows)
def _add_rows(
    builder: ir.IRBuilder,
    sums: _Buffer,
    at: ir.Value,
    matrix: _Buffer,
    factors: _Buffer,
    rows: _Buffer,
    count: ir.Value,
) -> None:
    """Keep all sums in vector registers while the rows are added, and store them once."""
    lanes = 16
    is_integer = isinstance(sums.type.dtype, types.Integer)
    number_type = _INT32 if is_integer else _FLOAT32
    sums_type = ir.VectorType(number_type, lanes)
    entries_type = ir.VectorType(_INT16 if is_integer else _FLOAT32, lanes)
    columns = [_INT64(column) for column in range(0, BLOCK, lanes)]
    targets = [sums.pointer(builder.add(at, column), sums_type) for column in columns]
    registers = [
        cgutils.alloca_once_value(builder, builder.load(target, align=4)) for target in targets
    ]

    with cgutils.for_range(builder, count) as loop:
        row = builder.zext(builder.load(rows.pointer(loop.index, _INT32)), _INT64)
        factor = _repeat(builder, builder.load(factors.pointer(row, number_type)), lanes)
        for column, register in zip(columns, registers, strict=True):
            start = builder.add(builder.mul(row, _INT64(BLOCK)), column)
            entries = builder.load(matrix.pointer(start, entries_type), align=2)
            before = builder.load(register)
            if is_integer:
                product = builder.mul(builder.sext(entries, sums_type), factor)
                builder.store(builder.add(before, product), register)
            else:
                product = builder.fmul(entries, factor, flags=_MAY_FUSE)
                builder.store(builder.fadd(before, product, flags=_MAY_FUSE), register)

    for target, register in zip(targets, registers, strict=True):
        builder.store(builder.load(register), target, align=4)

"""The LLVM IR that wraps a compiled function of one game as a GPU kernel, with one thread per game.

A game's row of an array is short, and neighbouring threads that each wrote their own row would use
the GPU's memory badly. So a block of threads first copies its games' rows into shared memory, in
wide neighbouring pieces. Each thread then plays its game there, and the block copies the rows back.
That makes a step about 13 times as fast.

The function gets the thread's place in its block as `i`, and arrays that are shifted to match.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from envs.engine.per_game import Use

BLOCK = 32
"""The number of threads in a block."""
ENTRY = "games"
"""The kernel's name. Its parameters are the number of games, the fault, its own id, and then the
function's arguments. An array is its address, followed by the sizes of its `free_axes`."""

ALLOWED_KERNEL, FAILED_KERNEL, FAILED_GAME = range(3)
NO_FAULT = (0, 0, -1)
"""A fault is three int64 on the GPU, which the kernels of one batch share.

Each kernel has a positive id. While the entry ALLOWED_KERNEL is 0, every kernel runs. A kernel that
fails writes its id to ALLOWED_KERNEL and FAILED_KERNEL, and the lowest index of a failed game to
FAILED_GAME. Its other blocks still run, so that this index does not depend on the order of the
blocks. The next kernel with a different id sets ALLOWED_KERNEL to -1, and from then on no kernel
does anything.
"""

_SHARED_BYTES = 47 * 1024  # A block has 48 kB of shared memory.
_STAGED = (Use.READ, Use.WRITE, Use.UPDATE, Use.SCRATCH)


class Argument(NamedTuple):
    """All that a GPU kernel must know of one argument before it is compiled.

    Attributes:
        dtype: The type of the number, or of the array's entries.
        use: How the array is used. A number has None.
        row_shape: The array's sizes after its free axes. They are compiled in.
    """

    dtype: np.dtype[Any]
    use: Use | None
    row_shape: tuple[int, ...] = ()

    @property
    def free_axes(self) -> int:
        """How many of the array's first axes may have any size."""
        return 2 if self.use is Use.COLUMN else 1

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.row_shape)


def _staged_rows(arguments: Sequence[Argument]) -> set[int]:
    """Choose the arrays whose rows go through shared memory, dropping the largest until all fit."""
    staged = {index for index, argument in enumerate(arguments) if argument.use in _STAGED}
    while BLOCK * sum(arguments[index].row_bytes for index in staged) > _SHARED_BYTES:
        staged.remove(max(staged, key=lambda index: arguments[index].row_bytes))
    return staged


class _Pieces:
    """The lines of IR that the arguments add to each part of the kernel."""

    def __init__(self) -> None:
        self.tiles: list[str] = []
        self.parameters: list[str] = []
        self.before: list[str] = []
        self.passed: list[str] = []
        self.after: list[str] = []

    def add_number(self, name: str, dtype: np.dtype[Any]) -> None:
        kind = "double" if dtype.kind == "f" else "i64"
        self.parameters.append(f"{kind} %{name}")
        if dtype.kind == "b":  # numba passes a bool as a byte.
            self.before.append(f"%{name}.byte = trunc i64 %{name} to i8")
            self.passed.append(f"i8 %{name}.byte")
        else:
            self.passed.append(f"{kind} %{name}")

    def add_array(self, name: str, argument: Argument, is_staged: bool) -> None:
        sizes = [f"%{name}.size{axis}" for axis in range(argument.free_axes)]
        self.parameters += [f"ptr noalias %{name}", *(f"i64 {size}" for size in sizes)]
        data = f"%{name}"
        if argument.use is not Use.WHOLE:
            data = f"%{name}.rows"
            row = f"[{argument.row_bytes} x i8]"
            self.before.append(f"{data} = getelementptr {row}, ptr %{name}, i64 %first")
        if is_staged:
            data = self._stage(name, argument)

        # numba passes an array as its owner, its parent, the number and size of its entries, its
        # data, its shape and its strides.
        strides = [str(argument.row_bytes)]
        items = f"%{name}.items"
        second_size = sizes[1] if len(sizes) > 1 else "1"
        self.before.append(f"%{name}.count = mul i64 {sizes[0]}, {second_size}")
        self.before.append(f"{items} = mul i64 %{name}.count, {math.prod(argument.row_shape)}")
        if argument.use is Use.COLUMN:
            self.before.append(f"%{name}.stride = mul i64 {sizes[1]}, {argument.row_bytes}")
            strides.insert(0, f"%{name}.stride")
        strides += map(str, np.empty(argument.row_shape, argument.dtype).strides)
        self.passed += ["ptr null", "ptr null", f"i64 {items}", f"i64 {argument.dtype.itemsize}"]
        self.passed.append(f"ptr {data}")
        self.passed += [f"i64 {value}" for value in (*sizes, *argument.row_shape, *strides)]

    def _stage(self, name: str, argument: Argument) -> str:
        """Give an array a tile of shared memory, and return the tile's address."""
        size = BLOCK * argument.row_bytes
        self.tiles.append(
            f"@{name}_tile = internal addrspace(3) global [{size} x i8] undef, align 16"
        )
        tile = f"addrspacecast (ptr addrspace(3) @{name}_tile to ptr)"
        rows = f"%{name}.rows"
        extent = f"ptr {rows}, i64 %thread, i64 %{name}.bytes"
        self.before.append(f"%{name}.bytes = mul i64 %count, {argument.row_bytes}")
        if argument.use in (Use.READ, Use.UPDATE):
            self.before.append(f"call void @copy(ptr {tile}, ptr {rows}, {extent})")
        if argument.use in (Use.WRITE, Use.UPDATE):
            self.after.append(f"call void @copy(ptr {rows}, ptr {tile}, {extent})")
        return tile


# All threads of a block copy `bytes` together: 16 at a time if the array's address allows it, and
# the rest one by one.
_COPY = f"""
define void @copy(ptr %to, ptr %from, ptr %global, i64 %thread, i64 %bytes) alwaysinline {{
start:
  %address = ptrtoint ptr %global to i64
  %low = and i64 %address, 15
  %aligned = icmp eq i64 %low, 0
  %whole = lshr i64 %bytes, 4
  %pieces = select i1 %aligned, i64 %whole, i64 0
  %covered = shl i64 %pieces, 4
  %rest = add i64 %covered, %thread
  br label %piece_test
piece_test:
  %k = phi i64 [%thread, %start], [%next_k, %piece]
  %more_pieces = icmp slt i64 %k, %pieces
  br i1 %more_pieces, label %piece, label %byte_test
piece:
  %piece_from = getelementptr <4 x i32>, ptr %from, i64 %k
  %piece_to = getelementptr <4 x i32>, ptr %to, i64 %k
  %sixteen = load <4 x i32>, ptr %piece_from, align 16
  store <4 x i32> %sixteen, ptr %piece_to, align 16
  %next_k = add i64 %k, {BLOCK}
  br label %piece_test
byte_test:
  %j = phi i64 [%rest, %piece_test], [%next_j, %byte]
  %more_bytes = icmp slt i64 %j, %bytes
  br i1 %more_bytes, label %byte, label %done
byte:
  %byte_from = getelementptr i8, ptr %from, i64 %j
  %byte_to = getelementptr i8, ptr %to, i64 %j
  %one = load i8, ptr %byte_from
  store i8 %one, ptr %byte_to
  %next_j = add i64 %j, {BLOCK}
  br label %byte_test
done:
  ret void
}}
"""

_KERNEL = """
{tiles}
@block_failed = internal addrspace(3) global i32 undef, align 4
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare void @llvm.nvvm.barrier0()

define ptx_kernel void @{entry}(i64 %games, ptr %fault, i64 %kernel_id, {parameters}) {{
  %result = alloca i64
  %exception = alloca ptr
  %allowed = load i64, ptr %fault
  %has_no_fault = icmp eq i64 %allowed, 0
  %is_mine = icmp eq i64 %allowed, %kernel_id
  %may_run = or i1 %has_no_fault, %is_mine
  br i1 %may_run, label %begin, label %refuse
refuse:
  store i64 -1, ptr %fault
  ret void

begin:
  %thread32 = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block32 = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %thread = zext i32 %thread32 to i64
  %block = zext i32 %block32 to i64
  %first = mul i64 %block, {block}
  %left = sub i64 %games, %first
  %is_last = icmp slt i64 %left, {block}
  %count = select i1 %is_last, i64 %left, i64 {block}
  store i32 0, ptr addrspace(3) @block_failed
  {before}
  call void @llvm.nvvm.barrier0()
  %has_game = icmp slt i64 %thread, %count
  br i1 %has_game, label %play, label %played

play:
  %status = call i32 @"{function}"(ptr %result, ptr %exception, {passed}) alwaysinline
  %returned = icmp eq i32 %status, 0
  br i1 %returned, label %read_result, label %report
read_result:
  %answer = load i8, ptr %result
  %went_well = icmp ne i8 %answer, 0
  br i1 %went_well, label %played, label %report
report:
  %game = add i64 %first, %thread
  %failed_kernel = getelementptr i64, ptr %fault, i64 1
  %failed_game = getelementptr i64, ptr %fault, i64 2
  store i64 %kernel_id, ptr %fault
  store i64 %kernel_id, ptr %failed_kernel
  %earlier = atomicrmw umin ptr %failed_game, i64 %game monotonic
  store i32 1, ptr addrspace(3) @block_failed
  br label %played

played:
  call void @llvm.nvvm.barrier0()
  ; The games of a block that failed stay as they were, so that the CPU can repeat the fault.
  %failures = load i32, ptr addrspace(3) @block_failed
  %is_clean = icmp eq i32 %failures, 0
  br i1 %is_clean, label %keep, label %done
keep:
  {after}
  br label %done
done:
  ret void
}}
"""


def wrapper(function: str, arguments: Sequence[Argument], index_place: int) -> str:
    """Return the IR of the kernel.

    Args:
        function: The symbol of the function of one game, which numba has compiled.
        arguments: The function's arguments, without the game's index.
        index_place: Where the game's index comes among those.
    """
    pieces = _Pieces()
    staged = _staged_rows(arguments)
    for index, argument in enumerate(arguments):
        if index == index_place:
            pieces.passed.append("i64 %thread")
        if argument.use is None:
            pieces.add_number(f"number{index}", argument.dtype)
        else:
            pieces.add_array(f"array{index}", argument, index in staged)
    return _COPY + _KERNEL.format(
        entry=ENTRY,
        block=BLOCK,
        function=function,
        tiles="\n".join(pieces.tiles),
        parameters=", ".join(pieces.parameters),
        before="\n  ".join(pieces.before),
        passed=", ".join(pieces.passed),
        after="\n  ".join(pieces.after),
    )

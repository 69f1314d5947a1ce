"""A hint to the processor, for kernels that read large arrays in random order."""

from typing import Any

from llvmlite import ir

from envs.engine.vectors import compiles
from envs.support import Array


def prefetch(array: Array, index: int) -> None:
    """Begin to load an entry of a flattened array into the processor's cache, without waiting."""


@compiles(prefetch)
def _prefetch(builder: ir.IRBuilder, array: Any, index: ir.Value) -> None:
    pointer = array.pointer(index)
    number = ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
    function = builder.module.declare_intrinsic("llvm.prefetch", fnty=signature)
    # The three numbers mean: for reading, into every level of the cache, and as data.
    builder.call(function, [pointer, number(0), number(3), number(1)])

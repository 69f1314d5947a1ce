"""Compiles a function of one game to PTX, NVIDIA's portable assembly. This needs no GPU.

numba compiles the function as it does for the CPU. `ptx_wrapper.py` adds the kernel around its LLVM
IR, and llvmlite's NVPTX target writes the PTX, which the driver then compiles for its own GPU.
"""

import functools
import hashlib
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
from numba.core.errors import NumbaError

from envs.engine import kernels, ptx_wrapper
from envs.engine.cache import KEPT_DAYS, say_compiling
from envs.engine.digests import digest
from envs.engine.per_game import GameKernel
from envs.engine.ptx_wrapper import Argument
from envs.support import UsageError, formats

_TRIPLE = "nvptx64-nvidia-cuda"
ARCHITECTURE = "sm_75"
"""The oldest GPUs that run the kernels, those of compute capability 7.5."""

_EXACT_INTRINSICS = re.compile(
    r"llvm\.(nvvm|mem(cpy|move|set)|lifetime|assume|experimental|vector|masked|expect|is\.fpclass"
    r"|ct(pop|lz|tz)|bswap|bitreverse|fsh[lr]|abs|[su](min|max|cmp|add|sub|mul)|fpto[su]i"
    r"|fabs|copysign|sqrt|floor|ceil|trunc|rint|nearbyint|round|(min|max)(num|imum))"
)
"""LLVM's intrinsics that give the same bits on GPU and CPU. Kernels may call only these."""


class NotOnGpuError(UsageError):
    """Compiled code does something that a GPU cannot."""


def _numba_type(argument: Argument) -> Any:
    entry = numba.from_dtype(argument.dtype)
    if argument.use is None:
        return entry
    return numba.types.Array(entry, argument.free_axes + len(argument.row_shape), "C")


def compile_for_gpu(
    function: Callable[..., Any], signature: tuple[Any, ...], is_checked: bool
) -> tuple[str, str]:
    """Return the LLVM IR of a function, and its symbol.

    Args:
        function: What to compile.
        signature: The numba types of its arguments.
        is_checked: Whether to check every index, as is done for a user's rules.

    Raises:
        NotOnGpuError: If it cannot run on a GPU. The message says what it does.
    """
    options = kernels.OPTIONS | {
        "no_cpython_wrapper": True,
        "_nrt": False,
        "boundscheck": is_checked,
    }
    compiled = numba.njit(function, **options)
    try:
        compiled.compile(signature)
    except NumbaError:
        # Try again with numba's runtime (NRT), which allocates memory. Any other error recurs here.
        numba.njit(function, **options | {"_nrt": True}).compile(signature)
        raise NotOnGpuError("allocates an array or a list") from None
    text = compiled.inspect_llvm(signature)
    if "numba.dynamic.globals" in text:
        raise NotOnGpuError("reads a global array that is over 1 MB or is not contiguous")
    if re.search(r"= frem\b", text):
        raise NotOnGpuError("calls the maths library, for the remainder of a float")
    for symbol in re.findall(r'^declare [^@]*@"?([\w.]+)', text, re.MULTILINE):
        if symbol.startswith("NRT_"):
            raise NotOnGpuError("allocates an array, a list or the text of an error")
        if not _EXACT_INTRINSICS.match(symbol):
            name = symbol.removeprefix("llvm.").partition(".")[0]
            raise NotOnGpuError(f"calls the maths library or Python, for {name}")
    return text, compiled.overloads[signature].fndesc.mangled_name


def kernel_ir(
    kernel: GameKernel, modules: tuple[ModuleType, ...], arguments: Sequence[Argument]
) -> str:
    """Return the LLVM IR of a kernel with its wrapper.

    Args:
        kernel: The function of one game.
        modules: The game's parts that it takes.
        arguments: Its other arguments, without the game's index.
    """
    signature = [_numba_type(argument) for argument in arguments]
    signature.insert(kernel.index_place, numba.uint64)
    function = kernels.with_modules(kernel.body, modules, digest(kernel.body, modules))
    # The function takes `*arguments`. numba types them as one tuple, but passes them one by one.
    packed = (numba.types.StarArgTuple(signature),)
    text, symbol = compile_for_gpu(function, packed, is_checked=not kernels.are_ours(modules))
    return text + ptx_wrapper.wrapper(symbol, arguments, kernel.index_place)


@functools.cache
def _target_machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(_TRIPLE)
    return target.create_target_machine(cpu=ARCHITECTURE, features="+ptx70", opt=3)


def _emit(text: str) -> str:
    """Optimise LLVM IR, and translate it to PTX."""
    machine = _target_machine()
    module = llvm.parse_assembly(text)
    module.triple = _TRIPLE
    module.data_layout = str(machine.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name != ptx_wrapper.ENTRY and not symbol.is_declaration:
            symbol.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module)


def to_ptx(
    kernel: GameKernel, modules: tuple[ModuleType, ...], arguments: Sequence[Argument]
) -> str:
    """Return a kernel's PTX, from the cache if possible. The arguments are those of `kernel_ir`.

    Raises:
        NotOnGpuError: If the kernel cannot run on a GPU.
    """
    sources = digest(kernel.body, modules)
    compiler = [Path(file).read_bytes() for file in (__file__, ptx_wrapper.__file__)]
    key = repr((sources.text, list(arguments), llvmlite.__version__, compiler))
    name = f"{kernel.body.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.ptx"
    path = formats.cache_folder() / "kernels" / name
    cached = _read_cached(path) if sources.cacheable else None
    if cached:
        return cached
    say_compiling()
    ptx = _emit(kernel_ir(kernel, modules, arguments))
    if sources.cacheable:
        with suppress(OSError):  # Without a cache, the next process compiles again.
            _write_cached(path, ptx)
    return ptx


def _checksum_line(ptx: bytes) -> bytes:
    return f"// {hashlib.sha256(ptx).hexdigest()}".encode()


def _read_cached(path: Path) -> str | None:
    """Return the PTX in a file of the cache, unless that is missing or damaged."""
    with suppress(OSError):
        first_line, _, ptx = path.read_bytes().partition(b"\n")
        if first_line == _checksum_line(ptx):
            with suppress(OSError):
                path.touch()
            return ptx.decode()
    return None


def _write_cached(path: Path, ptx: str) -> None:
    """Add a file to the cache, and delete those that have not been used for `KEPT_DAYS`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    formats.write_whole(path, _checksum_line(ptx.encode()) + b"\n" + ptx.encode())
    for file in path.parent.glob("*.ptx"):
        if file.stat().st_mtime < time.time() - KEPT_DAYS * 24 * 3600:
            file.unlink()

"""Binds shared kernels to one game's rules, so that numba compiles them together and caches the result.

A kernel is a `@rule` whose first arguments are modules of a game. Passing compiled functions as
arguments never hits numba's disk cache, and a cached caller goes stale when a rule in another file
changes. So each binding is a closure over the modules, named after a digest of all that it can reach.
"""

import enum
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import is_jitted, overload, register_jitable

wide: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Widen a record's small integer before arithmetic, which would overflow when a rule runs as plain Python."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def rule(function: _Function) -> _Function:
    """Let compiled code call `function`. Called from Python it stays an ordinary function."""
    # Inlining is also for safety: cached kernels from different processes can give one symbol name
    # to a rule compiled for two record types.
    register_jitable(forceinline=True, error_model="numpy")(function)
    return function


def _announce() -> None:
    """Do nothing. Only a real compilation types this call, and that tells the user."""


@overload(_announce)
def _type_announce() -> Callable[[], None]:
    _say_compiling()
    return lambda: None


@functools.cache
def _say_compiling() -> None:
    print("flyflea: compiling; numba caches the result for later runs", file=sys.stderr, flush=True)


@functools.cache
def _fingerprint(module: ModuleType) -> tuple[bytes, tuple[ModuleType, ...]] | None:
    """Return a module's source and constants, and the modules it calls into. None without a file."""
    try:
        content = Path(module.__file__ or "").read_bytes()
    except (AttributeError, OSError):
        return None
    reached = []
    for name, value in vars(module).items():
        if name.startswith("__"):
            continue
        if isinstance(value, ModuleType):
            reached.append(value)
        elif isinstance(value, FunctionType | enum.EnumMeta) or is_jitted(value):
            reached.append(sys.modules.get(value.__module__, module))
        elif name.isupper() and isinstance(value, np.ndarray):
            content += value.tobytes()
        elif name.isupper() and isinstance(value, int | float | tuple):
            content += repr(value).encode()
    libraries = {"numba", "numpy", "llvmlite", *sys.stdlib_module_names}
    package = module.__name__.partition(".")[0]
    own = [
        other
        for other in reached
        if (top := other.__name__.partition(".")[0]) not in libraries
        and (top in (package, "envs") or "site-packages" not in getattr(other, "__file__", "site-packages"))
    ]
    return content, tuple(own)


def _digest(roots: list[ModuleType], types: str) -> str | None:
    """Hash everything that a kernel is compiled from. None if some of it has no source file."""
    digest = hashlib.sha256(types.encode())
    modules = list(dict.fromkeys(roots))
    for module in modules:
        if (found := _fingerprint(module)) is None:
            return None
        digest.update(found[0])
        modules.extend(other for other in dict.fromkeys(found[1]) if other not in modules)
    return digest.hexdigest()[:16]


@functools.cache
def bind(kernel: Callable[..., Any], modules: tuple[ModuleType, ...] = (), types: str = "") -> Callable[..., Any]:
    """Compile `kernel` with up to two `modules` as its first arguments.

    `types` describes the record types that it will be called with. Each cache file then holds one
    signature, so processes that compile at the same time cannot mix theirs up.
    """
    first, second = (*modules, None, None)[:2]

    def plain(*arguments: Any) -> Any:
        _announce()
        return kernel(*arguments)

    def with_one(*arguments: Any) -> Any:
        _announce()
        return kernel(first, *arguments)

    def with_two(*arguments: Any) -> Any:
        _announce()
        return kernel(first, second, *arguments)

    bound = (plain, with_one, with_two)[len(modules)]
    digest = _digest([sys.modules[kernel.__module__], *modules], types)
    owner = "".join(filter(str.isalnum, first.__name__)) if first else "shared"
    bound.__qualname__ = f"{owner}_{kernel.__name__}_{digest}"
    compile_ = functools.partial(numba.njit, bound, nogil=True, error_model="numpy")
    try:
        compiled = compile_(cache=digest is not None)
    except RuntimeError:  # No folder for the cache is writable.
        return compile_()
    if digest and all(module.__name__.startswith("envs.") for module in modules):
        _load_quickly(compiled)
    return compiled


def _load_quickly(compiled: Any) -> None:
    """Load from the cache without importing numba's whole compiler and scipy, for which numba has no public switch.

    With this patch a process reaches its first step in 1.5 times the time of `import numba`. Without it that takes
    2.5 to 3.1 times, and the benchmark's target is 3. Users' rules may need more than numba's runtime, so they load
    in the usual way, as does everything if numba's private names change.
    """
    cache = getattr(compiled, "_cache", None)
    if cache is None or not hasattr(cache, "_load_overload"):
        return

    def load(signature: Any, context: Any) -> Any:
        from numba.core.runtime import rtsys

        rtsys.initialize(context)
        try:
            return cache._load_overload(signature, context)
        except OSError:
            return None

    cache.load_overload = load

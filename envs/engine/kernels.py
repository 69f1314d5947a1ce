"""Binds shared kernels to one game's rules, so that numba compiles them together and caches that.

A kernel is a `@rule` whose first arguments are modules of a game. Passing compiled functions as
arguments never hits numba's disk cache, and a cached caller goes stale when a rule in another file
changes. So each binding is a closure over the modules, named after a digest of all that it reaches.
"""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numba.core.targetconfig import ConfigStack
from numba.extending import intrinsic, is_jitted, overload

from envs.engine.cache import KernelCache, say_compiling
from envs.engine.digests import Digest, digest
from envs.support import UsageError
from envs.support.fingerprint import reads_global

Kernel: TypeAlias = Callable[..., Any]
Modules: TypeAlias = tuple[ModuleType, ...]

as_int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Widen a record's small integer, which would overflow in arithmetic when it runs as Python."""

OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "error_model": "numpy"}
# Inlining is also for safety. Cached kernels from different processes can give one symbol name to a
# rule that is compiled for two record types.
_INLINED = OPTIONS | {"forceinline": True}
_OUR_PACKAGES = ("envs.", "agents.", "training.")

_Function = TypeVar("_Function", bound=Kernel)
_Values = TypeVar("_Values", bound=tuple[Any, ...])


def _caller_checks_bounds() -> bool:
    """Tell whether the function that numba is now compiling has `boundscheck` on."""
    flags = ConfigStack.top_or_none()
    return flags is not None and flags.boundscheck


def rule(function: _Function) -> _Function:
    """Let compiled code call a function. Use this as a decorator on each rule and its helpers.

    numba compiles it with every index checked. Called from Python, it stays an ordinary function.

    Args:
        function: Python that numba can compile.

    Returns:
        The same function.

    Raises:
        UsageError: If the function calls itself.
    """
    name = function.__name__
    if name in function.__code__.co_names and reads_global(function.__code__, name):
        raise UsageError(
            f"the rule {name} calls itself: use a loop, or @numba.njit with a signature"
        )
    # numba does not hand `boundscheck` down to what a function calls. So each of flyflea's own
    # rules has a version with checks, for users' games, and one without.
    is_ours = function.__module__.startswith(_OUR_PACKAGES)

    @overload(function, jit_options=_INLINED | {"boundscheck": True}, strict=False)
    def with_checks(*arguments: Any, **keywords: Any) -> Kernel | None:
        return function if _caller_checks_bounds() or not is_ours else None

    @overload(function, jit_options=_INLINED, strict=False)
    def without_checks(*arguments: Any, **keywords: Any) -> Kernel | None:
        return function if is_ours and not _caller_checks_bounds() else None

    return function


def runs_users_rules() -> bool:
    """Tell a kernel whether it runs a user's rules, and so must check their results.

    In compiled code the answer is a constant, so the checks cost the built-in games nothing.
    """
    return True


@overload(runs_users_rules, jit_options=_INLINED)
def _compiled_runs_users_rules():  # type: ignore[no-untyped-def]
    answer = _caller_checks_bounds()
    return lambda: answer


def are_ours(modules: Modules) -> bool:
    """Tell whether all of `modules` are flyflea's own, whose rules need no checks."""
    return all(module.__name__.startswith("envs.") for module in modules)


def bind(kernel: Kernel, modules: Modules = (), types: str = "") -> Kernel:
    """Return a kernel that numba compiles, or loads from its cache, when it is first called.

    Args:
        kernel: A rule.
        modules: Up to three modules, which become the kernel's first arguments.
        types: Describes the record types that the kernel will be called with. Each cache file then
            holds one signature, so processes that compile at the same time cannot mix theirs up.
    """
    if are_ours(modules):
        return _bind_ours(kernel, modules, types)
    # A notebook may have redefined its rules, so the digest is made anew.
    return _compile(kernel, modules, types, digest(kernel, modules))


@functools.cache
def _bind_ours(kernel: Kernel, modules: Modules, types: str) -> Kernel:
    return _compile(kernel, modules, types, digest(kernel, modules))


def _processor() -> tuple[str, ...]:
    """Return what numba compiles for. Machines that share a cache must not share its files."""
    name = numba.config.CPU_NAME or llvm.get_host_cpu_name()
    return name, numba.config.CPU_FEATURES, get_host_cpu_features()


def _copy(module: ModuleType) -> ModuleType:
    """Return a copy of a module, so that numba does not reuse code compiled for the original."""
    twin = ModuleType(module.__name__)
    vars(twin).update(vars(module))
    return twin


def with_modules(kernel: Kernel, modules: Modules, sources: Digest) -> Kernel:
    """Return a function for numba that calls `kernel` with `modules` as its first arguments."""
    if not sources.cacheable:
        modules = tuple(map(_copy, modules))
    first, second, third = (*modules, None, None, None)[:3]  # Pad the modules to three.

    def plain(*arguments: Any) -> Any:
        return kernel(*arguments)

    def with_one(*arguments: Any) -> Any:
        return kernel(first, *arguments)

    def with_two(*arguments: Any) -> Any:
        return kernel(first, second, *arguments)

    def with_three(*arguments: Any) -> Any:
        return kernel(first, second, third, *arguments)

    return (plain, with_one, with_two, with_three)[len(modules)]


@functools.cache
def _compile(kernel: Kernel, modules: Modules, types: str, sources: Digest) -> Kernel:
    bound = with_modules(kernel, modules, sources)
    owner = "".join(filter(str.isalnum, modules[0].__name__)) if modules else "shared"
    variant = hashlib.sha256(repr((types, _processor())).encode()).hexdigest()[:12]
    bound.__qualname__ = f"{owner}_{kernel.__name__}_{variant}_{sources.text}"
    compiled = numba.njit(bound, nogil=True, boundscheck=not are_ours(modules), **OPTIONS)
    if sources.cacheable and is_jitted(compiled):
        with suppress(RuntimeError):  # No folder for the cache is writable.
            compiled._cache = KernelCache(bound, quick=are_ours(modules))
            return compiled
        say_compiling()
    return compiled


def borrowed(values: _Values) -> _Values:
    """Return the same tuple, with reference counting turned off for its arrays.

    The kernel's caller must keep the arrays alive. Without this, numba updates a reference count,
    atomically, for many slices and calls in an inner loop.
    """
    return values


@intrinsic
def _without_owners(context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        members = []
        for index, kind in enumerate(values):
            member = builder.extract_value(arguments[0], index)
            if isinstance(kind, numba.types.Array):
                array = context.make_array(kind)(context, builder, member)
                array.meminfo = array.meminfo.type(None)
                member = array._getvalue()
            members.append(member)
        return context.make_tuple(builder, values, members)

    return values(values), generate


# numba compares this function's signature with the lambda's, so it has no annotations.
@overload(borrowed, jit_options={"forceinline": True})
def _compiled_borrowed(values):  # type: ignore[no-untyped-def]
    return lambda values: _without_owners(values)

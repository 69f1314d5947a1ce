"""Hashes all that numba compiles into a kernel: the functions that it can reach, and the constants that they read."""

import dis
import enum
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.typing.templates import builtin_registry

_LIBRARIES = {"numba", "numpy", "llvmlite", *sys.stdlib_module_names} - {"__main__"}
_PRINTABLE = int | float | complex | str | bytes | range | slice | np.dtype | numba.types.Type | None

_first_seen: dict[tuple[str, str], object] = {}
"""By module and name, each global as this process first met it."""


class Digest(NamedTuple):
    text: str
    cacheable: bool
    """False if a function has no source file, or a global has been replaced: numba may still hold the old one."""


def digest(kernel: Callable[..., Any], modules: tuple[ModuleType, ...]) -> Digest:
    """Hash `kernel` as it is compiled with `modules` for its first arguments."""
    walk = _Walk()
    walk.add((numba.__version__, numba.config.BOUNDSCHECK, kernel, modules))
    # A module can be passed to any function, so an attribute that any of them names may be read from it.
    read: set[tuple[int, str]] = set()
    while unread := walk.attributes() - read:
        for index, name in sorted(unread):
            walk.add_global(vars(walk.modules[index]), name)
        read |= unread
    for file in walk.files:  # The source also holds the decorators' options.
        try:
            walk.hash.update(Path(file).read_bytes())
        except OSError:
            walk.cacheable = False
    return Digest(walk.hash.hexdigest()[:16], walk.cacheable)


class _Walk:
    """Hashes what is in memory, since a file may have been edited after it was imported."""

    def __init__(self) -> None:
        self.hash, self.cacheable = hashlib.sha256(), True
        self.modules: list[ModuleType] = []
        self.files: dict[str, None] = {}
        self._imported: set[ModuleType] = set()
        self._names: set[str] = set()
        self._functions: dict[FunctionType, int] = {}
        self._overloads: dict[int, list[Any]] = {}
        for function, kind in builtin_registry.globals:
            self._overloads.setdefault(id(function), []).extend(getattr(kind, "templates", ()))

    def attributes(self) -> set[tuple[int, str]]:
        """Return (module's index, name) for all that may be read as an attribute.

        Kernels only call into a game's part. Its other names may be a script's variables, which must not count.
        """
        return {
            (index, name)
            for index, module in enumerate(self.modules)
            for name in self._names & set(vars(module))
            if module in self._imported or _is_definition(name, vars(module)[name])
        }

    def add_global(self, space: dict[str, Any], name: str) -> None:
        value = space[name]
        self.cacheable &= _first_seen.setdefault((space.get("__name__", ""), name), value) is value
        if isinstance(value, ModuleType):
            self._imported.add(value)
        self.add((name, value))

    def add(self, value: Any) -> None:
        self._write(type(value).__name__)
        if isinstance(value, enum.EnumMeta):
            self.add(tuple(value.__members__.items()))
        elif isinstance(value, enum.Enum):
            self.add(value.value)
        elif isinstance(value, np.ndarray | np.generic):
            self._write(value.dtype, value.shape)
            self.hash.update(value.tobytes())
        elif isinstance(value, _PRINTABLE):
            self._write(value)
        elif isinstance(value, tuple | frozenset):
            self._write(len(value), getattr(value, "_fields", ()))
            for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                self.add(item)
        elif isinstance(value, CodeType):
            self.add((value.co_code, value.co_names, value.co_consts))
        elif isinstance(value, ModuleType):
            self._write(value.__name__)
            if not _in_library(value.__name__) and value not in self.modules:
                self.modules.append(value)
        elif isinstance(value, FunctionType) and not _in_library(value.__module__):
            self._add_function(value)
        elif callable(value):  # What numba's decorators return wraps the function. The rest are known by name.
            self._write(str(getattr(value, "__name__", "")))
            self.add((getattr(value, "__wrapped__", None), getattr(value, "_fields", None)))

    def _add_function(self, function: FunctionType) -> None:
        is_new = function not in self._functions
        self._write(self._functions.setdefault(function, len(self._functions)))
        if not is_new:
            return
        self.files[function.__code__.co_filename] = None
        cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
        overloads = tuple(getattr(each, "_overload_func", None) for each in self._overloads.get(id(function), ()))
        self.add((function.__code__, function.__defaults__, cells, overloads))
        space = function.__globals__
        for code in _with_inner(function.__code__):
            self._names.update(code.co_names)
            for name in code.co_names:  # These are attributes too. Telling them apart is slow, so it is done last.
                if name in space and (_is_definition(name, space[name]) or _reads_global(code, name)):
                    self.add_global(space, name)

    def _write(self, *parts: object) -> None:
        self.hash.update(repr(parts).encode())


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _is_definition(name: str, value: object) -> bool:
    """Whether a global is plainly no variable of a script."""
    return name.isupper() or callable(value) or isinstance(value, ModuleType)


def _reads_global(code: CodeType, name: str) -> bool:
    return any(each.opname == "LOAD_GLOBAL" and each.argval == name for each in dis.get_instructions(code))


def _in_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES

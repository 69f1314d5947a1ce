"""Hashes all that numba compiles into a kernel: the functions that it can reach, and the constants that they read."""

import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
from numba.core.typing.templates import builtin_registry

from envs.support.fingerprint import Walk

_BUILT_IN = {"numba", "numpy", "llvmlite", *sys.stdlib_module_names} - {"__main__"}

_first_seen: dict[tuple[str, str], object] = {}
"""By module and name, each global as this process first met it."""


class Digest(NamedTuple):
    text: str
    cacheable: bool
    """False if a function has no source file, or a global has been replaced: numba may still hold the old one."""


class _KernelWalk(Walk):
    """Follows all that is not built into numba, with the implementations that `overload` gave it."""

    def __init__(self, value: object) -> None:
        self.files: dict[str, None] = {}
        self._overloads: dict[int, list[Any]] = {}
        for function, kind in builtin_registry.globals:
            self._overloads.setdefault(id(function), []).extend(getattr(kind, "templates", ()))
        super().__init__(value)

    def follows(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] not in _BUILT_IN

    def add_function(self, function: FunctionType) -> None:
        self.files[function.__code__.co_filename] = None
        self.add(tuple(getattr(each, "_overload_func", None) for each in self._overloads.get(id(function), ())))
        super().add_function(function)

    def add_object(self, value: Any) -> None:
        if isinstance(value, type):
            self.write(value.__name__, getattr(value, "_fields", None))
        else:
            super().add_object(value)


def digest(kernel: object, modules: tuple[ModuleType, ...]) -> Digest:
    """Hash `kernel` as it is compiled with `modules` for its first arguments."""
    walk = _KernelWalk(
        (numba.__version__, numba.config.BOUNDSCHECK, [each.__name__ for each in modules], kernel, modules)
    )
    same = [_first_seen.setdefault((s.get("__name__", ""), name), s[name]) is s[name] for s, name in walk.globals]
    for file in walk.files:  # The source also holds the decorators' options.
        try:
            walk.hash.update(Path(file).read_bytes())
        except OSError:
            same.append(False)
    return Digest(walk.hash.hexdigest()[:16], all(same) and walk.is_whole)

"""A hash of all that numba compiles into a kernel, and the guard against code that has gone stale.

numba treats a global as a constant, and never compiles a function again in the same process. So a
rule must not be used once a global that it reads has changed.
"""

import inspect
import sys
import weakref
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
from numba.core.typing.templates import builtin_registry

from envs.support import UsageError
from envs.support.fingerprint import Walk, with_inner_code
from envs.support.ownership import LIBRARIES, is_own

_BUILT_IN = {"numba", "numpy", "llvmlite", *sys.stdlib_module_names} - {"__main__"}

Global = tuple[str, str]
"""A global's module and name."""

_first_seen: dict[Global, object] = {}
"""The value that each global had when this process first saw it."""
_compiled_with: weakref.WeakKeyDictionary[FunctionType, dict[Global, object]]
_compiled_with = weakref.WeakKeyDictionary()
"""For each user function, the hash or id that each of its globals had when it was compiled."""


class Digest(NamedTuple):
    """What a kernel is compiled from.

    Attributes:
        text: Its hash.
        cacheable: Whether the hash is sure to change with every edit, so that the kernel may be
            kept on the disk. It is also false once a notebook has replaced a global.
    """

    text: str
    cacheable: bool


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _implementation(template: Any) -> FunctionType | None:
    """Return the function behind an `overload`, an `overload_method` or the like."""
    function = getattr(template, "_overload_func", None)
    is_wrapper_of_rule = function is not None and function.__qualname__.startswith("rule.<locals>")
    return None if is_wrapper_of_rule else function


def _users_overloads(names: set[str]) -> tuple[FunctionType, ...]:
    """Return the user's overloads of the methods and library functions that have these names."""
    found = []
    for template in (*builtin_registry.functions, *builtin_registry.attributes):
        function = _implementation(template)
        # Overloads that numba generates from source strings have no module.
        if function is None or not function.__module__ or not is_own(function.__module__):
            continue
        if hasattr(template, "_attr"):
            is_reached = template._attr in names
        else:
            target = template.key
            is_from_library = _package(getattr(target, "__module__", "numpy")) in _BUILT_IN
            is_reached = is_from_library and getattr(target, "__name__", "") in names
        if is_reached:
            found.append(function)
    return tuple(found)


class _KernelWalk(Walk):
    """Hashes all that a kernel reaches, with overloads, but without numba's built-in libraries."""

    def __init__(self, value: object) -> None:
        self.functions: list[FunctionType] = []
        self._overloads: dict[int, list[Any]] = {}
        for function, kind in builtin_registry.globals:
            self._overloads.setdefault(id(function), []).extend(getattr(kind, "templates", ()))
        super().__init__(value)

    def follows(self, module: str | None) -> bool:
        return _package(module) not in _BUILT_IN

    def add_function(self, function: FunctionType) -> None:
        self.functions.append(function)
        self.add(tuple(map(_implementation, self._overloads.get(id(function), ()))))
        if "getattr" in _names_in(function) and _is_outside(function):
            self.is_whole = False  # It may reach a helper through a name in a string.
        super().add_function(function)

    def add_object(self, value: Any) -> None:
        if isinstance(value, type):
            self.write(value.__name__, getattr(value, "_fields", None))
            if is_own(value.__module__) and not issubclass(value, tuple | BaseException):
                self.is_whole = False  # The methods of a jitclass are not followed.
            return
        is_from_library = not self.follows(getattr(value, "__module__", None))
        if callable(value) and not is_from_library and not hasattr(value, "__wrapped__"):
            self.is_whole = False
        super().add_object(value)


def _is_outside(function: FunctionType) -> bool:
    """Tell whether a function that a kernel reaches is not flyflea's."""
    return _package(function.__module__) not in LIBRARIES


def _names_in(function: FunctionType) -> set[str]:
    return {name for code in with_inner_code(function.__code__) for name in code.co_names}


def _globals_of(walk: Walk) -> dict[Global, Any]:
    return {(space.get("__name__", ""), name): space[name] for space, name in walk.globals}


def digest(kernel: object, modules: tuple[ModuleType, ...]) -> Digest:
    """Hash `kernel` as it is compiled with `modules` for its first arguments.

    Raises:
        UsageError: If it reaches a rule that was compiled before one of its globals changed.
    """
    names = [module.__name__ for module in modules]
    source = (numba.__version__, numba.config.BOUNDSCHECK, names, kernel, modules)
    walk = _KernelWalk(source)
    used: set[str] = set()
    for function in filter(_is_outside, walk.functions):
        used |= _names_in(function)
    overloads = _users_overloads(used) if used else ()
    if overloads:
        walk = _KernelWalk((source, overloads))
    read = _globals_of(walk)
    for function in filter(_is_outside, walk.functions):
        if function is not kernel:  # The kernel itself is recompiled whenever its modules change.
            _require_fresh(function, read)

    replaced = [key for key in read if _first_seen.setdefault(key, read[key]) is not read[key]]
    cacheable = walk.is_whole and not replaced
    # Hash the source files too, since bytecode does not show the options of decorators.
    for file in dict.fromkeys(function.__code__.co_filename for function in walk.functions):
        try:
            walk.hash.update(Path(file).read_bytes())
        except OSError:
            cacheable = False
    return Digest(walk.hash.hexdigest()[:16], cacheable)


# Globals that change


def _is_constant(value: object) -> bool:
    """Tell whether a global is data of a kind that numba compiles in."""
    return not callable(value) and not isinstance(value, ModuleType | list | dict | set)


def _changed(name: str, when: str) -> UsageError:
    return UsageError(
        f"the rules read the global {name}, which has changed since {when}. numba compiles a "
        "global in once, so hand a game's options to its rules as `settings`. In a notebook, "
        "define all the rules and make the game again after a change."
    )


def _require_fresh(function: FunctionType, read: Mapping[Global, Any]) -> None:
    """Refuse a user's function if a global that it reads has changed since it was compiled."""
    names = _names_in(function)
    earlier = _compiled_with.setdefault(function, {})
    for key, value in read.items():
        if key[1] not in names or inspect.ismodule(value):
            continue
        state = str(Walk(value)) if _is_constant(value) else id(value)
        if earlier.setdefault(key, state) != state:
            raise _changed(key[1], f"{function.__name__} was compiled")


def constants_of(rules: object) -> dict[Global, str]:
    """Return a hash of each constant that the user's code in `rules` reads."""
    read = _globals_of(Walk(rules))
    return {key: str(Walk(value)) for key, value in read.items() if _is_constant(value)}


def require_constants(rules: object, earlier: Mapping[Global, str]) -> None:
    """Refuse rules whose constants differ from `earlier`, a result of `constants_of`."""
    for key, state in constants_of(rules).items():
        if earlier.get(key, state) != state:
            raise _changed(key[1], "this game was made")

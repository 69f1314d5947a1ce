"""Hashes code as it is in memory: a function or class, and all the code and data that it can reach.

Runs store these hashes. So what is written into one, and in which order, must never change.
"""

import dis
import enum
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from envs.support.ownership import is_own

UNKNOWN = "?"
"""The suffix of a hash that had to leave something out. On its own, it means "nothing is known"."""

Namespace: TypeAlias = dict[str, Any]
"""The globals of a module."""

_accumulators: dict[int, object] = {}
"""The containers that were empty when a walk first reached them, by their ids.

They are assumed to be logs or caches, so what they collect later is not hashed.
"""


class Walk:
    """A hash of a value and of all that it reaches. `str(Walk(value))` is the value's fingerprint.

    The walk hashes the content of the user's own functions, classes and modules. Of anything that a
    library defines, it hashes only the name.

    Attributes:
        hash: The hash of all values that were reached.
        is_whole: Whether the content of every such value could be hashed.
        globals: Each global that was reached, as its namespace and its name.
    """

    def __init__(self, value: object) -> None:
        self.hash = hashlib.sha256()
        self.is_whole = True
        self.globals: list[tuple[Namespace, str]] = []
        self._modules: list[ModuleType] = []
        self._imported_modules: set[ModuleType] = set()
        self._mentioned_names: set[str] = set()
        # This maps an id to (number, object). Holding the object keeps its id from being reused.
        self._seen: dict[int, tuple[int, object]] = {}
        self.add(value)
        self._add_attributes_of_modules()

    def __str__(self) -> str:
        digits = self.hash.hexdigest()[:16]
        return digits if self.is_whole else digits + UNKNOWN

    def follows(self, module: str | None) -> bool:
        """Tell whether the walk goes into what a module defines."""
        return is_own(module)

    def write(self, *parts: object) -> None:
        """Hash some values by their reprs."""
        self.hash.update(repr(parts).encode())

    def add(self, value: object) -> None:
        """Hash any value, and what it reaches."""
        self.write(type(value).__name__)
        if isinstance(value, enum.EnumMeta):
            self.add(tuple(value.__members__.items()))
        elif isinstance(value, enum.Enum):
            self.add(value.value)
        elif isinstance(value, np.ndarray | np.generic):
            self.write(value.dtype, value.shape, value.tobytes())
        elif isinstance(value, tuple | frozenset | set):
            self.write(len(value), getattr(value, "_fields", ()))
            items = value if isinstance(value, tuple) else sorted(value, key=repr)
            for item in items:
                self.add(item)
        elif isinstance(value, CodeType):
            self.add((value.co_code, value.co_names, value.co_consts))
        elif isinstance(value, int | float | complex | str | bytes | slice | None):
            self.write(value)
        elif id(value) in self._seen:
            number, _ = self._seen[id(value)]
            self.write(number)
        else:
            self._seen[id(value)] = (len(self._seen), value)
            try:
                self._add_unseen(value)
            except Exception:  # Looking at an unknown object can raise anything.
                self.is_whole = False

    def _add_unseen(self, value: object) -> None:
        if isinstance(value, ModuleType) and self.follows(value.__name__):
            self._modules.append(value)
        elif isinstance(value, FunctionType) and self.follows(value.__globals__.get("__name__")):
            self.add_function(value)
        else:
            self.add_object(value)

    def add_function(self, function: FunctionType) -> None:
        """Hash a function's code, its defaults, its closure and the globals that it reads."""
        cells = function.__closure__ or ()
        closure = tuple(_unless_accumulator(cell.cell_contents) for cell in cells)
        self.add((function.__code__, function.__defaults__, function.__kwdefaults__, closure))
        namespace = function.__globals__
        for code in with_inner_code(function.__code__):
            self._mentioned_names.update(code.co_names)
            for name in code.co_names:
                if name not in namespace:
                    continue
                # `co_names` also lists attributes. `reads_global` rules those out, but is slow.
                if _is_definition(name, namespace[name]) or reads_global(code, name):
                    self._add_global(namespace, name)

    def add_object(self, value: Any) -> None:
        """Hash what is neither plain data, nor a function or module that the walk follows."""
        if inspect.isclass(value) and self.follows(value.__module__):
            self._add_class(value)
        elif isinstance(value, dict):
            self.add(tuple(value.items()))
        elif isinstance(value, list):
            self.add(tuple(value))
        elif isinstance(value, property):
            self.add((value.fget,))
        elif isinstance(value, functools.partial):
            self.add((value.func, value.args, value.keywords))
        elif hasattr(value, "__name__"):
            # A library's function or class may still wrap the user's code, or be bound to it.
            wrapped = getattr(value, "__wrapped__", None)
            self.add((str(value.__name__), wrapped, getattr(value, "__self__", None)))
        elif hasattr(value, "__array__") and hasattr(value, "tolist"):  # It is a tensor.
            self.write(value.tolist())
        elif _is_described_by_repr(value):
            self.write(value)
        elif type(value).__name__ != "_tuplegetter":  # That descriptor of a field holds no data.
            self.add(type(value))
            self.is_whole = False

    def _add_class(self, cls: type) -> None:
        members = {}
        for name, member in vars(cls).items():
            is_pythons = name.startswith("__") and not isinstance(member, FunctionType)
            if not is_pythons and name != "_abc_impl":
                members[name] = _unless_accumulator(member)
        self.add((cls.__bases__, members))

        namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        if namespace.get(cls.__name__) is cls:
            self.globals.append((namespace, cls.__name__))
        # A game holds only the names of its rules' modules, so it has to say what it reaches.
        if hasattr(cls, "_flyflea_reaches"):
            for namespace, name in cls._flyflea_reaches():
                self._add_global(namespace, name)

    def _add_global(self, namespace: Namespace, name: str) -> None:
        value = namespace[name]
        self.globals.append((namespace, name))
        if isinstance(value, ModuleType):
            self._imported_modules.add(value)
        self.add((name, _unless_accumulator(value)))

    def _add_attributes_of_modules(self) -> None:
        """Hash the used attributes of the modules reached. Repeat while that finds more of them."""
        added: set[tuple[int, str]] = set()
        while True:
            waiting = self._mentioned_attributes() - added
            if not waiting:
                return
            for number, name in sorted(waiting):
                self._add_global(vars(self._modules[number]), name)
            added |= waiting

    def _mentioned_attributes(self) -> set[tuple[int, str]]:
        """Return each attribute that some function names, with the number of its module.

        A module can be passed to any function, so it does not matter which one names the attribute.
        """
        attributes = set()
        for number, module in enumerate(self._modules):
            namespace = vars(module)
            for name in self._mentioned_names & namespace.keys():
                # A module that nobody imports may be a script, whose variables must not count.
                if module in self._imported_modules or _is_definition(name, namespace[name]):
                    attributes.add((number, name))
        return attributes


def is_empty(value: object) -> bool:
    """Tell whether a value is a list, dict or set with nothing in it."""
    return isinstance(value, list | dict | set) and not value


def _unless_accumulator(value: object) -> object:
    """Return a value, or None if it is a container that has been seen empty."""
    if is_empty(value):
        _accumulators[id(value)] = value
    return None if id(value) in _accumulators else value


def _is_described_by_repr(value: object) -> bool:
    """Tell whether an object is compared by its content, and has no address in its repr."""
    has_equality = inspect.getattr_static(value, "__eq__") is not object.__eq__
    return has_equality and " at 0x" not in repr(value)


def _is_definition(name: str, value: object) -> bool:
    """Tell whether a global is a constant, a function, a class or a module, and not a variable."""
    return name.isupper() or callable(value) or isinstance(value, ModuleType)


def with_inner_code(code: CodeType) -> Iterator[CodeType]:
    """Yield some code, and that of all the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner_code(constant)


def reads_global(code: CodeType, name: str) -> bool:
    """Tell whether some code reads the global of this name."""
    return any(
        instruction.opname == "LOAD_GLOBAL" and instruction.argval == name
        for instruction in dis.get_instructions(code)
    )

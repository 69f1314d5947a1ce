"""The kinds of value that can be saved. `writer.py` turns them into a layout, and `reader.py` back.

A *layout* describes a value in JSON. None, a number or a text is its own layout. Any other layout
is a list that begins with the value's kind. Arrays are stored outside the layout, each at a
*place*: a name, or else an offset, a dtype and a shape in the array `REST`.

    ["array" | "scalar", place, is_fortran]
    ["tensor", place, class, dtype, strides, is_cpu, is_sparse, requires_grad]
    ["jax", place, dtype or the random key's implementation, is_key, is_weakly_typed]
    ["dict", [[key, value], ...], class]
    ["list" | "tuple" | "deque" | "set" | "frozenset", [item, ...], class, maxlen]
    ["state", state, class] and ["state", state, class, a module's extras]
    ["object", attributes, class]
    ["enum", member, class]
    [one of TEXTS, text] and ["position", text]
    ["same", number]    the value with that number among those of the kinds in SHARED, in the order
                        in which their layouts end
    ["made"]            something that cannot be saved, and that a new owner makes again
    ["lost", class]     something that cannot be saved, and that a new owner lacks

The *owner* is the object whose attributes are saved, such as a learner.
"""

import dataclasses
import itertools
import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from agents.agent import PolicyAgent
from envs.support.ownership import is_own

Layout: TypeAlias = Any

REST = "#rest"
"""The array that holds the bytes of all unnamed arrays. A file can name only some of them."""
LEFT_TO_INIT = ["made"]
"""The layout of a value that cannot be saved, and that the owner's `__init__` makes again."""
SHARED = ("tensor", "array", "state", "dict", "list", "deque", "set", "object")
"""The mutable kinds, for which it matters whether two places refer to the same object."""
SEQUENCES: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "deque": deque,
    "set": set,
    "frozenset": frozenset,
}
_MAX_SEARCHED = 1000


class TextForm(NamedTuple):
    """How the values of a type are written as text, and read again."""

    types: Any
    write: Callable[[Any], str]
    read: Callable[[str], Any]


def torch_constant(text: str) -> Any:
    """Return the torch constant, such as a dtype, that prints as `text`."""
    return vars(torch)[text.removeprefix("torch.")]


TEXTS = {
    "bytes": TextForm(bytes, bytes.hex, bytes.fromhex),
    "bytearray": TextForm(bytearray, bytearray.hex, bytearray.fromhex),
    "complex": TextForm(complex, str, complex),
    "path": TextForm(Path, str, Path),
    "device": TextForm(torch.device, str, torch.device),
    "torch": TextForm(torch.dtype | torch.qscheme, str, torch_constant),
}


class Stateful(NamedTuple):
    """How to get and set the state of a type that has no `state_dict`."""

    get: Callable[[Any], Any]
    set: Callable[[Any, Any], Any]


_BIT_GENERATORS = {cls.__name__: cls for cls in np.random.BitGenerator.__subclasses__()}
_STATEFUL: dict[type, Stateful] = {
    np.random.Generator: Stateful(
        lambda generator: generator.bit_generator.state,
        lambda generator, state: setattr(generator.bit_generator, "state", state),
    ),
    np.random.RandomState: Stateful(
        np.random.RandomState.get_state, np.random.RandomState.set_state
    ),
    random.Random: Stateful(random.Random.getstate, random.Random.setstate),
    torch.Generator: Stateful(torch.Generator.get_state, torch.Generator.set_state),
    PolicyAgent: Stateful(
        lambda agent: agent.stream, lambda agent, stream: setattr(agent, "stream", stream)
    ),
}


def _load_state_dict(owner: Any, state: Any) -> None:
    """Load a state. Entries that it lacks, because the class was edited, keep their values."""
    live = owner.state_dict()
    groups = owner.param_groups if isinstance(owner, torch.optim.Optimizer) else None
    owner.load_state_dict(live | state if isinstance(live, dict) else state)
    if groups is not None:
        # torch has replaced the optimiser's groups, but other attributes may refer to the old ones.
        for group, loaded_group in zip(groups, owner.param_groups, strict=True):
            group.update(loaded_group)
        owner.param_groups = groups


def stateful(value: object) -> Stateful | None:
    """Return how to get and set the state of `value`, if it has one."""
    if hasattr(type(value), "state_dict"):
        return Stateful(lambda owner: owner.state_dict(), _load_state_dict)
    return next((access for cls, access in _STATEFUL.items() if isinstance(value, cls)), None)


def new_generator(name: str, state: Any) -> Any:
    """Return a random generator with this state, or None if the class `name` is no generator."""
    generator: Any
    if name == "Generator" and torch.is_tensor(state):
        generator = torch.Generator()
    elif name == "Generator" and "bit_generator" in state:
        generator = np.random.Generator(_BIT_GENERATORS[state["bit_generator"]]())
    elif name == "RandomState":
        generator = np.random.RandomState()
    elif name == "Random":
        generator = random.Random()
    else:
        return None
    _STATEFUL[type(generator)].set(generator, state)
    return generator


def attributes_of(value: Any) -> dict[str, Any] | None:
    """Return the attributes of a dataclass or of an object of the user's class, or else None."""
    if isinstance(value, type | FunctionType | ModuleType | int | float | str):
        return None
    cls = type(value)
    is_ours = cls.__module__.partition(".")[0] in ("envs", "agents", "training")
    if dataclasses.is_dataclass(value) and not is_ours:
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return fields | getattr(value, "__dict__", {})
    if not isinstance(value, SimpleNamespace) and not is_own(cls.__module__):
        return None
    slots = (name for base in cls.__mro__ for name in vars(base).get("__slots__", ()))
    attributes = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return attributes | getattr(value, "__dict__", {})


def parts_of(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Yield a value and, recursively, all that it holds.

    This does not look inside torch modules, and visits only the first `_MAX_SEARCHED` items of a
    container.
    """
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    inner: Any
    if isinstance(value, Mapping):
        inner = value.values()
    elif isinstance(value, tuple(SEQUENCES.values())):
        inner = value
    elif isinstance(value, torch.nn.Module):
        return
    else:
        inner = (attributes_of(value) or {}).values()
    for part in itertools.islice(inner, _MAX_SEARCHED):
        yield from parts_of(part, seen)


def modules_in(value: Any) -> list[torch.nn.Module]:
    """Return the outermost modules among the `parts_of` a value."""
    return [part for part in parts_of(value) if isinstance(part, torch.nn.Module)]

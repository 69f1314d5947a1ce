"""Turns a nested value into a layout and arrays, as `kinds.py` describes them."""

import enum
import sys
from collections.abc import Mapping
from types import MethodType
from typing import Any

import numpy as np
import torch

from agents.agent import PolicyAgent
from agents.saving.kinds import (
    LEFT_TO_INIT,
    REST,
    SEQUENCES,
    SHARED,
    TEXTS,
    Layout,
    attributes_of,
    stateful,
)
from agents.saving.modules import extras_of, to_numpy
from envs import Game, Position
from envs.support import Array

_MAX_NAMED = 1000  # Further arrays go into `REST`, so that the file's header stays small.


class Writer:
    """Copies values into a form that a file can hold.

    Args:
        from_init: The objects that cannot be saved but that the owner's `__init__` makes, by their
            paths. This is the `unsaved` of a writer that wrote the owner when it was new. None
            means that the owner is new now, so that all its objects come from `__init__`.
        outside: Classes whose objects are no part of a value, even if they could be saved.

    Attributes:
        unsaved: The objects that cannot be saved, by their paths in the value.
        lost: The paths of the unsaved objects that a new owner's `__init__` would not make again.
    """

    def __init__(
        self, from_init: Mapping[str, Any] | None = None, outside: tuple[type, ...] = ()
    ) -> None:
        self.unsaved: dict[str, Any] = {}
        self.lost: list[str] = []
        self._from_init = from_init
        self._outside = (Game, *outside)
        self._named: dict[str, Array] = {}
        self._rest = bytearray()
        self._being_written: set[int] = set()
        # By `id`, the number and the value of each mutable object written so far. Holding the value
        # keeps Python from reusing its id.
        self._shared: dict[int, tuple[int, Any]] = {}

    def arrays(self) -> dict[str, Array]:
        """Return the arrays of all that has been written, by name."""
        if not self._rest:
            return self._named
        return self._named | {REST: np.frombuffer(self._rest, np.uint8)}

    def write(self, value: Any, path: str = "") -> Layout:
        """Return the layout of a value, and keep its arrays under names that begin with `path`."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._shared:
            return ["same", self._shared[id(value)][0]]
        if id(value) in self._being_written or isinstance(value, self._outside):
            return self._unsaved(value, path)
        self._being_written.add(id(value))
        layout = self._layout(value, path)
        self._being_written.remove(id(value))
        if layout[0] in SHARED:
            self._shared[id(value)] = (len(self._shared), value)
        return layout

    def _layout(self, value: Any, path: str) -> list[Any]:
        cls = type(value).__name__
        if isinstance(value, torch.Tensor):
            return self._tensor(value, path)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return [kind, self._place(np.array(value, order="C"), path), value.flags.fnc]
        if "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array):
            return self._jax_array(value, path)
        if isinstance(value, enum.Enum):
            return ["enum", value.name, cls]
        if isinstance(value, Position):
            return ["position", bytes(value).hex()]
        # A device from `__init__` is not saved, so that a run can resume on another device. Of an
        # agent only the random stream can be saved, so `__init__` must make the agent again.
        if isinstance(value, torch.device) and self._is_from_init(value, path):
            return self._unsaved(value, path)
        if isinstance(value, PolicyAgent) and self._unsaved(value, path) != LEFT_TO_INIT:
            return ["lost", cls]
        access = stateful(value)
        if access:
            layout = ["state", self.write(access.get(value), path), cls]
            if isinstance(value, torch.nn.Module):
                layout.append(self.write(extras_of(value), path))
            return layout
        if isinstance(value, Mapping):
            return ["dict", self._items(value, path), cls]
        for kind, sequence in SEQUENCES.items():
            if isinstance(value, sequence):
                return [kind, self._entries(value, path), cls, getattr(value, "maxlen", None)]
        for kind, form in TEXTS.items():
            if isinstance(value, form.types):
                return [kind, form.write(value)]
        attributes = attributes_of(value)
        if attributes is not None:
            return ["object", self.write(attributes, path), cls]
        return self._unsaved(value, path)

    def _tensor(self, tensor: torch.Tensor, path: str) -> list[Any]:
        dense = tensor.to_dense()
        place = self._place(to_numpy(dense), path)
        strides = torch.empty_like(dense).stride()
        traits = [tensor.is_cpu, tensor.is_sparse, tensor.requires_grad]
        return ["tensor", place, type(tensor).__name__, str(tensor.dtype), strides, *traits]

    def _jax_array(self, array: Any, path: str) -> list[Any]:
        jax = sys.modules["jax"]
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            place = self._place(np.array(jax.random.key_data(array)), path)
            return ["jax", place, str(jax.random.key_impl(array)), True, False]
        return ["jax", self._place(np.array(array), path), array.dtype.name, False, array.weak_type]

    def _items(self, mapping: Mapping[Any, Any], path: str) -> list[Layout]:
        items = []
        for index, (key, value) in enumerate(mapping.items()):
            name = key if isinstance(key, str | int) else f"value {index}"
            key_layout = self.write(key, f"{path}.key {index}")
            items.append([key_layout, self.write(value, f"{path}.{name}".lstrip("."))])
        return items

    def _entries(self, sequence: Any, path: str) -> list[Layout]:
        entries = sorted(sequence, key=repr) if isinstance(sequence, set | frozenset) else sequence
        return [self.write(entry, f"{path}.{index}") for index, entry in enumerate(entries)]

    def _is_from_init(self, value: Any, path: str) -> bool:
        """Tell whether the owner already had this very object at `path` when it was new."""
        if self._from_init is None:
            return True
        first = self._from_init.get(path)
        # Each look-up of a method gives a new object.
        return first is value or (isinstance(value, MethodType) and first == value)

    def _unsaved(self, value: Any, path: str) -> list[Any]:
        """Note a value that cannot be saved, and return its layout: "made" or "lost"."""
        self.unsaved[path] = value
        if self._is_from_init(value, path):
            return LEFT_TO_INIT
        self.lost.append(path)
        return ["lost", type(value).__name__]

    def _place(self, array: Array, path: str) -> Any:
        """Store an array. Return its name, or else its offset, dtype and shape within `REST`."""
        if array.dtype.kind in "biuf" and len(self._named) < _MAX_NAMED:
            name = path if path not in self._named else f"{path}#{len(self._named)}"
            self._named[name] = array
            return name
        offset = len(self._rest)
        self._rest += array.tobytes()
        return [offset, repr(np.lib.format.dtype_to_descr(array.dtype)), array.shape]

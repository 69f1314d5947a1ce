"""Restores saved values into a newly made *owner*, such as the learner of a resumed run.

A *layout* is the JSON description of a saved value, which `kinds.py` defines. A class that a layout
names is looked up among the loaded ones: it is never imported, and its `__init__` is never called.

A *live* object is the one that the new owner already holds in a saved value's place. Where the two
fit, the value is copied into the live object, since something else may refer to that object, as an
optimiser does to a network's parameters.
"""

import ast
import collections
import copy
import dataclasses
import enum
import functools
import math
import sys
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from agents.saving import kinds, modules
from agents.saving.kinds import REST, SEQUENCES, SHARED, TEXTS, Layout
from envs import Game, Position
from envs.support import Array, UsageError, prefixed
from envs.support.ownership import is_own

_DICTS: dict[str, Any] = {
    "OrderedDict": collections.OrderedDict,
    "Counter": collections.Counter,
    "defaultdict": collections.defaultdict,
}


@functools.cache
def _dtype(text: str) -> np.dtype[Any]:
    return np.lib.format.descr_to_dtype(ast.literal_eval(text))


def _subclasses(cls: type) -> Iterator[Any]:
    subclasses: list[type] = type.__subclasses__(cls)
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)


def _cannot_restore(name: str) -> UsageError:
    return UsageError(f"cannot load the saved {name}, since __init__ makes none in that place")


class Reader:
    """Reads the layouts of one file, in the order in which they were written.

    Args:
        arrays: The file's arrays.
        game: The game that saved positions belong to.
        owner: The object whose attributes are restored. Tensors that were on an accelerator go to
            its `device`, and a module that was added after `__init__` is restored into a copy of
            one of the owner's modules.
        is_code_edited: Whether the owner's code was edited after the file was saved. A value that
            could not be saved then keeps its live value, and raises no error.
    """

    def __init__(
        self,
        arrays: Mapping[str, Array],
        game: Game,
        owner: object = None,
        is_code_edited: bool = False,
    ) -> None:
        self._is_code_edited = is_code_edited
        self._arrays = arrays
        self._game = game
        self._device = getattr(owner, "device", "cpu")
        self._owner_module = type(owner).__module__
        owned = kinds.modules_in(getattr(owner, "__dict__", None))
        self._templates = [part for module in owned for part in module.modules()]
        self._shared: list[Any] = []  # The values read so far that a later layout may refer to.
        self._filled: dict[int, Any] = {}  # The live objects that are already reused, by `id`.
        self._classes: dict[tuple[str, type], Any] = {}

    def read(self, layout: Layout, live: Any = None) -> Any:
        """Return the value that a layout describes, reusing the object `live` if it fits.

        Identity is preserved: two values are the same object exactly if they were when saved.

        Raises:
            UsageError: If the value fits no live object and cannot be built from scratch.
        """
        if not isinstance(layout, list):
            return layout
        kind, *content = layout
        if kind in TEXTS:
            return TEXTS[kind].read(*content)
        if kind in SHARED:
            live = self._unfilled(live)
        if kind in SEQUENCES:
            value = self._sequence(live, kind, *content)
        else:
            value = getattr(self, f"_read_{kind}")(live, *content)
        if kind in SHARED:
            self._shared.append(value)
        return value

    def _unfilled(self, live: Any) -> Any:
        """Return `live`, or a copy if it has already been filled with another value."""
        if id(live) in self._filled:
            live = copy.deepcopy(live)
        if live is not None:
            self._filled[id(live)] = live
        return live

    # Values whose content is not in the layout: repeated objects, and those that cannot be saved

    def _read_same(self, live: Any, number: int) -> Any:
        return self._shared[number]

    def _read_made(self, live: Any) -> Any:
        """Keep the live object in place of one that cannot be saved, but that `__init__` makes."""
        if live is None and not self._is_code_edited:
            raise _cannot_restore("function or similar object")
        return live

    def _read_lost(self, live: Any, name: str) -> Any:
        if self._is_code_edited:
            return live
        raise UsageError(
            f"this attribute was set to a {name} after __init__, and that cannot be saved. Make it "
            "once, in __init__, or keep it in a local variable. Then name the mended file to "
            "resume."
        )

    # Arrays

    def _array(self, place: Any) -> Array:
        """Return a copy of an array. `place` is its name, or (offset, dtype, shape) in `REST`."""
        if isinstance(place, str):
            if place not in self._arrays:
                raise UsageError(f"its {place} is missing")
            return self._arrays[place].copy()
        offset, dtype, shape = place
        if REST not in self._arrays and math.prod(shape):
            raise UsageError(f"its {REST} is missing")
        return np.ndarray(shape, _dtype(dtype), self._arrays.get(REST, b""), offset).copy()

    def _read_scalar(self, live: Any, place: Any, is_fortran: bool) -> Any:
        return self._array(place)[()]

    def _read_array(self, live: Any, place: Any, is_fortran: bool) -> Array:
        array = np.asarray(self._array(place), order="F" if is_fortran else "C")
        if not isinstance(live, np.ndarray) or not live.flags.writeable:
            return array
        has_same_order = live.flags.fnc == array.flags.fnc  # `fnc` is Fortran order but not C.
        if live.shape != array.shape or live.dtype != array.dtype or not has_same_order:
            return array
        live[...] = array
        return live

    def _read_tensor(
        self,
        live: Any,
        place: Any,
        name: str,
        dtype: str,
        strides: list[int],
        is_cpu: bool,
        is_sparse: bool,
        requires_grad: bool,
    ) -> torch.Tensor:
        values = torch.from_numpy(self._array(place))
        device = "cpu" if is_cpu else self._device
        torch_dtype = kinds.torch_constant(dtype)
        tensor = torch.empty_strided(values.shape, strides, dtype=torch_dtype, device=device)
        tensor.copy_(values)
        if is_sparse:
            return tensor.to_sparse().requires_grad_(requires_grad)

        is_alike = isinstance(live, torch.Tensor) and type(live).__name__ == name
        if not is_alike or live.is_sparse or live.dtype != tensor.dtype or not live.is_leaf:
            tensor.requires_grad_(requires_grad)
            return torch.nn.Parameter(tensor, requires_grad) if name == "Parameter" else tensor
        is_laid_out_alike = torch.empty_like(live).stride() == tensor.stride()
        is_broadcast = 0 in live.stride()
        if live.shape == tensor.shape and is_laid_out_alike and not is_broadcast:
            live.detach().copy_(tensor)  # Copying in place keeps the views of `live` valid.
        else:
            live.data = tensor.to(live.device)
        return live.requires_grad_(requires_grad)

    def _read_jax(self, live: Any, place: Any, dtype: str, is_key: bool, is_weak: bool) -> Any:
        import jax

        array = self._array(place)
        if is_key:
            return jax.random.wrap_key_data(array, impl=dtype)
        array = array.view(jax.numpy.dtype(dtype))
        if is_weak and not array.ndim:  # Only a Python number gives a weak type.
            return jax.numpy.asarray(array.item())
        return jax.numpy.asarray(array)

    # Containers

    def _read_dict(self, live: Any, items: list[Layout], name: str) -> Any:
        is_mapping = isinstance(live, Mapping)
        live_keys = iter(list(live) if is_mapping else ())
        values = {}
        for key_layout, value_layout in items:
            key = self.read(key_layout, next(live_keys, None))
            # A defaultdict makes a live value for a key that it lacks.
            has_entry = is_mapping and (key in live or getattr(live, "default_factory", None))
            values[key] = self.read(value_layout, live[key] if has_entry else None)

        if is_mapping and type(live).__name__ == name:
            if not hasattr(live, "clear"):
                return type(live)(values)
            live.clear()
        else:
            live = _DICTS.get(name, dict)()
        for key, value in values.items():
            live[key] = value
        return live

    def _sequence(self, live: Any, kind: str, items: Layout, name: str, maxlen: int | None) -> Any:
        base = SEQUENCES[kind]
        is_alike = isinstance(live, base) and type(live).__name__ == name
        live_items = iter(live if is_alike else ())
        values = [self.read(item, next(live_items, None)) for item in items]
        if kind == "tuple":
            cls = type(live) if is_alike else self._find_class(name, tuple)
            is_named_tuple = hasattr(cls, "_make")
            if is_named_tuple and len(getattr(cls, "_fields", ())) == len(values):
                return cls._make(values)
            return torch.Size(values) if name == "Size" else tuple(values)
        if kind == "frozenset" or not is_alike or getattr(live, "maxlen", None) != maxlen:
            return collections.deque(values, maxlen) if kind == "deque" else base(values)
        live.clear()
        if kind == "set":
            live.update(values)
        else:
            live.extend(values)
        return live

    # Objects

    def _find_class(self, name: str, base: type) -> Any:
        """Return the loaded subclass of `base` with this name, or None if there is none.

        Among several, prefer one from the owner's package, then one from the owner's module, and
        then one that a reload has not replaced.
        """

        def nearness(cls: type) -> tuple[bool, ...]:
            package = cls.__module__.partition(".")[0]
            same_package = package == self._owner_module.partition(".")[0]
            is_current = getattr(sys.modules.get(cls.__module__), name, None) is cls
            return same_package, cls.__module__ == self._owner_module, is_current

        if name == base.__name__:
            return base
        if (name, base) not in self._classes:
            found = [cls for cls in _subclasses(base) if cls.__name__ == name]
            self._classes[name, base] = max(reversed(found), key=nearness, default=None)
        return self._classes[name, base]

    def _read_position(self, live: Any, text: str) -> Position:
        packed = np.frombuffer(bytes.fromhex(text), self._game.dtype)
        return self._game.unpack(packed[0])

    def _read_enum(self, live: Any, member: str, name: str) -> Any:
        cls = type(live) if type(live).__name__ == name else self._find_class(name, enum.Enum)
        if cls is None:
            raise _cannot_restore(name)
        return cls[member]

    def _read_object(self, live: Any, attributes: Layout, name: str) -> Any:
        if type(live).__name__ != name:
            cls = SimpleNamespace if name == "SimpleNamespace" else self._find_class(name, object)
            is_plain = cls is SimpleNamespace or dataclasses.is_dataclass(cls)
            if cls is None or not (is_plain or is_own(cls.__module__)):
                raise _cannot_restore(name)
            live = cls.__new__(cls)
            live_attributes = None
        else:
            live_attributes = kinds.attributes_of(live)
        for key, value in self.read(attributes, live_attributes).items():
            object.__setattr__(live, key, value)  # A frozen dataclass allows no other way.
        return live

    def _read_state(self, live: Any, state: Layout, name: str, extras: Layout = None) -> Any:
        """Restore an object with its own state methods: an optimiser, a generator or a module."""
        access = kinds.stateful(live)
        if access and extras is None and not isinstance(live, torch.nn.Module):
            live_state = copy.copy(access.get(live))
            access.set(live, self.read(state, live_state))
            return live
        saved = self.read(state)
        generator = kinds.new_generator(name, saved)
        return self._module(live, saved, name, extras) if generator is None else generator

    def _module(self, live: Any, state: Any, name: str, extras: Layout) -> torch.nn.Module:
        """Fill `live`, or else a copy of a module of the owner with the same class and shapes."""
        shapes = modules.shapes_of(state)
        for candidate in (live, *self._templates):
            is_same_class = type(candidate).__name__ == name
            if is_same_class and modules.shapes_of(candidate.state_dict()) == shapes:
                if candidate is not live:
                    live = copy.deepcopy(candidate)
                break
        if not isinstance(live, torch.nn.Module):
            raise _cannot_restore(name)
        modules.load_state(live, state)
        if extras is not None:
            modules.load_extras(live, self.read(extras, modules.extras_of(live)))
        return live

    def read_attributes(self, layout: Layout, owner: object) -> dict[str, Any]:
        """Set the attributes of `owner` from the layout of a dict, and return them."""
        values = {}
        items = layout[1]  # The layout is ["dict", items, class].
        for name, value_layout in items:
            if value_layout != kinds.LEFT_TO_INIT:
                with prefixed(f"self.{name}: "):
                    values[name] = self.read(value_layout, getattr(owner, name, None))
                setattr(owner, name, values[name])
        self._shared.append(values)
        return values

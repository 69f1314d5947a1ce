"""Nested values, such as an optimiser's state, as named arrays and a layout that JSON can hold. Nothing is pickled."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from agents.loading.own_networks import load_tensors, to_numpy
from envs.support import Array, UsageError

_SEQUENCES = {"list": list, "tuple": tuple, "deque": deque}


def flatten(value: Any, arrays: dict[str, Array], path: str = "") -> Any:
    """Copy every array in `value` into `arrays`, and return the layout: `[kind, content]`, or a plain value."""
    if hasattr(value, "state_dict"):
        value = value.state_dict()
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        name = path if path not in arrays else f"{path}#{len(arrays)}"
        array = arrays[name] = to_numpy(value) if isinstance(value, torch.Tensor) else np.array(value, order="C")
        if array.dtype.names:  # Packed positions.
            arrays[name] = array[..., None].view(np.uint8)
            return ["records", name, np.lib.format.dtype_to_descr(array.dtype)]
        if array.dtype.kind in "biuf":
            return ["tensor" if isinstance(value, torch.Tensor) else "array" if value.shape else "scalar", name]
    elif value is None or isinstance(value, int | float | str):
        return value
    elif isinstance(value, Mapping):
        items = ((flatten(k, arrays, path), flatten(v, arrays, f"{path}.{k}".lstrip("."))) for k, v in value.items())
        return ["dict", list(items)]
    for kind, cls in _SEQUENCES.items():
        if isinstance(value, cls):
            return [kind, [flatten(each, arrays, f"{path}.{k}") for k, each in enumerate(value)]]
    raise UsageError(
        f"cannot save {path}, which is a {type(value).__name__}. A run saves numbers, text, arrays of numbers, "
        "tensors, objects with state_dict(), and lists and dicts of those. Games from make_games() are saved "
        "without being listed."
    )


def unflatten(layout: Any, arrays: Mapping[str, Array]) -> Any:
    if not isinstance(layout, list):
        return layout
    kind, content, *descr = layout
    if kind == "dict":
        return {unflatten(key, arrays): unflatten(value, arrays) for key, value in content}
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](unflatten(each, arrays) for each in content)
    if content not in arrays:
        raise UsageError(f"its {content} is missing")
    array = arrays[content].copy()
    if kind == "records":
        return array.view(np.lib.format.descr_to_dtype([tuple(field) for field in descr[0]]))[..., 0]
    return torch.from_numpy(array) if kind == "tensor" else array[()] if kind == "scalar" else array


def restored(live: Any, saved: Any) -> Any:
    """Return `saved` in the form of `live`, and inside `live` itself wherever something else may refer to it."""
    if isinstance(live, torch.nn.Module):
        load_tensors(live, saved)
    elif hasattr(live, "load_state_dict"):
        live.load_state_dict(live.state_dict() | saved)
    elif isinstance(live, torch.Tensor) and isinstance(saved, torch.Tensor):
        live.data = saved.to(live.device, live.dtype)
    elif isinstance(live, np.ndarray) and (live.shape, live.dtype) == (np.shape(saved), getattr(saved, "dtype", None)):
        live[...] = saved
    elif isinstance(live, dict) and isinstance(saved, dict):
        items = {key: restored(live.get(key), value) for key, value in saved.items()}
        live.clear()
        for key, value in items.items():
            live[key] = value
    elif isinstance(live, list | tuple | deque) and isinstance(saved, list | tuple | deque):
        own = iter(live)
        values = [restored(next(own, None), value) for value in saved]
        if isinstance(live, tuple):
            return getattr(live, "_make", tuple)(values)
        live.clear()
        live.extend(values)
    else:
        return saved
    return live

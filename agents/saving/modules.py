"""What a torch module holds, and how it is put back into another one like it."""

from collections import OrderedDict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from envs.support import Array, UsageError
from envs.support.ownership import is_own

_TORCH_INTERNALS = set(vars(torch.nn.Module())) - {"training"}
_MAX_NAMED_MISFITS = 4


def to_numpy(tensor: torch.Tensor) -> Array:
    """Return a copy of a tensor in numpy. bfloat16, which numpy lacks, becomes float32."""
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    return tensor.detach().cpu().numpy().copy()


def uncompiled(name: str) -> str:
    """Return a tensor's or a submodule's name without the wrapper that torch.compile adds."""
    return ".".join(part for part in name.split(".") if part != "_orig_mod")


def load_state(module: torch.nn.Module, saved: Mapping[str, Any]) -> None:
    """Load a `state_dict`, whose tensors may be numpy arrays.

    Raises:
        UsageError: If it does not fit. The message names the tensors that differ.
    """
    live = module.state_dict()
    live_names = {uncompiled(name): name for name in live}
    state = OrderedDict[str, Any]()
    for name, value in saved.items():
        live_name = live_names.get(uncompiled(name), name)
        is_tensor = isinstance(value, np.ndarray) and not name.endswith("_extra_state")
        state[live_name] = torch.tensor(value) if is_tensor else value
    # Some of torch's layers read their version here, and would take the state for an old one.
    state._metadata = getattr(live, "_metadata", None)  # type: ignore[attr-defined]
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        needed = shapes_of(live)
        stored = shapes_of(state)
        misfits = [
            f"{name} is {needed.get(name, 'missing')} here and "
            f"{stored.get(name, 'missing')} in the file"
            for name in needed | stored
            if needed.get(name) != stored.get(name)
        ]
        cause = "; ".join(misfits[:_MAX_NAMED_MISFITS]) or error
        raise UsageError(f"the stored tensors do not fit the network: {cause}") from None


def shapes_of(state: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    """Return the shape of each entry of a `state_dict`."""
    return {name: tuple(getattr(value, "shape", ())) for name, value in state.items()}


def _is_data(value: object) -> bool:
    """Tell whether a value holds only numbers, text, arrays and tensors outside any graph."""
    if isinstance(value, dict):
        return _is_data(list(value.items()))
    if isinstance(value, list | tuple | set | deque):
        return all(map(_is_data, value))
    if isinstance(value, torch.Tensor):
        return value.grad_fn is None  # Otherwise it is worked out from the parameters.
    return isinstance(value, int | float | str | np.ndarray | np.generic | None)


def extras_of(module: torch.nn.Module) -> dict[str, Any]:
    """Return what a module and its submodules hold besides their `state_dict`.

    That is `frozen`, the names of the parameters that do not learn, and `attributes`. These are the
    training modes, the buffers that are not persistent, and all attributes that are plain data.
    """
    persistent = module.state_dict().keys()
    attributes = {name: value for name, value in module.named_buffers() if name not in persistent}
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            is_private = name.startswith("_") and not is_own(type(part).__module__)
            if name not in _TORCH_INTERNALS and not is_private and _is_data(value):
                attributes[f"{path}.{name}".lstrip(".")] = value
    frozen = [name for name, weight in module.named_parameters() if not weight.requires_grad]
    return {
        "attributes": {uncompiled(name): value for name, value in attributes.items()},
        "frozen": list(map(uncompiled, frozen)),
    }


def load_extras(module: torch.nn.Module, extras: Mapping[str, Any]) -> None:
    """Restore into a module the extras that `extras_of` returned."""
    parts = {uncompiled(path): part for path, part in module.named_modules()}
    for full_name, value in extras["attributes"].items():
        path, _, name = full_name.rpartition(".")
        if path in parts:
            setattr(parts[path], name, value)
    for name, weight in module.named_parameters():
        weight.requires_grad_(uncompiled(name) not in extras["frozen"])

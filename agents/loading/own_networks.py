"""Builds a user's torch network, checks it, and moves its state to and from a weights file."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from agents.networks.weights import Weights
from agents.saving.modules import load_state, to_numpy, uncompiled
from agents.saving.reader import Reader
from agents.saving.writer import Writer
from agents.torch_globals import torch_threads
from envs import Game
from envs.support import Array, UsageError, checks, users_code

_ROWS = 4096  # The largest batch that `predict` gives a network.
_EXTRA = "#extra."  # How the names of the arrays in a network's extra state begin.


def build_network(
    factory: Callable[..., Any],
    settings: Mapping[str, Any],
    game: Game,
    inputs: int,
    outputs: int,
    device: torch.device | str = "cpu",
) -> torch.nn.Module:
    """Return `factory(game, inputs, outputs, **settings)` on `device`, in eval mode.

    Raises:
        UsageError: Unless that is a module from float32 (N, inputs) to float32 (N, outputs).
    """
    name = getattr(factory, "__name__", "the network")
    if settings:
        settings = checks.keywords_for(factory, settings, f"setting of {name}", skip=3)
    with users_code(f"calling {name}(game, {inputs}, {outputs}) failed with"):
        network = factory(game, inputs, outputs, **settings)
    expected = (
        f"{name} must make a torch.nn.Module from float32 (N, {inputs}) to float32 (N, {outputs})"
    )
    if not isinstance(network, torch.nn.Module):
        raise UsageError(f"{expected}, not {checks.show(network)}")
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise UsageError(
            f"{name} has no parameters to train. Keep its layers as attributes, or in a ModuleList."
        )

    network.eval().to(device)
    observation = game.observe(game.pack([game.start()]))
    # A value network takes more inputs than the observation has, so `resize` repeats its entries.
    row = torch.from_numpy(np.resize(observation, inputs)).to(device)
    for rows in (3, 1):  # Try a batch and a single row, since a stray `squeeze` breaks only one.
        batch = row.repeat(rows, 1)
        with users_code(f"{expected}, but for N = {rows} it raised"), torch.no_grad():
            answer = network(batch)
        if not torch.is_tensor(answer):
            raise UsageError(
                f"{expected}, but for N = {rows} it returned a {type(answer).__name__}"
            )
        if answer.shape != (rows, outputs) or answer.dtype != torch.float32:
            returned = f"{answer.dtype} {tuple(answer.shape)}"
            raise UsageError(f"{expected}, but for N = {rows} it returned {returned}")
        if (batch != row).any():
            raise UsageError(f"{name} changed its inputs in place: write x = x + y, not x += y")
    return network


def export_network(network: torch.nn.Module) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return a network's tensors for a weights file, and any extra entries for the file's `code`.

    Raises:
        UsageError: If `get_extra_state` returns something that cannot be saved.
    """
    tensors = {}
    others = {}
    for name, value in network.state_dict().items():
        if torch.is_tensor(value) and not name.endswith("_extra_state"):
            tensors[uncompiled(name)] = to_numpy(value)
        else:
            others[uncompiled(name)] = value
    if not others:
        return tensors, {}
    writer = Writer(from_init={})  # So whatever cannot be saved counts as lost.
    layout = writer.write(others)
    if writer.lost:
        raise UsageError(f"the network's {writer.lost[0]} cannot be saved")
    tensors |= {_EXTRA + name: array for name, array in writer.arrays().items()}
    return tensors, {"layout": layout}


def import_network(network: torch.nn.Module, weights: Weights) -> None:
    """Load what `export_network` gave."""
    state = {name: array for name, array in weights.tensors.items() if not name.startswith(_EXTRA)}
    if "layout" in weights.code:
        arrays = {name.removeprefix(_EXTRA): array for name, array in weights.tensors.items()}
        state |= Reader(arrays, weights.game, network).read(weights.code["layout"])
    load_state(network, state)


def predict(network: torch.nn.Module, inputs: Array) -> Array:
    """Run a network on the CPU. One thread gives the same bits on every worker."""
    with torch.no_grad(), torch_threads(1):
        batches = torch.from_numpy(inputs).split(_ROWS)
        outputs = [network(batch) for batch in batches]
        return torch.cat(outputs).numpy()

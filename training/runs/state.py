"""resume.safetensors: all that the rest of a run depends on."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from agents.networks.weights import NEWEST_FORMAT, load_arrays, save_arrays
from envs.support import Array, UsageError
from training.runs import trees
from training.runs.perceptron import parameters_in

_MAX_BYTES = 2**34


def _checksum(arrays: Mapping[str, Array], layout: object) -> str:
    digest = hashlib.sha256(b"" if layout is None else json.dumps(layout).encode())
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def save_state(path: Path, state: Mapping[str, Any]) -> None:
    arrays: dict[str, Array] = {}
    layout = trees.flatten(state, arrays)
    save_arrays(path, arrays, {"format": NEWEST_FORMAT, "checksum": _checksum(arrays, layout), "layout": layout})


def load_state(path: Path, columns: Sequence[str]) -> dict[str, Any]:
    """Return what was saved. `columns` names those of the progress, for a format that does not."""
    arrays, metadata = load_arrays(path, _MAX_BYTES)
    if metadata.get("checksum") != _checksum(arrays, metadata.get("layout")):
        raise UsageError("it is damaged: its checksum is wrong")
    if metadata["format"] > 1:
        return trees.unflatten(metadata["layout"], arrays)
    if not isinstance(metadata.get("settings"), dict):
        raise UsageError("it is damaged: it lacks its settings")
    return _from_format_1(arrays, metadata["settings"], columns)


def _from_format_1(arrays: Mapping[str, Array], settings: dict[str, Any], columns: Sequence[str]) -> dict[str, Any]:
    """Format 1 has fixed names for a perceptron, Adam's moments, the games, the `past` networks and three counters."""

    def under(prefix: str) -> dict[str, Array]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    network = parameters_in({f"layers.{name}": array for name, array in under("layers.").items()})
    moments = {k: {name: torch.tensor(x) for name, x in under(f"adam.{k}.").items()} for k in range(len(network))}
    past = [{"tensors": under(f"past.{k}.")} for k in sorted({int(name.split(".")[0]) for name in under("past.")})]
    iteration, steps, finished = arrays["counters"].tolist()
    learner = {
        "saved": {"network": network, "optimizer": {"state": moments}},
        "games": [{"arrays": under("games."), "finished": finished, "past": past}],
        "iteration": iteration,
        "steps": steps,
    }
    progress = (columns, arrays["progress"].reshape(-1, len(columns)))
    conditions = {key: settings[key] for key in ("device", "threads")}
    return {"learner": learner, "settings": settings, "conditions": conditions, "progress": progress}

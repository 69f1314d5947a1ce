"""Opens weights that need the user's code: an own network, an own learner, or both."""

import functools
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from agents.loading import specs, trusted_code
from agents.loading.sources import CODE_FOLDER, ROLES, Source, stored_source
from agents.networks.weights import OWN, WEIGHTS_FILE, Weights, network_shape, weights_file
from envs.support import UsageError, extras, prefixed


def _model(sources: Mapping[str, Source], weights: Weights) -> Any:
    extras.require("train", "a run with its own network or learner", "torch")
    from agents.loading import own_networks

    if weights.kind == OWN:
        return sources["trainer"].load().from_weights(weights, sources)  # type: ignore[attr-defined]
    source, shape = sources["network"], network_shape(weights.kind, weights.game)
    with own_networks.seeded_torch(weights.code["seed"]):
        network = own_networks.build_network(source.load(), source.settings, weights.game, *shape)
    own_networks.load_tensors(network, weights.tensors)
    return functools.partial(own_networks.predict, network)


def with_code(weights: Weights, sources: Mapping[str, Source]) -> Weights:
    """Return weights that can play."""
    return replace(weights, build=functools.partial(_model, sources))


def run_folder_of(path: Path) -> Path:
    """Return the folder that holds the code of a weights file, which may be one of its checkpoints."""
    folder = weights_file(path).absolute().parent
    return folder.parent if not (folder / CODE_FOLDER).is_dir() and (folder.parent / CODE_FOLDER).is_dir() else folder


def checkpoints_in(folder: Path) -> list[Path]:
    """Return the files in a run's folder of checkpoints, by their steps. Any other path has none."""
    if not os.path.isdir(folder) or (folder / WEIGHTS_FILE).exists():
        return []
    return sorted((f for f in folder.glob("*.safetensors") if f.stem.isdecimal()), key=lambda file: int(file.stem))


def read_weights(path: Path) -> Weights:
    """Read one agent's weights, without their code."""
    if files := checkpoints_in(path):
        raise UsageError(
            f"{path} holds a run's checkpoints ({len(files)}), but one agent is wanted here. "
            f"Name one file, such as {files[-1]}, or the run's folder for its latest weights."
        )
    return Weights.load(path)


def untrusted_copy(path: Path) -> Path | None:
    """Return what `code=` must name before a run may use its own copy, unless this account has trained with that."""
    code, folder = read_weights(path).code, run_folder_of(path)
    copies = [Source.copied(code[role], folder) for role in ROLES if role in code]
    if all(not copy.files or trusted_code.was_named(copy.trust_key) for copy in copies):
        return None
    files = {_file_in(str(copy)) for copy in copies}
    return folder / (CODE_FOLDER if len(files) > 1 else files.pop())


def _file_in(stored: str) -> str:
    return specs.split(stored)[0].rpartition(":")[0]


def sources_of(weights: Weights, path: Path, code: Path | None, objects: Mapping[str, Any]) -> dict[str, Source]:
    """Return the code that weights need: `objects` by role, else what the setting `code` names, else the run's copy."""
    folder = run_folder_of(path)
    stored = {role: weights.code[role] for role in ROLES if role in weights.code}
    files = {role: _file_in(text) for role, text in stored.items()}
    several = len(set(files.values())) > 1
    if (code and not stored) or ("network" in objects and "network" not in stored):
        raise UsageError("it has the built-in network, so it needs no code")
    if code and not code.exists():
        raise UsageError(f"there is no file {code}")

    def source(role: str) -> Source:
        def advice(copy: Path | None) -> str:
            named = (folder / CODE_FOLDER if several else copy) if copy else "FILE.py"
            spec = specs.Spec(path=path, settings={specs.CODE: str(named)})
            return f"If you trust it, write {spec}" if copy else f"Use load_run(path, {role}=...), or write {spec}"

        file = code.parent / files[role] if code and code.is_dir() else code
        if file and (not file.is_file() or (several and file.name != Path(files[role]).name)):
            file = None
        named = file and str(specs.Spec(path=file, function=Source.copied(stored[role], folder).name))
        return stored_source(stored[role], folder, objects.get(role, named), role, advice)

    return {role: source(role) for role in stored}


def open_weights(path: Path, code: Path | None = None, objects: Mapping[str, Any] | None = None) -> Weights:
    """Load weights together with any code that they need."""
    weights = read_weights(path)
    with prefixed(f"cannot load {path}: "):
        if sources := sources_of(weights, path, code, objects or {}):
            weights = with_code(weights, sources)
            weights.model  # noqa: B018  (Built now, so that tensors that do not fit are refused now.)
    return weights

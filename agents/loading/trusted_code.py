"""Which code this account has trained with. A stored file may name code, but runs only what is noted here."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agents.loading.mixture_files import read_mixture
from agents.loading.neighbours import digest, with_neighbours
from agents.loading.specs import EXPERT_VERSION, Spec
from agents.networks.weights import weights_file
from envs.support import formats


def _note(key: str) -> Path:
    return formats.cache_folder() / "named" / hashlib.sha256(os.fsencode(key)).hexdigest()


def remember(key: str) -> None:
    """Note that the user named this code. If that cannot be written, they will have to name it again."""
    with suppress(OSError):
        _note(key).parent.mkdir(parents=True, exist_ok=True)
        _note(key).touch()


def was_named(key: str) -> bool:
    return os.path.exists(_note(key))


def content_key(spec: Spec) -> str:
    """Return what identifies a spec wherever its files lie: it has digests in place of paths."""
    if spec.path and spec.is_mixture:
        spec.parts()  # This refuses a mixture that holds itself.
        _, weights, seed = read_mixture(spec.path)
        return hashlib.sha256(ascii(([*map(content_key, spec.members)], weights, seed)).encode()).hexdigest()
    if spec.name == "expert":  # The bare name has stood for another version before.
        spec = replace(spec, settings={"version": EXPERT_VERSION} | spec.settings)
    inner = {key: content_key(nested) for key, nested in spec.nested.items()}
    if spec.code and spec.code.is_file():
        inner["code"] = digest(with_neighbours(spec.code))
    files = {}
    if spec.path and spec.function:
        files = with_neighbours(spec.path)
    elif spec.path and weights_file(spec.path).is_file():
        files = {"": weights_file(spec.path).read_bytes()}
    return repr((spec.name, spec.module, digest(files), spec.function, spec.with_settings(inner).settings))

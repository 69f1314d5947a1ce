"""Specs that travel with their files, for workers that share no disk."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from agents.loading import specs
from agents.loading.mixture_code import allowed_members, with_code_named
from agents.loading.mixture_files import MixtureFile, read_mixture
from agents.loading.neighbours import NEVER_NEIGHBOURS
from agents.loading.own_weights import sources_of
from agents.loading.sources import Source, unpack
from agents.networks.weights import WEIGHTS_FILE, Weights
from envs.support import UsageError, parsing

MAX_BUNDLE_BYTES = 2**28


def _python_files(folder: Path) -> Iterator[Path]:
    """Yield the Python files in a folder and in the packages below it."""
    for entry in sorted(folder.iterdir()):
        if entry.suffix == ".py" and entry.is_file():
            yield entry
        elif entry.name not in NEVER_NEIGHBOURS and not entry.is_symlink() and any(entry.glob("*.py")):
            yield from _python_files(entry)


def _require_small(path: Path, size: int) -> None:
    if size > MAX_BUNDLE_BYTES:
        raise UsageError(f"the files of {path} are too large to send: the limit is {MAX_BUNDLE_BYTES // 2**20} MB")


def _read(main: Path, others: list[Path]) -> dict[str, bytes]:
    _require_small(main, sum(path.stat().st_size for path in {main, *others}))
    return {path.relative_to(main.parent).as_posix(): path.read_bytes() for path in (main, *others)}


@dataclass(frozen=True)
class SpecBundle:
    """A spec. If `files` is not empty, its path is the first of them, and `inner` holds its settings that are files."""

    spec: specs.Spec
    files: dict[str, bytes] = field(default_factory=dict)
    inner: dict[str, "SpecBundle"] = field(default_factory=dict)
    sources: tuple[Source, ...] = ()
    """The code that its weights need. The sender may run it, and so the worker may."""
    mixture: tuple[MixtureFile, list["SpecBundle"]] | None = None
    """A mixture's file and its members. The worker writes the file anew, with its own paths."""

    @classmethod
    def of(cls, text: str | specs.Spec, with_files: bool) -> "SpecBundle":
        """Pack weights with their code, or a Python file with those around it, and any file that a setting names."""
        spec = specs.parse(text).anchored()
        if not with_files:
            return cls(spec)
        if spec.path and spec.is_mixture:
            return cls(spec, mixture=(read_mixture(spec.path), [cls.of(each, True) for each in allowed_members(spec)]))
        if spec.function:
            paths = {key: parsing.path(value) for key, value in spec.settings.items() if isinstance(value, str)}
            inner = {key: cls(specs.Spec(), _read(path, [])) for key, path in paths.items() if os.path.isfile(path)}
            return cls(spec, _read(spec.path, list(_python_files(spec.path.parent))) if spec.path else {}, inner)
        code = {specs.CODE: str(spec.code)} if spec.code else {}
        bare = replace(spec, settings={key: v for key, v in spec.settings.items() if key.lower() != specs.CODE})
        if spec.path is None:
            nested = {key: replace(each, settings=each.settings | code) for key, each in spec.nested.items()}
            return cls(bare, {}, {key: cls.of(each, True) for key, each in nested.items()})
        weights = Weights.load(spec.path)
        _require_small(spec.path, sum(tensor.nbytes for tensor in weights.tensors.values()))
        sources = sources_of(weights, spec.path, spec.code, {})
        weights = replace(weights, code=weights.code | {role: source.stored for role, source in sources.items()})
        return cls(bare, {WEIGHTS_FILE: bytes(weights)}, {}, tuple(sources.values()))

    def open(self) -> specs.Spec:
        """Unpack the files, once for each process, and return the spec that works here."""
        if self.mixture:
            file, members = self.mixture
            text = file._replace(specs=[str(member.open()) for member in members]).text()
            return with_code_named(specs.Spec(path=unpack({"mixture.json": text.encode()})))
        spec = self.spec.with_settings({key: each.open() for key, each in self.inner.items()})
        if not self.files:
            return spec
        path = unpack(self.files)
        for source in self.sources:
            source.keep(path.parent)
        return replace(spec, path=path)

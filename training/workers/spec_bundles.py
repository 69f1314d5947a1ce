"""Specs that travel with their files, for workers that share no disk."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from agents.loading import specs
from agents.networks.weights import WEIGHTS_FILE
from envs.support import UsageError, parsing

MAX_BUNDLE_BYTES = 2**28
_OURS = ("envs", "agents", "training")


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="flyflea-")


def _sources(folder: Path) -> Iterator[Path]:
    """Yield the Python files in a folder and in the packages below it."""
    for entry in sorted(folder.iterdir()):
        if entry.suffix == ".py" and entry.is_file():
            yield entry
        elif entry.name not in _OURS and not entry.is_symlink() and any(entry.glob("*.py")):
            yield from _sources(entry)


@dataclass(frozen=True)
class SpecBundle:
    """A spec. If `files` is not empty, its path is relative to them, and `inner` holds its settings that are files."""

    spec: specs.Spec
    files: dict[str, bytes] = field(default_factory=dict)
    inner: dict[str, "SpecBundle"] = field(default_factory=dict)

    @classmethod
    def of(cls, text: str | specs.Spec, with_files: bool) -> "SpecBundle":
        """Pack weights, or a Python file with the Python files around it, and any file that a setting names."""
        spec = specs.parse(text).anchored()
        if not with_files:
            return cls(spec)
        inner = {key: cls.of(nested, True) for key, nested in spec.nested.items()}
        for key, value in spec.settings.items():
            if spec.function and isinstance(value, str) and os.path.isfile(parsing.path(value)):
                inner[key] = cls._with_files(specs.Spec(path=parsing.path(value)), {})
        return cls._with_files(spec, inner)

    @classmethod
    def _with_files(cls, spec: specs.Spec, inner: dict[str, "SpecBundle"]) -> "SpecBundle":
        if spec.path is None:
            return cls(spec, {}, inner)
        main = spec.path / WEIGHTS_FILE if spec.path.is_dir() else spec.path
        paths = list(_sources(main.parent)) if spec.function else [main]
        if sum(path.stat().st_size for path in paths) > MAX_BUNDLE_BYTES:
            raise UsageError(f"the files of {spec} are too large to send: the limit is {MAX_BUNDLE_BYTES // 2**20} MB")
        files = {path.relative_to(main.parent).as_posix(): path.read_bytes() for path in paths}
        return cls(replace(spec, path=Path(main.name)), files, inner)

    def open(self) -> specs.Spec:
        """Unpack the files, once for each process, and return the spec that works here."""
        inner = {key: str(each.open()) for key, each in self.inner.items()}
        spec = replace(self.spec, settings=self.spec.settings | inner)
        if not self.files:
            return spec
        digest = hashlib.sha256(b"".join(name.encode() + content for name, content in self.files.items()))
        folder = Path(_scratch().name, digest.hexdigest()[:16])
        if not folder.exists():
            for name, content in self.files.items():
                (path := folder / PurePosixPath(name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        return replace(spec, path=folder / str(spec.path))

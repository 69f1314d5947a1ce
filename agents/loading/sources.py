"""A user's network or learner with its source, of which a run keeps a copy."""

import ast
import functools
import inspect
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agents.loading import specs, trusted_code
from agents.loading.neighbours import digest, with_neighbours
from agents.loading.user_code import load_callable
from envs.support import UsageError, checks, formats

CODE_FOLDER = "code"
ROLES = ("trainer", "network")


def object_text(value: object) -> str:
    """Return what a configuration holds in place of a Python object."""
    return f"<object {getattr(value, '__name__', type(value).__name__)}>"


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="flyflea-")


def write_files(folder: Path, files: Mapping[str, bytes]) -> Path:
    """Write those of `files` that are not yet in `folder`, and return the path of the first."""
    for name, content in files.items():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            formats.write_whole(path, content)
    return folder / next(iter(files))


def unpack(files: Mapping[str, bytes]) -> Path:
    """Write files to a folder that lasts as long as this process, and return the path of the first."""
    return write_files(Path(_scratch().name, digest(files)[:16]), files)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "'__main__'" in ast.unparse(node.test)


def _file_of(value: object) -> Path | None:
    """Return the file from which `value` can be imported again. Importing a script without a guard would run it."""
    module = inspect.getmodule(value)
    path = Path(getattr(module, "__file__", None) or "")
    if path.suffix != ".py" or not path.is_file() or getattr(module, getattr(value, "__name__", ""), None) is not value:
        return None
    if module is sys.modules["__main__"] and not any(map(_is_main_guard, ast.parse(path.read_bytes()).body)):
        return None
    return path.absolute()


@dataclass(frozen=True)
class Source:
    """The callable `name` of the first of `files`. An object without a file, as in a notebook, has no `files`."""

    name: str
    settings: dict[str, Any]
    files: dict[str, bytes] = field(repr=False)
    text: str
    """How the user named it."""
    path: Path | None = None
    value: Callable[..., Any] | None = None

    @classmethod
    def of(cls, given: object, what: str) -> "Source":
        """Take `FILE.py:CALLABLE[:settings]`, `module:callable` or the object itself."""
        if isinstance(given, Source):
            return given
        settings: dict[str, Any] = {}
        if isinstance(given, str | Path):
            spec = specs.parse(str(given)).anchored() if ":" in str(given) else specs.Spec()
            if not spec.function:
                raise UsageError(f"{what} must look like FILE.py:NAME, not {given}")
            if spec.path:
                return cls(spec.function, spec.settings, with_neighbours(spec.path), str(spec), spec.path)
            given, settings = load_callable(str(spec.module), spec.function), spec.settings
        if not callable(given) or hasattr(type(given), "state_dict"):
            raise UsageError(f"{what} must be a class, a function or FILE.py:NAME, not {checks.show(given)}")
        name = getattr(given, "__name__", type(given).__name__)
        if (path := _file_of(given)) is None:
            return cls(name, settings, {}, object_text(given), value=given)
        text = str(specs.Spec(path=path, function=name, settings=settings))
        return cls(name, settings, with_neighbours(path), text, path, given)

    @classmethod
    def copied(cls, stored: str, folder: Path) -> "Source":
        """Read the copy that `stored`, a value of `self.stored`, names in `folder`. Nothing is run."""
        head, settings = specs.split(stored)
        file, _, name = head.rpartition(":")
        found = file.endswith(".py") and (folder / file).is_file()
        return cls(name, settings, with_neighbours(folder / file) if found else {}, stored)

    @property
    def _folder(self) -> str:
        return f"{CODE_FOLDER}/{digest(self.files)[:8]}"

    @property
    def stored(self) -> str:
        """This source as a spec that is relative to a run folder. Without a file it starts with the colon."""
        file = f"{self._folder}/{next(iter(self.files))}" if self.files else ""
        return specs.join(f"{file}:{self.name}", self.settings)

    @property
    def trust_key(self) -> str:
        return f"{digest(self.files)}:{self.name}"

    def keep(self, run_folder: Path) -> None:
        """Write the run's copy, and note that this account has trained with it."""
        if self.files:
            write_files(run_folder / self._folder, self.files)
            trusted_code.remember(self.trust_key)

    def behaves_like(self, other: "Source") -> bool:
        """Say whether the two differ at most in comments, layout and what they do as scripts."""

        def essence(source: Source) -> object:
            trees = [ast.parse(content) for name, content in source.files.items() if name.endswith(".py")]
            code = [ast.dump(node) for tree in trees for node in tree.body if not _is_main_guard(node)]
            return source.name, source.settings, code

        return essence(self) == essence(other)

    def load(self) -> Callable[..., Any]:
        """Run exactly `files`: where they lie if they are unchanged, so that a traceback names the user's file."""
        if self.value is not None:
            return self.value
        in_place = self.path and self.path.is_file() and with_neighbours(self.path) == self.files
        return load_callable(self.path if self.path and in_place else unpack(self.files), self.name)

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, tuple(vars(replace(self, value=None) if self.files else self).values())


def stored_source(stored: str, folder: Path, given: object, role: str, advice: Callable[[Path | None], str]) -> Source:
    """Return the code that the user has `given` for a role, or else the run's copy if this account has trained with it.

    `advice` says how to name the code, given the copy if there is one.
    """
    copy = Source.copied(stored, folder)
    if given is not None:
        named = Source.of(given, role)
        return replace(named, settings=named.settings or copy.settings)
    if not copy.files:
        why = "a Python object without a file" if stored.startswith(":") else f"and its copy {folder / stored} is gone"
        raise UsageError(f"its {role} is {copy.name}, {why}. {advice(None)}")
    if not trusted_code.was_named(copy.trust_key):
        raise UsageError(
            f"its {role} is code that you have not trained with here, and a stored file may not run code by itself. "
            + advice(folder / specs.split(stored)[0].rpartition(":")[0])
        )
    return copy

"""The user's code as a value, whose text is fixed at the moment when the user names it.

A run's copy, a worker's copy and the record of the user's trust all refer to that fixed text. So a
later edit of the file affects none of them.
"""

import functools
import hashlib
import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from envs.support import checks, formats, source
from envs.support.edits import changed_since_import
from envs.support.errors import UsageError, prefixed, users_code
from envs.support.fingerprint import Walk
from envs.support.importing import import_files
from envs.support.progress import say

CODE_FOLDER = "code"
"""The folder in which a run keeps its copies."""

_named: dict[tuple[str, str, str], "Code"] = {}
"""The code of each object that the user has named, by its module, name and fingerprint.

An object that is named again keeps that code, even if its file has been edited since.
"""


def short_hash(value: object) -> str:
    """Return 16 hexadecimal digits that depend on a value's repr."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def digest_of(files: Mapping[str, bytes]) -> str:
    """Return a hash of the names, the order and every byte of some files."""
    digests = [(name, hashlib.sha256(content).digest()) for name, content in files.items()]
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def _trust_marker(key: str) -> Path:
    """Return the empty file whose presence says that the code with this key is trusted."""
    return formats.cache_folder() / "named" / hashlib.sha256(os.fsencode(key)).hexdigest()


def trust(key: str) -> None:
    """Note that this account has trained with the code that has this `Code.trust_key`.

    If that cannot be written to the cache, the user will have to name the code again to run it.
    """
    marker = _trust_marker(key)
    with suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def is_trusted(key: str) -> bool:
    """Tell whether the code with this `Code.trust_key` may run without being named again."""
    return os.path.exists(_trust_marker(key))


def write_files(folder: Path, files: Mapping[str, bytes]) -> Path:
    """Write those of `files` that are not yet in `folder`, and return the folder."""
    for name, content in files.items():
        path = folder / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            formats.write_whole(path, content)
    return folder


@functools.cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Return the one folder that is removed when this process ends."""
    return tempfile.TemporaryDirectory(prefix="flyflea-")


def unpack(files: Mapping[str, bytes]) -> Path:
    """Write files to a folder that lasts as long as this process, and return that folder."""
    return write_files(Path(_scratch_folder().name, digest_of(files)[:16]), files)


@dataclass(frozen=True, eq=False)
class Code:
    """A function or class of the user's. It comes from a file, from a module, or from memory.

    Attributes:
        name: The name of the function or class.
        files: The text of the file that defines it, followed by the user's modules that this file
            imports, by relative path. It is empty if no file defines the object, as in a notebook.
        path: The file, if the user has named one.
        folders: Where the files were found. A run's copy has none, so nothing that is planted
            beside it can be imported.
        module: The module, if the user has named one that Python imports by itself.
        value: The object itself, if the user has passed that.
    """

    name: str
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    path: Path | None = None
    folders: tuple[Path, ...] = ()
    module: str | None = None
    value: Callable[..., Any] | None = None

    @classmethod
    def read(cls, path: Path, name: str, is_copy: bool = False) -> "Code":
        """Read `FILE.py:NAME`, and run nothing. A run's copy imports only from its own folder."""
        path = path.resolve()
        if is_copy:
            _, files = source.with_imports(path, [path.parent])
            return cls(name, files, path)
        packages = [folder for folder in path.parents if (folder / "__init__.py").is_file()]
        other_folders = [package.parent for package in packages] + source.own_folders()
        root, files = source.with_imports(path, [path.parent, *other_folders])
        return cls(name, files, path, (root, *other_folders))

    @classmethod
    def in_module(cls, module: str, name: str) -> "Code":
        """Return the code of `MODULE:NAME`. A user's own module is read, to compute `identity`."""
        stem = module.replace(".", "/")
        for folder in source.own_folders():
            for path in (folder / f"{stem}.py", folder / f"{stem}/__init__.py"):
                if path.is_file():
                    return cls(name, cls.read(path, name).files, module=module)
        return cls(name, module=module)

    @classmethod
    def of(cls, value: Callable[..., Any]) -> "Code":
        """Return the code of an object. It has files only if importing them recreates it."""
        name = getattr(value, "__name__", type(value).__name__)
        module = sys.modules.get(value.__module__)
        path = Path(getattr(module, "__file__", None) or "")
        has_file = path.suffix == ".py" and path.is_file()
        if not has_file or getattr(module, name, None) is not value:
            return cls(name, value=value)
        if value.__module__ == "__main__" and not source.has_main_guard(path.read_bytes()):
            return cls(name, value=value)  # Importing an unguarded script would run it again.
        return cls.read(path, name).running_as(value)

    def running_as(self, value: Callable[..., Any]) -> "Code":
        """Return a copy of this code that also holds `value`, the live function or class.

        If the files no longer define that object, the result has no files.
        """
        key = (value.__module__, self.name, str(Walk(value)))
        changed_file = changed_since_import(value)
        if changed_file is None:
            _named[key] = replace(self, value=value)
        elif key not in _named:
            say(
                f"{self.name} is not what {changed_file} now defines: that was edited after it was "
                f"imported, or one of its globals was replaced. {self.name} is used as it is, but "
                "no copy of its code can be kept."
            )
            _named[key] = Code(self.name, value=value)
        return _named[key]

    @property
    def is_copy(self) -> bool:
        """Whether it was read from a run's folder, and not from a file that the user has named."""
        return self.path is not None and not self.folders

    @property
    def place(self) -> str:
        """The `MODULE:NAME` or the file that the user must name to allow this code to run."""
        return f"{self.module}:{self.name}" if self.module else str(self.path)

    @property
    def in_run(self) -> str:
        """The copy's `FILE.py:NAME`, relative to a run folder. Without a file it is `:NAME`."""
        if not self.files:
            return f":{self.name}"
        main_file = next(iter(self.files))
        return f"{CODE_FOLDER}/{digest_of(self.files)[:8]}/{main_file}:{self.name}"

    @property
    def trust_key(self) -> str:
        """The key under which trust is recorded: a module's name, or a hash of the files' bytes."""
        return self.place if self.module else f"{digest_of(self.files)}:{self.name}"

    @property
    def essences(self) -> list[str]:
        """Its name, and then each file without comments and layout."""
        return [self.name, *(source.essence(text, self.name) for text in self.files.values())]

    @property
    def identity(self) -> str:
        """A hash of the code's behaviour. Comments, layout and the files' location do not count.

        Runs store this, so the way in which it is computed must never change.
        """
        if self.value and not self.files:
            return str(Walk(self.value))
        return short_hash([self.module, *self.essences])

    def load(self) -> Callable[..., Any]:
        """Run the code, and return the function or class.

        Raises:
            UsageError: If the code raises, or does not define that name.
        """
        if self.value is not None:
            return self.value
        origin = self.module or self.path
        module = self._import_module(self.module) if self.module else self._import_files()
        if callable(getattr(module, self.name, None)):
            return getattr(module, self.name)
        defined_names = [
            name
            for name, value in vars(module).items()
            if getattr(value, "__module__", "") == module.__name__
        ]
        with prefixed(f"{origin}: "):
            return getattr(module, checks.pick(self.name, defined_names, "function or class"))

    def _import_module(self, module: str) -> ModuleType:
        package = module.partition(".")[0]
        if package and package not in sys.modules and importlib.util.find_spec(package) is None:
            raise UsageError(
                f"cannot load {module}: there is no module {package}. "
                f"For a file, write {package}.py:{self.name}"
            )
        with users_code(f"cannot load {module}:"):
            return importlib.import_module(module)

    def _import_files(self) -> ModuleType:
        """Run the stored text of `files`, as if from their original folder if they are still there.

        The code can then find data files beside it. Otherwise a temporary folder is used.
        """
        with users_code(f"cannot load {self.path}:"):
            are_in_place = all(
                any((folder / name).is_file() for folder in self.folders) for name in self.files
            )
            return import_files(self.files, self.folders if are_in_place else [unpack(self.files)])

    def __getstate__(self) -> dict[str, Any]:
        """Leave the object out of a pickle if the other process can make it from the files."""
        if self.files:
            return vars(self) | {"value": None}
        return dict(vars(self))

"""Loads `file.py:callable` and `module:callable`. This runs the user's code; it is no sandbox.

Each file's folder becomes a private package, and its plain imports of neighbours are turned into imports from that
package. So two agents that each have a `model.py` beside them never get each other's, even on a late import.
"""

import builtins
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import numba

from agents.loading.neighbours import NEVER_NEIGHBOURS, digest, with_neighbours
from envs.support import UsageError, checks

PRIVATE = "_flyflea_agent_"
"""How the name of each such package starts."""
_loaded: dict[str, str] = {}  # The digest of the files that each package was loaded from.


class _Folder:
    """The import hook for one folder."""

    def __init__(self, folder: Path, package: str) -> None:
        self._folder, self._package = folder, package
        self.numba_cache = str(folder / "__pycache__" / package)
        self.builtins = vars(builtins) | {"__import__": self._import}

    def _is_neighbour(self, name: str) -> bool:
        if name in NEVER_NEIGHBOURS or (spec := PathFinder.find_spec(name, [str(self._folder)])) is None:
            return False
        # As in Python itself, a folder without __init__.py yields to an installed module.
        installed = None if spec.origin else importlib.util.find_spec(name)
        return installed is None or installed.origin is None

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or not self._is_neighbour(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, folder: _Folder) -> None:
        super().__init__(name, path)
        self._folder = folder

    def exec_module(self, module: ModuleType) -> None:
        # No byte code is written or read: Python would miss an edit within the same second.
        vars(module)["__builtins__"] = self._folder.builtins
        # numba's cache holds a module's name, which is another one here than when the user's script imports the file.
        shared, numba.config.CACHE_DIR = numba.config.CACHE_DIR, self._folder.numba_cache
        try:
            exec(compile(self.get_data(self.path), self.path, "exec"), vars(module))
        finally:
            numba.config.CACHE_DIR = shared


def _load_file(path: Path) -> ModuleType:
    """Import a file, and again with all its neighbours whenever one of them has been edited."""
    package = PRIVATE + hashlib.sha256(bytes(path)).hexdigest()[:16]
    name, content = f"{package}.{path.stem.replace('.', '_')}", digest(with_neighbours(path))
    if name not in sys.modules or _loaded[package] != content:
        for stale in [each for each in sys.modules if each.startswith(package)]:
            del sys.modules[stale]
        folder = _Folder(path.parent, package)
        sys.meta_path.insert(0, folder)
        importlib.invalidate_caches()
        sys.modules[package], _loaded[package] = ModuleType(package), content
        sys.modules[package].__path__ = [str(path.parent)]
        loader = _Loader(name, str(path), folder)
        spec = importlib.util.spec_from_file_location(name, path, loader=loader, submodule_search_locations=None)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def users_place(error: BaseException) -> str:
    """Return the last line of a user's file that an error passed through, if any."""
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(PRIVATE)
    ]
    return places[-1] if places else ""


def users_failure(what: str, error: BaseException) -> UsageError:
    failure = UsageError(f"{what} {type(error).__name__}: {str(error)[:500]}{users_place(error)}")
    failure.trace = "".join(traceback.format_exception(error))
    return failure


@contextmanager
def users_code(what: str, keep: Any = ()) -> Iterator[None]:
    """Turn what the user's code raises, except `keep`, into a UsageError that starts with `what` and has a trace."""
    try:
        yield
    except keep:
        raise
    except (Exception, SystemExit) as error:
        raise users_failure(what, error) from error


def load_callable(source: Path | str, name: str) -> Callable[..., Any]:
    """Return the callable `name` of a file, given as a path, or of a module, given by its name."""
    top = str(source).partition(".")[0]
    if isinstance(source, str) and top not in sys.modules and importlib.util.find_spec(top) is None:
        raise UsageError(f"cannot load {source}: there is no module {top}. For a file, write {top}.py:{name}")
    with users_code(f"cannot load {source}:"):
        module = _load_file(source.resolve()) if isinstance(source, Path) else importlib.import_module(source)
    if not callable(getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        name = checks.pick(name, public, f"callable in {source}")
    return getattr(module, name)

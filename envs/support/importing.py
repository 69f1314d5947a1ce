"""Imports the user's files from text that was read earlier. This runs their code, with no sandbox.

Each set of files becomes a private package, and their plain imports of one another are turned into
imports from that package. So if two agents each have a `model.py` beside them, each gets its own,
even from an import inside a function.
"""

import builtins
import hashlib
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

import numba

from envs.support.errors import PRIVATE
from envs.support.ownership import LIBRARIES, is_installed

_versions: dict[Path, list[Mapping[str, bytes]]] = defaultdict(list)
"""For each main file, every content that it and its imports have had in this process."""


class _Package:
    """The import hook for one private package.

    Args:
        name: The package's name.
        files: The text of each file by its relative path. These texts are run, even if the files
            on the disk have changed since they were read.
        folders: Where those files lie. The main file is in the first.

    Attributes:
        texts: The text of each file, by every full path that it may have.
        numba_cache: The folder in which numba is to cache the package's functions.
    """

    def __init__(self, name: str, files: Mapping[str, bytes], folders: Sequence[Path]) -> None:
        self._name = name
        self._main_folder = str(folders[0])
        self.texts = {
            str(folder / file): content for file, content in files.items() for folder in folders
        }
        self.numba_cache = str(folders[0] / "__pycache__" / name)
        # A module that does not lie beside the main file gets a private copy too, unless the
        # running program has already imported it.
        top_level_names = {Path(file).parts[0].partition(".")[0] for file in files}
        self._unshared_names = top_level_names - set(sys.modules)

    def _is_private(self, name: str) -> bool:
        """Tell whether a top-level module is to be imported from this package."""
        if name in LIBRARIES:
            return False
        neighbour = PathFinder.find_spec(name, [self._main_folder])
        if neighbour is None:
            return name in self._unshared_names
        # `pip install --target` may have put a library beside the user's file.
        if neighbour.origin:
            return not is_installed(Path(neighbour.origin))
        if any(is_installed(Path(folder)) for folder in neighbour.submodule_search_locations or ()):
            return False
        # As in Python itself, a folder without __init__.py yields to an installed module. Another
        # such folder, which has no `origin`, does not count.
        installed = importlib.util.find_spec(name)
        has_installed_rival = installed is not None and installed.origin is not None
        return not has_installed_rival

    def import_module(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """Stand in for `__import__`, which every import statement in the package's files calls."""
        top_level_name = name.partition(".")[0]
        is_relative = level > 0
        if is_relative or not self._is_private(top_level_name):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._name}.{name}", globals, locals, fromlist)
        # The statement `import a.b` binds `a`, and `from a.b import c` reads from `a.b`.
        return module if fromlist else sys.modules[f"{self._name}.{top_level_name}"]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a module of this package, and give it our loader. Python calls this."""
        if not name.startswith(f"{self._name}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec


class _Loader(SourceFileLoader):
    """Runs a file of a private package, from its fixed text and with the package's imports."""

    def __init__(self, name: str, path: str, package: _Package) -> None:
        super().__init__(name, path)
        self._package = package

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._package.import_module}
        text = self._package.texts.get(self.path)
        if text is None:  # No import statement names this file, so it was not read beforehand.
            text = self.get_data(self.path)

        # numba's cache stores the module's name. The name here differs from the one that the file
        # gets when the user's script imports it, so the two must not share a cache.
        shared_cache = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = self._package.numba_cache
        try:
            exec(compile(text, self.path, "exec"), vars(module))
        finally:
            numba.config.CACHE_DIR = shared_cache


def _package_name(main_path: Path, files: Mapping[str, bytes]) -> str:
    """Return a name that is different for each main file, and for each content of the files."""
    versions = _versions[main_path]
    if files not in versions:
        versions.append(files)
    path_hash = hashlib.sha256(bytes(main_path)).hexdigest()[:16]
    return f"{PRIVATE}{path_hash}_{versions.index(files)}"


def import_files(files: Mapping[str, bytes], folders: Sequence[Path]) -> ModuleType:
    """Import the first of some files. The same content in the same place is run only once.

    Args:
        files: The text of each file by its relative path.
        folders: Where those files lie. The first file is in the first folder.
    """
    main_file = Path(next(iter(files)))
    main_path = folders[0] / main_file
    package_name = _package_name(main_path, files)
    name = ".".join([package_name, *main_file.parent.parts, main_file.stem.replace(".", "_")])
    if name in sys.modules:
        return sys.modules[name]

    package = _Package(package_name, files, folders)
    sys.meta_path.insert(0, package)
    importlib.invalidate_caches()
    sys.modules[package_name] = ModuleType(package_name)
    sys.modules[package_name].__path__ = [str(folder) for folder in folders]

    loader = _Loader(name, str(main_path), package)
    spec = importlib.util.spec_from_file_location(
        name, loader.path, loader=loader, submodule_search_locations=None
    )
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise
    return sys.modules[name]

"""Tells the user's own files from those of Python, of flyflea and of installed distributions."""

import functools
import os
import sys
import sysconfig
from pathlib import Path, PurePosixPath

LIBRARIES = {"envs", "agents", "training", *sys.stdlib_module_names} - {"__main__"}
"""The top-level modules that are never the user's."""
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_FOLDERS_OF_PACKAGES = {"site-packages", "dist-packages"}
"""Everything in such a folder is installed, even if no distribution lists it."""


def is_in_library_folder(path: Path) -> bool:
    """Tell whether a path lies in a folder that holds nothing of the user's."""
    return path.is_relative_to(_STANDARD_LIBRARY) or bool(_FOLDERS_OF_PACKAGES & set(path.parts))


@functools.lru_cache(256)
def _listed_in(folder: Path, modified: int) -> set[PurePosixPath]:
    """Return the files that the distributions in a folder list, and those files' parent folders.

    `modified` is the folder's modification time. It is only a key for the cache, so that installing
    a package invalidates the entry.
    """
    if not any(folder.glob("*.dist-info")):
        return set()
    from importlib.metadata import distributions  # It is slow to import, and rarely needed.

    listed: set[PurePosixPath] = set()
    for distribution in distributions(path=[str(folder)]):
        # Metadata without a RECORD comes from building the user's project, and lists their files.
        if distribution.read_text("RECORD"):
            listed.update(map(PurePosixPath, distribution.files or ()))
    return listed | {parent for file in listed for parent in file.parents[:-1]}


def is_installed(path: Path) -> bool:
    """Tell whether a file or a package's folder is Python's or an installed distribution's."""
    if is_in_library_folder(path):
        return True
    for folder in path.parents:
        try:
            listed = _listed_in(folder, os.stat(folder).st_mtime_ns)
        except OSError:
            continue
        if PurePosixPath(path.relative_to(folder).as_posix()) in listed:
            return True
    return False


def is_own(module: str | None) -> bool:
    """Tell whether a module is the user's, and not flyflea's, Python's or an installed one."""
    name = module or ""
    if name.partition(".")[0] in LIBRARIES:
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    if file is not None:
        return not _is_installed_file(file)
    # A notebook, a namespace package or an extension's submodule has no file. Its parent decides.
    package = name.rpartition(".")[0]
    return not package or is_own(package)


@functools.lru_cache(4096)
def _is_installed_file(file: str) -> bool:
    """Cache `is_installed`, since a run calls it for every object that it saves."""
    return is_installed(Path(file))

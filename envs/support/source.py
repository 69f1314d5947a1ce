"""What the text of a Python file tells: what it imports, and what it does. Nothing is run."""

import ast
import functools
import re
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from importlib.machinery import all_suffixes
from pathlib import Path
from typing import NamedTuple

from envs.support.ownership import LIBRARIES, is_in_library_folder, is_installed


@functools.lru_cache(1024)
def _statements(content: bytes) -> list[ast.stmt]:
    """Return a file's top-level statements, or none if it is not valid Python."""
    try:
        return ast.parse(content).body
    except (SyntaxError, ValueError):  # Loading the file will say what is wrong with it.
        return []


def is_main_guard(node: ast.AST) -> bool:
    """Tell whether a statement is `if __name__ == "__main__":`, or one like it."""
    return isinstance(node, ast.If) and "'__main__'" in ast.unparse(node.test)


def has_main_guard(content: bytes) -> bool:
    """Tell whether a script can be imported without being run."""
    return any(map(is_main_guard, _statements(content)))


# What a file imports


class _Import(NamedTuple):
    """A name that may be a module. `from ..a import b` has level 2 and the parts ["a", "b"]."""

    level: int
    parts: list[str]


@functools.lru_cache(1024)
def _imports(content: bytes) -> list[_Import]:
    """Return what a file may import anywhere in its text, besides Python's modules and ours."""
    plain_imports = []
    from_imports = []
    for node in ast.walk(ast.Module(_statements(content), [])):
        if isinstance(node, ast.Import):
            plain_imports += [_Import(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            from_imports += [_Import(node.level, [*package, alias.name]) for alias in node.names]
    # The files are read in this order, which is part of their identity.
    imports = plain_imports + from_imports
    return [found for found in imports if found.level or found.parts[0] not in LIBRARIES]


def own_folders() -> list[Path]:
    """Return the folders on Python's path that may hold modules of the user's."""
    folders = [Path(entry).resolve() for entry in sys.path]
    return [folder for folder in folders if not is_in_library_folder(folder)]


def _possible_files(package: Sequence[str], parts: Sequence[str]) -> Iterator[Path]:
    """Yield each file that may be run by importing the dotted name `parts` from `package`."""
    for depth in range(1, len(parts) + 1):
        module = Path(*package, *parts[:depth])
        for stem in (module / "__init__", module):
            for suffix in all_suffixes():
                yield Path(f"{stem}{suffix}")


def _find_own(names: Sequence[Path], folders: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Return the full and relative paths of the user's files, in the first folder that has any."""
    for folder in folders:
        present = [name for name in names if (folder / name).is_file()]
        if present:
            return [(folder / name, name) for name in present if not is_installed(folder / name)]
    return []


def with_imports(path: Path, folders: Sequence[Path]) -> tuple[Path, dict[str, bytes]]:
    """Read a file and all files of the user's that it imports. Installed ones are left out.

    Args:
        path: The file.
        folders: Where modules are looked for. The first is the file's own.

    Returns:
        The root folder of the imports, and the content of each file, by its path relative to the
        folder in which it was found. The file `path` comes first.
    """
    root = folders[0]
    files: dict[str, bytes] = {}
    waiting = deque([(path, path.relative_to(root))])
    while waiting:
        file, name = waiting.popleft()
        if name.as_posix() in files:
            continue
        content = file.read_bytes()
        files[name.as_posix()] = content
        if name.suffix != ".py":
            continue
        for level, parts in _imports(content):
            # If a relative import reaches above the root, start again with the root's parent.
            if level > len(name.parts) and root != root.parent:
                return with_imports(path, [root.parent, *folders[1:]])
            package = name.parts[:-level] if level else ()
            waiting += _find_own(list(_possible_files(package, parts)), folders)
    return root, files


# What a file does


@functools.lru_cache(1024)
def essence(content: bytes, name: str) -> str:
    """Return a file's code without comments, layout, and the parts that only a script runs.

    Those parts are the main guard, and any function other than `name` that only the guard calls.
    """
    texts = {node: ast.unparse(node) for node in _statements(content)}
    if not texts:
        return repr(content)

    def serves_script(node: ast.stmt) -> bool:
        if not isinstance(node, ast.FunctionDef) or node.name == name or node.decorator_list:
            return is_main_guard(node)
        mention = re.compile(rf"\b{node.name}\b")
        callers = [
            other for other, text in texts.items() if other is not node and mention.search(text)
        ]
        return bool(callers) and all(map(is_main_guard, callers))

    return "\n".join(text for node, text in texts.items() if not serves_script(node))

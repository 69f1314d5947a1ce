"""Finds the files that a user's Python file imports from its own folder."""

import ast
import functools
import hashlib
import sys
from collections.abc import Mapping
from importlib.machinery import all_suffixes
from pathlib import Path

NEVER_NEIGHBOURS = {"envs", "agents", "training", *sys.stdlib_module_names}


@functools.lru_cache(1024)
def _imports(content: bytes) -> list[tuple[int, list[str]]]:
    """Return each dotted name that the source may import, with its number of leading dots."""
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except (SyntaxError, ValueError):  # Loading the file will say what is wrong with it.
        return []
    names = [(0, alias.name) for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            names += [(node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names]
    return [(level, name.split(".")) for level, name in names if level or name.split(".")[0] not in NEVER_NEIGHBOURS]


def with_neighbours(path: Path) -> dict[str, bytes]:
    """Return the content of `path`, and then of all that it imports from its folder, by their names in that folder."""
    files, waiting = {}, [Path(path.name)]
    while waiting:
        name = waiting.pop(0)
        if name.as_posix() in files:
            continue
        files[name.as_posix()] = content = (path.parent / name).read_bytes()
        for level, parts in _imports(content) if name.suffix == ".py" else ():
            if level <= len(name.parts):
                base = name.parents[level - 1] if level else Path()
                modules = [base.joinpath(*parts[: k + 1]) for k in range(len(parts))]
                stems = [stem for module in modules for stem in (module / "__init__", module)]
                candidates = (Path(f"{stem}{suffix}") for stem in stems for suffix in all_suffixes())
                waiting += [each for each in candidates if (path.parent / each).is_file()]
    return files


def digest(files: Mapping[str, bytes]) -> str:
    return hashlib.sha256(repr([(name, hashlib.sha256(files[name]).digest()) for name in files]).encode()).hexdigest()

"""Tells whether the user's files still define the code that is running. Nothing of theirs is run.

A file may have been edited after it was imported, or one of its globals may have been replaced. A
copy of that file would then give another agent than the one that was trained.
"""

import ast
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType

from envs.support.fingerprint import Namespace, Walk, is_empty, with_inner_code
from envs.support.source import is_main_guard

_CONTAINERS = {"dict": dict, "list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_NOT_CONSTANT = object()


def changed_since_import(value: Callable[..., object]) -> str | None:
    """Return the path of a changed file that `value` depends on, or None if there is none.

    A file counts as changed if a function's code or a constant differs from the running one, or if
    the file is newer than its `.pyc` file.
    """
    reached = [*Walk(value).globals, (vars(sys.modules[value.__module__]), value.__name__)]
    namespaces: dict[str, Namespace] = {}
    used_names: dict[str, set[str]] = defaultdict(set)
    for namespace, name in reached:
        # Other loaders rewrite the code, as pytest's does, or run a fixed text, as ours does.
        if type(namespace.get("__loader__")) is SourceFileLoader:
            file = namespace["__file__"]
            namespaces.setdefault(file, namespace)
            used_names[file].add(name)
    for file, namespace in namespaces.items():
        if not _defines(Path(file), namespace, used_names[file]):
            return file
    return None


def _defines(path: Path, namespace: Namespace, names: set[str]) -> bool:
    """Tell whether a file's text defines these globals of its module as they are now."""
    try:
        tree = ast.parse(path.read_bytes())
        module_code = compile(tree, path, "exec")
    except (OSError, SyntaxError, ValueError):  # The file is gone, or an edit has broken it.
        return False
    if _is_newer_than_bytecode(path, namespace):
        return False

    for name, written in _constants(tree.body):
        if name in names and not _agrees(written, namespace[name]):
            return False
    written_code = {str(Walk(code)) for code in with_inner_code(module_code)}
    for function in _functions([namespace[name] for name in names], str(path)):
        if str(Walk(function.__code__)) not in written_code or not _has_defaults(function, tree):
            return False
    return True


def _is_newer_than_bytecode(path: Path, namespace: Namespace) -> bool:
    """Tell whether a file was saved after its import, at which Python wrote its `.pyc` file."""
    bytecode = namespace.get("__cached__") or ""
    is_kept_up_to_date = os.access(bytecode, os.W_OK) and not sys.dont_write_bytecode
    return is_kept_up_to_date and path.stat().st_mtime_ns > os.stat(bytecode).st_mtime_ns


def _agrees(written: object, running: object) -> bool:
    """Tell whether a value in memory is consistent with the value that is written in the file."""
    # A log or a cache begins empty, and what it has collected does not count.
    if written is _NOT_CONSTANT or is_empty(written):
        return True
    return str(Walk(written)) == str(Walk(running))


def _constant(expression: ast.expr) -> object:
    """Evaluate an expression of only literals and built-in containers, or return _NOT_CONSTANT."""
    for node in ast.walk(expression):
        if isinstance(node, ast.Attribute | ast.Lambda):
            return _NOT_CONSTANT
        if isinstance(node, ast.Name) and node.id not in _CONTAINERS:
            return _NOT_CONSTANT
    try:
        return eval(compile(ast.Expression(expression), "", "eval"), {"__builtins__": _CONTAINERS})
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return _NOT_CONSTANT


def _names_set_once(statements: Iterable[ast.stmt]) -> set[str]:
    """Return the names that are assigned once, and never indexed or asked for an attribute."""
    assignments: Counter[str] = Counter()
    reached_into = set()
    for statement in statements:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                assignments[node.id] += 1
            # A container that the module fills later, as by `TABLE[0] = 1`, is not a constant.
            if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Name):
                reached_into.add(node.value.id)
    return {name for name, count in assignments.items() if count == 1} - reached_into


def _assignments(statement: ast.stmt) -> list[tuple[ast.expr, ast.expr]]:
    """Return each target that a statement assigns, with its expression."""
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
        return []
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    if isinstance(target, ast.Tuple) and isinstance(statement.value, ast.Tuple):
        return list(zip(target.elts, statement.value.elts, strict=False))
    return [(target, statement.value)]


def _constants(body: list[ast.stmt]) -> Iterator[tuple[str, object]]:
    """Yield the names that a module sets once, each with its value or with _NOT_CONSTANT."""
    statements = [statement for statement in body if not is_main_guard(statement)]
    set_once = _names_set_once(statements)
    for statement in statements:
        for target, expression in _assignments(statement):
            if isinstance(target, ast.Name) and target.id in set_once:
                yield target.id, _constant(expression)


def _functions(values: Iterable[object], file: str) -> Iterator[FunctionType]:
    """Yield the functions that `file` defines, among `values` and the members of their classes."""
    for value in values:
        if isinstance(value, type):
            members = [member for member in vars(value).values() if not isinstance(member, type)]
            yield from _functions(members, file)
        elif isinstance(value, FunctionType) and value.__code__.co_filename == file:
            yield value


def _has_defaults(function: FunctionType, tree: ast.Module) -> bool:
    """Tell whether a function's current defaults match some definition of its name in `tree`."""
    definitions = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and node.name == function.__code__.co_name
    ]
    if not definitions:  # It is a lambda.
        return True
    running = function.__defaults__ or ()
    for definition in definitions:
        written = [_constant(default) for default in definition.args.defaults]
        if len(written) == len(running) and all(map(_agrees, written, running)):
            return True
    return False

"""A sweep's grid: its keys, its values as text, and the folder of each cell."""

import hashlib
import json
import os
import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from envs import Game
from envs.support import UsageError, checks, parsing, plain

Cell = dict[str, Any]
"""A value for each key of the grid."""

UNSET = object()
"""A cell's value for a setting that its trainer lacks."""
_NOT_IN_GRID = ("out", "resume", "config", "seed", "option", "against")


def show(value: object) -> str:
    """Spell a value of the grid for a table."""
    if value is UNSET:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "+".join(map(show, value))
    if callable(value) or hasattr(value, "act"):
        return getattr(value, "__name__", type(value).__name__)
    return json.dumps(value, default=str)


def plain_value(value: Any) -> Any:
    """Return a value from Python as a file would give it, so that both name the same folder."""
    if isinstance(value, list | tuple | range | np.ndarray):
        return [plain_value(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _has_repeats(values: Sequence[object]) -> bool:
    """Tell whether two values would be shown as the same text."""
    return len({show(value) for value in values}) < len(values)


def read_grid(
    table: Mapping[str, Any], names: Sequence[str], games: Sequence[Game]
) -> dict[str, list[Any]]:
    """Return a grid with each key spelled as a setting, or as `options.KEY`.

    Args:
        table: The grid as the user has given it.
        names: The settings of the sweep's trainers.
        games: The sweep's games, whose options may be keys too.
    """
    setting_keys = [name for name in ("trainer", *names) if name not in _NOT_IN_GRID]
    option_keys = [key for game in games for key in (*game.options, *parsing.flatten(game.options))]
    grid = {}
    for key, listed in parsing.flatten(dict(table)).items():
        if checks.fold(key) == "seed":
            raise UsageError("seeds are not part of the grid: use --seeds and --seed")
        known = dict.fromkeys([*setting_keys, *option_keys])
        name = checks.pick(key.removeprefix("options."), known, "key of [grid]")
        values = plain_value(listed)
        if not isinstance(values, list) or not values or _has_repeats(values):
            raise UsageError(
                f"grid.{key} must be a list of one or more different values, "
                f"not {checks.show(values)}"
            )
        if name not in setting_keys:
            name = f"options.{name}"
        if name in grid:
            raise UsageError(f"the grid has {name} twice")
        grid[name] = values
    return grid


def cell_label(cell: Cell) -> str:
    """Name a cell in a figure."""
    parts = [f"{key}={show(value)}" for key, value in cell.items() if value is not UNSET]
    return plain(", ".join(parts) or "default")


def cell_columns(cell: Cell, taken: Container[str]) -> dict[str, object]:
    """Return a cell's values for a line of a table, whose other columns have the names `taken`."""
    columns: dict[str, object] = {}
    for key, value in cell.items():
        name = f"grid.{key}" if key in taken else key
        if value is UNSET:
            columns[name] = None
        elif type(value) in (int, float):
            columns[name] = value
        else:
            columns[name] = show(value)
    return columns


def folder_name(cell: Mapping[str, Any]) -> str:
    """Name a cell by its values, so that it keeps its folder when the grid grows."""
    if not cell:
        return "default"
    parts = [f"{key}-{show(value)}" for key, value in sorted(cell.items()) if value is not UNSET]
    text = "_".join(parts)
    readable = re.sub(r"[^A-Za-z0-9_.+-]+", "-", text)[:80]
    return f"{readable}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"

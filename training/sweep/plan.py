"""From a sweep's flags and file to its runs."""

import dataclasses
import functools
import hashlib
import itertools
import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs.support import UsageError, checks, formats, parsing
from envs.support.progress import say
from training import settings
from training.runs.config import RunConfig, with_game_file
from training.runs.launch import new_config
from training.settings import GameSettings, setting
from training.sweep.stored_settings import StoredSettings
from training.trainers import TRAINERS, find_trainer
from training.workers.pools import WorkerSettings

MAX_RUNS = 10_000
_NOT_IN_GRID = ("out", "resume", "config", "seed", "option", "against")


@dataclass(frozen=True, kw_only=True)
class SweepSettings(WorkerSettings):
    """Train every seed of every cell of a grid. Running it again finishes only what is missing."""

    trainer: str = setting(
        "ppo", "a trainer, or your own Learner", shown="|".join([*TRAINERS, "FILE.py:CLASS"]), spec=True
    )
    network: str | None = setting(None, "your own network for every run", shown="FILE.py:CALLABLE", spec=True)
    seeds: int = setting(3, "runs for each cell, with seeds from --seed on", high=MAX_RUNS)
    steps: int | None = setting(None, "each run's steps (default: the trainer's)", high=10**12)
    against: tuple[str, ...] = setting(
        (),
        "score the runs against this agent (default: the yardsticks)",
        shown="[LABEL=]SPEC",
        spec=True,
        labelled=True,
    )
    config: Path | None = setting(None, "the trainer's settings, [options] and [grid]", shown="FILE.toml")
    out: Path | None = setting(None, "the sweep's folder (default: runs/sweep-FILE)", shown="DIR")

    @property
    def path(self) -> Path:
        return self.out or Path("runs", f"sweep-{self.config.stem}" if self.config else "sweep")


class PlannedRun(NamedTuple):
    cell: dict[str, Any]
    """Its value for each key of the grid."""
    name: str
    """Its folder within the sweep's."""
    config: RunConfig


def _names(cls: type) -> list[str]:
    return list(settings.field_rules(cls))


def show(value: Any) -> str:
    """Spell a grid's value for a table."""
    if isinstance(value, list):
        return "+".join(map(show, value))
    if callable(value) or hasattr(value, "act"):
        return getattr(value, "__name__", type(value).__name__)
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _plain(value: Any) -> Any:
    """Return a grid's value from Python as a file would give it, so that both name the same folder."""
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(each) for each in value]
    return (
        value.item() if isinstance(value, np.generic) else os.fspath(value) if isinstance(value, os.PathLike) else value
    )


def _read_grid(grid: object, cls: type[RunConfig], games: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Return the grid with each key spelled as a setting, or as `options.KEY`."""
    if not isinstance(grid, Mapping):
        raise UsageError(f"[grid] must be a table, not {checks.show(grid)}")
    own = [name for name in _names(cls) if name not in _NOT_IN_GRID]
    options = [key for game in games for key in (*game, *parsing.flatten(game)) if key not in own]
    result = {}
    for key, given in parsing.flatten(dict(grid)).items():
        values = _plain(given)
        if checks.fold(key) == "seed":
            raise UsageError("seeds are not part of the grid: use --seeds and --seed")
        name = checks.pick(key.removeprefix("options."), dict.fromkeys([*own, *options]), "key of [grid]")
        if not isinstance(values, list) or not values or len(set(map(show, values))) < len(values):
            raise UsageError(f"grid.{key} must be a list of one or more different values, not {checks.show(values)}")
        if (name := name if name in own else f"options.{name}") in result:
            raise UsageError(f"the grid has {name} twice")
        result[name] = values
    return result


def _cell_settings(cls: type[RunConfig], cell: Mapping[str, Any]) -> dict[str, Any]:
    options = {key.removeprefix("options."): value for key, value in cell.items() if key.startswith("options.")}
    return settings.checked(cls, {k: v for k, v in cell.items() if not k.startswith("options.")} | {"options": options})


def _shown(cell: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix("options."): value for key, value in cell.items()}


def _folder_name(cell: Mapping[str, Any]) -> str:
    """Name a cell by its values, so that it keeps its folder when the grid grows."""
    if not cell:
        return "default"
    text = "_".join(f"{key}-{show(value)}" for key, value in sorted(cell.items()))
    return f"{re.sub(r'[^A-Za-z0-9_.+-]+', '-', text)[:80]}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _split(table: Mapping[str, Any], cls: type[RunConfig]) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """Return the sweep's own settings and the trainer's, both checked, and the grid."""
    if "resume" in table:
        raise UsageError("a sweep takes no resume: running it again goes on by itself")
    keys = dict.fromkeys([*_names(SweepSettings), *_names(cls), "options", "grid", "format", "code", "inputs"])
    del keys["resume"]
    table = checks.known_keys(with_game_file(table), keys, "setting")
    table = {key: value for key, value in table.items() if key not in ("code", "inputs")}
    implied = cls.implied_by(table)
    formats.check_format(table.pop("format", formats.FORMAT))
    grid, own = (
        table.pop("grid", None),
        {key: table.pop(key) for key in (*_names(SweepSettings), "options") if key in table},
    )
    return settings.checked(SweepSettings, own), implied | settings.checked(cls, table), grid


def plan(given: Mapping[str, Any]) -> tuple[SweepSettings, list[PlannedRun]]:
    """Return the sweep's own settings and its runs, all checked.

    What is `given` wins over the file that it names, and both over what the runs in the sweep's folder stored.
    """
    file = settings.checked(SweepSettings, {"config": given.get("config")}).get("config")
    table = settings.read_toml(file) if file else {}
    named = [
        value for layer in (table, given) for key, value in layer.items() if checks.fold(key) == "trainer" and value
    ]
    cls, chosen = find_trainer(named[-1] if named else SweepSettings.trainer)
    own, trainers, grids = zip(*(_split(layer, cls) for layer in (table, given)), strict=True)
    flags = SweepSettings(**(merged := settings.merged(*own)))
    shared = {
        key: value for key, value in merged.items() if key in (*_names(GameSettings), "steps", "network", "against")
    }
    base = settings.merged(*trainers) | shared | chosen
    grid_table: Any = next((grid for grid in reversed(grids) if grid is not None), {})

    names = grid_table.get("game") if isinstance(grid_table, dict) else None
    names = names if isinstance(names, list | tuple) else [flags.game]
    games = [GameSettings(game=name).make_game().options for name in names]
    grid = _read_grid(grid_table, cls, games)
    if (runs := flags.seeds * math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise UsageError(f"the grid and seeds make {runs:,} runs, and the limit is {MAX_RUNS:,}")
    cells = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    seeds, folders = range(flags.seed, flags.seed + flags.seeds), [_folder_name(_shown(cell)) for cell in cells]
    stored, planned = StoredSettings(cls, flags.path, seeds, set(folders)), []
    tell = functools.cache(say)
    own_options = {f"options.{text.partition('=')[0]}" for text in base.get("option", ())}
    for key in (key for key in grid if key in base or key in own_options):
        tell(f"{key} is a key of the grid, so its own value has no effect.")
    for cell, folder in zip(cells, folders, strict=True):
        config = new_config(cls, stored.completed(settings.merged(base, _cell_settings(cls, cell)), folder), tell)
        planned += [PlannedRun(_shown(cell), f"{folder}/seed-{n}", dataclasses.replace(config, seed=n)) for n in seeds]
    return flags, planned

"""From a sweep's flags and file to its runs."""

import dataclasses
import hashlib
import itertools
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from envs.support import UsageError, checks, formats, parsing
from training import settings
from training.ppo.config import PPOConfig
from training.runs.config import RunConfig
from training.runs.launch import new_config
from training.settings import GameSettings, setting
from training.td.config import TDConfig
from training.workers.pools import WorkerSettings

MAX_RUNS = 10_000
_TRAINERS: dict[str, type[RunConfig]] = {cls.trainer: cls for cls in (PPOConfig, TDConfig)}
_NOT_FOR_RUNS = ("out", "resume", "config")


@dataclass(frozen=True, kw_only=True)
class SweepSettings(WorkerSettings):
    """Train every seed of every cell of a grid. Running it again finishes only what is missing."""

    trainer: str = setting("ppo", "the trainer", choices=tuple(_TRAINERS))
    seeds: int = setting(3, "runs for each cell, with seeds from --seed on", high=MAX_RUNS)
    steps: int | None = setting(None, "each run's steps (default: the trainer's)", high=10**12)
    against: tuple[str, ...] = setting((), "score the runs against this agent (default: the yardsticks)", shown="SPEC")
    config: Path | None = setting(None, "the trainer's settings, [options] and [grid]", shown="FILE.toml")
    out: Path | None = setting(None, "the sweep's folder (default: runs/sweep-FILE)", shown="DIR")


class PlannedRun(NamedTuple):
    cell: dict[str, Any]
    """Its value for each key of the grid."""
    name: str
    """Its folder within the sweep's."""
    config: RunConfig


def _names(cls: type) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def show(value: Any) -> str:
    """Spell a grid's value for a table."""
    if isinstance(value, list):
        return "+".join(map(show, value))
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _read_grid(grid: object, cls: type[RunConfig], games: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Return the grid with each key spelled as a setting, or as `options.KEY`."""
    if not isinstance(grid, Mapping):
        raise UsageError(f"[grid] must be a table, not {checks.show(grid)}")
    own = [name for name in _names(cls) if name not in (*_NOT_FOR_RUNS, "seed", "option")]
    options = [key for game in games for key in (*game, *parsing.flatten(game)) if key not in own]
    result = {}
    for key, values in parsing.flatten(dict(grid)).items():
        if checks.fold(key) == "seed":
            raise UsageError("seeds are not part of the grid: use --seeds and --seed")
        name = checks.pick(key.removeprefix("options."), dict.fromkeys([*own, *options]), "key of [grid]")
        if not isinstance(values, list) or not values or len(set(map(show, values))) < len(values):
            raise UsageError(f"grid.{key} must be a list of one or more different values, not {checks.show(values)}")
        result[name if name in own else f"options.{name}"] = values
    return result


def _cell_settings(cls: type[RunConfig], cell: Mapping[str, Any]) -> dict[str, Any]:
    options = {key.removeprefix("options."): value for key, value in cell.items() if key.startswith("options.")}
    return settings.checked(cls, {k: v for k, v in cell.items() if not k.startswith("options.")} | {"options": options})


def _folder_name(cell: Mapping[str, Any]) -> str:
    """Name a cell by its values, so that it keeps its folder when the grid grows."""
    if not cell:
        return "default"
    text = "_".join(f"{key}-{show(value)}" for key, value in sorted(cell.items()))
    return f"{re.sub(r'[^A-Za-z0-9_.+-]+', '-', text)[:80]}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def plan(given: dict[str, Any]) -> tuple[SweepSettings, list[PlannedRun]]:
    """Return the sweep's own settings and its runs, all checked. `given` holds the flags."""
    table = settings.read_toml(given["config"]) if "config" in given else {}
    everything = [*_names(SweepSettings), *_names(PPOConfig), *_names(TDConfig), "options", "grid", "format"]
    table = checks.known_keys(table, dict.fromkeys(everything), "setting")
    formats.check_format(table.pop("format", formats.FORMAT))
    grid_table = table.pop("grid", {})
    own = {key: table.pop(key) for key in (*_names(SweepSettings), "options") if key in table}
    merged = settings.merged(settings.checked(SweepSettings, own), given)
    flags = SweepSettings(**merged)
    cls = _TRAINERS[flags.trainer]
    if "resume" in table:
        raise UsageError("a sweep takes no resume: running it again goes on by itself")
    base = settings.checked(cls, table) | {k: v for k, v in merged.items() if k in (*_names(GameSettings), "steps")}

    names = grid_table.get("game") if isinstance(grid_table, dict) else None
    games = [
        GameSettings(game=name).make_game().options for name in (names if isinstance(names, list) else [flags.game])
    ]
    grid = _read_grid(grid_table, cls, games)
    if (runs := flags.seeds * math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise UsageError(f"the grid and seeds make {runs:,} runs, and the limit is {MAX_RUNS:,}")
    planned = []
    for values in itertools.product(*grid.values()):
        cell = dict(zip(grid, values, strict=True))
        config = new_config(cls, settings.merged(base, _cell_settings(cls, cell)))
        cell = {key.removeprefix("options."): value for key, value in cell.items()}
        for seed in range(flags.seed, flags.seed + flags.seeds):
            planned.append(
                PlannedRun(cell, f"{_folder_name(cell)}/seed-{seed}", dataclasses.replace(config, seed=seed))
            )
    return flags, planned

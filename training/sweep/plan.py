"""From a sweep's flags and file to its runs."""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from agents.loading.program import ROLES
from agents.loading.spec import Spec
from envs.support import UsageError, checks, parsing
from envs.support.code import is_trusted
from training import settings
from training.runs.config import MAY_CHANGE, RunConfig, Trainer, learner_class, plain_settings
from training.runs.folder import CONFIG_FILE, RunFolder
from training.runs.new_runs import new_config, require_used, unused_settings
from training.runs.resuming import changed_inputs, changed_settings, read_stored
from training.settings import GameSettings, setting, setting_names
from training.sweep.grid import UNSET, Cell, folder_name, plain_value, read_grid, show
from training.trainers import TRAINERS, find_trainer
from training.workers.pools import WorkerSettings

MAX_RUNS = 10_000
_FOR_EVERY_RUN = (*setting_names(GameSettings), "steps", "network", "against")


@dataclass(frozen=True, kw_only=True)
class SweepSettings(WorkerSettings, GameSettings):
    """Train every seed of every cell of a grid. Running it again finishes only what is missing."""

    _example = "--trainer td --steps 300k --seeds 5 --workers 2 --out runs/td"

    trainer: str = setting(
        "ppo", "a trainer, or your Learner", shown="|".join([*TRAINERS, "FILE.py:CLASS"]), spec=True
    )
    network: str | None = setting(
        None, "your own network for every run", shown="FILE.py:CALLABLE", spec=True
    )
    seeds: int = setting(3, "runs for each cell, with seeds from --seed on", high=MAX_RUNS)
    steps: int | None = setting(None, "each run's steps (default: the trainer's)", high=10**12)
    against: tuple[str, ...] = setting(
        (),
        "score the runs against it (default: the yardsticks)",
        shown="[LABEL=]SPEC",
        spec=True,
        labelled=True,
    )
    config: Path | None = setting(
        None, "the trainer's settings, [options] and [grid]", shown="FILE.toml"
    )
    out: Path | None = setting(None, "the sweep's folder (default: runs/sweep-FILE)", shown="DIR")

    @property
    def path(self) -> Path:
        return self.out or Path("runs", f"sweep-{self.config.stem}" if self.config else "sweep")


class PlannedRun(NamedTuple):
    """One seed of one cell.

    Attributes:
        cell: Its value for each key of the grid.
        name: Its folder within the sweep's.
        config: Its configuration.
    """

    cell: Cell
    name: str
    config: RunConfig

    @property
    def cell_folder(self) -> str:
        """The name of the folder that holds all seeds of its cell."""
        return self.name.partition("/")[0]


def runs_of(cell: Cell, config: RunConfig, seeds: range) -> list[PlannedRun]:
    """Return a cell's run for each seed."""
    folder = folder_name(cell)
    return [PlannedRun(cell, f"{folder}/seed-{seed}", config.replace(seed=seed)) for seed in seeds]


class _PlannedCell(NamedTuple):
    """A cell with its trainer, and the checked settings that the user has given for it."""

    cell: Cell
    trainer: Trainer
    values: dict[str, Any]


def plan(keywords: Mapping[str, Any]) -> tuple[SweepSettings, list[PlannedRun]]:
    """Return the sweep's own settings and its runs, all checked.

    The `keywords` override the configuration file that they name. Where neither gives a setting, a
    cell that already has runs keeps the value of those runs, and a new cell takes the default.

    Raises:
        UsageError: If a setting is wrong or no cell uses it, or if a new cell would be unlike the
            others in more than its place in the grid.
    """
    flags, cells = _read_cells(keywords)
    seeds = range(flags.seed, flags.seed + flags.seeds)
    kept = [_kept_settings(cell, flags.path, seeds) for cell in cells]
    configs = [_config_of(cell, stored) for cell, stored in zip(cells, kept, strict=True)]
    new_cells = [cell for cell, stored in zip(cells, kept, strict=True) if not stored]
    if new_cells:
        _require_used_somewhere(configs)

    runs = []
    for cell, stored, config in zip(cells, kept, configs, strict=True):
        if stored and new_cells:
            _require_alike(cell, config, new_cells[0], flags.path)
        runs += runs_of(cell.cell, config, seeds)
    return flags, runs


# What the user has given


def _latest(name: str, *layers: Mapping[str, Any]) -> Any:
    """Return the last value for a key that may be spelled loosely, or None."""
    found = None
    for layer in layers:
        for key, value in layer.items():
            if checks.fold(key) == name and value is not None:
                found = value
    return found


def _choices(name: str, grid: Mapping[str, Any], default: Any) -> list[Any]:
    """Return the grid's values for the key `name`, or `[default]` if it has none."""
    values = plain_value(_latest(name, grid))
    return values if isinstance(values, list) and values else [default]


def _checked_for(trainer: Trainer, table: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a table's settings that a trainer has, checked."""
    cls = learner_class(trainer).Settings
    values = {key: table[key] for key in setting_names(cls, is_stored=True) if key in table}
    options = {
        key.removeprefix("options."): table[key] for key in table if key.startswith("options.")
    }
    return settings.checked(cls, values | {"options": options}, is_stored=True)


def _split(table: Mapping[str, Any], names: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a table into the sweep's own settings, which are checked, and the trainers' settings.

    `names` lists the settings that the trainers have.
    """
    if "resume" in table:
        raise UsageError("a sweep takes no resume: run it again to continue it")
    sweep_names = [*setting_names(SweepSettings), "options"]
    known = [name for name in dict.fromkeys([*sweep_names, *names, "grid"]) if name != "resume"]
    rest = checks.known_keys(table, known, "setting")
    for_sweep = {key: rest.pop(key) for key in sweep_names if key in rest}
    return settings.checked(SweepSettings, for_sweep), rest


def _read_cells(keywords: Mapping[str, Any]) -> tuple[SweepSettings, list[_PlannedCell]]:
    """Merge the keywords with their file, and return the sweep's settings and the grid's cells."""
    file = settings.checked(SweepSettings, {"config": keywords.get("config")}).get("config")
    table = settings.read_toml(file) if file else {}
    grid_table = _latest("grid", {"grid": {}}, table, keywords)
    if not isinstance(grid_table, Mapping):
        raise UsageError(f"[grid] must be a table, not {checks.show(grid_table)}")
    default_trainer = _latest("trainer", table, keywords) or SweepSettings.trainer
    choices = _choices("trainer", grid_table, default_trainer)
    trainers = {show(choice): find_trainer(choice) for choice in choices}
    classes = {label: learner_class(trainer).Settings for label, trainer in trainers.items()}
    names = [name for cls in classes.values() for name in setting_names(cls)]

    # The file may be a run's config.toml.
    stored_names = [name for cls in classes.values() for name in setting_names(cls, is_stored=True)]
    is_runs_file = "format" in table
    table = plain_settings(table, stored_names)
    table.pop("dtype_chosen_for", None)
    file_flags, file_rest = _split(table, stored_names if is_runs_file else names)
    keyword_flags, keyword_rest = _split(keywords, names)
    merged = settings.merged(file_flags, keyword_flags)
    flags = SweepSettings(**merged)
    shared = {key: value for key, value in merged.items() if key in _FOR_EVERY_RUN}

    games = [
        GameSettings(game=name).make_game() for name in _choices("game", grid_table, flags.game)
    ]
    grid = read_grid(grid_table, names, games)
    runs = flags.seeds * math.prod(map(len, grid.values()))
    if runs > MAX_RUNS:
        raise UsageError(f"the grid and seeds make {runs:,} runs, and the limit is {MAX_RUNS:,}")

    cells: dict[str, _PlannedCell] = {}
    for label, trainer in trainers.items():
        layers = [_checked_for(trainer, rest) for rest in (file_rest, keyword_rest)]
        base = settings.merged(*layers) | shared
        # A run's file spells out every setting, whether the user chose it or not.
        if not is_runs_file:
            _require_not_in_grid(trainer, base, grid)
        for combination in itertools.product(*grid.values()):
            cell = dict(zip(grid, combination, strict=True))
            if show(cell.get("trainer", default_trainer)) != label:
                continue
            unsupported = [
                key for key in cell if key in names and key not in setting_names(classes[label])
            ]
            values = settings.merged(base, _checked_for(trainer, cell))
            shown = {key.removeprefix("options."): cell[key] for key in cell}
            shown |= dict.fromkeys(unsupported, UNSET)
            cells[folder_name(shown)] = _PlannedCell(shown, trainer, values)
    return flags, list(cells.values())


def _require_not_in_grid(trainer: Trainer, values: Mapping[str, Any], grid: Cell) -> None:
    """Refuse a value that no cell would use, because the grid has others for its setting."""
    rules = settings.field_rules(learner_class(trainer).Settings)
    outside = {key: value for key, value in values.items() if key in rules and key != "game"}
    outside = {key: value for key, value in outside.items() if value != rules[key]["default"]}
    options = dict(parsing.assignment(text, "--option") for text in values.get("option", ()))
    defaults = GameSettings(game=values.get("game", GameSettings.game)).make_game().options
    flat_defaults = parsing.flatten(defaults)
    for key, value in parsing.flatten(options).items():
        if value != flat_defaults.get(key):
            outside["players" if key == "players" else f"options.{key}"] = value

    for key in outside.keys() & grid.keys():
        in_grid = grid[key]
        if key in rules:
            in_grid = [_checked_for(trainer, {key: value}).get(key) for value in in_grid]
        if outside[key] not in in_grid:
            name = key.removeprefix("options.")
            raise UsageError(f"{name} is a key of the grid, so its own value has no effect")


def _require_used_somewhere(configs: list[RunConfig]) -> None:
    """Refuse a setting that is not at its default, and has no effect in any cell that has it."""
    unused: dict[str, str] = {}
    for config in configs:
        unused |= unused_settings(config)
    for config in configs:
        used = vars(config.settings).keys() - config.settings._unused().keys()
        unused = {key: reason for key, reason in unused.items() if key not in used}
    require_used(unused)


# What the folder holds


def _kept_settings(cell: _PlannedCell, path: Path, seeds: range) -> dict[str, Any]:
    """Return the stored settings of a cell's runs, or {} if it has none.

    Settings that name a learner, a network or untrusted code are left out, so that reading a folder
    never makes the sweep run that code.
    """
    wanted = [f"seed-{seed}" for seed in seeds]
    files = (path / folder_name(cell.cell)).glob(f"seed-*/{CONFIG_FILE}")
    runs = [file.parent for file in files]
    wanted_first = sorted(runs, key=lambda run: (run.name not in wanted, run))
    for run in wanted_first:
        folder = RunFolder(run)
        with suppress(UsageError):  # A damaged run is refused later, if the sweep needs it.
            config = read_stored(cell.trainer, folder, folder.read_config()).config
            left_out = {"seed", *ROLES, *MAY_CHANGE}
            left_out |= {key for key, item in config.agents() if not _is_usable(item)}
            values = {
                key: value for key, value in vars(config.settings).items() if key not in left_out
            }
            return values | {"chosen_dtype": config.chosen_dtype}
    return {}


def _is_usable(item: object) -> bool:
    """Tell whether a stored spec is still there, and runs only a trusted copy of code, if any."""
    if not isinstance(item, Spec):
        return False
    return all(code.is_copy and is_trusted(code.trust_key) for code in item.code())


def _config_of(cell: _PlannedCell, kept: dict[str, Any]) -> RunConfig:
    """Return a cell's configuration: what was given, on top of what its runs have `kept`."""
    kept = dict(kept)
    chosen_dtype = kept.pop("chosen_dtype", None)
    values = dict(cell.values)
    if chosen_dtype and values.get("dtype") == chosen_dtype.dtype:
        del values["dtype"]  # The runs have already chosen this dtype, so it is no change.
    if kept and not _is_same_variant(kept, values):
        del kept["option"]  # The runner will refuse the cell, and name what differs.
    config = new_config(cell.trainer, settings.merged(kept, values))
    return dataclasses.replace(config, chosen_dtype=chosen_dtype)


def _is_same_variant(kept: Mapping[str, Any], values: Mapping[str, Any]) -> bool:
    """Tell whether the stored options of a game still fit the game that is now given."""
    merged = settings.merged(kept, values)
    game_values = {key: merged[key] for key in ("game", "players", "option") if key in merged}
    try:
        GameSettings(**game_values).make_game()
    except UsageError:
        return False
    return True


def _require_alike(old: _PlannedCell, config: RunConfig, new: _PlannedCell, path: Path) -> None:
    """Refuse a new cell beside one whose runs have settings that the sweep does not give."""
    as_given = new_config(old.trainer, old.values)
    differing = changed_settings(config, as_given) + changed_inputs(config.inputs, as_given.inputs)
    differing = [key for key in differing if key not in config.settings._unused()]
    if not differing:
        return
    stored = config.table()
    stored |= parsing.flatten(stored["options"])
    kept = ", ".join(f"{key} = {show(stored[key])}" for key in differing if key in stored)
    raise UsageError(
        f"the new cell {folder_name(new.cell)} would take today's defaults, and so be unlike "
        f"{path / folder_name(old.cell)}, whose runs have {kept or ', '.join(differing)}. Give "
        "those settings for all cells, or choose another --out."
    )

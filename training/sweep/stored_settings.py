"""The settings that a sweep takes from the runs in its folder, so that new defaults do not change an old sweep."""

import dataclasses
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from agents.loading import specs
from agents.loading.sources import ROLES
from agents.messages import game_choices
from envs import Game, make_game
from envs.support import UsageError
from training import settings
from training.runs.config import MAY_CHANGE, RunConfig
from training.runs.folder import CONFIG_FILE, RunFolder
from training.runs.games import PAST, SELF
from training.runs.resuming import read_table, stored_config
from training.settings import GameSettings

_NOT_TAKEN = (*settings.field_rules(GameSettings), *ROLES, *MAY_CHANGE)


class _Cell(NamedTuple):
    game: Game
    choices: dict[str, Any]
    """The settings that choose the game."""
    changed: dict[str, Any]
    """The other settings that are not today's defaults."""


def _is_harmless(spec: str) -> bool:
    """A folder may not run code by itself, and cannot bring back a Python object or a file that is gone."""
    with suppress(UsageError):
        return spec in (SELF, PAST) or not specs.parse(spec).runs_code
    return False


def _changed(config: RunConfig) -> dict[str, Any]:
    defaults = {field.name: field.default for field in dataclasses.fields(config) if field.name not in _NOT_TAKEN}
    # A default of None is filled in by the game, so a run that kept it says nothing about other games.
    unset: dict[str, Any] = {key: None for key, default in defaults.items() if default is None}
    filled = dataclasses.replace(config, **unset)
    defaults |= {key: getattr(filled, key) for key in unset}
    unusable = {key for key, spec in config.agents() if not _is_harmless(spec)}
    values = {key: getattr(config, key) for key in defaults if key not in unusable}
    return {key: value for key, value in values.items() if value != defaults[key]}


def _common(tables: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in tables[0].items() if all(table.get(key) == value for table in tables)}


def _common_choices(choices: list[dict[str, Any]], game: str | None) -> dict[str, Any]:
    """Return the game, players and options that all `choices` agree on, or all those for `game`."""
    if game is not None:
        name = make_game(game).name
        choices = [each for each in choices if each["game"] == name]
    if len({each["game"] for each in choices}) != 1:
        return {}
    options = [text for text in choices[0]["option"] if all(text in each["option"] for each in choices)]
    return _common(choices) | {"option": tuple(options)}


class StoredSettings:
    """Reads one run of each cell in the folder `path`, if possible one of `seeds`. `grid` names the cells to run."""

    def __init__(self, cls: type[RunConfig], path: Path, seeds: range, grid: Collection[str]) -> None:
        self._grid = grid
        self._cells: dict[str, _Cell] = {}
        wanted = {f"seed-{seed}" for seed in seeds}
        runs = [file.parent for file in path.glob(f"*/seed-*/{CONFIG_FILE}")]
        for run in sorted(runs, key=lambda run: (run.name not in wanted, run)):
            with suppress(UsageError):  # A damaged run, or another trainer's, is refused later if the sweep needs it.
                if run.parent.name not in self._cells:
                    config = stored_config(cls, folder := RunFolder(run), read_table(folder))
                    game = config.make_game()
                    self._cells[run.parent.name] = _Cell(game, game_choices(game), _changed(config))

    def completed(self, given: Mapping[str, Any], name: str) -> dict[str, Any]:
        """Return the settings that are `given` for the cell `name`, on top of those that the runs stored.

        A new cell takes what the cells nearest in game and players agree on. Those still in the grid come first.
        """
        if not (cells := {name: self._cells[name]} if name in self._cells else self._cells):
            return dict(given)
        own = {key: given[key] for key in ("game", "players", "option") if key in given}
        choices = _common_choices([cell.choices for cell in cells.values()], own.get("game"))
        game = GameSettings(**settings.merged(choices, own)).make_game()

        def distance(other: str) -> tuple[Any, ...]:
            theirs, players = cells[other].game, cells[other].game.num_players
            # More players win a tie, since three are more like four than like two.
            return theirs.name != game.name, abs(players - game.num_players), -players, other not in self._grid

        least = min(map(distance, cells))
        taken = _common([cell.changed for other, cell in cells.items() if distance(other) == least])
        if "init" in given or "init" in taken:  # It brings its own widths.
            taken.pop("widths", None)
        return settings.merged(choices, taken, given)

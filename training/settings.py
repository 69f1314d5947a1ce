"""Settings as dataclasses. Flags, keywords, files and sweeps' grids all pass the same checks."""

import dataclasses
import json
import math
import os
import re
import tomllib
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agents.loading.built_in_spec import path_spec
from agents.loading.labels import Labelled, labelled
from agents.loading.program import Program
from envs import Game, make_game
from envs.batch.slots import AUTO
from envs.engine.streams import MAX_SEED
from envs.game import require_game
from envs.game_code import code_of
from envs.support import UsageError, checks, parsing

Rules = Mapping[str, Any]
"""What `setting` was given, with the setting's `default`."""

_MAX_FILE_CHARACTERS = 2**20
_NEVER = 10**9
"""The `max_steps` that stands for no limit, since no game has this many actions."""


def setting(default: Any, doc: str, **rules: Any) -> Any:
    """Declare a field of a class of settings, as in `rate: float = setting(0.1, "...", low=0)`.

    The field's type may be int, float, bool, str, or a tuple of one of those. A tuple of text is a
    flag that repeats.

    Args:
        default: Its value if none is given.
        doc: What --help says about it.
        **rules: `low` and `high` bound a number, and `choices` lists the words that are allowed.
            `spec=True` marks a setting that names agents, and that also takes the objects. `shown`
            is the value's name in --help.

    Returns:
        A dataclass field.
    """
    return dataclasses.field(default=default, metadata={"doc": doc} | rules)


def max_steps_setting(what: str) -> Any:
    """Declare the setting `max_steps`, whose default is the game's own limit."""
    doc = f"{what} is cut off after this many actions; auto is the game's own limit"
    return setting(AUTO, doc, low=1, high=_NEVER)


@dataclass(frozen=True, kw_only=True)
class GameSettings:
    """What every command takes."""

    game: str = setting(
        "fliegenschmaus", "a built-in game's name, or your own", shown="NAME|FILE.py:CLASS"
    )
    players: int | None = setting(
        None, "the number of players (default: the game's own)", low=2, high=100
    )
    option: tuple[str, ...] = setting(
        (), "a game option, as in advanced=true or deck.swatter=5", shown="KEY=VALUE"
    )
    seed: int = setting(0, "the same seed gives the same result", low=0, high=MAX_SEED)

    def make_game(self) -> Game:
        """Return the game that these settings choose."""
        options: dict[str, Any] = {}
        for text in self.option:
            key, value = parsing.assignment(text, "--option")
            *table_names, last = key.split(".")
            table = options
            for name in table_names:
                table = table.setdefault(name, {})
                if not isinstance(table, dict):
                    raise UsageError(f"the option {name} is not a table, so it has no part {last}")
            table[last] = value
        if self.players is not None:
            if options.get("players", self.players) != self.players:
                raise UsageError(
                    f"--players is {self.players}, but the option players is {options['players']}"
                )
            options["players"] = self.players
        source = self.game.source if isinstance(self.game, Program) else self.game
        return make_game(source, **options)


def game_settings(game: Game | str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's keywords with those that choose its game, which is a game or a name."""
    if isinstance(game, str):
        return {**keywords, "game": game}
    require_game(game)
    for key in ("players", "option", "options"):
        if keywords.get(key) is not None:
            raise UsageError(f"{key} goes with a game's name, not with a game that is already made")
    options = tuple(f"{key}={json.dumps(value)}" for key, value in game.options.items())
    code = code_of(type(game))
    return {**keywords, "game": Program.read(code, {}) if code else game.name, "option": options}


def option_flags(options: Mapping[str, Any]) -> tuple[str, ...]:
    """Return a table of game options as values of --option."""
    flat = parsing.flatten(dict(options))
    return tuple(f"{key}={json.dumps(value, default=str)}" for key, value in flat.items())


def flag(name: str) -> str:
    """Return the flag for a setting."""
    return "--" + name.replace("_", "-")


def field_rules(cls: type) -> dict[str, Rules]:
    """Return each setting's rules. One whose default a subclass has changed keeps its rules."""
    rules: dict[str, Rules] = {}
    for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
        for field in dataclasses.fields(base):
            declared = field.metadata or rules.get(field.name, {})
            rules[field.name] = {**declared, "default": field.default}
    return rules


def field_types(cls: type) -> dict[str, Any]:
    """Return the type that each setting is given as, without `| None`."""
    hints = typing.get_type_hints(cls)
    kinds = {}
    for name, rules in field_rules(cls).items():
        kind = rules.get("kind", hints[name])
        origin: Any = typing.get_origin(kind)
        is_optional = origin in (types.UnionType, typing.Union)
        kinds[name] = typing.get_args(kind)[0] if is_optional else kind
    return kinds


# Checking values


def _whole_number(value: Any, rules: Rules, what: str) -> int:
    """Return a checked whole number.

    A setting with an upper limit and a positive default is a count, which begins at 1.
    """
    default = 1 if rules["default"] is None else rules["default"]
    low = rules.get("low")
    if low is None:
        is_count = "high" in rules and np.all(np.greater(default, 0))
        low = 1 if is_count else -(2**63)
    return parsing.count(value, what, low, rules.get("high"))


def _text(value: Any, rules: Rules, what: str) -> Any:
    if rules.get("spec") and not isinstance(value, str):
        if isinstance(value, os.PathLike):
            return path_spec(Path(value))
        if callable(value) or hasattr(value, "act") or isinstance(value, Labelled):
            return value
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip():
        raise UsageError(f"{what} must be text that is not empty, not {checks.show(value)}")
    return checks.pick(value, rules["choices"], what) if "choices" in rules else os.fspath(value)


def _tuple(value: Any, kind: Any, rules: Rules, what: str) -> tuple[Any, ...]:
    if isinstance(value, str) and kind in (int, float):
        if re.search(r",0\d", value):  # As in 1,024, which would be read as 1 and 24.
            raise UsageError(
                f"{what} is a list of numbers, so {value} cannot have a separator of thousands"
            )
        value = value.strip("[] ").replace(",", " ").split()
    if isinstance(value, Mapping) and rules.get("labelled"):
        return tuple(
            Labelled(label, _convert(agent, kind, rules, what))
            for label, agent, _ in labelled(value)
        )
    items = value if type(value) in (list, tuple, np.ndarray) else [value]
    return tuple(_convert(item, kind, rules, what) for item in items)


def _convert(value: Any, kind: Any, rules: Rules, what: str) -> Any:
    """Return `value` as the type `kind`, if it keeps to the setting's rules."""
    default = rules["default"]
    if type(value) is type(default) and type(value) in (kind, str) and value == default:
        return value  # A setting always takes its own default, whatever its rules say.
    if typing.get_origin(kind) is tuple:
        return _tuple(value, typing.get_args(kind)[0], rules, what)
    if kind is int:
        return _whole_number(value, rules, what)
    if kind is str:
        return _text(value, rules, what)
    if kind is Path:
        return parsing.path(_text(value, rules, what))
    if isinstance(value, str):
        value = parsing.value(value)
    if kind is bool:
        return checks.boolean(value, what)
    if kind is float:
        low = rules.get("low", -math.inf)
        return checks.real_number(value, what, low, rules.get("high", math.inf))
    raise UsageError(
        f"the setting {what} must be declared as int, float, bool, str or a tuple[X, ...] of those"
    )


def setting_names(cls: type, is_stored: bool = False) -> list[str]:
    """Return the settings that a user can give; with `is_stored`, those that a run's file can."""
    rules = field_rules(cls)
    return [name for name in rules if is_stored or "stored_only" not in rules[name]]


def checked(cls: type, values: Mapping[str, Any], is_stored: bool = False) -> dict[str, Any]:
    """Return `values` with each key a field of `cls`, and each value of its type and in its range.

    A table `options` is added to `option`. A value of None counts as not given, with two
    exceptions. `max_steps=None` means no limit. `seed=None` is checked like any other seed, because
    in other calls it means a fresh seed, and must not silently become the default.

    Raises:
        UsageError: If a key or a value is wrong.
    """
    rules = field_rules(cls)
    kinds = field_types(cls)
    values = checks.known_keys(values, [*setting_names(cls, is_stored), "options"], "setting")
    if values.get("max_steps", AUTO) is None:
        values["max_steps"] = _NEVER
    values = {key: value for key, value in values.items() if value is not None or key == "seed"}
    options = values.pop("options", {})
    if not isinstance(options, Mapping):
        raise UsageError(
            f"options must be a table of the game's options, not {checks.show(options)}"
        )
    result = {
        key: _convert(value, kinds[key], rules[key], flag(key)) for key, value in values.items()
    }
    if options:
        result["option"] = (*option_flags(options), *result.get("option", ()))
    return result


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Combine checked settings, of which later ones win. Game options add up."""
    result: dict[str, Any] = {}
    for layer in layers:
        earlier = result.pop("option", ())
        later = layer.get("option", ())
        # The setting `players` and the option of that name take each other's place.
        if "players" in layer:
            earlier = [text for text in earlier if not text.startswith("players=")]
        elif any(text.startswith("players=") for text in later):
            result.pop("players", None)
        result |= layer
        if earlier or later:
            result["option"] = (*earlier, *later)
    return result


def read_toml(path: Path) -> dict[str, Any]:
    """Return the content of a configuration file.

    Raises:
        UsageError: If it cannot be read, is too large, or is not TOML.
    """
    with parsing.open_text(path, "configuration") as stream:
        try:
            text = stream.read(_MAX_FILE_CHARACTERS + 1)
            is_too_large = len(text) > _MAX_FILE_CHARACTERS
            table = {} if is_too_large else tomllib.loads(text, parse_float=parsing.decimal)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not valid TOML: {error}") from None
    if is_too_large:
        raise UsageError(f"{path} is larger than the limit of 1 MB for a configuration")
    if "format" not in table:  # A person has typed it, perhaps with a path such as "runs\new".
        for key, value in parsing.flatten(table).items():
            if isinstance(value, str) and re.search(r"[\b\t\n\f\r]", value):
                raise UsageError(
                    f"{path}: {key} is {value!r}, with a control character. "
                    "Write a path in 'single quotes'."
                )
    return table

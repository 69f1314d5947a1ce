"""Settings as dataclasses. Flags, configuration files and sweeps' grids all pass through the same checks."""

import dataclasses
import json
import tomllib
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envs import Game, make_game
from envs.engine.streams import MAX_SEED
from envs.support import UsageError, checks, parsing

MAX_CONFIG_BYTES = 2**20


def setting(default: Any, doc: str, **rules: Any) -> Any:
    """Declare a documented field.

    `rules` may hold `low` and `high` for numbers, `choices` for words, `shown` for the value's name in --help,
    and `positional`. A tuple of words is a flag that repeats.
    """
    return dataclasses.field(default=default, metadata={"doc": doc} | rules)


@dataclass(frozen=True, kw_only=True)
class GameSettings:
    """What every command takes."""

    game: str = setting("fliegenschmaus", "fliegenschmaus, floh_am_po, or a registered game", shown="NAME")
    players: int | None = setting(None, "the number of players (default: the game's own)", low=2, high=100)
    option: tuple[str, ...] = setting(
        (), "a game option, as in advanced=true, deck.swatter=5 or start_fleas=[5,0,3]", shown="KEY=VALUE"
    )
    seed: int = setting(0, "the same seed gives the same result", low=0, high=MAX_SEED)

    def make_game(self) -> Game:
        options: dict[str, Any] = {}
        for text in self.option:
            key, value = parsing.assignment(text, "--option")
            *tables, last = key.split(".")
            table = options
            for name in tables:
                table = table.setdefault(name, {})
                if not isinstance(table, dict):
                    raise UsageError(f"the option {name} is not a table, so it has no part {last}")
            table[last] = value
        if self.players is not None:
            if options.get("players", self.players) != self.players:
                raise UsageError(f"--players is {self.players}, but the option players is {options['players']}")
            options["players"] = self.players
        return make_game(self.game, **options)


def option_flags(options: Mapping[str, Any]) -> tuple[str, ...]:
    """Return a table of game options as values of --option."""
    return tuple(f"{key}={json.dumps(value, default=str)}" for key, value in parsing.flatten(dict(options)).items())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def field_types(cls: type) -> dict[str, Any]:
    """Return each field's type, without `| None`."""
    hints = typing.get_type_hints(cls)
    return {name: typing.get_args(t)[0] if isinstance(t, types.UnionType) else t for name, t in hints.items()}


def _coerce(value: Any, kind: Any, rules: Mapping[str, Any], what: str) -> Any:
    if typing.get_origin(kind) is tuple:
        item = typing.get_args(kind)[0]
        if isinstance(value, str) and item is int:
            value = value.strip("[] ").replace(",", " ").split()
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_coerce(each, item, rules, what) for each in items)
    if kind is int:
        return checks.whole_number(parsing.count(value), what, rules.get("low", 1), rules.get("high"))
    if kind in (float, bool):
        value = parsing.value(value) if isinstance(value, str) else value
        return (
            checks.boolean(value, what)
            if kind is bool
            else checks.real_number(value, what, rules["low"], rules["high"])
        )
    if not isinstance(value, str | Path) or not str(value).strip():
        raise UsageError(f"{what} must be text that is not empty, not {checks.show(value)}")
    if kind is Path:
        return parsing.path(value)
    return checks.pick(value, rules["choices"], what) if "choices" in rules else str(value)


def checked(cls: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return `given` with each key a field of `cls` and each value of that field's type and in its range."""
    fields, kinds = {field.name: field for field in dataclasses.fields(cls)}, field_types(cls)
    values = checks.known_keys(given, [*fields, "options"], "setting")
    options = values.pop("options", {})
    if not isinstance(options, Mapping):
        raise UsageError(f"options must be a table of the game's options, not {checks.show(options)}")
    result = {key: _coerce(value, kinds[key], fields[key].metadata, flag(key)) for key, value in values.items()}
    return result | ({"option": (*option_flags(options), *result.get("option", ()))} if options else {})


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Combine checked settings; later ones win. Game options add up, since each names its own key."""
    result: dict[str, Any] = {}
    for layer in layers:
        earlier, own = result.pop("option", ()), layer.get("option", ())
        if "players" in layer:  # It takes the place of an earlier layer's option of that name.
            earlier = [text for text in earlier if not text.startswith("players=")]
        elif any(text.startswith("players=") for text in own):
            result.pop("players", None)
        options = (*earlier, *own)
        result |= dict(layer) | ({"option": options} if options else {})
    return result


def read_toml(path: Path) -> dict[str, Any]:
    with parsing.open_text(path, "configuration") as stream:
        try:
            if len(text := stream.read(MAX_CONFIG_BYTES + 1)) <= MAX_CONFIG_BYTES:
                return tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not valid TOML: {error}") from None
    raise UsageError(f"{path} is larger than the limit of 1 MB for a configuration")

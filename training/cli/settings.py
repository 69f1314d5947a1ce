"""Settings as dataclasses. Flags, configuration files and sweeps' grids all pass through the same checks."""

import argparse
import dataclasses
import json
import tomllib
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from agents.weights import flatten
from envs import Game, checks, make_game, typed
from envs.streams import MAX_SEED

MAX_CONFIG_BYTES = 2**20
_Settings = TypeVar("_Settings")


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
            key, value = typed.assignment(text, "--option")
            *tables, last = key.split(".")
            table = options
            for name in tables:
                table = table.setdefault(name, {})
                if not isinstance(table, dict):
                    raise ValueError(f"the option {name} is not a table, so it has no part {last}")
            table[last] = value
        if self.players is not None:
            if options.get("players", self.players) != self.players:
                raise ValueError(f"--players is {self.players}, but the option players is {options['players']}")
            options["players"] = self.players
        return make_game(self.game, **options)


def option_flags(options: Mapping[str, Any]) -> tuple[str, ...]:
    """Return a table of game options as values of --option."""
    return tuple(f"{key}={json.dumps(value, default=str)}" for key, value in flatten(dict(options)).items())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _kinds(cls: type) -> dict[str, Any]:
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
        return checks.whole_number(typed.count(value), what, rules.get("low", 1), rules.get("high"))
    if kind in (float, bool):
        value = typed.value(value) if isinstance(value, str) else value
        return (
            checks.boolean(value, what)
            if kind is bool
            else checks.real_number(value, what, rules["low"], rules["high"])
        )
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError(f"{what} must be text that is not empty, not {checks.show(value)}")
    if kind is Path:
        return typed.path(value)
    return checks.pick(value, rules["choices"], what) if "choices" in rules else str(value)


def checked(cls: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return `given` with each key a field of `cls` and each value of that field's type and in its range."""
    fields, kinds = {field.name: field for field in dataclasses.fields(cls)}, _kinds(cls)
    values = checks.known_keys(given, [*fields, "options"], "setting")
    options = values.pop("options", {})
    if not isinstance(options, Mapping):
        raise ValueError(f"options must be a table of the game's options, not {checks.show(options)}")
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
    try:
        with typed.open_text(path, "configuration") as stream:
            text = stream.read(MAX_CONFIG_BYTES + 1)
        if len(text) > MAX_CONFIG_BYTES:
            raise ValueError(f"{path} is larger than the limit of 1 MB for a configuration")
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See --help.")


def parse_flags(cls: type, program: str, arguments: Sequence[str]) -> dict[str, Any]:
    """Return the checked settings that `arguments` give, and no defaults."""
    parser = _Parser(program, description=cls.__doc__, argument_default=argparse.SUPPRESS, allow_abbrev=False)
    kinds, flags = _kinds(cls), ["--help"]
    for field in dataclasses.fields(cls):
        rules, kind = field.metadata, kinds[field.name]
        repeats = kind == tuple[str, ...]
        default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
        doc = rules["doc"] + ("; may be repeated" if repeats and "positional" not in rules else "")
        doc = (doc if default is None or default is False or default == "" else f"{doc} (default: {default})").replace(
            "%", "%%"
        )
        shown = rules.get("shown") or "|".join(rules.get("choices", ())) or ("X" if kind is float else "N")
        if "positional" in rules:
            parser.add_argument(field.name, nargs="*", metavar=shown, help=doc, default=[])
            continue
        flags.append(flag(field.name))
        if kind is bool:
            parser.add_argument(flags[-1], action="store_true", help=doc)
        else:
            parser.add_argument(flags[-1], action="append" if repeats else "store", metavar=shown, help=doc)

    spelled = []
    for argument in arguments:
        name, equals, rest = argument.partition("=")
        spelled.append(checks.pick(name, flags, "flag") + equals + rest if name.startswith("--") else argument)
    given = vars(parser.parse_intermixed_args(spelled))
    return checked(cls, {key: value for key, value in given.items() if value != []})


def parse(cls: type[_Settings], program: str, arguments: Sequence[str]) -> _Settings:
    return cls(**parse_flags(cls, program, arguments))

"""A run's configuration: its trainer, its settings and what they name. config.toml holds it."""

import dataclasses
import json
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import tomli_w

from agents.loading.labels import Labelled, by_label
from agents.loading.making import identity_of
from agents.loading.program import ROLES, Program
from agents.loading.resolving import resolve
from agents.loading.spec import Spec
from agents.loading.spec_text import object_text
from agents.messages import command_line, game_flags
from envs import Game, migrations
from envs.batch.slots import AUTO
from envs.registry import file_of, find_code
from envs.support import UsageError, checks, extras, formats, prefixed
from training.runs.games import PAST, SELF
from training.runs.learner import Learner
from training.runs.run_settings import RunSettings
from training.settings import checked, field_rules, flag

FORMAT = 2
MAY_CHANGE = ("against", "device", "threads", "cuda_graph", "compile")
"""The settings that may be changed when a run is resumed."""
_NOT_STORED = ("out", "resume", "config", "option", "players")


class BuiltInTrainer(NamedTuple):
    """One of flyflea's learners. It is imported from `place`, `module:class`, only when needed."""

    name: str
    place: str

    def load(self) -> type[Learner]:
        extras.require("train", f"training {self.name}")
        return pkgutil.resolve_name(self.place)


Trainer = BuiltInTrainer | Program


def learner_class(trainer: Trainer) -> type[Learner]:
    """Load a trainer's learner.

    Raises:
        UsageError: If the user has named something else.
    """
    learner = trainer.load()
    if isinstance(trainer, BuiltInTrainer):
        return learner
    if not isinstance(learner, type) or not issubclass(learner, Learner):
        raise UsageError(
            f"a trainer of your own must be a subclass of training.Learner, and {trainer.label} "
            "is none"
        )
    if trainer.settings:
        raise UsageError(
            "a learner's settings go beside the others, and not after its name as in "
            f"{trainer.label}"
        )
    return learner


def agent_settings(cls: type[RunSettings]) -> list[str]:
    """Return the names of the settings that name agents, and so may name files."""
    rules = field_rules(cls)
    return [name for name in rules if rules[name].get("spec") and name not in ROLES]


class ChosenDtype(NamedTuple):
    """The dtype that `--dtype auto` chose, and the type of device that it was chosen for."""

    dtype: str
    device: str


@dataclass(frozen=True, eq=False)
class RunConfig:
    """All that decides a run's result.

    Attributes:
        trainer: A built-in one, or the user's learner.
        settings: An instance of that learner's `Settings`.
        inputs: The *identities*, which are hashes of content, of the code and agents that the
            settings name. They are keyed by setting, and `resolved` fills them in.
        chosen_dtype: Is set when a run with `--dtype auto` first starts on a device.
    """

    trainer: Trainer
    settings: RunSettings
    inputs: dict[str, list[str]] = field(default_factory=dict)
    chosen_dtype: ChosenDtype | None = None

    def __post_init__(self) -> None:
        """Replace `max_steps=auto` with the game's limit, which a later release may change."""
        if str(self.settings.max_steps) == AUTO:
            limit = self.make_game().max_steps
            settings = dataclasses.replace(self.settings, max_steps=limit)
            object.__setattr__(self, "settings", settings)

    @classmethod
    def of(cls, trainer: Trainer, values: Mapping[str, Any]) -> Self:
        """Return the configuration with these checked values, as `read_settings` gives them."""
        values = dict(values)
        chosen_dtype = values.pop("chosen_dtype", None)
        return cls(trainer, learner_class(trainer).Settings(**values), chosen_dtype=chosen_dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the settings as a dict, since a user's class is found only through its learner."""
        return _rebuild, (self.trainer, vars(self.settings), self.inputs, self.chosen_dtype)

    def replace(self, **changes: Any) -> Self:
        """Return this configuration with other values for some settings."""
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, **changes))

    @property
    def name(self) -> str:
        return self.trainer.source.name if isinstance(self.trainer, Program) else self.trainer.name

    def make_game(self) -> Game:
        return self.settings.make_game()

    @property
    def programs(self) -> dict[str, Program]:
        """The user's own learner and network, by role."""
        roles = {"trainer": self.trainer, "network": self.settings.network}
        return {role: program for role, program in roles.items() if isinstance(program, Program)}

    @property
    def copies(self) -> dict[str, Program]:
        """The code that the run keeps a copy of: `programs`, and the user's own game."""
        game = self.settings.game
        return self.programs | ({"game": game} if isinstance(game, Program) else {})

    # The settings that name agents

    def with_agents(self, change: Callable[[str, Any], Any]) -> Self:
        """Return this configuration with `change(setting, agent)` for each spec or object in it."""

        def changed(key: str, item: Any) -> Any:
            if key == "against":
                label, agent, _ = Labelled.of(item)
                return Labelled(label, change(key, agent))
            if isinstance(item, str) and checks.fold(item) in (SELF, PAST):
                return checks.fold(item)
            return change(key, item)

        changes = {}
        for key in agent_settings(type(self.settings)):
            value = getattr(self.settings, key)
            if type(value) is tuple:
                changes[key] = tuple(changed(key, item) for item in value)
            elif value is not None:
                changes[key] = changed(key, value)
        return self.replace(**changes)

    def agents(self) -> list[tuple[str, Any]]:
        """Return each spec or object that the settings name, with its setting."""
        found: list[tuple[str, Any]] = []

        def note(key: str, item: Any) -> Any:
            found.append((key, item))
            return item

        self.with_agents(note)
        return found

    def named(self) -> dict[str, list[Any]]:
        """Return all code and agents that it names, under the keys of `inputs`."""
        named: dict[str, list[Any]] = {role: [program] for role, program in self.copies.items()}
        for key in agent_settings(type(self.settings)):
            value = getattr(self.settings, key)
            if key == "against":
                named |= {f"against {label}": [agent] for label, agent in by_label(value).items()}
            elif value:
                named[key] = list(value) if type(value) is tuple else [value]
        return named

    def resolved(self, read_stored: Callable[[str, str], Any] | None = None) -> Self:
        """Return this configuration with each spec's files read, so later edits do not count.

        Args:
            read_stored: Is called as `read_stored(setting, text)`. It returns the spec if the text
                comes from a stored run, and None if the user has typed it.
        """
        if not isinstance(self.settings.game, Program):
            code = find_code(self.settings.game)
            if code:
                return self.replace(game=Program.read(code, {})).resolved(read_stored)
        game = self.make_game()

        def read(key: str, item: Any) -> Any:
            if not isinstance(item, str):
                return item
            with prefixed(f"{flag(key)}: "):
                stored = read_stored(key, item) if read_stored else None
                is_init = key == "init"
                return stored or resolve(item, game, trusted=not is_init, weights=is_init)

        config = self.with_agents(read)
        labels = [Labelled.of(item).label for item in self.settings.against]
        for label in labels:
            if labels.count(label) > 1:
                raise UsageError(
                    f"--against has the label {label} twice. Give each its own, as in LABEL=SPEC."
                )
        inputs = {
            key: [item if item in (SELF, PAST) else identity_of(item, game) for item in items]
            for key, items in config.named().items()
        }
        return dataclasses.replace(config, inputs=inputs)

    # The configuration file

    def table(self) -> dict[str, Any]:
        """Return the configuration as its file holds it, except for `inputs`."""
        game = self.make_game()
        pinned = self.with_agents(
            lambda _, item: item.pinned(game) if isinstance(item, Spec) else item
        )
        is_own = isinstance(self.trainer, Program)
        table: dict[str, Any] = {"format": FORMAT}
        table["trainer"] = str(self.trainer) if is_own else self.name
        rules = field_rules(type(self.settings))
        for key in rules:
            value = getattr(pinned.settings, key)
            is_unset = value is None or (key == "against" and not value)
            is_needless = "stored_only" in rules[key] and not value
            if key not in _NOT_STORED and not is_unset and not is_needless:
                table[key] = _as_toml(value)
        if self.settings.seed >= 2**63:  # That is too large for TOML's integers.
            table["seed"] = str(self.settings.seed)
        if self.chosen_dtype and table["dtype"] == "auto":
            table["dtype"], table["dtype_chosen_for"] = self.chosen_dtype
        table |= _game_table(game)
        if file_of(game):
            table["game_file"] = str(self.settings.game)
        if self.copies:
            table["code"] = {role: program.stored for role, program in self.copies.items()}
        return table

    def fixed_table(self) -> dict[str, Any]:
        """Return the part of `table` that names no file and is the same throughout a run."""
        left_out = ["format", "code", "game_file", *ROLES, *MAY_CHANGE]
        left_out += agent_settings(type(self.settings))
        table = dataclasses.replace(self, chosen_dtype=None).table()
        return {key: value for key, value in table.items() if key not in left_out}

    def toml(self) -> str:
        """Return the content of config.toml."""
        inputs = {key: items for key, items in self.inputs.items() if set(items) - {SELF, PAST}}
        return tomli_w.dumps(self.table() | ({"inputs": inputs} if inputs else {}))

    def command(self) -> str:
        """Return a command that trains the same weights. It leaves out what is at its default."""
        table = self.table()
        game = self.make_game()
        words = game_flags(game)
        for key, rules in field_rules(type(self.settings)).items():
            default = game.max_steps if key == "max_steps" else rules["default"]
            is_default = table.get(key) == _as_toml(default) and key != "seed"
            is_left_out = key in ("game", "option", "against") or "stored_only" in rules
            if key not in table or is_default or is_left_out:
                continue
            values = table[key] if isinstance(table[key], list) else [table[key]]
            if table[key] is True:
                words.append(flag(key))
            elif isinstance(table[key], list) and all(isinstance(value, str) for value in values):
                words += [word for value in values for word in (flag(key), value)]
            else:
                words += [flag(key), ",".join(map(str, values))]
        if isinstance(self.trainer, Program):
            return command_line("", table["trainer"], *words)
        return command_line(self.name, *words)


def _rebuild(
    trainer: Trainer, values: dict[str, Any], inputs: dict[str, list[str]], chosen_dtype: Any
) -> RunConfig:
    return RunConfig(trainer, learner_class(trainer).Settings(**values), inputs, chosen_dtype)


def _as_toml(value: Any) -> Any:
    if type(value) is tuple:
        return [_as_toml(item) for item in value]
    if isinstance(value, Labelled | str | Path):
        return str(value)
    return value if isinstance(value, int | float) else object_text(value)


def _game_table(game: Game) -> dict[str, Any]:
    """Return the game's entries in config.toml.

    TOML has no null, so an option that holds one is stored as the text of a flag.
    """
    table: dict[str, Any] = {"game": game.name, "options": {}}
    for key, value in game.options.items():
        text = json.dumps(value)
        if "null" in text:
            table.setdefault("option", []).append(f"{key}={text}")
        else:
            table["options"][key] = value
    return table


def plain_settings(table: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """Return a configuration file's table as a user could have typed it.

    A table with a `format` was written by a run. If that format is old, it is upgraded.

    Args:
        table: The file's content.
        names: The settings that the trainer has.
    """
    values = {key: value for key, value in table.items() if key not in ("code", "inputs")}
    version = values.pop("format", FORMAT)
    formats.check_format(version, FORMAT)
    if version == 1:
        values = migrations.upgrade_settings(values, names)
    if "game_file" in values:
        values["game"] = values.pop("game_file")
    return values


def read_settings(trainer: Trainer, table: Mapping[str, Any], source: Path) -> dict[str, Any]:
    """Return the checked settings of a configuration file, for `RunConfig.of`.

    Raises:
        UsageError: If a setting is wrong, or if the file is for another built-in trainer.
    """
    cls = learner_class(trainer).Settings
    with prefixed(f"{source}: "):
        values = plain_settings(table, list(field_rules(cls)))
        named = values.pop("trainer", None)
        if isinstance(trainer, BuiltInTrainer) and named not in (None, trainer.name):
            raise UsageError(f"it is for the trainer {named}, not {trainer.name}")
        device = values.pop("dtype_chosen_for", None)
        settings = checked(cls, values, is_stored="format" in table)
        if "config" in settings:
            raise UsageError("a configuration cannot name another one")
    if device is not None and "dtype" in settings:
        settings |= {"dtype": "auto", "chosen_dtype": ChosenDtype(settings["dtype"], str(device))}
    return settings

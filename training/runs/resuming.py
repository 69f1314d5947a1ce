"""Finds the configuration that a stored run resumes with, and refuses any change to it."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

from agents.loading.program import ROLES, Program
from agents.loading.resolving import resolve
from agents.loading.spec import Spec
from agents.loading.spec_text import relocated
from envs import migrations
from envs.registry import find_code, is_file, stored_game
from envs.support import UsageError, parsing, prefixed, say
from envs.support.code import Code
from envs.support.fingerprint import UNKNOWN
from training import settings
from training.runs.config import (
    MAY_CHANGE,
    BuiltInTrainer,
    RunConfig,
    Trainer,
    read_settings,
)
from training.runs.folder import RunFolder
from training.runs.games import PAST, SELF
from training.runs.new_runs import require_own_labels, trust_agents
from training.settings import flag

Identities = Mapping[str, list[str]]


class StoredRun(NamedTuple):
    """What a run's config.toml says.

    Attributes:
        config: The configuration, with the files that it names as they are now. A spec whose file
            is gone stays text.
        inputs: The identities that those files had when the run last wrote it.
    """

    config: RunConfig
    inputs: dict[str, list[str]]


def read_stored(trainer: Trainer, folder: RunFolder, table: Mapping[str, Any]) -> StoredRun:
    """Read a run's configuration `table` for `trainer`. Only the code of the run's game is run."""

    def read_spec(key: str, text: str) -> str:
        with suppress(UsageError):
            return resolve(relocated(text, folder.path), trusted=False)
        return text

    left_out = ("network", "game_file")
    without_code = {key: value for key, value in table.items() if key not in left_out}
    values = read_settings(trainer, without_code, folder.config)
    with prefixed(f"{folder.config}: "):
        game = stored_game(values["game"], table["code"].get("game"), [folder.path], exactly=True)
    if isinstance(game, Code):
        values["game"] = Program.read(game, {}, head=table.get("game_file"))
    else:
        values["game"] = game
    copies = {
        role: Program.stored_in(folder.path, table["code"][role], role, head=str(table.get(role)))
        for role in ROLES
        if role in table["code"]
    }
    config = RunConfig.of(trainer, values | {"network": copies.get("network")}).resolved(read_spec)

    inputs = dict(config.inputs)
    if "trainer" in copies:
        inputs["trainer"] = [copies["trainer"].identity(config.make_game())]
    for key, identities in table["inputs"].items():
        if table["format"] == 1 and key in inputs:
            texts = list(map(str, config.named()[key]))
            identities = migrations.upgrade_identities(identities, texts, inputs[key])
        inputs[key] = identities
    return StoredRun(config, inputs)


def changed_settings(before: RunConfig, after: RunConfig) -> list[str]:
    """Return the settings that differ although a run must keep them. Files are not compared."""

    def flat(config: RunConfig) -> dict[str, Any]:
        return parsing.flatten(config.fixed_table() | {"options": config.make_game().options})

    old = flat(before)
    new = flat(after)
    changed = [key for key in old | new if old.get(key) != new.get(key) and key != "option"]
    return [key.removeprefix("options.") for key in changed]


def changed_inputs(before: Identities, after: Identities) -> list[str]:
    """Return the keys whose identities differ.

    An object whose identity is unknown matches anything except `self` and `past`.
    """

    def differ(old: str, new: str) -> bool:
        is_learner = old in (SELF, PAST) or new in (SELF, PAST)
        return old != new and (is_learner or UNKNOWN not in (old, new))

    changed = []
    for key in {**before, **after}:
        old = before.get(key, [])
        new = after.get(key, [])
        if len(old) != len(new) or any(map(differ, old, new)):
            changed.append(key)
    return changed


def with_values(config: RunConfig, values: Mapping[str, Any]) -> RunConfig:
    """Return a stored configuration with some checked values in the place of its own."""
    values = dict(values)
    values.pop("chosen_dtype", None)
    if config.chosen_dtype and values.get("dtype") == config.chosen_dtype.dtype:
        del values["dtype"]  # The run has already chosen this dtype, so it is no change.
    return config.replace(**settings.merged({"option": config.settings.option}, values))


def stored_program(folder: RunFolder, table: Mapping[str, Any], role: str, named: Any) -> Program:
    """Load a run's trainer or network: what the user has `named`, or else the run's copy."""
    text = relocated(str(table.get(role)), folder.path)
    with prefixed(f"cannot resume {folder.path}: its {role}: "):
        program = Program.stored_in(folder.path, table["code"][role], role, named, text)
        program.require_trusted(is_typed=bool(named)).load()
    return program


def resumed_config(trainer: Trainer, folder: RunFolder, values: Mapping[str, Any]) -> RunConfig:
    """Return the configuration that a run resumes with.

    Args:
        trainer: The run's trainer, or an edited version that the user has named.
        folder: The run's folder.
        values: The checked settings that the user has given again.

    Raises:
        UsageError: If a setting that must stay the same differs from the run's own, or if a file
            that the run names has changed and is not named again.
    """
    table = folder.read_config()
    values = dict(values)
    is_own_trainer = "trainer" in table["code"]
    if isinstance(trainer, BuiltInTrainer) == is_own_trainer:
        name = trainer.name if isinstance(trainer, BuiltInTrainer) else trainer.label
        raise UsageError(f"{folder.config}: it is for the trainer {table['trainer']}, not {name}")
    network = values.pop("network", None)
    if "network" in table["code"]:
        network = stored_program(folder, table, "network", network)
    elif network:
        raise UsageError(
            "a resumed run keeps its network, and this one has the built-in one. "
            "Leave out --network."
        )
    if is_file(values.get("game")):
        find_code(values["game"])  # Once loaded, it can stand in for a copy that is not trusted.

    stored = read_stored(trainer, folder, table)
    folder.require_resumable()
    config = _with_same_settings(stored.config, values | {"network": network})
    _require_usable(config, folder, values)
    if "against" in values:
        require_own_labels(config, config.make_game())
    if folder.summary.exists():
        _require_trusted(config, folder, values)
        differing = changed_inputs(stored.inputs, config.inputs)
        if "against" in values and any(key.startswith("against ") for key in differing):
            raise UsageError(
                f"{folder.path} is finished, so --against has no effect. The arena scores it "
                "against others."
            )
        return config

    changed = _changed_files(stored, config, folder, values)
    _require_trusted(config, folder, values)
    trust_agents(config)
    for key in MAY_CHANGE:
        if key == "against":  # `_changed_files` has compared these agents.
            continue
        if getattr(stored.config.settings, key, None) != getattr(config.settings, key, None):
            changed.append(key)
    if changed:
        say(
            f"Changed since the last checkpoint: {', '.join(changed)}. The bits may differ from an "
            "unbroken run's."
        )
    return config


def _with_same_settings(stored: RunConfig, values: Mapping[str, Any]) -> RunConfig:
    """Return the stored configuration with what was given again, unless that changes the run."""
    try:
        config = with_values(stored, values)
        changed = changed_settings(stored, config)
    except UsageError:  # The stored options do not even fit what was given.
        changed = [key for key in values if values[key] != getattr(stored.settings, key, None)]
        if not changed:
            raise
    if not changed:
        config = config.resolved(lambda key, text: None if key in values else text)
        differing = changed_inputs(stored.inputs, config.inputs)
        changed = [key for key in differing if key in values and key not in ROLES]
    if changed:
        raise UsageError(
            f"a resumed run keeps its settings, but these differ: {', '.join(map(flag, changed))}. "
            "To train on with others, start a new run from it, by --init."
        )
    return config


def _not_given_again(
    config: RunConfig, folder: RunFolder, values: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    """Yield each stored spec that the run still needs, with its setting, unless it is given."""
    for key, item in config.agents():
        is_used_up = key == "init" and folder.state.exists()
        if key not in values and not is_used_up:
            yield key, item


def _naming_setting(key: str, folder: RunFolder) -> AbstractContextManager[None]:
    """Let an error say which of the run's settings must be given again."""
    advice = f". Give it again, by {flag(key)} or {key}=..."
    return prefixed(f"the {key} in {folder.config} cannot be used: ", advice)


def _require_usable(config: RunConfig, folder: RunFolder, values: Mapping[str, Any]) -> None:
    """Refuse stored specs whose files are gone, or that were Python objects."""
    for key, item in _not_given_again(config, folder, values):
        if not isinstance(item, Spec) and not folder.summary.exists():
            with _naming_setting(key, folder):
                if item.startswith("<object "):
                    raise UsageError(f"it was {item}")
                resolve(item)


def _require_trusted(config: RunConfig, folder: RunFolder, values: Mapping[str, Any]) -> None:
    """Refuse stored specs with code that the user has neither named nor trained with."""
    for key, item in _not_given_again(config, folder, values):
        if isinstance(item, Spec):
            with _naming_setting(key, folder):
                item.require_trusted(is_typed=False)


def _changed_files(
    stored: StoredRun, config: RunConfig, folder: RunFolder, values: Mapping[str, Any]
) -> list[str]:
    """Return the inputs that have changed and that the user has named again.

    Raises:
        UsageError: If an input has changed that the user has not named again.
    """
    changed = []
    for key in changed_inputs(stored.inputs, config.inputs):
        setting = key.partition(" ")[0]
        is_already_loaded = setting == "init" and folder.state.exists()
        if is_already_loaded or key not in stored.inputs or key not in config.inputs:
            continue
        if setting not in (*values, *ROLES, "game"):
            names = [str(item) for item in config.named()[key]]
            flags = shlex.join(word for name in names for word in (flag(setting), name))
            raise UsageError(
                f"the {setting} of {folder.path} has changed since the run was saved. Put back "
                f"what it was, or accept the change by naming it again: {flags}"
            )
        changed.append(key)
    return changed

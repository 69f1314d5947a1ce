"""The settings that a stored run goes on with, and the code that it may run."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.loading import mixture_code, specs, trusted_code
from agents.loading.sources import ROLES, Source, stored_source
from agents.messages import command_line, game_flags, shell_words
from envs.support import UsageError, parsing, prefixed
from training import settings
from training.runs.config import MAY_CHANGE, RunConfig
from training.runs.folder import RunFolder
from training.runs.games import PAST, SELF
from training.runs.learner import settings_class
from training.settings import flag

_OBJECT = re.compile(r"<object .*>")


def read_table(folder: RunFolder) -> dict[str, Any]:
    if not folder.config.is_file():
        raise UsageError(f"{folder.path} is no run folder: it has no {folder.config.name}")
    table = settings.read_toml(folder.config)
    if missing := [key for key in ("format", "trainer", "game", "options") if key not in table]:
        raise UsageError(f"{folder.config} is cut off or is not a run's: it lacks {', '.join(missing)}")
    code = table.setdefault("code", {})
    if not isinstance(code, dict) or not all(isinstance(code.get(role, ""), str) for role in ROLES):
        raise UsageError(f"{folder.config} is damaged: its [code] must name a file for the network or the trainer")
    return table


def stored_config(cls: type[RunConfig], folder: RunFolder, table: Mapping[str, Any]) -> RunConfig:
    """Return a run's settings, without its own code. Files that have moved are looked for around the run."""
    own = "trainer" in table["code"]
    values = cls.read(
        {key: v for key, v in table.items() if key != "network" and (key != "trainer" or not own)}, folder.config
    )
    return cls(**values).with_agents(lambda _, text: specs.relocated(text, folder.path))


def _content(item: Any) -> str | None:
    """Return what identifies a spec, or None for one whose files are gone and for an object."""
    try:
        return trusted_code.content_key(specs.parse(item)) if isinstance(item, str) else None
    except UsageError:
        return None


def changed_settings(before: RunConfig, after: RunConfig) -> list[str]:
    """Return the settings that differ and may not. A file may have moved, and one that is gone may be replaced."""
    old, new = parsing.flatten(before.fixed_table()), parsing.flatten(after.fixed_table())
    changed = [key.removeprefix("options.") for key in old | new if old.get(key) != new.get(key)]
    for key in before.spec_settings():
        then, now = (each if type(each) is tuple else (each,) for each in (getattr(before, key), getattr(after, key)))
        fits = len(then) == len(now) and all(
            a == b
            or (a not in (None, SELF, PAST) and b not in (None, SELF, PAST) and _content(a) in (None, _content(b)))
            for a, b in zip(then, now, strict=True)
        )
        changed += [key] * (not fits and key not in MAY_CHANGE)
    return changed


def remember_code(config: RunConfig) -> None:
    for _, item in config.agents():
        if _content(item) and (spec := specs.parse(item)).runs_code:
            parts = [spec]
            if spec.is_mixture:
                mixture_code.allowed_members(spec)  # To give a file is not yet to name the code in it.
                parts = mixture_code.code_in(spec)
            for key in (item, *map(trusted_code.content_key, parts)):
                trusted_code.remember(key)


def _may_run(text: str, values: object) -> bool:
    """`values` is the whole setting, which is what the first release noted."""
    if (spec := specs.parse(text)).is_mixture:  # A stored `code=` counts only if the user once wrote it.
        return not mixture_code.unnamed_code(spec if trusted_code.was_named(text) else specs.Spec(path=spec.path))
    keys = (text, _content(text), repr(values if type(values) is tuple else (values,)))
    return not spec.runs_code or any(trusted_code.was_named(str(key)) for key in keys)


def resume_advice(trainer: object, path: Path, /, **given: Any) -> str:
    """Return the command that resumes a run with these settings; without a built-in `trainer`, the call."""
    if not isinstance(trainer, str):
        keywords = "".join(f", {key}={'...' if value is ... else repr(value)}" for key, value in given.items())
        return f"training.resume({str(path)!r}{keywords})"
    listed = {key: value if isinstance(value, list) else [value] for key, value in given.items()}
    return command_line(
        trainer, "--resume", path, *(word for key in listed for v in listed[key] for word in (flag(key), v))
    )


def _sources(folder: RunFolder, table: Mapping[str, Any], given: dict[str, Any]) -> dict[str, Source]:
    """Take the code that the user has named out of `given`. For the rest, use the run's copy."""
    code, command = table["code"], None if "trainer" in table["code"] else table["trainer"]
    if "network" in given and "network" not in code:
        raise UsageError("a resumed run keeps its network, and this one has the built-in one. Leave out --network.")
    copies = {role: Source.copied(code[role], folder.path) for role in ROLES if role in code}

    def advice(copy: Path | None) -> str:
        if copy is None:
            return f"Give it again:  {resume_advice(None, folder.path, **dict.fromkeys(copies, ...))}"
        named = {role: str(folder.path / code[role]) for role in copies}
        return f"If you trust it, name it:  {resume_advice(command, folder.path, **named)}"

    named = {role: given.pop(role, None) for role in ROLES}
    with prefixed(f"cannot resume {folder.path}: "):
        found = {role: stored_source(code[role], folder.path, named[role], role, advice) for role in copies}
    texts = {role: specs.relocated(str(table.get(role, source)), folder.path) for role, source in found.items()}
    return {role: dataclasses.replace(source, text=texts[role]) for role, source in found.items()}


def _with_given(stored: RunConfig, given: Mapping[str, Any]) -> RunConfig:
    """Return the stored settings with those that are `given`, which must be the same unless they may change."""
    try:
        config = dataclasses.replace(stored, **settings.merged({"option": stored.option}, given))
        changed = changed_settings(stored, config.with_agents(lambda _, item: item))
    except UsageError:  # The stored options do not even fit what was given.
        changed = [key for key, value in given.items() if value != getattr(stored, key) and key not in MAY_CHANGE]
        if not changed:
            raise
    if changed:
        raise UsageError(f"a resumed run keeps its settings, but these differ: {', '.join(map(flag, changed))}")
    return config


def resumed_config(trainers: Mapping[str, type[RunConfig]], folder: RunFolder, given: Mapping[str, Any]) -> RunConfig:
    """Return the settings that a run goes on with."""
    table, given = read_table(folder), dict(given)
    if "trainer" not in table["code"] and table["trainer"] not in list(trainers):
        raise UsageError(f"{folder.config}: it is for the trainer {table['trainer']}, not {' or '.join(trainers)}")
    sources: dict[str, Any] = _sources(folder, table, given)
    cls = settings_class(sources["trainer"]) if "trainer" in sources else trainers[table["trainer"]]
    stored, given = stored_config(cls, folder, table), settings.checked(cls, given)
    folder.require_resumable()
    anew = shell_words("--init", folder.path, *game_flags(stored.make_game()))
    with prefixed("", f". To train on with others, start a new run with {anew}"):
        config = dataclasses.replace(_with_given(stored, given), **sources)

    # Once there is a checkpoint, the file of `init` is not needed and may be gone.
    needed = dataclasses.replace(config, init=None) if folder.state.exists() else config
    _require_usable(needed, folder, given)
    if folder.summary.exists():
        return config
    remember_code(needed := needed.anchored())
    return dataclasses.replace(needed, init=needed.init or stored.init)


def _with_code_named(item: Any) -> Any:
    is_mixture = _content(item) and specs.parse(item).is_mixture
    return str(mixture_code.with_code_named(specs.parse(item))) if is_mixture else item


def _require_usable(config: RunConfig, folder: RunFolder, given: Mapping[str, Any]) -> None:
    """Refuse stored specs that are gone, were objects, or are code that the user has not named."""
    stored = [(key, text) for key, text in config.agents() if key not in given]
    for key, text in () if folder.summary.exists() else stored:
        if _OBJECT.fullmatch(text):
            raise UsageError(f"its {key} was {text}. Give it again:  {resume_advice(None, folder.path, **{key: ...})}")
        with prefixed(f"the {key} in {folder.config} cannot be used: ", f". Say where it is now by {flag(key)}."):
            specs.parse(text).parts()
    if unnamed := [key for key, text in stored if _content(text) and not _may_run(text, getattr(config, key))]:
        named = config.with_agents(lambda _, item: _with_code_named(item)).table()
        advice = resume_advice(config.trainer, folder.path, **{key: named[key] for key in unnamed})
        raise UsageError(
            f"{folder.config} names code that you have not trained with here, and a run folder may not run code by "
            f"itself. If you trust it, name it:  {advice}"
        )

"""From a trainer's settings to a finished run. Every refusal comes before anything is written."""

import dataclasses
import math
import pkgutil
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits

from agents.loading import trusted_code
from agents.loading.catalogue import load_weights
from agents.messages import command_line, game_flags, title
from agents.networks.weights import Weights
from envs.support import UsageError, extras, formats, parsing
from training import settings
from training.runs import results
from training.runs.config import RunConfig, require_choices
from training.runs.folder import RunFolder, locked, new_folder, require_empty
from training.runs.listener import Listener
from training.runs.signals import deferred_signals

if TYPE_CHECKING:
    from training.runs.learner import Learner

_Config = TypeVar("_Config", bound=RunConfig)


def new_config(cls: type[_Config], given: Mapping[str, Any]) -> _Config:
    """Return the checked settings of a new run."""
    config = cls(**given)
    game = config.make_game()
    if config.init:
        start = load_weights(config.init, game)
        if start.kind != cls.kind:
            raise UsageError(
                f"--init {config.init} is a {start.kind} network, but {cls.trainer} trains a {cls.kind} network"
            )
        if "widths" in given and config.widths != start.widths:
            raise UsageError(f"--widths {config.widths} differs from those of --init, {start.widths}: leave it out")
        config = dataclasses.replace(config, widths=start.widths)
    config.check(game)
    require_choices(game)
    config = config.anchored()
    for values in config.code().values():
        trusted_code.remember(repr(values))
    return config


def read_config(cls: type[_Config], folder: RunFolder) -> tuple[_Config, dict[str, Any]]:
    """Return the settings that a run was started with, also as they were given."""
    if not folder.config.is_file():
        raise UsageError(f"{folder.path} is no run folder: it has no {folder.config.name}")
    table = settings.read_toml(folder.config)
    saved = cls.read(table, folder.config)
    if missing := [key for key in ("format", "trainer", "game", "options") if key not in table]:
        raise UsageError(f"{folder.config} is cut off or is not a run's: it lacks {', '.join(missing)}")
    return cls(**saved), saved


def changed_settings(before: RunConfig, after: RunConfig) -> list[str]:
    old, new = parsing.flatten(before.table()), parsing.flatten(after.table())
    return [key.removeprefix("options.") for key in old | new if old.get(key) != new.get(key)]


def resumed_config(cls: type[_Config], folder: RunFolder, given: Mapping[str, Any]) -> _Config:
    """Return a run's own settings. Any that are `given` as well must be the same."""
    config, saved = read_config(cls, folder)
    folder.require_resumable()
    try:
        changed = changed_settings(config, cls(**settings.merged(saved, given)).anchored()) if given else []
    except UsageError:  # The saved options do not even fit what was given.
        changed = [key for key, value in given.items() if value != saved.get(key)]
    if changed:
        raise UsageError(
            f"a resumed run keeps its settings, but these differ: {', '.join(map(settings.flag, changed))}. To train "
            f"on with other settings, start a new run with --init {folder.path} "
            f"{shlex.join(game_flags(config.make_game()))}"
        )
    unnamed = {key: v for key, v in config.code().items() if key not in given and not trusted_code.was_named(repr(v))}
    if unnamed:
        flags = [word for key, values in unnamed.items() for value in values for word in (settings.flag(key), value)]
        raise UsageError(
            f"{folder.config} names code that you have not trained with here, and a run folder may not run code by "
            f"itself. If you trust it, name it:  {command_line(cls.trainer, '--resume', folder.path, *flags)}"
        )
    return config


def make_learner(config: RunConfig, start: Weights | None) -> "Learner":
    extras.require("train", f"training.{config.trainer}")
    return pkgutil.resolve_name(config.learner)(config, config.make_game(), start)


def train(
    config: RunConfig,
    path: Path | None,
    resume: bool,
    listener: Listener,
    pause_after: float = math.inf,
    on_record: RunConfig | None = None,
) -> RunFolder:
    """Carry a run to its end in `path`, or by default in a new folder under runs/.

    It returns early at the first checkpoint after `pause_after` seconds. If `config` names copies of the run's
    files, `on_record` has the settings that the weights should tell of.
    """
    holds_run = path is not None and RunFolder(path).config.exists()
    advice = "Choose another --out" + (f", or go on with that run by --resume {path}" if holds_run else ".")
    if path is not None and not resume:
        require_empty(path, advice)
    game, from_state = config.make_game(), path is not None and RunFolder(path).state.exists()
    learner = make_learner(config, load_weights(config.init, game) if config.init and not from_state else None)
    from training.runs.loop import Run

    folder = RunFolder(path or new_folder(f"{config.trainer}-{game.name}-{game.num_players}p"))
    with locked(folder.path), threadpool_limits(config.threads, "blas"):
        if not resume:
            require_empty(folder.path, advice)
            formats.write_whole(folder.config, config.toml())
        elif folder.read_summary():
            return folder
        run = Run(learner, on_record or config, folder, listener)
        listener.opened(folder.path)
        run.train(pause_after)
        if learner.steps >= config.steps:
            with deferred_signals(patience=0):
                run.history.draw(f"{config.trainer} on {title(game)}", game.num_players)
                summary = results.summarise(config, run.weights(), learner.steps, run.history.last("seconds"))
            formats.write_whole(folder.summary, formats.json_text(summary))
    return folder

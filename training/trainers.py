"""The trainers by name, and training from Python. `command.py` does the same from flags."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agents.loading.program import Program
from envs import Game
from envs.support import UsageError, checks
from training import settings
from training.cli.shown_run import shown_run
from training.runs.config import BuiltInTrainer, RunConfig, Trainer, learner_class
from training.runs.folder import RunFolder
from training.runs.listener import Callback
from training.runs.new_runs import new_config, require_used, unused_settings, with_file
from training.runs.resuming import resumed_config, stored_program
from training.runs.stored import Run, run_path

TRAINERS = {
    "ppo": BuiltInTrainer("ppo", "training.ppo.ppo:PPO"),
    "td": BuiltInTrainer("td", "training.td.td:TD"),
    "alphazero": BuiltInTrainer("alphazero", "training.alphazero.alphazero:AlphaZero"),
    "sb3": BuiltInTrainer("sb3", "training.sb3.sb3:SB3"),
}


def find_trainer(trainer: Any) -> Trainer:
    """Return the trainer for a name, a subclass of `Learner`, or `FILE.py:CLASS`."""
    if isinstance(trainer, Program):
        return trainer
    if isinstance(trainer, str) and ":" not in trainer and not trainer.endswith(".py"):
        return TRAINERS[checks.pick(trainer, TRAINERS, "trainer")]
    if isinstance(trainer, type):
        place = f"{trainer.__module__}:{trainer.__name__}"
        for built_in in TRAINERS.values():
            if built_in.place == place:
                return built_in
    program = Program.of(trainer, "trainer")
    learner_class(program)
    return program


def trainer_of_run(folder: RunFolder, named: Any) -> Trainer:
    """Return the trainer that a run resumes with: the one that the user has `named`, or its own."""
    table = folder.read_config()
    trainer = None if named is None else find_trainer(named)
    if "trainer" in table["code"] and not isinstance(trainer, BuiltInTrainer):
        return stored_program(folder, table, "trainer", trainer)
    if trainer is not None:
        return trainer
    if table["trainer"] not in list(TRAINERS):
        known = " or ".join(TRAINERS)
        raise UsageError(f"{folder.config}: it is for the trainer {table['trainer']}, not {known}")
    return TRAINERS[table["trainer"]]


class Request(NamedTuple):
    """A run that is ready to start or to resume.

    Attributes:
        config: Its configuration.
        path: Its folder, or None for a new one under runs/.
        resume: Whether it resumes the run in that folder.
    """

    config: RunConfig
    path: Path | None
    resume: bool


def request_for(trainer: Trainer, values: Mapping[str, Any]) -> Request:
    """Return the run that checked settings ask for, which may name a file of more settings."""
    values, chosen = with_file(trainer, values)
    out = values.pop("out", None)
    folder = values.pop("resume", None)
    if folder is None:
        config = new_config(trainer, values)
        require_used({key: why for key, why in unused_settings(config).items() if key in chosen})
        return Request(config, out, resume=False)
    if out and out.resolve() != folder.resolve():
        raise UsageError(
            "--resume takes no --out: it goes on in its own folder. "
            "For a new run from it, use --init."
        )
    if isinstance(trainer, Program) and not trainer.source.is_copy:
        trainer = trainer_of_run(RunFolder(folder), trainer)
    return Request(resumed_config(trainer, RunFolder(folder), values), folder, resume=True)


def _run(trainer: Trainer, keywords: Mapping[str, Any], callback: Callback | None) -> Run:
    if callback is not None and not callable(callback):
        raise UsageError(
            f"callback must be a function of (row, agent), not {checks.show(callback)}"
        )
    request = request_for(trainer, settings.checked(learner_class(trainer).Settings, keywords))
    folder = shown_run(*request, callback=callback, verbose=False)
    return Run(folder.path, request.config.programs)


def train(
    game: Game | str, trainer: Any = "ppo", *, callback: Callback | None = None, **keywords: Any
) -> Run:
    """Train an agent, in a new run folder.

    Args:
        game: A game, or its name. With a name, the keywords `players` and `options` choose its
            variant.
        trainer: "ppo", "td", "alphazero", "sb3", a subclass of `Learner`, or `FILE.py:CLASS`.
        callback: Is called as `callback(row, agent)` after each update. `row` has the columns of
            progress.csv, with NaN for the scores between evaluations. At an evaluation it also has
            `regret` and `nash_conv`, if those were measured. If it returns False, the run saves
            and stops.
        **keywords: The trainer's flags, with `_` for `-`. Where a flag takes a spec, the keyword
            also takes the object. Every trainer has `steps`, `seed`, `out`, `config`, `init`,
            `network`, `checkpoint_every`, `threads`, `device`, `games`, `max_steps`, `evaluations`,
            `against`, `eval_games`, `final_games` and `exact_seconds`. The first three trainers
            also have `dtype`, `widths`, `rollout`, `minibatch`, `epochs`, `optimizer`,
            `muon_decay`, `learning_rate`, `cuda_graph` and `compile`.
            `python -m training TRAINER --help` explains these, and lists each trainer's own.
            Without `out`, the run gets a new folder under runs/.

    Returns:
        The run, which is finished unless the callback has stopped it. It has the folder's `path`,
        the final scores in `summary`, the curves in `progress`, and a method `agent`.

    Raises:
        UsageError: If a setting is wrong or has no effect, or if the network turns NaN.
    """
    return _run(find_trainer(trainer), settings.game_settings(game, keywords), callback)


def resume(
    path: str | os.PathLike[str], *, callback: Callback | None = None, **keywords: Any
) -> Run:
    """Resume a run exactly where it stopped.

    Args:
        path: The run's folder.
        callback: As in `train`.
        **keywords: The objects that `train` was given, since a folder cannot hold those. `trainer`
            and `network` name edited code, and `opponent` accepts a changed file. `against`,
            `device`, `threads`, `cuda_graph` and `compile` may differ from the run's own.

    Returns:
        The run, which is finished unless the callback has stopped it.

    Raises:
        UsageError: If another setting differs, if a file that the run names has changed and is not
            named again, or if the run's state cannot be restored.
    """
    folder = RunFolder(run_path(path))
    for key in sorted({"out", "resume", "config"} & set(keywords)):
        raise UsageError(
            f"resume goes on with the run's own folder and settings, so it takes no {key}"
        )
    if isinstance(keywords.get("game"), Game):
        keywords = settings.game_settings(keywords["game"], keywords)
    trainer = trainer_of_run(folder, keywords.pop("trainer", None))
    return _run(trainer, keywords | {"resume": folder.path}, callback)

"""Turns an entry into the settings of its runs, and refuses what the protocol forbids."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from agents.exact.limits import require_exact_agent, require_solvable
from agents.exact.memory import NotExactError
from agents.loading.built_in_spec import BuiltIn
from agents.loading.labels import labelled
from agents.loading.mixture_files import MixtureFile
from agents.loading.program import Program
from agents.loading.resolving import resolve
from agents.loading.spec_text import split
from envs.batch.opponents import is_spec
from envs.support import UsageError, checks, parsing, users_code
from envs.support.metering import Meter
from training import settings
from training.benchmark.measures import untrained_agent
from training.benchmark.protocol import MARKS, NASH_CONV, REGRET, STEPS, Task
from training.runs.config import RunConfig, learner_class
from training.runs.games import PAST, SELF
from training.runs.learner import Learner
from training.runs.new_runs import new_config, require_used, unused_settings
from training.trainers import find_trainer

# The benchmark measures a run's checkpoints afterwards, so the run's own evaluations are kept to a
# minimum.
_FIXED = {
    "steps": STEPS,
    "checkpoint_every": MARKS.step,
    "evaluations": 0,
    "exact_seconds": 0,
    "final_games": 12,
}
_FORBIDDEN_SETTINGS = (
    *settings.setting_names(settings.GameSettings),
    *_FIXED,
    *("options", "dtype", "eval_games", "against", "out", "resume", "config"),
)
_SCRIPTED_OPPONENTS = ("random", "greedy", "heuristic", "mcts")
_AGENT_PREFIX = "agent."


class Entry(NamedTuple):
    """A method that is entered in the benchmark.

    Attributes:
        trainer: A trainer's name, `FILE.py:CLASS`, or a subclass of `Learner`.
        settings: The trainer's settings, which are the same for all tasks.
        agent_settings: The settings of its runs' spec, which say how the agent plays.
    """

    trainer: str | type[Learner]
    settings: dict[str, Any]
    agent_settings: dict[str, Any]

    @classmethod
    def of(cls, source: Any) -> "Entry":
        """Read `TRAINER:KEY=VALUE,...`, a subclass of `Learner`, or a dict with `trainer`."""
        trainer = source
        table: dict[str, Any] = {}
        if isinstance(source, str):
            trainer, table = split(source.strip())
        elif isinstance(source, Mapping):
            table = parsing.flatten(dict(source))
            trainer = table.pop("trainer", "ppo")

        entry = cls(trainer, {}, {})
        forbidden = [checks.fold(name) for name in _FORBIDDEN_SETTINGS]
        for key, value in table.items():
            if key.startswith(_AGENT_PREFIX):
                entry.agent_settings[key.removeprefix(_AGENT_PREFIX)] = value
            elif checks.fold(key.partition(".")[0]) in forbidden:
                raise UsageError(f"the benchmark fixes {key}, so an entry cannot set it")
            else:
                entry.settings[key] = value
        return entry

    def config(self, task: Task, device: str = "cpu") -> RunConfig:
        """Return the configuration of this entry's runs on a task.

        If the entry has the setting `device`, that overrides the argument.
        """
        from training.runs.network_settings import NetworkSettings  # It loads torch.

        trainer = find_trainer(self.trainer)
        cls = learner_class(trainer).Settings
        fixed = task.game_settings() | _FIXED
        if issubclass(cls, NetworkSettings):
            fixed["dtype"] = "float32"
        values = {"device": device} | settings.checked(cls, self.settings | fixed)
        for key, agent in RunConfig.of(trainer, values).agents():
            if key == "init":
                raise UsageError("the benchmark trains from scratch, so an entry cannot have init")
            if hasattr(agent, "act"):
                raise UsageError(
                    f"give {key} as a spec, since an agent object plays only one of the games"
                )
            _require_unaided(agent)
        config = new_config(trainer, values)
        require_used(unused_settings(config))
        return config

    def require_measurable(self, task: Task, config: RunConfig) -> None:
        """Refuse a task whose measure cannot be computed for this agent, or on this machine."""
        agent = untrained_agent(config, self.agent_settings, seed=0)
        try:
            if task.measure == NASH_CONV:
                require_exact_agent(config.make_game(), agent, "its agent")
            elif task.measure == REGRET:
                require_solvable(config.make_game())
        except NotExactError as error:
            raise UsageError(
                f"it cannot be measured: {error.reason} Leave the task out of --tasks, or play "
                "another way, as by agent.simulations=0 for alphazero."
            ) from None


def _require_unaided(opponent: Any) -> None:
    """Refuse an opponent that uses a trained network or a solution. Users' code is trusted."""
    if not is_spec(opponent) or checks.fold(str(opponent)) in (SELF, PAST):
        return
    spec = resolve(opponent)
    is_scripted = isinstance(spec, BuiltIn) and spec.name in _SCRIPTED_OPPONENTS
    if not is_scripted and not isinstance(spec, Program | MixtureFile):
        allowed = ", ".join((SELF, PAST, *_SCRIPTED_OPPONENTS))
        raise UsageError(
            f"the benchmark allows no help from a trained network or a solution, so {spec.label} "
            f"cannot be an opponent. Choose from: {allowed}, your own code."
        )
    for member in spec.inner:
        _require_unaided(member)


class Trial(NamedTuple):
    """The findings from one trial update on the CPU.

    Attributes:
        seconds: An estimate of a whole run's time in training, or 0 if there is none.
        looks_ahead: Whether the learner asked the rules where moves would lead.
    """

    seconds: float
    looks_ahead: bool


def try_one_update(config: RunConfig) -> Trial:
    """Make a learner and let it update once. Opponents that its code names are checked too."""
    from agents.torch_globals import torch_threads
    from training.runs.launch import new_training, warm_up

    training, _ = new_training(config.replace(device="cpu"))
    for games in training.learner._flyflea_games:
        for opponent in games.opponents:
            _require_unaided(opponent)

    meter = Meter()
    seconds = 0.0
    # If the update raises, so will the run, which is then reported as failed.
    with suppress(UsageError), users_code("it raised"), torch_threads(config.settings.threads):
        warm_up(training)
        began = time.process_time()
        with meter:
            training.iterate()
        steps = max(training.learner.steps, meter.decisions)
        if steps:
            seconds = (time.process_time() - began) * STEPS / steps
    return Trial(seconds, meter.looks_ahead)


def by_label(entries: object) -> dict[str, Any]:
    """Return the entries by their labels. One without a label is named after its trainer."""
    found = {}
    for label, entry, is_named_after_itself in labelled(entries):
        if is_named_after_itself:
            label = getattr(entry, "__name__", label.rpartition("/")[2])
        if "/" in label:
            raise UsageError(f"a label cannot hold a /, which marks the baselines: {label}")
        if label in found:
            raise UsageError(
                f"two entries have the label {label}. Give each its own, as in LABEL=TRAINER."
            )
        found[label] = entry
    return found

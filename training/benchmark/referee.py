"""Counts the decisions that an entry plays, and detects whether it looks ahead by the rules."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from envs import Game
from envs.batch import memory
from envs.batch.opponents import Agent
from envs.support import Array, UsageError
from envs.support.metering import Meter
from training.benchmark.protocol import MOST_STEPS
from training.evaluation.matches import Block, play_block
from training.runs.config import RunConfig
from training.runs.tables import Row
from training.sweep.tasks import TaskListener

# The referee's columns of progress.csv. Each value covers the whole run up to its row.
DECISIONS = "benchmark_decisions"
LOOKS_AHEAD = "benchmark_looks_ahead"
WALL_TIME = "benchmark_wall_time"

_WATCHED_GAMES = 128


def is_on_gpu(config: RunConfig) -> bool:
    """Tell whether a run trains on an accelerator, where CPU time does not measure its cost."""
    return not config.settings.device.strip().lower().startswith("cpu")


class Referee(TaskListener):
    """Counts the decisions in each update of a run, and stops a run that exceeds its budget."""

    def __init__(self, config: RunConfig, on_save: Callable[[], None]) -> None:
        super().__init__(config, on_save)
        self._is_on_gpu = is_on_gpu(config)
        self.clock = time.perf_counter if self._is_on_gpu else time.process_time
        self._meter = Meter()

    def watch_update(self, update: Callable[[], Row], progress: Sequence[Row]) -> Row:
        meter = self._meter
        last_row = progress[-1] if progress else {}
        # For updates that no referee has seen, the learner's own count is all there is.
        meter.decisions = int(last_row.get(DECISIONS, last_row.get("steps", 0)))
        meter.looks_ahead = bool(last_row.get(LOOKS_AHEAD))
        with meter:
            figures = update()
        return figures | {
            DECISIONS: meter.decisions,
            LOOKS_AHEAD: int(meter.looks_ahead),
            WALL_TIME: int(self._is_on_gpu or bool(last_row.get(WALL_TIME))),
        }

    def advanced(self, steps: int) -> None:
        """Stop the run if it has played more decisions than the limit.

        This is called after the update's row is written, and before its weights could be saved.
        """
        decisions = self._meter.decisions
        if decisions > MOST_STEPS:
            raise UsageError(
                f"it played {decisions:,} decisions, and the limit is {MOST_STEPS:,}. Its own "
                f"self.steps says {steps:,}. That must count every action in a position with more "
                "than one legal action, and the last update must end within the limit."
            )


class Play(NamedTuple):
    """How an agent plays.

    Attributes:
        looks_ahead: Whether it asks the rules what moves would lead to.
        seconds: Its processor time for a million decisions.
    """

    looks_ahead: bool
    seconds: float


class _WatchedAgent:
    """Wraps an agent, times its `act`, and detects whether `act` looks ahead."""

    def __init__(self, game: Game, agent: Agent) -> None:
        self._game = game
        self._agent = agent
        self.remembers = memory.remembers(agent)
        self.meter = Meter()
        self.decisions = 0
        self.seconds = 0.0

    def act(self, positions: Array, ids: Array | None = None) -> Array:
        self.decisions += int((self._game.arrays.masks(positions).sum(axis=1) > 1).sum())
        with self.meter:
            began = time.process_time()
            actions = memory.act(self._agent, positions, ids)
            self.seconds += time.process_time() - began
        return actions

    def forget(self, ids: Array) -> None:
        memory.forget(self._agent, ids)


def watch_play(game: Game, agent: Agent, seed: int) -> Play:
    """Let an agent play whole games against itself, and return what it was seen to do."""
    watched = _WatchedAgent(game, agent)
    lineup = [watched] * game.num_players
    # One game warms the agent up, so that compiling and loading are not timed.
    play_block(game, lineup, Block(seed, first=0, size=1))
    watched.decisions = 0
    watched.seconds = 0.0
    play_block(game, lineup, Block(seed, first=0, size=_WATCHED_GAMES))
    # An agent that steps games of its own while it chooses is trying out moves too.
    looks_ahead = watched.meter.looks_ahead or watched.meter.decisions > 0
    return Play(looks_ahead, 1e6 * watched.seconds / max(watched.decisions, 1))

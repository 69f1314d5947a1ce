"""The arena's unit of work: one block of one match, or one exact match."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agents.agent import AgentError
from agents.scores import scores_of
from envs import Game
from envs.batch.opponents import Agent
from envs.support import Array
from training.arena.settings import ArenaSettings
from training.evaluation.exact import rotation_scores
from training.evaluation.luck import Luck, luck_judge
from training.evaluation.matches import Block, Games, Listener, MoveLog, play_block, seat_agents
from training.evaluation.statistics import Tally
from training.workers.agent_processes import AgentProcess, make_guarded
from training.workers.spec_bundles import SpecBundle


class Task(NamedTuple):
    match: int
    game: Game
    lineup: tuple[SpecBundle, ...]
    block: Block
    values: SpecBundle | None
    settings: ArenaSettings

    @property
    def scored(self) -> int:
        """How many agents of the lineup, from the first on, get a score."""
        return len(self.lineup) if self.settings.tables else 1


@dataclass(frozen=True, eq=False)
class Standing:
    """How one agent did in some sampled games."""

    plain: Tally
    corrected: Tally | None
    counts: Array
    """Its wins; then the draws, cut-off games and actions."""

    def __add__(self, other: "Standing") -> "Standing":
        corrected = self.corrected and other.corrected and self.corrected + other.corrected
        return Standing(self.plain + other.plain, corrected, self.counts + other.counts)


@dataclass(frozen=True, eq=False)
class ExactStanding:
    """An agent's exact scores by seat, summed with the weight of each table."""

    total: Array
    weight: float

    def __add__(self, other: "ExactStanding") -> "ExactStanding":
        return ExactStanding(self.total + other.total, self.weight + other.weight)


class Fault(NamedTuple):
    culprit: int
    """Its place in the lineup."""
    reason: str
    trace: str


class Outcome(NamedTuple):
    standings: list[Standing] | list[ExactStanding]
    recorded: tuple[Games, list[list[int]]] | None = None


def perform(task: Task) -> Outcome | Fault:
    specs = [bundle.open() for bundle in task.lineup]
    make = functools.partial(make_guarded, timeout=task.settings.timeout)
    try:
        lineup = seat_agents(task.game, specs, task.block, make)
        if task.settings.exact:
            scores = (rotation_scores(task.game, lineup, index) for index in range(task.scored))
            return Outcome([ExactStanding(each * task.block.size, task.block.size) for each in scores])
        return _play(task, lineup)
    except AgentError as error:
        apart = isinstance(error.agent, AgentProcess)  # One that failed while it was made is in no lineup.
        culprit = specs.index(error.agent.spec) if apart else lineup.index(error.agent)  # type: ignore[attr-defined,arg-type]
        return Fault(culprit, error.reason, error.trace)


def _play(task: Task, lineup: list[Agent]) -> Outcome:
    values = task.values.open() if task.values else None
    luck = Luck(luck_judge(task.game, values), task.block.size) if task.settings.reduce_luck else None
    log = MoveLog() if task.settings.record else None
    listeners: list[Listener] = [listener for listener in (luck, log) if listener]
    games = play_block(task.game, lineup, task.block, listeners=listeners)
    draws = int((~games.rewards.any(axis=1) & ~games.truncated).sum())
    standings = []
    for index in range(task.scored):
        wins = (games.rewards[np.arange(task.block.size), games.seats_of(index)] > 0).sum()
        corrected = games.tally(index, scores_of(games.rewards) - luck.total) if luck else None
        counts = np.array([wins, draws, games.truncated.sum(), games.length.sum()])
        standings.append(Standing(games.tally(index), corrected, counts))
    return Outcome(standings, (games, log.by_game()) if log else None)

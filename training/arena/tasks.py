"""The arena's unit of work: one block of one lineup's games, or its exact scores."""

import functools
from typing import NamedTuple

import numpy as np

from agents.agent import AgentError
from agents.loading.kinds import Spec
from agents.scores import Values, scores_of
from agents.search.expectimax import Search
from envs import Game
from envs.batch.opponents import Agent
from training.arena.schedule import Lineup
from training.arena.settings import ArenaSettings
from training.arena.standings import ExactStanding, Standing
from training.evaluation.exact import rotation_scores
from training.evaluation.luck import Luck, luck_judge
from training.evaluation.matches import Block, Games, Listener, MoveLog, play_block, seat_agents
from training.workers.agent_processes import AgentProcess, make_guarded


class Task(NamedTuple):
    match: int
    game: Game
    lineup: Lineup
    sources: tuple[Spec | Agent, ...]
    """The agent of each entrant in the lineup."""
    block: Block
    values: Spec | Values | None
    settings: ArenaSettings

    @property
    def scored(self) -> int:
        """How many agents of the lineup, from the first on, get a score."""
        sampled_self_play = len(set(self.lineup)) == 1 and not self.settings.exact
        return len(self.lineup) if self.settings.tables or sampled_self_play else 1


class Fault(NamedTuple):
    culprit: int
    """An entrant."""
    reason: str
    trace: str


class Outcome(NamedTuple):
    standings: list[Standing] | list[ExactStanding]
    recorded: tuple[Games, list[list[int]]] | None = None


def perform(task: Task) -> Outcome | Fault:
    make = functools.partial(make_guarded, timeout=task.settings.timeout)
    try:
        lineup = seat_agents(task.game, task.sources, task.block, make)
        if task.settings.exact:
            return Outcome([ExactStanding(rotation_scores(task.game, lineup, index)) for index in range(task.scored)])
        return _play(task, lineup)
    except AgentError as error:
        apart = isinstance(error.agent, AgentProcess)  # One that failed while it was made is in no lineup.
        place = task.sources.index(error.agent.spec) if apart else lineup.index(error.agent)  # type: ignore[attr-defined,arg-type]
        return Fault(task.lineup[place], error.reason, error.trace)


def judge(game: Game, values: Spec | Values | None) -> Search:
    """Return the values that luck is measured by."""
    return Search(game, values, depth=0) if callable(values) else luck_judge(game, values)


def _play(task: Task, lineup: list[Agent]) -> Outcome:
    luck = Luck(judge(task.game, task.values), task.block.size) if task.settings.reduce_luck else None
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

"""The work that an arena hands to a worker: a block of one lineup's games, or its exact scores."""

import functools
from typing import NamedTuple

import numpy as np

from agents.agent import AgentError
from agents.loading.spec import Spec
from agents.scores import Values, scores_of
from agents.search.expectimax import Search
from envs import Game
from envs.batch.opponents import Agent
from envs.support import Progress
from training.arena.schedule import Lineup
from training.arena.settings import ArenaSettings
from training.arena.standings import Counts, ExactStanding, SampledStanding, Standing
from training.evaluation.exact import rotation_scores
from training.evaluation.luck import Luck, luck_judge
from training.evaluation.matches import (
    Advance,
    Block,
    Games,
    Listener,
    MoveLog,
    play_block,
    seat_agents,
)
from training.workers.agent_processes import AgentProcess, make_guarded

LuckValues = Spec | Values | None
"""The value function that estimates luck: a network's spec, a function, or None for the default."""


class Task(NamedTuple):
    """All that a worker needs to play one block.

    Attributes:
        match: the number of the match that the block belongs to.
        game: the game.
        lineup: the entrants, in their order at the table.
        sources: the spec or agent of each of them.
        block: which games to play, and their seed.
        values: the value function that estimates luck.
        settings: the arena's flags.
    """

    match: int
    game: Game
    lineup: Lineup
    sources: tuple[Spec | Agent, ...]
    block: Block
    values: LuckValues
    settings: ArenaSettings

    @property
    def scored_places(self) -> range:
        """The places of the lineup that get a score. Against copies, that is only the first."""
        is_sampled_self_play = len(set(self.lineup)) == 1 and not self.settings.exact
        if self.settings.tables or is_sampled_self_play:
            return range(len(self.lineup))
        return range(1)


class Outcome(NamedTuple):
    """The result of a task in which no agent failed.

    Attributes:
        standings: one for each of the task's `scored_places`.
        recorded: under `--record`, how the games went, and the moves of each.
    """

    standings: list[Standing]
    recorded: tuple[Games, list[list[int]]] | None = None


class Fault(NamedTuple):
    """The result of a task in which an agent failed.

    Attributes:
        culprit: the entrant that failed.
        reason: a sentence that says how.
        trace: the traceback, if the user's own code raised.
    """

    culprit: int
    reason: str
    trace: str


def perform(task: Task, progress: Progress | None = None) -> Outcome | Fault:
    """Play or solve a task, and tell `progress` the share of it that is done."""
    make = functools.partial(make_guarded, timeout=task.settings.timeout)
    try:
        agents = seat_agents(task.game, task.sources, task.block, make)
        return _solve(task, agents) if task.settings.exact else _play(task, agents, progress)
    except AgentError as error:
        if isinstance(error.agent, AgentProcess):
            # The process may have failed while it was starting, before `agents` was assigned.
            place = task.sources.index(error.agent.spec)
        else:
            place = [agent is error.agent for agent in agents].index(True)
        return Fault(task.lineup[place], error.reason, error.trace)


def luck_search(game: Game, values: LuckValues) -> Search:
    """Return the search that gives the values by which luck is measured."""
    if callable(values):
        return Search(game, values, depth=0)
    return luck_judge(game, values)


def _solve(task: Task, agents: list[Agent]) -> Outcome:
    scores = [rotation_scores(task.game, agents, place) for place in task.scored_places]
    return Outcome([ExactStanding(by_seat) for by_seat in scores])


def _play(task: Task, agents: list[Agent], progress: Progress | None) -> Outcome:
    listeners: list[Listener] = []
    luck = None
    if task.settings.reduce_luck:
        luck = Luck(luck_search(task.game, task.values), task.block.size)
        listeners.append(luck)
    move_log = None
    if task.settings.record:
        move_log = MoveLog()
        listeners.append(move_log)
    if progress is not None:
        listeners.append(Advance(task.block.size, progress))

    games = play_block(
        task.game, agents, task.block, listeners=listeners, max_steps=task.settings.max_steps
    )
    standings = [_standing(games, place, luck) for place in task.scored_places]
    return Outcome(standings, None if move_log is None else (games, move_log.by_game()))


def _standing(games: Games, place: int, luck: Luck | None) -> Standing:
    """Sum up how the agent in one place of the lineup did."""
    rewards = games.rewards[np.arange(len(games.rewards)), games.seats_of(place)]
    is_draw = ~games.rewards.any(axis=1) & ~games.truncated
    counts = Counts(
        wins=int((rewards > 0).sum()),
        draws=int(is_draw.sum()),
        truncated=int(games.truncated.sum()),
        actions=int(games.length.sum()),
    )
    corrected = None
    if luck is not None:
        corrected = games.tally(place, scores_of(games.rewards) - luck.total)
    return SampledStanding(games.tally(place), corrected, counts)

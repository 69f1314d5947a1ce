"""Exact scores and exploitability, for games that have a solver."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.exact import solver
from agents.exact.limits import plays_seats_alike, require_exact_agent, require_solvable
from agents.exact.solver import Progress
from agents.numbering import look_up
from envs import Game
from envs.batch.opponents import is_spec
from envs.support import Array
from training.evaluation.matches import Block, check_lineup, seat_agents


def exact_agents(game: Game, sources: Sequence[Any]) -> list[Any]:
    """Make agents, and refuse at once a game or an agent that cannot be scored exactly."""
    require_solvable(game)
    made = seat_agents(game, sources, Block(0, 0, 0))
    for source, agent in zip(sources, made, strict=True):
        require_exact_agent(game, agent, str(source) if is_spec(source) else type(source).__name__)
    return made


def part_of(progress: Progress | None, index: int, parts: int) -> Progress | None:
    """Return the progress of one of several equal parts."""
    return None if progress is None else lambda share: progress((index + share) / parts)


def _at_start(game: Game, lineup: Sequence[Any], hero: int, progress: Progress | None) -> Array:
    return look_up(game, solver.solve(game, lineup, hero, progress).table, game.pack([game.start()]))[0]


def rotation_scores(game: Game, lineup: Sequence[Any], index: int, progress: Progress | None = None) -> Array:
    """Return what `lineup[index]` scores in each seat as the lineup rotates. If it is None, the best possible."""
    seats = range(game.num_players)
    lineups = [[lineup[(seat - hero + index) % len(seats)] for seat in seats] for hero in seats]
    if all(agent is None or plays_seats_alike(agent) for agent in lineup):
        return _at_start(game, lineups[0], 0, progress)
    return np.array([_at_start(game, lineups[h], h, part_of(progress, h, len(seats)))[h] for h in seats])


def scores_by_seat(game: Game, agent: Any, opponent: Any, progress: Progress | None = None) -> Array:
    """Return `rotation_scores` against copies of one opponent."""
    return rotation_scores(game, [agent, *[opponent] * (game.num_players - 1)], 0, progress)


def exact_scores(game: Game, lineup: Sequence[Any]) -> Array:
    """Return the exact score (players,) of each agent or spec of `lineup`, seated as listed."""
    made = exact_agents(game, check_lineup(game, lineup))
    if all(agent is made[0] for agent in made):
        return scores_by_seat(game, made[0], made[0])
    scores = [_at_start(game, made, hero, None)[hero] for hero in range(len(made) - 1)]
    return np.array([*scores, 1 - sum(scores)])


def exact_exploits(game: Game, source: Any, progress: Progress | None = None) -> tuple[Array, Array]:
    """Return each seat's score when all play `source`, and when that seat plays a best response instead."""
    (agent,) = exact_agents(game, [source])
    self_play = scores_by_seat(game, agent, agent, part_of(progress, 0, 2))
    best = scores_by_seat(game, None, agent, part_of(progress, 1, 2))
    return self_play, np.maximum(best, self_play)  # Rounding must not make a gain negative.

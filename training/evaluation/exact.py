"""Exact scores and exploitability, for games that have a solver."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.exact.limits import require_exact_agent, require_solvable, solver_for
from agents.exact.solver import Solver
from envs import Game
from envs.batch.opponents import is_spec
from envs.support import Array
from envs.support.progress import Progress, part_of
from training.evaluation.matches import Block, check_lineup, seat_agents


def exact_agents(game: Game, sources: Sequence[Any]) -> list[Any]:
    """Make agents, and refuse at once a game or an agent that cannot be scored exactly."""
    require_solvable(game, agents=min(len(sources), game.num_players))
    made = seat_agents(game, sources, Block(0, 0, 0))
    for source, agent in zip(sources, made, strict=True):
        require_exact_agent(game, agent, str(source) if is_spec(source) else type(source).__name__)
    return made


def _at_start(solver: Solver, lineup: Sequence[Any], hero: int, progress: Progress | None) -> Array:
    return solver.solve(lineup, hero, progress)(solver.game.pack([solver.game.start()]))[0]


def _rotations(solver: Solver, lineup: Sequence[Any], index: int, progress: Progress | None) -> Array:
    if solver.serves_rotations(lineup):
        return _at_start(solver, lineup, index, progress)
    seats = range(len(lineup))
    lineups = [[lineup[(seat - hero + index) % len(seats)] for seat in seats] for hero in seats]
    return np.array([_at_start(solver, lineups[h], h, part_of(progress, h, len(seats)))[h] for h in seats])


def rotation_scores(game: Game, lineup: Sequence[Any], index: int, progress: Progress | None = None) -> Array:
    """Return what `lineup[index]` scores in each seat as the lineup rotates. If it is None, the best possible."""
    return _rotations(solver_for(game), lineup, index, progress)


def scores_by_seat(game: Game, agent: Any, opponent: Any, progress: Progress | None = None) -> Array:
    """Return `rotation_scores` against copies of one opponent."""
    return rotation_scores(game, [agent, *[opponent] * (game.num_players - 1)], 0, progress)


def exact_scores(game: Game, lineup: Sequence[Any]) -> Array:
    """Return the exact score (players,) of each agent or spec of `lineup`, seated as listed."""
    made, solver = exact_agents(game, check_lineup(game, lineup)), solver_for(game)
    if all(agent is made[0] for agent in made):
        return _rotations(solver, made, 0, None)
    scores = [_at_start(solver, made, hero, None)[hero] for hero in range(len(made) - 1)]
    return np.array([*scores, 1 - sum(scores)])


def exact_exploits(game: Game, source: Any, progress: Progress | None = None) -> tuple[Array, Array]:
    """Return each seat's score when all play `source`, and when that seat plays a best response instead."""
    (agent,), solver, others = exact_agents(game, [source]), solver_for(game), game.num_players - 1
    # One solver does both, and the agent stays in seat 0, so that a solver can reuse what it has asked the agent.
    self_play = _rotations(solver, [agent] * (others + 1), 0, part_of(progress, 0, 2))
    best = _rotations(solver, [*[agent] * others, None], others, part_of(progress, 1, 2))
    return self_play, np.maximum(best, self_play)  # Rounding must not make a gain negative.

"""Exact scores and exploitability, for games that can be solved. They need no equilibrium."""

from collections.abc import Sequence

import numpy as np

from agents.exact.limits import require_exact_agent, require_solvable
from agents.exact.solver import Lineup, Problem
from agents.exact.solvers import Solvers
from envs import Game
from envs.batch.opponents import Agent, is_spec
from envs.support import Array, Progress, between
from training.evaluation.matches import Block, check_lineup, seat_agents


def exact_agents(game: Game, sources: Sequence[object]) -> list[Agent]:
    """Make agents, and refuse at once a game or an agent that cannot be scored exactly."""
    require_solvable(game, agents=min(len(sources), game.num_players))
    made = seat_agents(game, sources, Block(0, 0, 0))
    for source, agent in zip(sources, made, strict=True):
        require_exact_agent(game, agent, str(source) if is_spec(source) else type(source).__name__)
    return made


def _rotations(solvers: Solvers, lineup: Lineup, index: int, progress: Progress | None) -> Array:
    by_seat = solvers.rotations(lineup, index, needs_policy=False, progress=progress)
    return np.array([values.at_start()[seat] for seat, values in enumerate(by_seat)])


def rotation_scores(
    game: Game, lineup: Lineup, index: int, progress: Progress | None = None
) -> Array:
    """Return what `lineup[index]` scores in each seat (players,) as the lineup rotates.

    If it is None, that is the best possible score.
    """
    return _rotations(Solvers(game), lineup, index, progress)


def scores_by_seat(
    game: Game, agent: Agent | None, opponent: Agent, progress: Progress | None = None
) -> Array:
    """Return `rotation_scores` against copies of one opponent."""
    return rotation_scores(game, [agent, *[opponent] * (game.num_players - 1)], 0, progress)


def exact_scores(game: Game, lineup: Sequence[object]) -> Array:
    """Return each seat's expected score, without sampling.

    Args:
        game: a game that fits into memory.
        lineup: an agent or spec for each seat. Each needs `probabilities`.

    Returns:
        An array (players,).

    Raises:
        NotExactError: if the game is too large, or an agent cannot be scored exactly.
    """
    made = exact_agents(game, check_lineup(game, lineup))
    solvers = Solvers(game)
    if solvers.quickest.takes(Problem(made)):
        return solvers.solve(Problem(made)).at_start()
    seats = range(len(made) - 1)
    scores = [solvers.solve(Problem(made, hero=seat)).at_start()[seat] for seat in seats]
    return np.array([*scores, 1 - sum(scores)])


def exact_exploits(
    game: Game, source: object, progress: Progress | None = None
) -> tuple[Array, Array]:
    """Return each seat's score when all play `source`, and with a best response instead."""
    (agent,) = exact_agents(game, [source])
    solvers = Solvers(game)
    others = game.num_players - 1
    # The agent stays in seat 0, so that a solver can reuse what it has asked the agent.
    self_play = _rotations(solvers, [agent] * game.num_players, 0, between(progress, 0, 0.5))
    best = _rotations(solvers, [*[agent] * others, None], others, between(progress, 0.5, 1))
    return self_play, np.maximum(best, self_play)  # Rounding must not make a gain negative.


def nash_conv(game: Game, source: object, progress: Progress | None = None) -> float:
    """Return the sum of what the seats gain by best responses when all others play `source`."""
    (agent,) = exact_agents(game, [source])
    others = game.num_players - 1
    best = rotation_scores(game, [*[agent] * others, None], others, progress)
    # The scores in self-play add up to 1, so they need no solve, which is slow if the agent stalls.
    return max(float(best.sum()) - 1, 0.0)

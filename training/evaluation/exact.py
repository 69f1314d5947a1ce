"""Exact scores and exploitability, for games that are small enough to solve.

Each figure comes from evaluating fixed policies or a best response, so none needs an equilibrium.
"""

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
    """Return an agent for each of `sources`, which are specs or agents.

    Raises:
        NotExactError: if the game is known to be too large, or an agent cannot be scored exactly.
    """
    require_solvable(game, num_agents=min(len(sources), game.num_players))
    made = seat_agents(game, sources, Block(seed=0, first=0, size=0))
    for source, agent in zip(sources, made, strict=True):
        name = str(source) if is_spec(source) else type(source).__name__
        require_exact_agent(game, agent, name)
    return made


def _solve_rotations(
    solvers: Solvers, lineup: Lineup, index: int, progress: Progress | None
) -> Array:
    """Return `rotation_scores`, computed by solvers that the caller may use again."""
    by_seat = solvers.rotations(lineup, index, needs_policy=False, progress=progress)
    return np.array([values.at_start()[seat] for seat, values in enumerate(by_seat)])


def rotation_scores(
    game: Game, lineup: Lineup, index: int, progress: Progress | None = None
) -> Array:
    """Return what `lineup[index]` scores in each seat (players,) as the lineup rotates.

    If `lineup[index]` is None, these are the scores of a best response to the other agents.
    """
    return _solve_rotations(Solvers(game), lineup, index, progress)


def scores_by_seat(
    game: Game, agent: Agent | None, opponent: Agent, progress: Progress | None = None
) -> Array:
    """Return what `agent` scores in each seat (players,) against copies of `opponent`.

    If `agent` is None, these are the scores of a best response.
    """
    opponents = [opponent] * (game.num_players - 1)
    return rotation_scores(game, [agent, *opponents], index=0, progress=progress)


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
    # Solve for one seat at a time. The scores add up to 1, which gives the last seat's score.
    seats = range(len(made) - 1)
    scores = [solvers.solve(Problem(made, hero=seat)).at_start()[seat] for seat in seats]
    return np.array([*scores, 1 - sum(scores)])


def exact_exploits(
    game: Game, source: object, progress: Progress | None = None
) -> tuple[Array, Array]:
    """Return each seat's score in self-play, and its score with a best response.

    Returns:
        Two arrays (players,): each seat's score when all seats play `source`, and its score when
        it alone switches to a best response.
    """
    (agent,) = exact_agents(game, [source])
    solvers = Solvers(game)
    last_seat = game.num_players - 1
    # Both lineups have the agent in seat 0, so that a solver can reuse the agent's answers there.
    copies = [agent] * game.num_players
    with_responder = [*copies[:last_seat], None]
    first_half = between(progress, 0, 0.5)
    second_half = between(progress, 0.5, 1)
    self_play = _solve_rotations(solvers, copies, index=0, progress=first_half)
    best = _solve_rotations(solvers, with_responder, index=last_seat, progress=second_half)
    return self_play, np.maximum(best, self_play)  # Rounding must not make a gain negative.


def nash_conv(game: Game, source: object, progress: Progress | None = None) -> float:
    """Return the sum of what the seats gain by best responses when all others play `source`."""
    (agent,) = exact_agents(game, [source])
    last_seat = game.num_players - 1
    opponents = [agent] * last_seat
    best = rotation_scores(game, [*opponents, None], index=last_seat, progress=progress)
    # The scores in self-play add up to 1, so self-play need not be solved. Solving it would be slow
    # for an agent that drags its games out.
    return max(float(best.sum()) - 1, 0.0)

"""A solution as users see it, with its gap, and the solutions that a process keeps.

The glossary in `__init__.py` defines lineup, side, hero and gap.
"""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from agents.agent import decisions
from agents.exact import memory
from agents.exact.induction import InductionSolver
from agents.exact.limits import require_exact_agent, solver_for, solvers_for
from agents.exact.memory import NotExactError
from agents.exact.solver import Lineup, Problem
from agents.exact.solvers import Solvers
from agents.exact.values import ExactValues, Player
from agents.messages import title
from agents.scripted import Random
from envs import Game
from envs.batch.opponents import Agent
from envs.engine.streams import check_seed
from envs.support import Array, Progress, part_of, progress_bar

TOLERANCE = 1e-4
"""The largest gap of a solution that is called an equilibrium."""


def _best_response_problem(lineup: Lineup, side: Array) -> Problem:
    """Return the problem in which a `side` (players,) responds to the rest of a lineup."""
    seats = np.flatnonzero(side).tolist()
    return Problem(
        lineup=[None if seat in seats else agent for seat, agent in enumerate(lineup)],
        teams=(tuple(seats),) if len(seats) > 1 else (),
        hero=seats[0],
        needs_policy=False,
    )


def measure_gap(values: ExactValues) -> float:
    """Return what the free sides gain by exact best responses to a solution's agent, summed."""
    game = values.game
    problem = values.problem
    player = Player([values] * game.num_players, seed=0)
    as_solved = [player if agent is None else agent for agent in problem.lineup]
    # A solver that cannot take the problem may also merge positions that `player` tells apart.
    unfit_parts = [solver.part for solver in solvers_for(game) if not solver.takes(problem)]
    solvers = Solvers(game, without=tuple(unfit_parts))
    scores = values.at_start()
    gap = 0.0
    with progress_bar("measuring the gap") as show:
        for done, side in enumerate(problem.free_sides):
            share = part_of(show, done, len(problem.free_sides))
            response = solvers.solve(_best_response_problem(as_solved, side), share)
            gain_by_seat = response.at_start() - scores
            gap += gain_by_seat @ side
    return max(float(gap), 0.0)


class Solution:
    """What `agents.solve` returns.

    Values are expected scores by seat: a win counts 1, and a draw 1/players.

    Attributes:
        game: the game that was solved.
        size: the number of positions that it holds. It works out the others from them.
    """

    def __init__(self, exact: ExactValues) -> None:
        self.game = exact.game
        self.size = exact.stored.size
        self._exact = exact

    def values(self, positions: Array) -> Array:
        """Return each seat's expected score.

        Args:
            positions: packed positions (N,), which may await chance or a decision, or be over.

        Returns:
            An array (N, players).

        Raises:
            NotExactError: possibly, for a position that play cannot reach.
        """
        return self._exact.values(positions)

    def action_values(self, positions: Array) -> Array:
        """Return the mover's expected score after each action.

        Args:
            positions: packed positions (N,) that await a decision.

        Returns:
            An array (N, A), with NaN where the action is illegal.
        """
        positions = decisions(self.game, positions)
        parent, move, _, children = self.game.arrays.expand(positions)
        values = np.full((len(positions), self.game.num_actions), np.nan)
        movers = positions["player"][parent]
        values_after = self.values(children)
        values[parent, move] = values_after[np.arange(len(move)), movers]
        return values

    def agent(self, seed: int | None = 0) -> Player:
        """Return the agent that plays the free seats as solved, and the others as their agents do.

        Args:
            seed: for its random choices. None takes a fresh one.
        """
        return Player([self._exact] * self.game.num_players, check_seed(seed))

    @property
    def gap(self) -> float:
        """What the free seats and teams could still gain by best responses, summed, or a bound."""
        if self._exact.gap is None:
            self._exact.gap = measure_gap(self._exact)
        return self._exact.gap


def require_gap(values: ExactValues, tolerance: float) -> None:
    """Refuse a solution whose gap is larger than `tolerance`.

    The gap is measured only if its bound is too large. A game's own solver gives no bound, and is
    trusted to keep the default tolerance.
    """
    assumed_gap = TOLERANCE if values.gap is None else values.gap
    if tolerance >= assumed_gap:
        return
    # A gap that differs from the solver's bound has been measured already.
    if values.gap is None or values.gap == values.stored.gap:
        values.gap = measure_gap(values)
    if values.gap > tolerance:
        raise NotExactError(
            f"no equilibrium of this game ({title(values.game)}) was found: the best solution has "
            f"a gap of {values.gap:.2g}, and the tolerance is {tolerance:g}.",
            "agents.solve and training.solve take a larger tolerance. Exact scores and nash_conv "
            "need no equilibrium.",
        )


_Kept = TypeVar("_Kept", ExactValues, Player)


def _kept(
    game: Game, key: Hashable, solve: Callable[[Solvers], _Kept], num_agents: int = 0
) -> _Kept:
    """Return the result that this process keeps under `key`, or else call `solve` and keep that.

    Args:
        game: the game to solve.
        key: what tells the result from the others of this game.
        solve: a function that finds the result with the game's solvers.
        num_agents: the number of fixed agents for which memory is set aside.
    """
    needed = solver_for(game).bytes_needed(num_agents)
    memory.require(game, needed)
    full_key = (game, game.fingerprint, key)
    return memory.kept(full_key, needed, lambda: solve(Solvers(game)))


def perfect_play(
    game: Game, progress: Progress | None = None, tolerance: float = TOLERANCE
) -> ExactValues:
    """Return the values for when every seat maximises its score.

    Raises:
        NotExactError: if the game is too large, or no solution is found within `tolerance`.
    """
    problem = Problem([None] * game.num_players)
    values = _kept(game, "perfect play", lambda solvers: solvers.solve(problem, progress))
    require_gap(values, tolerance)
    return values


def equilibrium(game: Game, seed: int | None = 0) -> Player:
    """Return the agent that plays by `perfect_play`."""
    return Player([perfect_play(game)] * game.num_players, seed)


def luck_values(game: Game) -> ExactValues:
    """Return the exact values that serve best as a control variate for the luck in a game.

    With the induction solver, these are the values of random play. They average over all choices,
    so for agents other than the equilibrium they leave less noise than the equilibrium's values do.
    With other solvers they are the equilibrium's values. Any values keep a score unbiased, so the
    gap does not matter.
    """
    if not isinstance(solver_for(game), InductionSolver):
        return perfect_play(game, tolerance=np.inf)
    problem = Problem([Random(game)] * game.num_players)
    # The induction solver needs no more memory for agents, so none is set aside.
    return _kept(game, "random play", lambda solvers: solvers.solve(problem))


def exact_best_response(game: Game, seed: int | None, opponent: Agent, key: Hashable) -> Player:
    """Return the agent that scores most against copies of `opponent`, and keep it under `key`."""
    require_exact_agent(game, opponent, "the agent to respond to")
    opponents = [opponent] * (game.num_players - 1)
    lineup = [None, *opponents]

    def respond(solvers: Solvers) -> Player:
        by_seat = solvers.rotations(lineup, index=0, needs_policy=True)
        return Player(by_seat, seed=0)

    kept_player = _kept(game, ("against", key), respond, num_agents=1)
    # The values are shared, but each caller gets an agent with random choices of its own.
    return Player(kept_player.by_seat, seed)

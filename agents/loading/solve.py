"""`agents.solve` and `agents.value_function`: exact and learned values for any positions."""

import math
import os
from collections.abc import Sequence

import numpy as np

from agents.exact.limits import require_exact_agent
from agents.exact.solution import TOLERANCE, Solution, perfect_play, require_gap
from agents.exact.solver import Lineup, Problem, Teams
from agents.exact.solvers import Solvers
from agents.loading.built_in_spec import BuiltIn
from agents.loading.making import make
from agents.loading.resolving import resolve
from agents.networks.learned import value_search
from agents.networks.shipped import TRAINERS
from agents.scores import Values
from agents.search.expectimax import Search
from envs.batch.opponents import Agent, is_spec
from envs.game import Game, require_game
from envs.support import Array, UsageError, checks

Source = Agent | str | os.PathLike[str]


def _teams(teams: object, lineup: Sequence[object]) -> Teams:
    """Check the argument `teams`, and return the teams of two or more seats, sorted."""
    are_lists = isinstance(teams, list | tuple) and all(
        isinstance(team, list | tuple | set | range) for team in teams
    )
    if not isinstance(teams, list | tuple) or not are_lists:
        raise UsageError(
            f"teams must be lists of seats, such as [[1, 2]], not {checks.show(teams)}"
        )
    checked = [
        sorted(checks.whole_number(seat, "a team's seat", 0, len(lineup) - 1) for seat in team)
        for team in teams
    ]
    seats = [seat for team in checked for seat in team]
    for seat in seats:
        if seats.count(seat) > 1:
            raise UsageError(f"the teams name seat {seat} twice, but a seat can be in only one")
        if lineup[seat] is not None:
            raise UsageError(
                f"seat {seat} has an agent, so it cannot be in a team: a team's seats must be free"
            )
    if any(len(team) == len(lineup) for team in checked):
        raise UsageError("a team of all seats always scores 1: leave a seat out")
    return tuple(sorted(tuple(team) for team in checked if len(team) > 1))


def _seat_agents(game: Game, sources: Sequence[Source | None]) -> Lineup:
    """Make each agent once, so that the solver can tell where the same one has several seats."""
    made: dict[object, Agent] = {}
    lineup: list[Agent | None] = []
    for seat, source in enumerate(sources):
        key = source if is_spec(source) else id(source)
        if source is not None and key not in made:
            made[key] = make(source, game)
            require_exact_agent(game, made[key], f"the agent in seat {seat}")
        lineup.append(made.get(key))
    return lineup


def solve(
    game: Game,
    lineup: Sequence[Source | None] | None = None,
    teams: Sequence[Sequence[int]] | None = None,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Solve a game exactly.

    Args:
        game: the game to solve.
        lineup: an agent, a spec or None for each seat. A seat that is None is free, and maximises
            its score. By default all seats are free.
        teams: lists of free seats, such as `[[1, 2]]`, that maximise the sum of their scores.
        tolerance: the largest `gap` that the solution may have.

    Returns:
        A solution whose values are the scores of its agent, to within 1e-6.

    Raises:
        UsageError: if an argument is wrong.
        NotExactError: if the game is too large, an agent has no probabilities, play goes on for too
            long to be scored, or no solution is found within the tolerance.
    """
    players = require_game(game).num_players
    sources = [None] * players if lineup is None else checks.sequence(lineup, "a lineup", players)
    tolerance = checks.real_number(tolerance, "tolerance", 0, math.inf)
    sides = _teams([] if teams is None else teams, sources)
    problem = Problem(_seat_agents(game, sources), sides)
    if not problem.num_agents and not problem.teams:
        return Solution(perfect_play(game, tolerance=tolerance))
    values = Solvers(game).solve(problem)
    require_gap(values, tolerance)
    return Solution(values)


def _network_values(search: Search, positions: Array) -> Array:
    """Return a value network's estimates (N, players) for positions of any kind.

    The network knows only positions that follow an action. The others are valued by their children.
    """
    game = search.game
    is_familiar = np.zeros(len(positions), np.bool_)
    if "features" in game.parts and hasattr(game.part("features"), "follows_action"):
        is_familiar = game.part("features").follows_action(positions)
    values = np.empty((len(positions), game.num_players))
    values[is_familiar] = search.leaves(positions.compress(is_familiar))
    values[~is_familiar] = search.values(positions.compress(~is_familiar))
    return values


def value_function(spec: str | os.PathLike[str], game: Game) -> Values:
    """Return a function from packed positions (N,) to each seat's expected score (N, players).

    The positions may be of any kind, and a finished one's value is its result.

    Args:
        spec: "equilibrium" for the exact values of a solved game, or a network with values:
            "value", "expert", "alphazero", a run folder or a weights file.
        game: the game of the positions.

    Raises:
        UsageError: if the spec has no values.
    """
    if not isinstance(spec, str | os.PathLike):
        arguments = f"{checks.show(spec)} and {checks.show(game)}"
        raise UsageError(f"value_function takes a spec and a game, not {arguments}")
    parsed = resolve(spec, require_game(game), weights=True)
    name = parsed.name if isinstance(parsed, BuiltIn) else None
    if name == "equilibrium":
        checks.known_keys(parsed.settings, (), "setting of equilibrium")
        return perfect_play(game).values
    if name not in (None, *TRAINERS):
        raise UsageError(
            f"{parsed} has no values: give equilibrium, value, expert, alphazero, or a run with "
            "values"
        )
    search = value_search(parsed.weights(game), game, depth=0)
    return lambda positions: _network_values(search, game.check(positions))

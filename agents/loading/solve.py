"""`agents.solve`, the one way to a solution."""

from collections.abc import Sequence
from typing import Any

from agents.exact.limits import require_exact_agent
from agents.exact.players import perfect_play
from agents.exact.solution import Solution, Solvers
from agents.exact.solver import Teams
from agents.loading.kinds import make
from envs import Game
from envs.batch.opponents import is_spec
from envs.game import require_game
from envs.support import UsageError, checks


def _teams(given: object, lineup: Sequence[Any]) -> Teams:
    if not isinstance(given, list | tuple) or not all(isinstance(team, list | tuple | set | range) for team in given):
        raise UsageError(f"teams must be lists of seats, such as [[1, 2]], not {checks.show(given)}")
    teams = [sorted(checks.whole_number(seat, "a team's seat", 0, len(lineup) - 1) for seat in team) for team in given]
    for seat in (seats := [seat for team in teams for seat in team]):
        if seats.count(seat) > 1:
            raise UsageError(f"the teams name seat {seat} twice, but a seat can be in only one")
        if lineup[seat] is not None:
            raise UsageError(f"seat {seat} has an agent, so it cannot be in a team: a team's seats must be free")
    if any(len(team) == len(lineup) for team in teams):
        raise UsageError("a team of all seats always scores 1: leave a seat out")
    return tuple(sorted(tuple(team) for team in teams if len(team) > 1))


def solve(game: Game, lineup: Sequence[Any] | None = None, teams: Sequence[Sequence[int]] | None = None) -> Solution:
    """Solve a game exactly. `lineup` has an agent, a spec or None for each seat, and by default all are None.

    A seat that is None is free: it maximises its own score, or the sum of the scores of its team.
    """
    players = require_game(game).num_players
    given = [None] * players if lineup is None else checks.sequence(lineup, "a lineup", players)
    sides, made = _teams([] if teams is None else teams, given), dict[object, Any]()
    keys = [source if is_spec(source) else id(source) for source in given]
    for seat, (key, source) in enumerate(zip(keys, given, strict=True)):
        if source is not None and key not in made:
            made[key] = make(source, game)
            require_exact_agent(game, made[key], f"the agent in seat {seat}")
    if not made and not sides:
        return Solution(perfect_play(game))
    return Solution(Solvers(game).solve([made.get(key) for key in keys], None, sides))

"""Solves a problem by the quickest solver whose answer agrees with the rules.

The glossary in `__init__.py` defines lineup, hero and rotation.
"""

from agents.exact.limits import solvers_for
from agents.exact.memory import NotExactError
from agents.exact.solver import Lineup, Problem, Solver, UnfitPartError, is_self_play
from agents.exact.values import ExactValues
from envs import Game
from envs.support import Progress, part_of, progress_bar, say

# A message about a wrong solution quotes what the solver assumes of the suspected part.
_ASSUMPTIONS = {
    "solver": (
        "`solve` and `look_up` follow the rules, and `is_symmetric` is true only if all seats are "
        "alike"
    ),
    "numbering": (
        "the rules treat all seats alike, chance keeps the player and the block, an action that "
        "leaves its stage leads to chance, and stages lead only to those before them"
    ),
    "canonical": "positions with one canonical form are the same game from there on",
    "rotation": "the rules treat all seats alike",
    "rules": "the rules depend on nothing but the position and the options",
}


class Solvers:
    """A game's solvers, which cache the agents' answers. Use one instance for the same agents.

    Args:
        game: the game to solve.
        without: parts that are not to be used.
    """

    def __init__(self, game: Game, without: tuple[str, ...] = ()) -> None:
        self.game = game
        self._without = without
        self._solvers = solvers_for(game, without)

    @property
    def quickest(self) -> Solver:
        """The solver that is tried first."""
        return self._solvers[0]

    def _solve_and_check(self, problem: Problem, progress: Progress) -> ExactValues:
        """Solve a problem by the quickest solver that takes it, and check the answer.

        Raises:
            UnfitPartError: if the solver gives up, or its answer disagrees with the rules.
        """
        solver = next(solver for solver in self._solvers if solver.takes(problem))
        solver.require_fit(problem.num_agents)
        if problem.num_agents:
            stored = solver.solve(problem, progress)
        else:
            stored = solver.equilibrium(progress, problem.teams)
        values = ExactValues(stored, problem)
        if not values.agrees_with_the_rules():
            part = solver.suspect(problem)
            of_agents = ", and that agents always answer alike" if problem.num_agents else ""
            raise UnfitPartError(
                part,
                f"the solution by the part `{part}` disagrees with the rules of "
                f"{self.game.name}. It assumes that {_ASSUMPTIONS[part]}{of_agents}.",
            )
        return values

    def solve(self, problem: Problem, progress: Progress | None = None) -> ExactValues:
        """Return checked values. A part that turns out unfit is named and set aside.

        Raises:
            NotExactError: if no solver finds them.
        """
        if progress is None:
            with progress_bar(f"solving {self.game.name}") as show:
                return self.solve(problem, show)
        reasons: list[str] = []  # It says, for each part that was set aside, what went wrong.
        while True:
            try:
                values = self._solve_and_check(problem, progress)
                break
            except UnfitPartError as error:
                reasons.append(str(error))
                if error.part == "rules":  # No solver can do without this part.
                    raise NotExactError(reasons[-1], instead="") from None
                self._without += (error.part,)
                self._solvers = solvers_for(self.game, self._without)
            except NotExactError as error:
                reason = f"{reasons[0]} Without it, {error.reason}" if reasons else error.reason
                raise NotExactError(reason, instead="") from None
        if reasons:  # Only the last part is named, since those set aside earlier may be correct.
            say(f"flyflea: {reasons[-1]} The game was solved without it.")
        return values

    def rotations(
        self, lineup: Lineup, index: int, needs_policy: bool, progress: Progress | None = None
    ) -> list[ExactValues]:
        """Rotate the lineup so that `lineup[index]` has each seat in turn, and is the hero there.

        Returns:
            The values for each of those seats, in the order of the seats.
        """
        players = len(lineup)
        expects_one_solve = is_self_play(lineup) or self.quickest.serves_rotations(lineup)
        expected_solves = 1 if expects_one_solve else players
        by_seat: dict[int, ExactValues] = {}
        for shift in range(players):
            hero = (index + shift) % players
            rotated = [lineup[(seat - shift) % players] for seat in range(players)]
            problem = Problem(rotated, hero=hero, needs_policy=needs_policy)
            if shift == 0:
                # In self-play all rotations are the same lineup, so all seats' scores serve them.
                without_hero = problem._replace(hero=None)
                if is_self_play(lineup) and self.quickest.takes(without_hero):
                    problem = without_hero
            else:
                reused = ExactValues(by_seat[index].stored, problem)
                if _may_be_reused(reused, lineup):
                    by_seat[hero] = reused
                    continue
            share = part_of(progress, shift % expected_solves, expected_solves)
            by_seat[hero] = self.solve(problem, share)
        return [by_seat[hero] for hero in range(players)]


def _may_be_reused(values: ExactValues, lineup: Lineup) -> bool:
    """Tell whether `values.stored`, which was solved for another rotation, holds for this one."""
    if is_self_play(lineup) and values.stored.has_all_scores:
        return True
    return values.stored.serves_rotations and values.agrees_with_the_rules()

"""Solves any game, for any lineup and any teams, by listing its positions."""

import functools
from collections.abc import Collection, Sequence

import numpy as np

from agents.exact.answers import Answers
from agents.exact.explorer import Reductions
from agents.exact.graph import StageOrderError, link
from agents.exact.graph_values import GraphArrays, GraphValues
from agents.exact.memory import NotExactError
from agents.exact.sizing import Lister, TooSlowError
from agents.exact.solver import ACCURACY, TIE, Problem, Solver, StoredValues, UnfitPartError
from agents.exact.stage import Choices, SweepsFailedError, solve_stage
from agents.exact.sweeps import Goals
from agents.messages import title
from envs import Game
from envs.support import Array, Progress, between, quiet

PARTS = ("canonical", "rotation", "stages")
"""The parts that the general solver can use."""

_QUICK_EDGES = 4e7  # Listing this many edges takes a few seconds.
# These are cautious estimates of the speed of solving, and of asking agents for their policies.
_EDGES_SOLVED_PER_SECOND = 2_500_000
_EDGES_ASKED_PER_SECOND = 2_500_000
_PULL = 1e-12  # See `Goals.pull`.


def _side(problem: Problem) -> Array:
    """Return the seats (players,) whose scores a single column of leads adds up."""
    if len(problem.lineup) == 2 or problem.hero is None:
        return problem.sides[0]
    return problem.sides[problem.hero]


def _goals(problem: Problem, nodes: int) -> tuple[Goals, Array]:
    """Return what the free seats seek, and the leads after a draw and after each seat's win."""
    players = len(problem.lineup)
    ends = np.vstack([np.zeros(players), np.eye(players) - 1 / players])
    aims = problem.sides
    if players == 2 or problem.hero is not None:
        ends = ends @ _side(problem)[:, None]
        aims = 2 * _side(problem)[:, None] - 1
    goals = Goals(
        aims=aims,
        needs_policy=problem.needs_policy,
        tie=TIE if problem.needs_policy else 0.0,
        pull=_PULL if problem.needs_policy else 0.0,
        error_per_node=min(ACCURACY / 2 / nodes, 1e-13),
    )
    return goals, ends


def _joined(choices: list[Choices]) -> Choices:
    nodes = np.concatenate([np.zeros(0, np.int64), *(part.nodes for part in choices)])
    probabilities = np.concatenate([np.zeros(0), *(part.probabilities for part in choices)])
    order = np.argsort(nodes, kind="stable")
    return Choices(nodes[order], probabilities[order])


class GraphSolver(Solver):
    """The general solver, which needs only the rules.

    Args:
        game: the game to solve.
        parts: those of `PARTS` that it may use.
    """

    def __init__(self, game: Game, parts: Collection[str]) -> None:
        super().__init__(game, "canonical" if "canonical" in parts else "rules")
        self._parts = parts
        self._answers: dict[Reductions, Answers] = {}

    def _reductions(self, is_symmetric: bool) -> Reductions:
        return Reductions(
            canonical="canonical" in self._parts,
            rotation="rotation" in self._parts and is_symmetric,
            skips_decisions=True,
        )

    def _lister(self, reductions: Reductions) -> Lister:
        return Lister(self.game, reductions, is_staged="stages" in self._parts)

    def require_fit(self, agents: int = 0) -> None:
        if agents or not self.is_cached():
            self._lister(self._reductions(is_symmetric=not agents)).require_plausible()

    def fits(self, seconds: float, agents: int = 0) -> bool:
        if not agents and self.is_cached():
            return True
        # Fixed agents rule out the rotation, so each position is then listed once for each seat.
        copies = self.game.num_players if agents and "rotation" in self._parts else 1
        most_effort = min(_QUICK_EDGES * copies, seconds * _EDGES_SOLVED_PER_SECOND)
        try:
            self._lister(self._reductions(is_symmetric=not agents)).listing(quiet, most_effort)
        except (NotExactError, TooSlowError):
            return False
        return self.seconds(agents) <= seconds

    def seconds(self, agents: int = 0, progress: Progress = quiet) -> float:
        lister = self._lister(self._reductions(is_symmetric=not agents))
        size = lister.listing(progress).size
        solving = size.effort / _EDGES_SOLVED_PER_SECOND
        asking = size.edges / _EDGES_ASKED_PER_SECOND if agents else 0
        return solving + asking

    def takes(self, problem: Problem) -> bool:
        return True

    def disguise(self, positions: Array) -> tuple[Array, str]:
        merged = self.game.canonical(positions) if "canonical" in self._parts else positions
        return merged, "positions that `canonical` merges"

    def suspect(self, problem: Problem) -> str:
        is_symmetric = not problem.agents and not problem.teams
        return "rotation" if self._reductions(is_symmetric).rotation else self.part

    def solve(self, problem: Problem, progress: Progress) -> StoredValues:
        if self.game.start().is_terminal:
            raise NotExactError(f"{self.game.name} is over at its start.")
        if problem.agents == len(problem.lineup):
            problem = problem._replace(needs_policy=False)
        reductions = self._reductions(is_symmetric=not problem.agents and not problem.teams)
        try:
            return self._solve(problem, reductions, progress)
        except SweepsFailedError:
            pass  # Solving again inside this clause would keep the first attempt in memory.
        # The leads alone will not tell how to play, so each decision needs a node of its own.
        reductions = reductions._replace(rotation=False, skips_decisions=False)
        return self._solve(problem, reductions, progress)

    def _solve(self, problem: Problem, reductions: Reductions, progress: Progress) -> StoredValues:
        lister = self._lister(reductions)
        listing = lister.listing(between(progress, 0, 0.2))
        nodes = listing.size.nodes
        goals, ends = _goals(problem, nodes)
        leads = np.zeros((nodes + len(ends), ends.shape[1]))
        leads[nodes:] = ends
        answers = self._answers.setdefault(reductions, Answers(self.game))
        policies = functools.partial(answers.played, problem.lineup)
        hides_choices = problem.needs_policy and reductions.skips_decisions
        may_be_careful = not reductions.rotation and not hides_choices

        error = 0.0
        gain = 0.0
        choices: list[Choices] = []
        for stage in reversed(listing.stages):
            # Listing was the first 20% of the progress. The stages share the rest by their sizes.
            share = between(progress, 1 - 0.8 * stage.stop / nodes, 1 - 0.8 * stage.start / nodes)
            try:
                graph = link(lister.explorer, listing, stage, policies, between(share, 0, 0.4))
            except StageOrderError:
                reason = f"the part `stages` disagrees with the rules of {self.game.name}"
                raise UnfitPartError("stages", f"{reason}: a move lowers the stage.") from None
            require_room = functools.partial(lister.require_room, listing.size, len(stage))
            sweeping = between(share, 0.4, 1)
            result = solve_stage(graph, goals, leads, may_be_careful, require_room, sweeping)
            del graph  # The next stage needs the memory.
            error += result.error
            gain += result.gain
            if problem.needs_policy:
                choices += result.choices

        # A hero's score is meant to be the best there is, so a possible gain is an error too.
        total_error = error if problem.hero is None else error + gain
        if total_error > ACCURACY:
            raise NotExactError(
                f"the values of this game ({title(self.game)}) cannot be found to within "
                f"{ACCURACY:g}: some of its play goes on for too long."
            )
        gap = len(problem.free_sides) * gain + 2 * problem.free_sides.sum() * error
        joined = _joined(choices)
        arrays = GraphArrays(
            gap=np.array([gap]),
            leads=leads,
            choice_nodes=joined.nodes,
            choice_probabilities=joined.probabilities,
            slots=listing.index.slots,
            positions=listing.index.positions.view(np.uint8),
            reductions=np.array(reductions),
        )
        hero = None if len(problem.lineup) == 2 else problem.hero
        return GraphValues(self.game, arrays, _side(problem), hero)

    def from_arrays(self, arrays: Sequence[Array]) -> StoredValues:
        return GraphValues(self.game, arrays, np.eye(self.game.num_players)[0])

"""The general solver. It solves any game, for any lineup and any teams, by listing its positions.

It lists all nodes first. Then it builds and solves the graph of one stage at a time, from the end
of the game to its start.

The glossary in `__init__.py` defines the terms, such as lead, column, aim, hero, node and stage.
"""

import functools
from collections.abc import Collection, Sequence

import numpy as np

from agents.exact.answers import Answers
from agents.exact.explorer import Reductions
from agents.exact.graph import StageOrderError, build_graph
from agents.exact.graph_values import GraphArrays, GraphValues
from agents.exact.listing import Listing
from agents.exact.memory import NotExactError
from agents.exact.sizing import Lister, TooSlowError
from agents.exact.solver import ACCURACY, TIE, Problem, Solver, StoredValues, UnfitPartError
from agents.exact.stage import Choices, StageResult, SweepsFailedError, solve_stage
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
_PULL = 1e-12  # This is too weak to show in a value, but it makes a winner finish the game.
_MOST_ERROR_PER_NODE = 1e-13
# Listing gets this share of the progress, and building a stage's graph this share of that stage's.
_LISTING_SHARE = 0.2
_BUILDING_SHARE = 0.4


def _measured_side(problem: Problem) -> Array:
    """Return the side (players,) whose lead is held if there is only one column.

    It has a 1 for each of its seats. With two players it is always the side of seat 0.
    """
    if len(problem.lineup) == 2 or problem.hero is None:
        return problem.sides[0]
    return problem.sides[problem.hero]


def _has_one_column(problem: Problem) -> bool:
    """Tell whether the lead of one side is enough for a problem."""
    return len(problem.lineup) == 2 or problem.hero is not None


def _goals(problem: Problem, nodes: int) -> Goals:
    """Return what the free seats seek, in a game with this many nodes."""
    if _has_one_column(problem):
        # The seats of the measured side get the weight 1, and all others get -1.
        aims = 2 * _measured_side(problem)[:, None] - 1
    else:
        aims = problem.sides
    return Goals(
        aims=aims,
        needs_policy=problem.needs_policy,
        tie=TIE if problem.needs_policy else 0.0,
        pull=_PULL if problem.needs_policy else 0.0,
        # The errors of all nodes may add up, and are then to take only half of what is allowed.
        error_per_node=min(ACCURACY / 2 / nodes, _MOST_ERROR_PER_NODE),
    )


def _first_leads(problem: Problem, nodes: int) -> Array:
    """Return the table of leads (nodes + 1 + players, columns), before any node is solved.

    The nodes' rows are 0. After them come the leads after a draw, and after each seat's win.
    """
    players = len(problem.lineup)
    after_draw = np.zeros(players)
    after_wins = np.eye(players) - 1 / players
    results = np.vstack([after_draw, after_wins])
    if _has_one_column(problem):
        results = results @ _measured_side(problem)[:, None]
    leads = np.zeros((nodes + len(results), results.shape[1]))
    leads[nodes:] = results
    return leads


def _joined(choices: list[Choices]) -> Choices:
    """Return all choices as one, sorted by node. A node's actions keep their order."""
    # The empty arrays give the result its type, even if there are no choices.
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

    def _reductions(self, *, seats_are_alike: bool) -> Reductions:
        """Return the reductions to try first. Agents or teams make the seats differ."""
        return Reductions(
            canonical="canonical" in self._parts,
            rotation="rotation" in self._parts and seats_are_alike,
            skips_decisions=True,
        )

    def _reductions_for(self, problem: Problem) -> Reductions:
        """Return the reductions to try first on a problem."""
        return self._reductions(seats_are_alike=not problem.num_agents and not problem.teams)

    def _lister(self, reductions: Reductions) -> Lister:
        return Lister(self.game, reductions, is_staged="stages" in self._parts)

    def _lister_for_estimates(self, num_agents: int) -> Lister:
        """Return the lister for a lineup without teams, in which `num_agents` seats are fixed."""
        return self._lister(self._reductions(seats_are_alike=num_agents == 0))

    def require_fit(self, num_agents: int = 0) -> None:
        if num_agents == 0 and self.is_cached():
            return
        self._lister_for_estimates(num_agents).require_plausible()

    def fits(self, seconds: float, num_agents: int = 0) -> bool:
        if num_agents == 0 and self.is_cached():
            return True
        # Fixed agents rule out the rotation, so each position is then listed once for each seat.
        loses_rotation = num_agents > 0 and "rotation" in self._parts
        copies = self.game.num_players if loses_rotation else 1
        most_effort = min(_QUICK_EDGES * copies, seconds * _EDGES_SOLVED_PER_SECOND)
        try:
            self._lister_for_estimates(num_agents).listing(quiet, most_effort)
        except (NotExactError, TooSlowError):
            return False
        return self.seconds(num_agents) <= seconds

    def seconds(self, num_agents: int = 0, progress: Progress = quiet) -> float:
        size = self._lister_for_estimates(num_agents).listing(progress).size
        solving = size.effort / _EDGES_SOLVED_PER_SECOND
        asking = size.edges / _EDGES_ASKED_PER_SECOND if num_agents else 0
        return solving + asking

    def takes(self, problem: Problem) -> bool:
        return True

    def disguise(self, positions: Array) -> tuple[Array, str]:
        merged = self.game.canonical(positions) if "canonical" in self._parts else positions
        return merged, "positions that `canonical` merges"

    def suspect(self, problem: Problem) -> str:
        return "rotation" if self._reductions_for(problem).rotation else self.part

    def solve(self, problem: Problem, progress: Progress) -> StoredValues:
        if self.game.start().is_terminal:
            raise NotExactError(f"{self.game.name} is over at its start.")
        has_free_seat = problem.num_agents < len(problem.lineup)
        if not has_free_seat:
            problem = problem._replace(needs_policy=False)
        reductions = self._reductions_for(problem)
        try:
            return self._solve(problem, reductions, progress)
        except SweepsFailedError:
            pass  # Solving again inside this clause would keep the first attempt in memory.
        # The leads alone will not tell how to play, so each decision needs a node of its own.
        reductions = reductions._replace(rotation=False, skips_decisions=False)
        return self._solve(problem, reductions, progress)

    def _solve(self, problem: Problem, reductions: Reductions, progress: Progress) -> StoredValues:
        """Solve a problem under some reductions.

        Raises:
            SweepsFailedError: if a component needs `careful.py`, which the reductions rule out.
        """
        lister = self._lister(reductions)
        listing = lister.listing(between(progress, 0, _LISTING_SHARE))
        leads = _first_leads(problem, listing.size.nodes)
        error, gain, choices = self._solve_stages(problem, lister, listing, leads, progress)

        # A hero's score is meant to be the best there is, so a possible gain is an error too.
        total_error = error if problem.hero is None else error + gain
        if total_error > ACCURACY:
            raise NotExactError(
                f"the values of this game ({title(self.game)}) cannot be found to within "
                f"{ACCURACY:g}: some of its play goes on for too long."
            )
        # Each free side may have the gain. Each free seat's error counts twice: once in what the
        # seat scores, and once in what it could score.
        num_free_sides = len(problem.free_sides)
        num_free_seats = problem.free_sides.sum()
        gap = num_free_sides * gain + 2 * num_free_seats * error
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
        # With two players, one seat's score gives the other's, so all scores are known.
        hero = None if len(problem.lineup) == 2 else problem.hero
        return GraphValues(self.game, arrays, _measured_side(problem), hero)

    def _solve_stages(
        self, problem: Problem, lister: Lister, listing: Listing, leads: Array, progress: Progress
    ) -> StageResult:
        """Fill in `leads` from the last stage to the first, and add up the stages' results."""
        nodes = listing.size.nodes
        goals = _goals(problem, nodes)
        reductions = lister.explorer.reductions
        answers = self._answers.setdefault(reductions, Answers(self.game))
        policies = functools.partial(answers.played, problem.lineup)
        # A subgame cannot have turns, and its policy can be stored only for decisions with a node.
        would_lose_choices = problem.needs_policy and reductions.skips_decisions
        may_be_careful = not reductions.rotation and not would_lose_choices

        error = 0.0
        gain = 0.0
        choices: list[Choices] = []
        for stage in reversed(listing.stages):
            # The stages share the progress that is left after listing, by their sizes.
            left_before = (1 - _LISTING_SHARE) * stage.stop / nodes
            left_after = (1 - _LISTING_SHARE) * stage.start / nodes
            share = between(progress, 1 - left_before, 1 - left_after)
            building = between(share, 0, _BUILDING_SHARE)
            sweeping = between(share, _BUILDING_SHARE, 1)
            try:
                graph = build_graph(lister.explorer, listing, stage, policies, building)
            except StageOrderError:
                reason = f"the part `stages` disagrees with the rules of {self.game.name}"
                raise UnfitPartError("stages", f"{reason}: a move lowers the stage.") from None
            require_room = functools.partial(lister.require_room, listing.size, len(stage))
            result = solve_stage(graph, goals, leads, may_be_careful, require_room, sweeping)
            del graph  # The next stage needs the memory.
            error += result.error
            gain += result.gain
            if problem.needs_policy:
                choices += result.choices
        return StageResult(error, gain, choices)

    def from_arrays(self, arrays: Sequence[Array]) -> StoredValues:
        only_seat_0 = np.eye(self.game.num_players)[0]
        return GraphValues(self.game, arrays, side=only_seat_0)

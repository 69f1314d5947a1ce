"""The interface of all solvers. `limits.solvers_for` lists the solvers for a game.

The glossary in `__init__.py` defines lineup, side, hero, rotation, column and gap.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from agents.agent import MAX_BATCH, probabilities_of
from agents.exact import memory
from agents.exact.cache import SolutionFile
from agents.exact.memory import NotExactError
from envs import Game
from envs.batch.opponents import Agent
from envs.support import Array, Progress, between, quiet
from envs.support.fingerprint import UNKNOWN

Lineup = Sequence[Agent | None]
"""An agent for each seat, or None for a seat that is free to play its best."""
Teams = tuple[tuple[int, ...], ...]

TIE = 1e-10
"""Actions whose values are this close count as equal."""
ACCURACY = 1e-6
"""The most by which a solution's values may differ from the scores of its agent."""

_VERSION = 2  # Raise this when a solver's arrays change, so that cached ones are solved again.
_PROBES = 256  # An agent is probed with this many of the positions that it is asked about.
_PROBE_TOLERANCE = 1e-6  # Probabilities that differ by no more than this count as the same.
_ESTIMATING_SHARE = 0.2  # Estimating the time may list the game, which gets this share of progress.


def plays_seats_alike(agent: object) -> bool:
    """Tell whether an agent promises to play the same from every seat."""
    return getattr(agent, "plays_seats_alike", False) is True


def is_self_play(lineup: Lineup) -> bool:
    """Tell whether all seats have the same agent, or are all free."""
    return all(agent is lineup[0] for agent in lineup)


class Problem(NamedTuple):
    """What a solver is asked for."""

    lineup: Lineup
    teams: Teams = ()
    """Groups of free seats. Each group maximises the sum of its scores."""
    hero: int | None = None
    """The seat whose side's score is needed, or None for all. No side but the hero's is free."""
    needs_policy: bool = True
    """Whether an agent will play by the solution. Otherwise only its values are read."""

    @property
    def num_agents(self) -> int:
        """The number of seats that have an agent."""
        return sum(agent is not None for agent in self.lineup)

    @property
    def sides(self) -> Array:
        """A row for each seat (players, players), with 1 for the seats whose scores it seeks."""
        sides = np.eye(len(self.lineup))
        for team in self.teams:
            sides[np.ix_(team, team)] = 1
        return sides

    @property
    def free_sides(self) -> Array:
        """The distinct rows of `sides` that belong to free seats, (free sides, players)."""
        is_free = [agent is None for agent in self.lineup]
        return np.unique(self.sides[is_free], axis=0)


class UnfitPartError(Exception):
    """A part of the game cannot give its solution. The message says why, as a whole sentence."""

    def __init__(self, part: str, reason: str) -> None:
        super().__init__(reason)
        self.part = part


class StoredValues(ABC):
    """What a solver has found.

    Attributes:
        game: the game that was solved.
        arrays: the arrays that hold the solution, as they are cached.
        size: the number of positions that it holds.
        has_all_scores: whether each column is its seat's score. Otherwise only the hero's is.
        serves_rotations: whether the same values hold for every rotation of the lineup. A seat's
            column is then what the hero scores if the lineup is rotated to put it in that seat.
        gap: a proven bound on what the free sides could still gain, or None if there is none.
    """

    holds_decisions: ClassVar = False
    """Whether it may hold any position. Otherwise it holds exactly those that await chance."""
    allowed_residual: ClassVar = ACCURACY
    """The most by which a stored value may differ from its Bellman backup through the rules."""

    def __init__(
        self,
        game: Game,
        arrays: Sequence[Array],
        *,
        size: int,
        has_all_scores: bool,
        serves_rotations: bool,
        gap: float | None,
    ) -> None:
        self.game = game
        self.arrays = arrays
        self.size = size
        self.has_all_scores = has_all_scores
        self.serves_rotations = serves_rotations
        self.gap = gap

    @abstractmethod
    def __call__(self, positions: Array) -> Array:
        """Return the values (N, players) of positions that are not over, and NaN where unknown."""

    def mix(  # noqa: B027
        self, positions: Array, parent: Array, first: Array, weights: Array
    ) -> None:
        """Overwrite the actions' weights where the solution does not spread evenly over the best.

        By default there is no such decision, so this does nothing.

        Args:
            positions: (N,), which are not over.
            parent: (M,), for each move, the index of the position that it is made in.
            first: (N,), where each position's moves begin.
            weights: (M,), 1 for the best moves and 0 for the others. They are changed in place.
        """


class Solver(ABC):
    """Solves one game.

    In the methods that estimate a cost, `num_agents` is the number of seats with a fixed agent. So
    the default, 0, asks about the equilibrium.

    Attributes:
        game: the game to solve.
        part: the part of the game that the solver relies on, which names it in messages.
    """

    least_seconds_to_cache: ClassVar = 3.0
    """An equilibrium that takes at least this many seconds to solve goes into the user's cache."""

    def __init__(self, game: Game, part: str) -> None:
        self.game = game
        self.part = part

    @abstractmethod
    def solve(self, problem: Problem, progress: Progress) -> StoredValues:
        """Solve a problem that it `takes`.

        Raises:
            NotExactError: if the game is too large, or its values cannot be made exact.
            UnfitPartError: if another solver should try.
        """

    @abstractmethod
    def from_arrays(self, arrays: Sequence[Array]) -> StoredValues:
        """Return an equilibrium from its arrays."""

    @abstractmethod
    def seconds(self, num_agents: int = 0, progress: Progress = quiet) -> float:
        """Estimate the time to solve a lineup, if its agents answer quickly."""

    def bytes_needed(self, num_agents: int = 0) -> int:
        """Estimate the memory to solve a lineup. 0 means that it is unknown."""
        return 0

    def require_fit(self, num_agents: int = 0) -> None:
        """Refuse at once what is known not to fit the memory."""
        memory.require(self.game, self.bytes_needed(num_agents))

    def fits(self, seconds: float, num_agents: int = 0) -> bool:
        """Tell quickly whether solving fits the memory, and is cached or done within `seconds`."""
        if self.bytes_needed(num_agents) > memory.limit():
            return False
        if num_agents == 0 and self.is_cached():
            return True
        return self.seconds(num_agents) <= seconds

    def takes(self, problem: Problem) -> bool:
        """Tell whether it can solve this kind of problem."""
        players = len(problem.lineup)
        num_free = players - problem.num_agents
        return not problem.teams and num_free in (0, 1, players)

    def suspect(self, problem: Problem) -> str:
        """Return the part to set aside first, if its solution of a problem is wrong."""
        return self.part

    def serves_rotations(self, lineup: Lineup) -> bool:
        """Tell whether one solve gives the values for all rotations of a lineup."""
        return False

    def _file(self, teams: Teams) -> SolutionFile:
        """Return the file in the user's cache for the equilibrium with these teams."""
        # The file is named after the part that was used. So if that part turns out to be wrong,
        # its solution is not read back when the game is solved without it.
        part = self.suspect(Problem([None] * self.game.num_players, teams))
        version = f"{_VERSION}-{self.game.fingerprint}"
        return SolutionFile(self.game, version, kind=f"{part}{teams}")

    def is_cached(self) -> bool:
        """Tell whether `equilibrium` only has to open a file."""
        return self._file(teams=()).exists()

    def equilibrium(self, progress: Progress = quiet, teams: Teams = ()) -> StoredValues:
        """Solve the game with all seats free, through the user's cache if that takes long."""
        problem = Problem([None] * self.game.num_players, teams)
        file = self._file(teams)
        # Without a full fingerprint, a file could outlive an edit to the rules.
        if UNKNOWN in self.game.fingerprint:
            return self.solve(problem, progress)
        if not file.exists():
            seconds = self.seconds(progress=between(progress, 0, _ESTIMATING_SHARE))
            if seconds < self.least_seconds_to_cache:
                return self.solve(problem, progress)
        arrays = file.open_or_solve(lambda: self.solve(problem, progress).arrays, progress)
        return self.from_arrays(arrays)

    def disguise(self, positions: Array) -> tuple[Array, str]:
        """Return other positions (N,) that this solver cannot tell from these.

        Returns:
            Those positions, and a phrase for messages that says how they differ.
        """
        module = self.game.part(self.part)
        rng = np.random.default_rng(len(positions))
        return module.disguise(positions, rng), module.DROPPED

    def require_invariant(self, agent: Agent, positions: Array) -> None:
        """Refuse an agent that plays differently in positions that this solver treats as equal."""
        if not len(positions):
            return
        disguised, dropped = self.disguise(positions)
        as_given = probabilities_of(agent, self.game, positions)
        in_disguise = probabilities_of(agent, self.game, disguised)
        if not np.allclose(as_given, in_disguise, atol=_PROBE_TOLERANCE, rtol=0):
            raise NotExactError(
                f"this agent tells {dropped} apart, or answers the same position differently, so "
                "it has no exact score. Base it on the observation."
            )

    def ask(self, agent: Agent, positions: Array) -> Array:
        """Return an agent's probabilities (N, A), after probing it with some of the positions."""
        rng = np.random.default_rng(len(positions))
        probed_rows = rng.integers(len(positions), size=_PROBES)
        self.require_invariant(agent, positions.take(probed_rows))
        return ask_in_batches(agent, self.game, positions)


def ask_in_batches(agent: Agent, game: Game, positions: Array) -> Array:
    """Return an agent's probabilities (N, A) for any number of decisions."""
    starts = range(0, len(positions), MAX_BATCH)
    batches = [positions[start : start + MAX_BATCH] for start in starts]
    return np.concatenate([probabilities_of(agent, game, batch) for batch in batches])

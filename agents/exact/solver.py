"""The interface of all solvers. `limits.solvers_for` lists the solvers for a game."""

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
_PROBES = 256


def plays_seats_alike(agent: object) -> bool:
    """Tell whether an agent promises to play the same from every seat."""
    return getattr(agent, "plays_seats_alike", False) is True


class Problem(NamedTuple):
    """What a solver is asked for."""

    lineup: Lineup
    teams: Teams = ()
    """Free seats that seek the sum of their scores."""
    hero: int | None = None
    """The one seat whose side's score is needed, or None for all. No other side is then free."""
    needs_policy: bool = True
    """Whether an agent will play by the solution. Otherwise only its values are read."""

    @property
    def agents(self) -> int:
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
        """The distinct rows of `sides` that belong to free seats."""
        return np.unique(self.sides[[agent is None for agent in self.lineup]], axis=0)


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
        is_whole: whether it has all seats' scores. Otherwise only the hero's column is a score.
        rotates: whether each other column is then the score of the same player after the lineup has
            rotated to that seat.
        gap: a proven bound on what the free sides could still gain, or None if there is none.
    """

    holds_decisions: ClassVar = False
    """Whether it may hold any position. Otherwise it holds exactly those that await chance."""
    agreement: ClassVar = ACCURACY
    """The most by which a value may differ from one step of the rules."""

    def __init__(
        self,
        game: Game,
        arrays: Sequence[Array],
        *,
        size: int,
        is_whole: bool,
        rotates: bool,
        gap: float | None,
    ) -> None:
        self.game = game
        self.arrays = arrays
        self.size = size
        self.is_whole = is_whole
        self.rotates = rotates
        self.gap = gap

    @abstractmethod
    def __call__(self, positions: Array) -> Array:
        """Return the values (N, players) of positions that are not over, and NaN where unknown."""

    def mix(  # noqa: B027
        self, positions: Array, parent: Array, first: Array, weights: Array
    ) -> None:
        """Overwrite the actions' weights where the solution does not spread evenly over the best.

        Args:
            positions: (N,), which are not over.
            parent: (M,), the position of each move.
            first: (N,), where each position's moves begin.
            weights: (M,), which it changes.
        """


class Solver(ABC):
    """Solves one game.

    Attributes:
        game: the game to solve.
        part: the part of the game that the solver relies on, which names it in messages.
    """

    kept_from: ClassVar = 3.0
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
    def seconds(self, agents: int = 0, progress: Progress = quiet) -> float:
        """Estimate the time to solve a lineup in which `agents` seats have a quick, fixed agent."""

    def memory(self, agents: int = 0) -> int:
        """Estimate the bytes to solve a lineup with `agents` fixed seats. 0 means unknown."""
        return 0

    def require_fit(self, agents: int = 0) -> None:
        """Refuse at once what is known not to fit the memory."""
        memory.require(self.game, self.memory(agents))

    def fits(self, seconds: float, agents: int = 0) -> bool:
        """Tell quickly whether solving fits the memory, and is cached or done within `seconds`."""
        if self.memory(agents) > memory.limit():
            return False
        return (not agents and self.is_cached()) or self.seconds(agents) <= seconds

    def takes(self, problem: Problem) -> bool:
        """Tell whether it can solve this kind of problem."""
        players = len(problem.lineup)
        free_seats = players - problem.agents
        return not problem.teams and free_seats in (0, 1, players)

    def suspect(self, problem: Problem) -> str:
        """Return the part to set aside first, if its solution of a problem is wrong."""
        return self.part

    def serves_rotations(self, lineup: Lineup) -> bool:
        """Tell whether one solve gives the values for all rotations of a lineup (`rotates`)."""
        return False

    def _file(self, teams: Teams) -> SolutionFile:
        # The file is named after the part that was used. So if that part turns out to be wrong,
        # its solution is not read back when the game is solved without it.
        kind = self.suspect(Problem([None] * self.game.num_players, teams))
        return SolutionFile(self.game, f"{_VERSION}-{self.game.fingerprint}", f"{kind}{teams}")

    def is_cached(self) -> bool:
        """Tell whether `equilibrium` only has to open a file."""
        return self._file(()).exists()

    def equilibrium(self, progress: Progress = quiet, teams: Teams = ()) -> StoredValues:
        """Solve the game with all seats free, through the user's cache if that takes long."""
        problem = Problem([None] * self.game.num_players, teams)
        file = self._file(teams)
        if UNKNOWN in self.game.fingerprint:  # An edit to the rules could go unnoticed.
            return self.solve(problem, progress)
        if not file.exists() and self.seconds(0, between(progress, 0, 0.2)) < self.kept_from:
            return self.solve(problem, progress)
        return self.from_arrays(
            file.open_or_solve(lambda: self.solve(problem, progress).arrays, progress)
        )

    def disguise(self, positions: Array) -> tuple[Array, str]:
        """Return other positions that this solver cannot tell from these, and how they differ."""
        module = self.game.part(self.part)
        return module.disguise(positions, np.random.default_rng(len(positions))), module.DROPPED

    def probe(self, agent: Agent, positions: Array) -> None:
        """Refuse an agent that plays differently in positions that this solver treats as equal."""
        if not len(positions):
            return
        disguised, dropped = self.disguise(positions)
        first = probabilities_of(agent, self.game, positions)
        second = probabilities_of(agent, self.game, disguised)
        if not np.allclose(first, second, atol=1e-6, rtol=0):
            raise NotExactError(
                f"this agent tells {dropped} apart, or answers the same position differently, so "
                "it has no exact score. Base it on the observation."
            )

    def ask(self, agent: Agent, positions: Array) -> Array:
        """Return an agent's probabilities (N, A), after probing it with some of the positions."""
        rng = np.random.default_rng(len(positions))
        self.probe(agent, positions.take(rng.integers(len(positions), size=_PROBES)))
        return ask_in_batches(agent, self.game, positions)


def ask_in_batches(agent: Agent, game: Game, positions: Array) -> Array:
    """Return an agent's probabilities (N, A) for any number of decisions."""
    batches = [positions[at : at + MAX_BATCH] for at in range(0, len(positions), MAX_BATCH)]
    return np.concatenate([probabilities_of(agent, game, batch) for batch in batches])

"""How one agent did in some games, in a form that can be added up."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from envs.support import Array
from training.evaluation.statistics import TAIL, Estimate, Tally


class Counts(NamedTuple):
    """Totals over one agent's games: its wins, the draws, the cut-off games, and all actions."""

    wins: int = 0
    draws: int = 0
    truncated: int = 0
    actions: int = 0


@dataclass(frozen=True, eq=False)
class SampledStanding:
    """How one agent did in games that were played.

    Attributes:
        plain: its scores.
        corrected: its scores with luck taken out, under `--reduce-luck`.
        counts: how the games ended.
    """

    plain: Tally
    corrected: Tally | None
    counts: Counts

    def __add__(self, other: Self) -> "SampledStanding":
        corrected = None
        if self.corrected is not None and other.corrected is not None:
            corrected = self.corrected + other.corrected
        counts = Counts(*(a + b for a, b in zip(self.counts, other.counts, strict=True)))
        return SampledStanding(self.plain + other.plain, corrected, counts)

    @property
    def by_seat(self) -> list[float]:
        """The score in each seat."""
        return (self.corrected or self.plain).by_seat

    @property
    def effective_games(self) -> float:
        """The effective sample size, as a number of independent wins or losses."""
        if self.corrected is None:
            return self.plain.effective_games
        return self.corrected.corrected_effective_games(self.plain)

    def estimate(self, tail: float = TAIL, seat: int | None = None) -> Estimate:
        """Return the score with its interval.

        Args:
            tail: the probability with which the interval may miss on each side.
            seat: the one seat whose games count. By default all do.
        """
        tally = self.corrected or self.plain
        if seat is not None:
            tally = tally.in_seat(seat)
        if self.corrected is None:
            return tally.estimate(tail)
        return tally.corrected_estimate(tail)

    def details(self, copies: int = 1) -> dict[str, float | None]:
        """Return the counts and further figures, under their keys in a row of the results.

        Args:
            copies: how many copies of the agent at one table were added up. The counts are those
                of an average copy.
        """

        def per_copy(total: int) -> float:
            return total // copies if total % copies == 0 else total / copies

        games = per_copy(int(self.plain.games.sum()))
        details: dict[str, float | None] = {
            "games": games,
            "wins": per_copy(self.counts.wins),
            "draws": per_copy(self.counts.draws),
            "truncated": per_copy(self.counts.truncated),
            "mean_length": per_copy(self.counts.actions) / games,
        }
        if self.corrected is not None:
            details["plain_score"] = self.plain.score
            details["counts_for"] = self.corrected.relative_efficiency(self.plain)
        return details


@dataclass(frozen=True, eq=False)
class ExactStanding:
    """One agent's exact scores. Its members mean what those of `SampledStanding` do.

    Attributes:
        total: (players,) the agent's score in each seat, summed over the lineups.
        lineups: the number of lineups.
    """

    total: Array
    lineups: int = 1

    def __add__(self, other: Self) -> "ExactStanding":
        return ExactStanding(self.total + other.total, self.lineups + other.lineups)

    @property
    def by_seat(self) -> list[float]:
        """The score in each seat."""
        return (self.total / self.lineups).tolist()

    @property
    def effective_games(self) -> float:
        """Infinity, since an exact score is worth more than any number of games."""
        return math.inf

    def estimate(self, tail: float = TAIL, seat: int | None = None) -> Estimate:
        """Return the score in all seats or in one, with an interval that has no width."""
        scores = self.total / self.lineups
        score = float(scores.mean() if seat is None else scores[seat])
        return Estimate(score, score, score)

    def details(self, copies: int = 1) -> dict[str, float | None]:
        """Return None for each count, since no game was played."""
        return dict.fromkeys(("games", "wins", "draws", "truncated", "mean_length"))


Standing = SampledStanding | ExactStanding


def add_up(standings: Iterable[Standing]) -> Standing:
    """Return the sum of one or more standings, which within an arena are all of one kind."""
    first, *others = standings
    return sum(others, start=first)

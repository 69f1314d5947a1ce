"""Estimates and their 95% intervals: of an agent from its games, and of a method from its runs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from envs.support import Array

TAIL = 0.025
"""The probability with which a 95% interval misses the truth on each side."""

Z = float(ndtri(1 - TAIL))
"""The half-width of a normal 95% interval, in standard deviations."""

# `--reduce-luck` subtracts an estimate of each game's luck from its score. Most of those corrected
# scores lie close together, but there are rare outliers that a short match may miss. So their
# variance includes one imagined outlier, whose distance from the mean is called the surprise.
_SURPRISE_FOR_INTERVALS = 0.6  # It is large, so that an interval errs on the wide side.
_SURPRISE_FOR_COMPARISONS = 0.1  # It is small, since it only has to keep a ratio finite.

_BOOTSTRAP_SAMPLES = 2000


class Estimate(NamedTuple):
    """A score, and the ends of its interval."""

    score: float
    low: float
    high: float


def clopper_pearson(score: float, games: float, tail: float = TAIL) -> Estimate:
    """Return the interval of Clopper and Pearson (1934) for a share of wins.

    Args:
        score: the share of the games that were won.
        games: their number, which need not be whole.
        tail: the largest probability with which the interval misses on each side.
    """
    wins = score * games
    losses = (1 - score) * games
    low = betaincinv(wins, losses + 1, tail) if wins > 0 else 0.0
    high = betaincinv(wins + 1, losses, 1 - tail) if losses > 0 else 1.0
    return Estimate(score, float(low), float(high))


@dataclass(frozen=True, eq=False)
class Tally:
    """One agent's scores, summed for each seat, so that memory does not grow with the games.

    The methods with "corrected" in their name are for scores with luck taken out, which are no
    longer wins and losses.

    Attributes:
        games: (seats,) the number of games in each seat.
        total: (seats,) the sum of their scores.
        squares: (seats,) the sum of the squares of their scores.
    """

    games: Array
    total: Array
    squares: Array

    @classmethod
    def of(cls, scores: Array, seats: Array, players: int) -> "Tally":
        """Sum up the `scores` (games,) that an agent had in the `seats` (games,)."""
        return cls(
            games=np.bincount(seats, minlength=players),
            total=np.bincount(seats, scores, minlength=players),
            squares=np.bincount(seats, scores**2, minlength=players),
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.games + other.games, self.total + other.total, self.squares + other.squares
        )

    def in_seat(self, seat: int) -> "Tally":
        """Return the tally of the games in one seat."""
        return Tally(self.games[[seat]], self.total[[seat]], self.squares[[seat]])

    def _played_seats(self) -> tuple[Array, Array, Array]:
        """Return the games, totals and squares of the seats that had any games."""
        played = self.games > 0
        return self.games[played], self.total[played], self.squares[played]

    @property
    def by_seat(self) -> list[float]:
        """The mean score in each seat that had any games."""
        games, total, _ = self._played_seats()
        return (total / games).tolist()

    @property
    def score(self) -> float:
        """The mean over the seats, each with equal weight."""
        return float(np.mean(self.by_seat))

    @property
    def variance(self) -> float:
        """The variance of `score`. It is stratified by seat, so only noise within a seat counts."""
        games, total, squares = self._played_seats()
        within_seats = np.maximum(squares - total**2 / games, 0) / np.maximum(games - 1, 1)
        return float(np.mean(within_seats / games) / len(games))

    @property
    def _smoothed(self) -> "Tally":
        """This tally with one more win and one more loss in each seat (Laplace smoothing)."""
        extra = (self.games > 0).astype(np.int64)
        return Tally(self.games + 2 * extra, self.total + extra, self.squares + extra)

    @property
    def smoothed_variance(self) -> float:
        """The variance of `score`, which is not zero even after a short or one-sided match."""
        games, total, squares = self._smoothed._played_seats()
        within_seats = squares / games - (total / games) ** 2
        real_games = games - 2
        return float(np.mean(within_seats / real_games) / len(games))

    @property
    def effective_games(self) -> float:
        """The effective sample size, as a number of independent wins or losses."""
        score = self._smoothed.score
        return score * (1 - score) / self.smoothed_variance

    def estimate(self, tail: float = TAIL) -> Estimate:
        """Return the score with a Clopper-Pearson interval at the effective number of games.

        That is the method of Korn and Graubard (1998).

        Args:
            tail: the probability with which the interval may miss on each side.
        """
        return clopper_pearson(self.score, self.effective_games, tail)

    def corrected_variance(self, surprise: float) -> float:
        """Return the variance of `score`, with one imagined outlier.

        Args:
            surprise: how far the outlier lies from the mean.
        """
        return float(self.variance + (surprise / self.games.sum()) ** 2)

    def _corrected_margin(self, tail: float = TAIL) -> float:
        """Return the half-width of Student's interval."""
        degrees_of_freedom = self.games.sum() - np.count_nonzero(self.games)
        if degrees_of_freedom == 0:
            return np.inf
        standard_error = np.sqrt(self.corrected_variance(_SURPRISE_FOR_INTERVALS))
        return float(stdtrit(degrees_of_freedom, 1 - tail) * standard_error)

    def corrected_estimate(self, tail: float = TAIL) -> Estimate:
        """Return the score with Student's interval, clipped to the range from 0 to 1.

        Args:
            tail: the probability with which the interval may miss on each side.
        """
        margin = self._corrected_margin(tail)
        figures = np.clip([self.score, self.score - margin, self.score + margin], 0, 1)
        return Estimate(*figures.tolist())

    def corrected_effective_games(self, plain: "Tally") -> float:
        """Return how many wins or losses would give as narrow an interval, and at least one.

        Args:
            plain: the tally of the same games with their luck left in.
        """
        variance_of_one_game = plain.effective_games * plain.smoothed_variance
        return max(1, variance_of_one_game * (Z / self._corrected_margin()) ** 2)

    def relative_efficiency(self, plain: "Tally") -> float:
        """Return how many plain games one game with luck taken out is worth.

        The figure stays finite even if no noise is left.

        Args:
            plain: the tally of the same games with their luck left in.
        """
        return plain.smoothed_variance / self.corrected_variance(_SURPRISE_FOR_COMPARISONS)


def interquartile_mean(scores: Array) -> Array:
    """Return the mean of the middle half of all runs, as in Agarwal et al. (2021).

    Args:
        scores: (..., tasks, seeds) the score of each run.

    Returns:
        An array with the axes that come before the last two.
    """
    runs = np.sort(scores.reshape(*scores.shape[:-2], -1))
    count = runs.shape[-1]
    quarter = count // 4
    return runs[..., quarter : count - quarter].mean(axis=-1)


def bootstrap_interval(scores: Array) -> tuple[float, float] | None:
    """Return a 95% interval for the interquartile mean, by a stratified bootstrap.

    Seeds are drawn within each task, as in Agarwal et al. (2021). With few seeds, their percentile
    interval is too short. So it is stretched by the factor that turns the bootstrap's interval for
    one task's mean into Student's.

    Args:
        scores: (tasks, seeds) the score of each run.

    Returns:
        The interval's ends, or None if there is only one seed.
    """
    tasks, seeds = scores.shape
    if seeds < 2:
        return None
    drawn_seeds = np.random.default_rng(0).integers(seeds, size=(_BOOTSTRAP_SAMPLES, tasks, seeds))
    resampled = scores[np.arange(tasks)[:, None], drawn_seeds]
    percentiles = np.quantile(interquartile_mean(resampled), [TAIL, 1 - TAIL])
    stretch = np.sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, 1 - TAIL) / Z
    centre = interquartile_mean(scores)
    low, high = centre + stretch * (percentiles - centre)
    return float(min(low, centre)), float(max(high, centre))


def probability_of_improvement(scores: Array, others: Array) -> float:
    """Return how often a run beats another method's run on the same task (Agarwal et al., 2021).

    Args:
        scores: (tasks, seeds) the runs of one method.
        others: (tasks, other seeds) the runs of the other. A tie counts as half a win.
    """
    signs = np.sign(scores[:, :, None] - others[:, None, :])
    return float((signs.mean() + 1) / 2)

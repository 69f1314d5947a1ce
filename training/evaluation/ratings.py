"""Bradley-Terry ratings, in which an agent's expected score is its share of a table's strength."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import betaincinv, expit, logit, softmax, stdtrit

from envs.support import Array
from training.evaluation.statistics import TAIL, Z

_ELO = 400 / np.log(10)
"""The Elo points for one unit of log strength."""

_MAX_NEWTON_STEPS = 500
_SMALLEST_NEWTON_STEP = 1e-10


class TableResult(NamedTuple):
    """The result of some games between the same agents.

    Attributes:
        agents: the number of the agent in each place. An agent may hold several places.
        scores: the mean score of each place. They add up to 1.
        games: the number of games.
        effective_games: the effective sample size, in independent wins or losses. It is infinite
            for exact scores.
    """

    agents: Sequence[int]
    scores: Sequence[float]
    games: float
    effective_games: float


@dataclass(frozen=True, eq=False)
class Ratings:
    """Elo ratings with their covariance, as `fit` returns them.

    Attributes:
        agents: the numbers of the R agents that have a rating. They are those that a chain of
            tables links to the last agent that played.
        elo: (R,) their ratings. The last one is 0.
        covariance: (R, R) the covariance of the ratings.
    """

    agents: list[int]
    elo: Array
    covariance: Array

    def margin(self, index: int, other: int = -1) -> float:
        """Return the half-width of the normal 95% interval of `elo[index] - elo[other]`."""
        variances = self.covariance[index, index] + self.covariance[other, other]
        variance = variances - 2 * self.covariance[index, other]
        return Z * float(np.sqrt(max(variance, 0)))

    def interval(self, index: int, other: int = -1) -> tuple[float, float]:
        """Return the ends of the 95% interval of `elo[index] - elo[other]`.

        A normal interval misses too often after a few games or a one-sided match. So this is the
        Clopper-Pearson interval of an equally informative match between the two agents. The
        interval is cut at twice the normal margin, so that it stays finite.
        """
        lead = float(self.elo[index] - self.elo[other])
        margin = self.margin(index, other)
        if margin < 0.1:  # In Elo points.
            # Here the two intervals agree, and the games would be too many for the beta function.
            return lead - margin, lead + margin
        # The variance of the log odds is 1 / wins + 1 / losses. The prior adds half a win and half
        # a loss, which are subtracted because they were not played.
        precision = (Z * _ELO / margin) ** 2
        wins = max(precision / expit(-lead / _ELO) - 0.5, 1e-6)
        losses = max(precision / expit(lead / _ELO) - 0.5, 1e-6)
        low = _ELO * logit(betaincinv(wins, losses + 1, TAIL))
        high = -_ELO * logit(betaincinv(losses, wins + 1, TAIL))
        return max(float(low), lead - 2 * margin), min(float(high), lead + 2 * margin)


def fit(tables: Sequence[TableResult], count: int, unplayed: float = 0.0) -> Ratings:
    """Fit the model of Bradley and Terry (1952) by maximum likelihood.

    A prior of one drawn game for each agent, spread over the tables, keeps a rating finite even if
    the agent never loses. The covariance is the sandwich estimate, which also holds where the model
    does not.

    Args:
        tables: the results, at least one.
        count: the number of agents, which are numbered from 0.
        unplayed: if the tables were drawn at random, the share of all possible tables that was not
            played. The covariance then covers that draw too.
    """
    # Both arrays are (tables, agents): how many places an agent held, and what it scored in them.
    seats = np.array([np.bincount(table.agents, minlength=count) for table in tables])
    shares = np.array([np.bincount(table.agents, table.scores, count) for table in tables])
    rated = _linked_to_the_last(seats)
    is_used = seats[:, rated].any(axis=1)
    seats = seats[is_used][:, rated]
    shares = shares[is_used][:, rated]
    games = np.array([table.games for table in tables], np.float64)[is_used]
    effective_games = np.array([table.effective_games for table in tables], np.float64)[is_used]

    prior_games = min(1, len(rated) / len(seats))
    weights = games + prior_games
    equal_shares = seats / seats.sum(axis=1, keepdims=True)
    wins = games @ shares + prior_games * equal_shares.sum(axis=0)
    log_strength, expected, inverse_information = _maximise_likelihood(seats, weights, wins)

    # The noise of the games is computed from the observed scores. The fitted scores would be wrong
    # for agents that beat each other in a circle. Each place gets an extra half win, so that a
    # one-sided match does not count as certain.
    seen = (games[:, None] * shares + seats / 2) / (games + seats.sum(axis=1) / 2)[:, None]
    noise = _information(weights**2 / effective_games, seen)
    if unplayed:
        beyond_games = _dispersion(seats, shares, expected, unplayed) - unplayed / effective_games
        noise += _information(weights**2 * np.maximum(beyond_games, 0), expected)

    covariance = np.zeros((len(rated), len(rated)))
    covariance[:-1, :-1] = inverse_information @ noise @ inverse_information
    return Ratings(rated.tolist(), _ELO * log_strength, _ELO**2 * covariance)


def _linked_to_the_last(seats: Array) -> Array:
    """Return the agents that a chain of tables links to the last agent that played."""
    _, components = connected_components(seats.T @ seats, directed=False)
    last = np.flatnonzero(seats.any(axis=0))[-1]
    return np.flatnonzero(components == components[last])


def _information(weights: Array, shares: Array) -> Array:
    """Return the Fisher information of `weights` (tables,) games with `shares` (tables, agents).

    It leaves out the last agent, whose strength is fixed.
    """
    information = np.diag(weights @ shares) - shares.T @ (weights[:, None] * shares)
    return information[:-1, :-1]


def _maximise_likelihood(seats: Array, weights: Array, wins: Array) -> tuple[Array, Array, Array]:
    """Find the strengths at which each agent's expected wins are its `wins`, by Newton's method.

    Returns:
        The log strengths (agents,), the expected shares (tables, agents), and the inverse of the
        Fisher information.
    """
    log_seats = np.where(seats > 0, np.log(np.maximum(seats, 1)), -np.inf)
    log_strength = np.zeros(seats.shape[1])
    for _ in range(_MAX_NEWTON_STEPS):
        expected = softmax(log_seats + log_strength, axis=1)
        inverse_information = np.linalg.inv(_information(weights, expected))
        step = inverse_information @ (wins - weights @ expected)[:-1]
        longest = np.abs(step).max(initial=0)
        log_strength[:-1] += step / max(1, longest)  # A longer step could overshoot.
        if longest < _SMALLEST_NEWTON_STEP:
            break
    return log_strength, expected, inverse_information


def _dispersion(seats: Array, shares: Array, expected: Array, unplayed: float) -> float:
    """Return the variance that drawing the tables adds to a score, relative to one game's.

    It is Pearson's dispersion about the fit, for the share of tables that is `unplayed`. A few
    tables can fit well by chance, so it includes one imagined table that is as far from equal
    scores as any real one. It is scaled so that a normal interval becomes Student's.
    """

    def chi_squared(model: Array) -> Array:
        terms = np.divide((shares - model) ** 2, model, out=np.zeros(model.shape), where=model > 0)
        return terms.sum(axis=1)

    free_scores = np.count_nonzero(seats) - len(seats)
    free_ratings = seats.shape[1] - 1
    degrees_of_freedom = max(1, free_scores - free_ratings)
    surprise = chi_squared(seats / seats.sum(axis=1, keepdims=True)).max()
    pearson = (unplayed * chi_squared(expected).sum() + surprise) / degrees_of_freedom
    dispersion = float(pearson * (stdtrit(degrees_of_freedom, 1 - TAIL) / Z) ** 2)
    # A table's score is never noisier than a single win or loss.
    return min(dispersion, 1.0)

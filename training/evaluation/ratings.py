"""Ratings are a Bradley-Terry fit. An agent's expected score is its share of its table's strength."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri, softmax

from envs.support import Array
from training.evaluation.statistics import TAIL

_ELO = 400 / np.log(10)
_Z = float(ndtri(1 - TAIL))


class Table(NamedTuple):
    """Games between the same agents."""

    agents: Sequence[int]
    """Who sat there; an agent may hold several seats."""
    scores: Sequence[float]
    games: float
    effective_games: float
    """How many independent wins and losses tell as much; infinite for exact scores."""


@dataclass(frozen=True, eq=False)
class Ratings:
    agents: list[int]
    """Those that are linked, through games, to the last agent that played. That one has Elo 0."""
    elo: Array
    covariance: Array

    def margin(self, k: int, other: int = -1) -> float:
        """Return half the 95% interval of `elo[k] - elo[other]`."""
        c = self.covariance
        return _Z * float(np.sqrt(max(c[k, k] + c[other, other] - 2 * c[k, other], 0)))


def fit(tables: Sequence[Table], count: int) -> Ratings:
    """Fit by maximum likelihood, with sandwich intervals.

    A prior of one drawn game for each agent, spread over the tables, keeps a rating finite if it never loses.
    """
    seats = np.array([np.bincount(table.agents, minlength=count) for table in tables])
    shares = np.array([np.bincount(table.agents, table.scores, count) for table in tables])
    games, effective = np.transpose([(table.games, table.effective_games) for table in tables])
    groups = connected_components(seats.T @ seats, directed=False)[1]
    rated = np.flatnonzero(groups == groups[np.flatnonzero(seats.any(axis=0))[-1]])
    used = seats[:, rated].any(axis=1)
    seats, shares, games, effective = seats[used][:, rated], shares[used][:, rated], games[used], effective[used]

    prior = min(1, len(rated) / len(seats))
    wins = games @ shares + prior * (seats / seats.sum(axis=1, keepdims=True)).sum(axis=0)
    offsets = np.where(seats > 0, np.log(np.maximum(seats, 1)), -np.inf)

    def curvature(weights: Array, expected: Array) -> Array:
        return (np.diag(weights @ expected) - expected.T @ (weights[:, None] * expected))[:-1, :-1]

    strength, covariance = np.zeros(len(rated)), np.zeros((len(rated), len(rated)))
    for _ in range(500):  # Newton's method, in steps short enough not to overshoot.
        expected = softmax(offsets + strength, axis=1)
        inverse = np.linalg.inv(curvature(games + prior, expected))
        step = inverse @ (wins - (games + prior) @ expected)[:-1]
        strength[:-1] += step / max(1, longest := np.abs(step).max(initial=0))
        if longest < 1e-10:
            break
    covariance[:-1, :-1] = inverse @ curvature((games + prior) ** 2 / effective, expected) @ inverse
    return Ratings(rated.tolist(), _ELO * strength, _ELO**2 * covariance)

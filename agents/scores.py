"""Scores: 1 for a win, 0 for a loss and 1/players for a draw. A value is an expected score."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from envs.support import Array

Values: TypeAlias = Callable[[Array], Array]
"""From N packed positions that follow an action and are not over, to their values (N, players)."""


def scores_of(rewards: Array) -> Array:
    """Turn final rewards (..., players) into scores."""
    return np.where(rewards == 0, 1 / rewards.shape[-1], rewards > 0)


def turned(values: Array, by: Array) -> Array:
    """Return `values` (N, players) with each row rotated to the left by its entry in `by` (N,).

    `turned(values, movers)` puts each mover's value first, and `turned(..., -movers)` undoes that.
    """
    players = values.shape[1]
    columns = (np.arange(players) + by.astype(np.int64)[:, None]) % players
    return np.take_along_axis(values, columns, axis=1)

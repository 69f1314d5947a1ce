"""Sums up runs over tasks and seeds, after Agarwal et al. (2021). `scores` are arrays (tasks, seeds)."""

import numpy as np
from scipy.special import stdtrit

from envs.support import Array
from training.evaluation.statistics import TAIL, Z

_RESAMPLES = 2000


def interquartile_mean(scores: Array) -> Array:
    """Return the mean of the middle half of all runs. Axes before the last two are kept."""
    runs = np.sort(scores.reshape(*scores.shape[:-2], -1))
    cut = runs.shape[-1] // 4
    return runs[..., cut : runs.shape[-1] - cut].mean(axis=-1)


def bootstrap_interval(scores: Array) -> tuple[float, float] | None:
    """Return a 95% interval for the interquartile mean, by a bootstrap that draws seeds within each task.

    The percentile interval is too short with few seeds. So it is stretched by the factor that turns the bootstrap's
    interval for one task's mean into Student's. One seed has no interval.
    """
    tasks, seeds = scores.shape
    if seeds < 2:
        return None
    drawn = np.random.default_rng(0).integers(seeds, size=(_RESAMPLES, tasks, seeds))
    ends = np.quantile(interquartile_mean(scores[np.arange(tasks)[:, None], drawn]), [TAIL, 1 - TAIL])
    stretch = np.sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, 1 - TAIL) / Z
    centre = interquartile_mean(scores)
    low, high = centre + stretch * (ends - centre)
    return float(min(low, centre)), float(max(high, centre))


def probability_of_improvement(scores: Array, others: Array) -> float:
    """Return how often a run beats one of `others` on the same task. A tie counts half."""
    return float((np.sign(scores[:, :, None] - others[:, None, :]).mean() + 1) / 2)

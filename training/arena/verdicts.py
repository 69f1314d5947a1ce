"""Says of each score whether it is better or worse than that of equal agents."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Literal, TypeVar

from training.evaluation.statistics import TAIL, Estimate

Verdict = Literal["better", "worse", "level", "within noise"]

Interval = Callable[[float], Estimate]
"""Returns a score's interval that misses the truth on each side with the given probability."""

_ROUNDING = 5e-6
"""An exact score is shown to five places, and a smaller lead is the solver's rounding."""

_Key = TypeVar("_Key", bound=Hashable)


def decide(intervals: Mapping[_Key, Interval], level: float) -> dict[_Key, Verdict]:
    """Give a verdict on each of an arena's scores, corrected for their number by Holm's method.

    Args:
        intervals: the interval of each score. A match and its mirror image count as one.
        level: the score of equal agents.

    Returns:
        The verdicts, under the keys of `intervals`. The probability that any "better" or "worse"
        among them is wrong is at most 5%.
    """

    def misses_level(key: _Key, tail: float) -> bool:
        _, low, high = intervals[key](tail)
        return not low - _ROUNDING <= level <= high + _ROUNDING

    estimates = {key: interval(TAIL) for key, interval in intervals.items()}
    noisy = [key for key, (_, low, high) in estimates.items() if high - low >= _ROUNDING]
    rejections = holm([functools.partial(misses_level, key) for key in noisy])
    is_beyond_noise = dict(zip(noisy, rejections, strict=True))

    verdicts: dict[_Key, Verdict] = {}
    for key, estimate in estimates.items():
        if key in is_beyond_noise and not is_beyond_noise[key]:
            verdicts[key] = "within noise"
        elif misses_level(key, TAIL):
            verdicts[key] = "better" if estimate.score > level else "worse"
        else:
            verdicts[key] = "level"
    return verdicts


def opposite(verdict: Verdict) -> Verdict:
    """Return the verdict on the opponent in a match of two players."""
    if verdict == "better":
        return "worse"
    return "better" if verdict == "worse" else verdict


def holm(tests: Sequence[Callable[[float], bool]]) -> list[bool]:
    """Decide many tests so that the chance of any false rejection is at most 5% (Holm, 1979).

    Args:
        tests: for each hypothesis, a function that takes the probability of each tail of an
            interval, and tells whether that interval rejects the hypothesis.

    Returns:
        Whether each hypothesis is rejected.
    """
    remaining = set(range(len(tests)))
    while remaining:
        tail = TAIL / len(remaining)
        rejected = {index for index in remaining if tests[index](tail)}
        if not rejected:
            break
        remaining -= rejected
    return [index not in remaining for index in range(len(tests))]

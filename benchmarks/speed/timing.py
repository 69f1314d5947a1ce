"""Interleaved timing. A machine's pace drifts, so only figures of the same round are compared."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

Work: TypeAlias = Callable[[], float]
"""Does some work, and returns its amount, such as a number of steps or of decisions."""


class Row(NamedTuple):
    """One comparison in the report. A row without a target is there for scale.

    Attributes:
        work: What was measured.
        baseline: What it is compared with, if anything.
        unit: That of the figures.
        ours: A figure for each round.
        theirs: The baseline's figure for each round. Without a baseline they are all 1.
        at_least: The target for ours / theirs, where more is better.
        at_most: The target where less is better.
    """

    work: str
    baseline: str
    unit: str
    ours: list[float]
    theirs: list[float]
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratios(self) -> list[float]:
        """Ours / theirs in each round."""
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    @property
    def ratio(self) -> float:
        """The median of the ratios, which is what the target is for."""
        return statistics.median(self.ratios)

    @property
    def holds(self) -> bool | None:
        """Whether the target is met, or None if there is none."""
        if self.at_least is not None:
            return self.ratio >= self.at_least
        if self.at_most is not None:
            return self.ratio <= self.at_most
        return None


def alone(
    work: str,
    unit: str,
    figures: Sequence[float],
    at_least: float | None = None,
    at_most: float | None = None,
) -> Row:
    """Return a row that has no baseline, so that its target is for the figure itself."""
    return Row(work, "", unit, list(figures), [1.0] * len(figures), at_least, at_most)


def rate(work: Work, seconds: float) -> float:
    """Repeat `work` for at least `seconds`, and return its amount a second."""
    amount = 0.0
    began = time.perf_counter()
    while True:
        amount += work()
        elapsed = time.perf_counter() - began
        if elapsed >= seconds:
            return amount / elapsed


def interleaved(
    works: Mapping[str, Work], rounds: int = 7, seconds: float = 0.4
) -> dict[str, list[float]]:
    """Warm each work up, and then time them in turn. Return each one's rate in every round."""
    for work in works.values():
        rate(work, seconds / 2)
    rates: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            rates[name].append(rate(work, seconds))
    return rates

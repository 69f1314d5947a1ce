"""The raw results, as results.csv and costs.csv hold them. The baselines ship in that form."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs.support import Array, formats
from training.benchmark.protocol import MARKS, Suite
from training.sweep.tables import Line

BASELINE = "baseline/"
"""How the label of each baseline begins."""
SHIPPED_RESULTS = Path(__file__).with_name("baselines.csv")
SHIPPED_COSTS = Path(__file__).with_name("baseline-costs.csv")
SHIPPED_SETTINGS = Path(__file__).with_name("baselines.json")


class Point(NamedTuple):
    """An evaluation: the task's measure after this many steps and seconds of training."""

    steps: int
    seconds: float
    value: float


class Costs(NamedTuple):
    """What a run was seen to use.

    Attributes:
        decisions: Those that it played in training, or None if nobody counted them.
        looks_ahead: Whether the learner or its agent asked the rules what moves would lead to.
        play_seconds: The final agent's processor time for a million decisions, or None if the run
            has failed.
        is_wall_time: Whether its seconds of training are wall time, because it ran on a GPU.
    """

    decisions: int | None
    looks_ahead: bool
    play_seconds: float | None
    is_wall_time: bool


class ScoredRun(NamedTuple):
    """One run of an entry on a task.

    Attributes:
        seed: Its seed.
        steps: (evaluations,), the steps at each evaluation.
        seconds: (evaluations,), the time in training so far. It is NaN once the run has failed.
        values: (evaluations,), the task's measure.
        costs: What it used.
        failure: Why it failed, if it did.
    """

    seed: int
    steps: Array
    seconds: Array
    values: Array
    costs: Costs
    failure: str | None

    @classmethod
    def of(
        cls, seed: int, points: list[Point], costs: Costs, failure: str | None = None
    ) -> "ScoredRun":
        """A run with too few points has failed, and counts as untrained from there on."""
        untrained = points[0].value
        missing = [Point(mark, math.nan, untrained) for mark in MARKS[len(points) :]]
        steps, seconds, values = np.array(points + missing).T
        return cls(seed, steps, seconds, values, costs, failure)


Results = dict[str, dict[str, list[ScoredRun]]]
"""Runs by the label of their entry, and then by their task."""


def _all_runs(results: Results) -> Iterator[tuple[str, str, ScoredRun]]:
    for label, by_task in results.items():
        for task, runs in by_task.items():
            for run in runs:
                yield label, task, run


def result_lines(suite: Suite, results: Results) -> list[Line]:
    """Return results.csv, which has a line for each evaluation."""
    lines: list[Line] = []
    for label, task, run in _all_runs(results):
        columns = (run.steps.tolist(), run.seconds.tolist(), run.values.tolist())
        for steps, seconds, value in zip(*columns, strict=True):
            line = {
                "entry": label,
                "task": task,
                "seed": run.seed,
                "steps": int(steps),
                "seconds": None if math.isnan(seconds) else round(seconds, 2),
                "measure": suite.tasks[task].measure,
                "value": round(value, 7),
                "closed": round(suite.tasks[task].closed(value), 5),
                "format": formats.FORMAT,
            }
            lines.append(line)
    return lines


def cost_lines(results: Results) -> list[Line]:
    """Return costs.csv, which has a line for each run."""
    lines: list[Line] = []
    for label, task, run in _all_runs(results):
        costs = run.costs
        line = {
            "entry": label,
            "task": task,
            "seed": run.seed,
            "decisions": costs.decisions,
            "looks_ahead": int(costs.looks_ahead),
            "play_seconds": None if costs.play_seconds is None else round(costs.play_seconds, 2),
            "wall_time": int(costs.is_wall_time),
            "format": formats.FORMAT,
        }
        lines.append(line)
    return lines


def _shipped(path: Path, suite: Suite) -> Iterator[tuple[tuple[str, str, int], dict[str, str]]]:
    """Yield each line of a shipped table that is of the suite, after its entry, task and seed."""
    for line in csv.DictReader(path.read_text().splitlines()):
        if suite.is_shipped and line["task"] in suite.tasks:
            yield (line["entry"], line["task"], int(line["seed"])), line


def baselines(suite: Suite) -> Results:
    """Return the shipped runs on a suite's tasks."""
    points = defaultdict(list)
    for run, line in _shipped(SHIPPED_RESULTS, suite):
        point = Point(int(line["steps"]), float(line["seconds"]), float(line["value"]))
        points[run].append(point)

    results: Results = {}
    for (label, task, seed), line in _shipped(SHIPPED_COSTS, suite):
        costs = Costs(
            decisions=int(line["decisions"]) if line["decisions"] else None,
            looks_ahead=line["looks_ahead"] == "1",
            play_seconds=float(line["play_seconds"]) if line["play_seconds"] else None,
            is_wall_time=line["wall_time"] == "1",
        )
        by_task = results.setdefault(label, {name: [] for name in suite.tasks})
        by_task[task].append(ScoredRun.of(seed, points[label, task, seed], costs))
    return results

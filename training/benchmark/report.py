"""The benchmark's statistics, as report.json holds them. They follow Agarwal et al. (2021).

`closed` is a run's normalised score: 0 for the task's yardstick agent, and 1 at its ceiling.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from envs.support import Array, formats
from training.benchmark.protocol import SCORE, Suite, Task
from training.benchmark.results import BASELINE, Results, ScoredRun
from training.evaluation import statistics
from training.sweep.tables import across_seeds

Report = dict[str, Any]
"""The content of report.json, which `docs/formats.md` describes."""
Interval = tuple[float, float] | None


def _interval_ends(
    interval: Interval, closed: Array, has_failures: bool
) -> dict[str, float | None]:
    """Return the `low` and `high` of an interval around the runs' `closed`.

    The intervals suppose noise of about the same size in both directions. A failed run lies far
    below the others, and would stretch an interval upwards too, to where no run has been. So with
    failures, an interval ends at the best and at the worst run.
    """
    if interval is None:
        return {"low": None, "high": None}
    low, high = np.clip(interval, closed.min(), closed.max()) if has_failures else interval
    return {"low": float(low), "high": float(high)}


def mean_of_task(task: Task, runs: list[ScoredRun], evaluation: int = -1) -> dict[str, Any]:
    """Return the `mean` of `closed` over some runs at one evaluation, with `low` and `high`."""
    closed = task.closed(np.array([run.values[evaluation] for run in runs]))
    has_failures = any(np.isnan(run.seconds[evaluation]) for run in runs)
    most = np.inf if task.measure == SCORE else 1  # Nothing beats perfect play.
    interval = across_seeds(closed.tolist(), None, -np.inf, most)
    return {"mean": float(closed.mean()), **_interval_ends(interval, closed, has_failures)}


def _final_closed(suite: Suite, by_task: Mapping[str, list[ScoredRun]]) -> Array:
    """Return each run's last `closed`, as an array (tasks, seeds)."""
    return np.array(
        [
            [task.closed(run.values[-1]) for run in by_task[name]]
            for name, task in suite.tasks.items()
        ]
    )


def _costs(runs: list[ScoredRun]) -> dict[str, Any]:
    """Return the fields of a report that say what some runs cost in time and in decisions."""
    decisions = [run.costs.decisions for run in runs if run.costs.decisions is not None]
    play_seconds = [run.costs.play_seconds for run in runs if run.costs.play_seconds is not None]
    return {
        "seconds": float(np.mean([np.nanmax(run.seconds) for run in runs])),
        "wall_time": any(run.costs.is_wall_time for run in runs),
        "decisions": max(decisions, default=None),
        "uncounted": sum(run.costs.decisions is None and not run.failure for run in runs),
        "looks_ahead": any(run.costs.looks_ahead for run in runs),
        "play_seconds": float(np.mean(play_seconds)) if play_seconds else None,
    }


def _entry(suite: Suite, by_task: Mapping[str, list[ScoredRun]]) -> dict[str, Any]:
    """Return the report's figures for one entry, from its runs on each task."""
    closed = _final_closed(suite, by_task)
    failures = [
        {"task": name, "seed": run.seed, "reason": run.failure}
        for name, runs in by_task.items()
        for run in runs
        if run.failure
    ]
    return {
        "iqm": float(statistics.interquartile_mean(closed)),
        **_interval_ends(statistics.bootstrap_interval(closed), closed, bool(failures)),
        "seeds": closed.shape[1],
        "tasks": {name: mean_of_task(task, by_task[name]) for name, task in suite.tasks.items()},
        **_costs([run for runs in by_task.values() for run in runs]),
        "failed": len(failures),
        "failures": failures,
    }


def summarise(suite: Suite, results: Results) -> Report:
    """Return the report on the entries and the baselines in `results`."""
    closed = {label: _final_closed(suite, by_task) for label, by_task in results.items()}
    entries = {label: _entry(suite, by_task) for label, by_task in results.items()}
    for label, entry in entries.items():
        entry["beats"] = {
            rival: statistics.probability_of_improvement(closed[label], closed[rival])
            for rival in results
            if rival.startswith(BASELINE) and rival != label
        }
    tasks = {
        name: {
            "game": task.make_game().describe(),
            "measure": task.measure,
            "start_agent": task.start_agent,
            "start": task.start,
            "ceiling": task.ceiling,
        }
        for name, task in suite.tasks.items()
    }
    return {"format": formats.FORMAT, "benchmark": suite.name, "tasks": tasks, "entries": entries}

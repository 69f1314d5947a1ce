"""The benchmark's learning curves."""

from typing import TYPE_CHECKING

import numpy as np

from envs.support import Array
from training import plots
from training.benchmark.protocol import MARKS, Suite, Task
from training.benchmark.report import mean_of_task
from training.benchmark.results import BASELINE, Results, ScoredRun
from training.sweep.tables import by_column

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _curve(task: Task, runs: list[ScoredRun]) -> dict[str, Array]:
    """Return one entry's learning curve on a task: its mean, its interval and its single runs."""
    curve = by_column([mean_of_task(task, runs, number) for number in range(len(MARKS))])
    curve["runs"] = task.closed(np.column_stack([run.values for run in runs]))
    curve["steps"] = np.mean([run.steps for run in runs], axis=0)
    # A failed run has NaN seconds from its failure on. `fmax` repeats its last time there.
    curve["seconds"] = np.mean([np.fmax.accumulate(run.seconds) for run in runs], axis=0)
    return curve


def _legend(label: str, runs: list[ScoredRun], along: str) -> str:
    if any(run.costs.looks_ahead for run in runs):
        label += " *"
    if any(run.failure for run in runs):
        label += " (has failed runs)"
    if along == "seconds" and any(run.costs.is_wall_time for run in runs):
        label += " (wall time)"
    return label


def learning_curves(suite: Suite, results: Results, along: str = "steps") -> "Figure":
    """Plot the learning curves against `steps` or `seconds`, in a panel for each task.

    The y axis is `closed`, the share of the gap between the task's yardstick and its ceiling that
    an agent has closed. The baselines have the thin lines, and lie underneath.
    """
    panels: dict[str, dict[str, plots.Curve]] = {name: {} for name in suite.tasks}
    bold = []
    for label in sorted(results, key=lambda label: not label.startswith(BASELINE)):
        by_task = results[label]
        legend = _legend(label, [run for runs in by_task.values() for run in runs], along)
        if not label.startswith(BASELINE):
            bold.append(legend)
        for name, task in suite.tasks.items():
            panels[name][legend] = _curve(task, by_task[name])

    seed_counts = {len(runs) for by_task in results.values() for runs in by_task.values()}
    heading = f"{suite.title}: {plots.spread_in_words(seed_counts)}"
    figure = plots.curves(panels, heading, dict.fromkeys(panels, 0), bold, along)
    for axes, curves in zip(figure.axes, panels.values(), strict=True):
        # Choose the limits of the y axis. Untrained agents are so far below the yardstick that they
        # would flatten the curves, so step 0 is left out. The first half of each baseline's curve
        # is left out too.
        shown = [0.0, 1.0]
        for legend, curve in curves.items():
            # With two seeds the plot shows both runs, so the limits must hold those.
            figures = curve["runs"] if curve["runs"].shape[1] == 2 else curve["mean"]
            first_shown = 1 if legend in bold else len(MARKS) // 2
            shown += figures[first_shown:].ravel().tolist()
        axes.set(ylim=(min(shown) - 0.1, max(shown) + 0.05), ylabel="closed")
    return figure

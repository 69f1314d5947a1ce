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
    curve = by_column([mean_of_task(task, runs, number) for number in range(len(MARKS))])
    curve["runs"] = task.closed(np.column_stack([run.values for run in runs]))
    curve["steps"] = np.mean([run.steps for run in runs], axis=0)
    # The clock of a run that has failed stands still.
    curve["seconds"] = np.mean([np.fmax.accumulate(run.seconds) for run in runs], axis=0)
    return curve


def _legend(label: str, runs: list[ScoredRun], along: str) -> str:
    if any(run.costs.looks_ahead for run in runs):
        label += " *"
    if along == "seconds" and any(run.costs.wall_time for run in runs):
        label += " (wall time)"
    return label


def learning_curves(suite: Suite, results: Results, along: str = "steps") -> "Figure":
    """Plot `closed` along `steps` or `seconds`, in a panel for each task.

    The baselines have the thin lines, and lie underneath.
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
        # Untrained agents are far below the yardstick, and would squeeze all the rest. So would a
        # baseline's first steps, which matter less here than any point of the user's entries.
        shown = [0.0, 1.0]
        for legend, curve in curves.items():
            figures = curve["runs"] if curve["runs"].shape[1] == 2 else curve["mean"]
            shown += figures[1 if legend in bold else len(MARKS) // 2 :].ravel().tolist()
        axes.set(ylim=(min(shown) - 0.1, max(shown) + 0.05), ylabel="closed")
    return figure

"""A sweep's final scores, as a table and as a plot."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from envs.support import formats
from training import plots
from training.cli.terminal import interval, print_table
from training.sweep.grid import Cell, cell_columns, cell_label, show
from training.sweep.plan import PlannedRun
from training.sweep.tables import Line, across_seeds
from training.sweep.tasks import FIGURES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Score(NamedTuple):
    """One run against one opponent.

    Attributes:
        run: The run.
        opponent: The opponent's label.
        figures: The score with its interval and its games, under the names FIGURES.
        summary: The content of the run's summary.json.
    """

    run: PlannedRun
    opponent: str
    figures: Mapping[str, Any]
    summary: Mapping[str, Any]


class _Group(NamedTuple):
    """One cell against one opponent: each seed's score, from `games` games or exact."""

    cell: Cell
    opponent: str
    scores: list[float]
    games: int | None

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))


def _groups(scores: list[Score]) -> list[_Group]:
    groups: dict[tuple[str, str], _Group] = {}
    for run, opponent, figures, _ in scores:
        key = (run.cell_folder, opponent)
        if key not in groups:
            groups[key] = _Group(run.cell, opponent, [], figures["games"])
        groups[key].scores.append(figures["score"])
    return list(groups.values())


def _exact_measures(summary: Mapping[str, Any]) -> dict[str, float | None]:
    return {"regret": summary.get("regret"), "nash_conv": summary.get("exact", {}).get("nash_conv")}


def table(scores: list[Score]) -> list[Line]:
    """Return results.csv. It has `regret` and `nash_conv` if any run has measured one of them."""
    measures = [_exact_measures(score.summary) for score in scores]
    is_measured = any(value is not None for row in measures for value in row.values())
    lines: list[Line] = []
    for score, exact in zip(scores, measures, strict=True):
        columns = {
            "seed": score.run.config.settings.seed,
            "opponent": score.opponent,
            **{name: score.figures[name] for name in FIGURES},
            "run": score.run.name,
            "format": formats.FORMAT,
        }
        if is_measured:
            columns |= exact
        lines.append(cell_columns(score.run.cell, taken=columns) | columns)
    return lines


def print_groups(scores: list[Score]) -> None:
    """Print each cell's mean score against each opponent."""
    rows = []
    for group in _groups(scores):
        ends = across_seeds(group.scores, group.games)
        spread = interval(*ends, 4) if ends else "needs two seeds"
        values = [show(value) for value in group.cell.values()]
        rows.append([*values, group.opponent, f"{group.mean:.4f}", spread, len(group.scores)])
    headers = [*scores[0].run.cell, "against", "mean score", "95% interval across seeds", "seeds"]
    print_table(headers, rows)


def figure(scores: list[Score]) -> "Figure":
    """Plot a panel for each opponent: every seed's score, and each cell's mean and interval."""
    groups = _groups(scores)
    cells = list(dict.fromkeys(cell_label(group.cell) for group in groups))
    opponents = list(dict.fromkeys(group.opponent for group in groups))
    figure = plots.new_figure(2.5 + 3 * len(opponents), min(1.8 + 0.4 * len(cells), 60))
    panels = figure.subplots(1, len(opponents), sharey=True, squeeze=False)[0]
    for group in groups:
        axes = panels[opponents.index(group.opponent)]
        y = cells.index(cell_label(group.cell))
        ends = across_seeds(group.scores, group.games)
        if ends:
            axes.plot(ends, [y, y], color="C0", linewidth=2)
        axes.plot(group.mean, y, "o", color="C0")
        axes.plot(group.scores, [y + 0.2] * len(group.scores), "|", color="grey")
        axes.set_title(plots.label(f"against {group.opponent}", 40), fontsize=11)
        axes.grid(axis="x", alpha=0.3)
        axes.locator_params(axis="x", nbins=4)
    panels[0].set_yticks(range(len(cells)), [plots.label(cell) for cell in cells])
    panels[0].set_ylim(len(cells) - 0.4, -0.6)
    figure.supxlabel(
        "score: the mean with its 95% interval across seeds, and each seed in grey", fontsize=9
    )
    return figure

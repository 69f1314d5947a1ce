"""A sweep's learning curves, as a table and as a plot."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from envs.support import formats
from training import plots
from training.runs.folder import SCORE
from training.runs.tables import CsvTable, Row
from training.sweep.grid import Cell, cell_columns, cell_label
from training.sweep.plan import PlannedRun
from training.sweep.tables import Line, across_seeds, by_column

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Point(NamedTuple):
    """One evaluation of one cell, by one measure.

    Attributes:
        cell: The cell.
        curve: The measure, as a column of evaluations.csv.
        games: The games that the evaluation plays.
        rows: Each seed's row of evaluations.csv.
    """

    cell: Cell
    curve: str
    games: int
    rows: list[Row]

    def by_seed(self, column: str) -> list[float]:
        return [row[column] for row in self.rows]

    def figures(self) -> dict[str, object]:
        """Return the point's own columns of curves.csv."""
        values = self.by_seed(self.curve)
        is_score = self.curve.startswith(SCORE)
        games = None if self.curve == "nash_conv" else self.games
        most = 1 if is_score else np.inf
        low, high = across_seeds(values, games, most=most) or (None, None)
        return {
            "measure": "score" if is_score else self.curve,
            "opponent": self.curve.removeprefix(SCORE) if is_score else "",
            "steps": round(float(np.mean(self.by_seed("steps")))),
            "seconds": float(np.mean(self.by_seed("seconds"))),
            "mean": float(np.mean(values)),
            "low": low,
            "high": high,
            "seeds": len(values),
            "format": formats.FORMAT,
        }


def points_of(runs: list[tuple[PlannedRun, CsvTable]]) -> list[Point]:
    """Gather the evaluations of each cell's seeds.

    Seeds may be evaluated at slightly different steps. So each run is divided into as many equal
    periods as it has evaluations, and evaluations are matched by the number of periods completed.
    """
    points: dict[tuple[str, str, int], Point] = {}
    for run, evaluations in runs:
        settings = run.config.settings
        for curve in evaluations.columns[2:]:  # The first two are the steps and the seconds.
            for row in evaluations.rows:
                if curve not in row:
                    continue
                steps = int(min(row["steps"], settings.steps))
                period = steps * settings.evaluations // settings.steps
                key = (run.cell_folder, curve, period)
                if key not in points:
                    points[key] = Point(run.cell, curve, settings.eval_games, [])
                points[key].rows.append(row)
    return list(points.values())


def table(points: list[Point]) -> list[Line]:
    """Return curves.csv."""
    lines: list[Line] = []
    for point in points:
        figures = point.figures()
        lines.append(cell_columns(point.cell, taken=figures) | figures)
    return lines


def _curve(points: list[Point]) -> plots.Curve:
    curve = by_column([point.figures() for point in points])
    if all(len(point.rows) == 2 for point in points):
        curve["runs"] = np.array([point.by_seed(point.curve) for point in points])
    return curve


def figure(points: list[Point]) -> "Figure":
    """Plot a panel for each opponent and each other measure, with a line for each cell."""
    if not points:
        return plots.curves({}, "there were no evaluations")
    gathered: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for point in sorted(points, key=lambda point: point.rows[0]["steps"]):
        title = point.curve.replace(SCORE, "score against ", 1)
        gathered[title][cell_label(point.cell)].append(point)
    panels = {
        title: {cell: _curve(cell_points) for cell, cell_points in cells.items()}
        for title, cells in gathered.items()
    }
    return plots.curves(panels, plots.spread_in_words({len(point.rows) for point in points}))

"""A sweep's learning curves: each cell's mean across its seeds, evaluation by evaluation."""

from typing import Any, NamedTuple

import numpy as np

from training import plots
from training.runs.folder import SCORE
from training.runs.tables import Row, Table
from training.sweep import results
from training.sweep.plan import PlannedRun


class Point(NamedTuple):
    cell: dict[str, Any]
    curve: str
    """A column of evaluations.csv."""
    games: int
    rows: list[Row]
    """One evaluation, in each seed."""

    def figures(self) -> dict[str, Any]:
        values = [row[self.curve] for row in self.rows]
        games, most = None if self.curve == "nash_conv" else self.games, 1 if self.curve.startswith(SCORE) else np.inf
        low, high = results.across_seeds(values, games, 0, most) or (None, None)
        steps, seconds = (float(np.mean([row[name] for row in self.rows])) for name in ("steps", "seconds"))
        opponent = self.curve.removeprefix(SCORE) if self.curve.startswith(SCORE) else ""
        own = {
            "measure": "score" if opponent else self.curve,
            "opponent": opponent,
            "steps": round(steps),
            "seconds": seconds,
        }
        return own | {"mean": float(np.mean(values)), "low": low, "high": high, "seeds": len(values)}


def across_seeds(runs: list[tuple[PlannedRun, Table]]) -> list[Point]:
    """Match evaluations by the part of the run that they end, since seeds may reach it at slightly different steps."""
    points: dict[tuple[str, str, int], Point] = {}
    for run, evaluations in runs:
        for curve in evaluations.columns[2:]:
            for row in evaluations.rows:
                part = int(min(row["steps"], run.config.steps)) * run.config.evaluations // run.config.steps
                if curve in row:
                    key = (run.name.partition("/")[0], curve, part)
                    points.setdefault(key, Point(run.cell, curve, run.config.eval_games, [])).rows.append(row)
    return list(points.values())


def table(points: list[Point]) -> results.Lines:
    return [results.line(point.cell, point.figures()) for point in points]


def figure(points: list[Point]) -> Any:
    """Plot a panel for each opponent and other measure, with a line and a band for each cell."""
    panels: dict[str, dict[str, Any]] = {}
    for point in sorted(points, key=lambda point: point.rows[0]["steps"]):
        lines = panels.setdefault(point.curve.replace(SCORE, "score against ", 1), {})
        lines.setdefault(results.cell_label(point.cell), []).append(point.figures())
    panels = {title: {cell: results.by_column(own) for cell, own in lines.items()} for title, lines in panels.items()}
    return plots.curves(
        panels, "the mean across seeds, with its 95% interval" if points else "there were no evaluations"
    )

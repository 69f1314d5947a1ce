"""A sweep's learning curves: each cell's mean across its seeds, evaluation by evaluation."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs.support import formats
from envs.support.progress import plain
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
        low, high = results.across_seeds(values, self.games) or (None, None)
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


def draw(path: Path, points: list[Point]) -> None:
    """Plot a panel for each opponent, with a line and a band for each cell."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    lines: dict[tuple[str, str], results.Lines] = {}
    for point in points:
        lines.setdefault((point.curve, results.cell_label(point.cell)), []).append(point.figures())
    names, cells = (list(dict.fromkeys(key[side] for key in lines)) for side in (0, 1))
    across = min(len(names), 4) or 1
    down = math.ceil(len(names) / across) or 1
    figure = Figure(figsize=(max(3.4 * across, 6), 3.2 * down + 0.5 + min(0.12 * len(cells), 20)), layout="constrained")
    panels = {name: figure.add_subplot(down, across, k + 1) for k, name in enumerate(names)}
    handles = {}
    for (name, cell), figures in lines.items():
        own, axes, k = (
            results.by_column(sorted(figures, key=lambda each: each["steps"])),
            panels[name],
            cells.index(cell),
        )
        (handles[cell],) = axes.plot(
            own["steps"], own["mean"], ("-", "--", ":")[k // 10 % 3], marker=".", color=f"C{k}"
        )
        axes.fill_between(own["steps"], own["low"], own["high"], color=f"C{k}", alpha=0.15, linewidth=0)
    for name, axes in panels.items():
        axes.set_title(plain(name.replace(SCORE, "score against ", 1))[:40], parse_math=False, fontsize=11)
        axes.set(xlabel="steps", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    heading = "the mean across seeds, with its 95% interval" if lines else "the runs made no evaluations"
    labels = [cell[:60] for cell in handles]
    legend = figure.legend(handles.values(), labels, loc="outside lower center", ncols=2, title=heading, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    with formats.replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=110)

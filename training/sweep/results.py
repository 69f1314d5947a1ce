"""A sweep's results.csv, its table and its plot."""

import csv
import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from envs.support import formats
from training.cli.outputs import set_aside
from training.cli.terminal import interval, plain, print_table
from training.evaluation.statistics import TAIL
from training.sweep.plan import PlannedRun, show

_COLUMNS = ("seed", "opponent", "score", "low", "high", "games", "run", "format")


class Row(NamedTuple):
    run: PlannedRun
    opponent: str
    figures: dict[str, Any]


class Group(NamedTuple):
    """One cell against one opponent, across its seeds."""

    cell: tuple[str, ...]
    opponent: str
    scores: list[float]

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    def interval(self) -> tuple[float, float] | None:
        """Return Student's 95% interval for the mean over seeds. One seed has none."""
        if (seeds := len(self.scores)) < 2:
            return None
        margin = stdtrit(seeds - 1, 1 - TAIL) * np.std(self.scores, ddof=1) / np.sqrt(seeds)
        return max(self.mean - margin, 0), min(self.mean + margin, 1)


def _groups(rows: list[Row]) -> list[Group]:
    scores: dict[tuple[tuple[str, ...], str], list[float]] = {}
    for row in rows:
        scores.setdefault((tuple(map(show, row.run.cell.values())), row.opponent), []).append(row.figures["score"])
    return [Group(*key, values) for key, values in scores.items()]


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from taking a user's text for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def write_csv(path: Path, rows: list[Row]) -> None:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*(f"grid.{key}" if key in _COLUMNS else key for key in rows[0].run.cell), *_COLUMNS])
    for run, opponent, figures in rows:
        own = [run.config.seed, opponent, *(figures[key] for key in _COLUMNS[2:6]), run.name, formats.FORMAT]
        writer.writerow(map(_as_text, [*map(show, run.cell.values()), *own]))
    if path.exists() and set(path.read_bytes().splitlines()) - set(text.getvalue().encode().splitlines()):
        set_aside(path)  # It has rows that this sweep no longer has.
    formats.write_whole(path, text.getvalue())


def print_groups(rows: list[Row]) -> None:
    table = []
    for group in _groups(rows):
        span = group.interval()
        spread = interval(*span, 4) if span else "needs two seeds"
        table.append([*group.cell, group.opponent, f"{group.mean:.4f}", spread, len(group.scores)])
    print_table([*rows[0].run.cell, "against", "mean score", "95% interval across seeds", "seeds"], table)


def draw(path: Path, rows: list[Row]) -> None:
    """Plot a panel for each opponent: every seed's score, and each cell's mean with its interval."""
    from matplotlib.figure import Figure

    groups, keys = _groups(rows), list(rows[0].run.cell)
    cells, opponents = (list(dict.fromkeys(group[side] for group in groups)) for side in (0, 1))
    figure = Figure(figsize=(2.5 + 3 * len(opponents), min(1.8 + 0.4 * len(cells), 60)), layout="constrained")
    panels = figure.subplots(1, len(opponents), sharey=True, squeeze=False)[0]
    for group in groups:
        axes, y = panels[opponents.index(group.opponent)], cells.index(group.cell)
        axes.plot(group.interval() or [group.mean] * 2, [y, y], color="C0", linewidth=2)
        axes.plot(group.mean, y, "o", color="C0")
        axes.plot(group.scores, [y + 0.2] * len(group.scores), "|", color="grey")
        axes.set_title(plain(f"against {group.opponent}")[:40], parse_math=False, fontsize=11)
        axes.grid(axis="x", alpha=0.3)
        axes.locator_params(axis="x", nbins=4)
    labels = [", ".join(f"{key}={value}" for key, value in zip(keys, cell, strict=True)) or "default" for cell in cells]
    panels[0].set_yticks(range(len(cells)), [plain(label)[:60] for label in labels], parse_math=False)
    panels[0].set_ylim(len(cells) - 0.4, -0.6)
    figure.supxlabel("score: the mean with its 95% interval across seeds, and each seed in grey", fontsize=9)
    with formats.replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=110)

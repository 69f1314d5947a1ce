"""The measured rows as a table, as JSON and as a chart."""

import os
import platform
import statistics
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.speed.timing import Row
from envs.support import formats
from training.cli.terminal import print_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PACKAGES = (
    "numba",
    "numpy",
    "torch",
    "jax",
    "pgx",
    "mctx",
    "open_spiel",
    "pettingzoo",
    "sb3_contrib",
)
_VERDICTS = {True: "holds", False: "MISSED", None: ""}


def _short(value: float) -> str:
    """Return a number with three digits, as in 12.3M."""
    if value >= 1e6:
        return f"{value / 1e6:.3g}M"
    if value >= 1e3:
        return f"{value / 1e3:.3g}k"
    return f"{value:.3g}"


def _target(row: Row) -> str:
    """Return a row's target as the table shows it."""
    if row.at_least:
        return f">= {row.at_least:g}"
    if row.at_most:
        return f"<= {row.at_most:g}"
    return ""


def _cells(row: Row) -> list[str]:
    """Return a row of the printed table."""
    ours = f"{_short(statistics.median(row.ours))} {row.unit}"
    theirs = ""
    ratio = ""
    if row.baseline:
        theirs = f"{row.baseline}: {_short(statistics.median(row.theirs))}"
        ratio = f"{_short(row.ratio)} ({_short(min(row.ratios))} to {_short(max(row.ratios))})"
    return [row.work, ours, theirs, ratio, _target(row), _VERDICTS[row.holds]]


def processor() -> str:
    """Return the name of this machine's processor."""
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _machine() -> dict[str, object]:
    """Return the hardware and the versions that the figures were measured with."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    return {"processor": processor(), "cores": os.cpu_count(), **versions}


def _draw_row(axes: "Axes", row: Row, y: int) -> None:
    """Draw a row's range, median and target. The first row also gives the legend."""

    def speed_up(ratio: float) -> float:
        """Where less is better, the ratio is turned round, so that further right is faster."""
        return ratio if row.at_least else 1 / ratio

    speed_ups = [speed_up(ratio) for ratio in row.ratios]
    median = speed_up(row.ratio)
    target = speed_up(row.at_least or row.at_most or 1)
    colour = "C0" if row.holds else "C3"
    axes.plot([min(speed_ups), max(speed_ups)], [y, y], color="C0", linewidth=2)
    axes.plot(median, y, "o", color=colour, label="median and range" if y == 0 else "")
    axes.plot(target, y, "|", color="black", markersize=16, label="target" if y == 0 else "")
    right_end = (max(speed_ups), y)
    axes.annotate(_short(median), right_end, (8, -3), textcoords="offset points", fontsize=9)


def _chart(rows: list[Row]) -> "Figure":
    """Return a chart of each row that has a baseline and a target."""
    # The measuring processes import this module too, and matplotlib would add to their memory.
    from matplotlib.figure import Figure

    shown = [row for row in rows if row.baseline and row.holds is not None]
    figure = Figure(figsize=(9, 1.4 + 0.42 * len(shown)), layout="constrained")
    axes = figure.subplots()
    if not shown:
        axes.set_axis_off()
        axes.set_title("None of these rows has a baseline")
        return figure
    for y, row in enumerate(shown):
        _draw_row(axes, row, y)
    labels = [f"{row.work}\nbeside {row.baseline}" for row in shown]
    axes.set_yticks(range(len(shown)), labels, fontsize=8)
    axes.set(xscale="log", xlabel="times as fast as the baseline", ylim=(len(shown) - 0.5, -0.5))
    axes.set_title("No peer has these games: baselines are their nearest ones", fontsize=10)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.margins(x=0.1)
    axes.axvline(1, color="grey", linewidth=1)
    axes.legend(loc="lower right")
    return figure


def report(rows: list[Row], folder: Path) -> None:
    """Print the table, and write speed.json and speed.png into a folder."""
    machine = _machine()
    print(", ".join(f"{key} {value}" for key, value in machine.items()), end="\n\n")
    headers = ["work", "median", "baseline", "ratio (range)", "target", ""]
    print_table(headers, [_cells(row) for row in rows])
    print("\nNo peer has these games, so the baselines are their nearest ones.")

    folder.mkdir(parents=True, exist_ok=True)
    stored_rows = [row._asdict() | {"ratio": row.ratio, "holds": row.holds} for row in rows]
    content = {"format": formats.FORMAT, "machine": machine, "rows": stored_rows}
    formats.write_whole(folder / "speed.json", formats.json_text(content))
    _chart(rows).savefig(folder / "speed.png", dpi=100)
    print(f"speed.json and speed.png are in {folder}")

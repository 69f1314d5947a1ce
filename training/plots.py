"""The figures of runs, sweeps and the benchmark. Users' labels stay text in them."""

import itertools
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from envs.support import Array, formats, plain, say

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

Curve = Mapping[str, Array]
"""The columns of a line of P points: `mean` (P,), and what the horizontal axis shows, as `steps`.

With `low` and `high` (P,) it has a band. With `runs` (P, seeds) of two seeds, those are drawn in
place of the band, which would be too wide to say anything.
"""
Panels = Mapping[str, Mapping[str, Curve]]
"""Curves by the title of their panel, and then by their label."""

_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^vDPX"


def label(text: str, length: int = 60) -> str:
    """Return text that matplotlib shows as it is, cut to `length` characters."""
    return plain(text)[:length].replace("$", r"\$")


def new_figure(width: float, height: float) -> "Figure":
    """Return an empty figure of this size in inches. It needs no display."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def save(figure: "Figure", *paths: Path) -> None:
    """Write a figure to each of `paths`, in the format that its suffix names."""
    from matplotlib import rc_context

    for path in paths:
        try:
            # Font type 42 is TrueType. Some journals refuse matplotlib's default, Type 3.
            with formats.replacing(path) as stream, rc_context({"pdf.fonttype": 42}):
                figure.savefig(stream, format=path.suffix[1:], dpi=130)
        except PermissionError:  # Windows raises this while a viewer has the file open.
            say(f"{path} is open in another program, so it was not drawn again")


def curves(
    panels: Panels,
    heading: str,
    levels: Mapping[str, float] | None = None,
    bold: Collection[str] = (),
    along: str = "steps",
) -> "Figure":
    """Return a figure in which each label has its own colour, dashes and marker.

    Args:
        panels: The curves.
        heading: The title of the legend.
        levels: A value to mark in some panels, by their titles.
        bold: The labels whose lines are thick.
        along: The column that the horizontal axis shows.
    """
    from matplotlib.ticker import EngFormatter

    names = list(dict.fromkeys(itertools.chain(*panels.values())))
    # Use up to three columns, but arrange four panels as a square.
    columns = 2 if len(panels) == 4 else min(max(len(panels), 1), 3)
    rows = max(math.ceil(len(panels) / columns), 1)
    legend_height = 0.6 + min(0.12 * len(names), 20)
    figure = new_figure(max(3.6 * columns, 6.5), 3 * rows + legend_height)

    lines = {}
    for place, (title, panel) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        for name, curve in panel.items():
            lines[name] = _draw(axes, curve[along], curve, names.index(name), name in bold)
        if levels and title in levels:
            axes.axhline(levels[title], color="grey", linewidth=0.8)
        axes.set_title(label(title, 45), fontsize=10)
        axes.set(xlabel=along, xlim=(0, None))
        if along == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    figure.legend(
        list(lines.values()),
        [label(name) for name in lines],
        title=label(heading, 110),
        loc="outside lower center",
        ncols=min(columns + 1, 3),
        frameon=False,
        handlelength=3,
    )
    return figure


def _draw(axes: "Axes", x: Array, curve: Curve, style: int, is_bold: bool) -> "Line2D":
    """Draw a curve in the style with this number, and return the line of its mean."""
    colour = f"C{style}"
    (line,) = axes.plot(
        x,
        curve["mean"],
        color=colour,
        linestyle=_DASHES[style % len(_DASHES)],
        linewidth=3 if is_bold else 1.5,
        marker=_MARKERS[style % len(_MARKERS)],
        markersize=4,
    )
    if "runs" in curve and curve["runs"].shape[1] == 2:
        axes.plot(x, curve["runs"], color=colour, alpha=0.5, linewidth=0.8)
    elif "low" in curve:
        axes.fill_between(x, curve["low"], curve["high"], color=colour, alpha=0.15, linewidth=0)
    return line


def spread_in_words(seed_counts: Collection[int]) -> str:
    """Say what `curves` draws for lines that have these numbers of seeds."""
    words = "the mean across seeds"
    if max(seed_counts) > 2:
        words += ", with its 95% interval"
    if 2 in seed_counts:
        words += " or its two seeds" if max(seed_counts) > 2 else ", and each of the two seeds"
    return words

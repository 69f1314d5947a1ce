"""What the tables of sweeps and of the benchmark share: intervals across seeds, and CSV files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from envs.support import Array, say
from training.evaluation.statistics import TAIL, Tally
from training.outputs import set_aside
from training.runs.tables import csv_text, write_table

Line = Mapping[str, object]
"""A line of a table, by column. None is an empty cell."""


def across_seeds(
    values: Sequence[float], games: int | None, least: float = 0, most: float = 1
) -> tuple[float, float] | None:
    """Return Student's 95% interval for the mean over seeds, or None if there is only one seed.

    Args:
        values: Each seed's figure.
        games: The sampled games behind each figure, or None. Such figures can all be equal by
            chance, and the interval is then that of all those games together.
        least: The lowest figure that is possible.
        most: The highest figure that is possible.
    """
    seeds = len(values)
    if seeds < 2:
        return None
    if games and min(values) == max(values):
        total = np.array([sum(values) * games])
        estimate = Tally(np.array([seeds * games]), total, total).estimate()
        return estimate.low, estimate.high
    mean = float(np.mean(values))
    margin = float(stdtrit(seeds - 1, 1 - TAIL) * np.std(values, ddof=1) / np.sqrt(seeds))
    return max(mean - margin, least), min(mean + margin, most)


def by_column(lines: Sequence[Line]) -> dict[str, Array]:
    """Return a table as `{column: array}`, with NaN for an empty cell."""
    names = list(lines[0]) if lines else []
    return {
        name: np.array([np.nan if line[name] is None else line[name] for line in lines])
        for name in names
    }


def _as_csv(lines: Sequence[Line]) -> str:
    if not lines:
        return ""
    return csv_text([list(lines[0]), *(list(line.values()) for line in lines)])


def write_csv(path: Path, lines: Sequence[Line]) -> None:
    """Write a table in place of the file that is there."""
    note = write_table(path, _as_csv(lines))
    if note:
        say(note)


def write_results(path: Path, lines: Sequence[Line]) -> None:
    """Write a table without losing a row of the file that is there.

    A file with rows that the table lacks is set aside. Such a copy is removed once the table has
    all its rows again, as when a last command reports on the seeds of many jobs.
    """
    rows = set(_as_csv(lines).encode().splitlines())
    # An earlier file of a sweep may lack the last two columns, `regret` and `nash_conv`.
    rows |= {row.rsplit(b",", 2)[0] for row in rows}
    # On Windows, a file that a spreadsheet has open can be neither moved nor replaced.
    with suppress(PermissionError):
        if path.exists() and not rows.issuperset(path.read_bytes().splitlines()):
            set_aside(path)
    write_csv(path, lines)

    with suppress(PermissionError):
        written = rows if path.read_bytes() == _as_csv(lines).encode() else set()
        for copy in path.parent.glob(f"{path.stem}.[0-9]*{path.suffix}"):
            is_numbered = copy.stem.removeprefix(f"{path.stem}.").isdecimal()
            if is_numbered and written.issuperset(copy.read_bytes().splitlines()):
                copy.unlink()

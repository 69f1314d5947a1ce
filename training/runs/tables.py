"""Tables of results, as CSV and as `{column: array}`."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from envs.support import Array, UsageError, formats, parsing

COUNTS = ("steps", "games")
"""The columns that hold whole numbers."""
Row: TypeAlias = dict[str, float]
"""The figures of one update or evaluation, by column."""
_FORMULA_SIGNS = ("=", "+", "-", "@")


def csv_text(lines: Iterable[Sequence[object]]) -> str:
    """Return CSV in which no user's text can be taken for a formula by a spreadsheet."""

    def as_text(cell: object) -> object:
        looks_like_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS)
        return f"'{cell}" if looks_like_formula else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(as_text, line) for line in lines)
    return text.getvalue()


def _spare(path: Path) -> Path:
    """Return where a table is written while another program has its file open."""
    return path.with_suffix(".new.csv")


def write_table(path: Path, content: str | bytes) -> str | None:
    """Write a table, and return what the user should be told, if anything.

    Windows refuses to replace a file that a spreadsheet has open. The table then goes beside it.
    """
    with suppress(PermissionError):
        formats.write_whole(path, content)
        with suppress(PermissionError):
            _spare(path).unlink(missing_ok=True)
        return None
    with suppress(PermissionError):
        formats.write_whole(_spare(path), content)
        return f"{path} is open in another program, so the whole table is in {_spare(path)}"
    return (
        f"{path} and {_spare(path).name} are open in another program, so both lack their latest "
        "rows"
    )


class CsvTable:
    """Rows of numbers, and their file. A row may lack a column, or bring a new one.

    Attributes:
        path: The file. Making a table does not write it.
        rows: Each row's figures, by column.
        columns: The names of all columns, in the file's order.
    """

    def __init__(
        self, path: Path, columns: Iterable[str], rows: Iterable[Mapping[str, float]] = ()
    ) -> None:
        self.path = path
        self.rows = [dict(row) for row in rows]
        names_in_rows = (name for row in self.rows for name in row)
        self.columns = list(dict.fromkeys([*columns, *names_in_rows]))
        self._is_file_behind = False

    @classmethod
    def of(cls, path: Path, columns: Sequence[str], array: Array) -> Self:
        """Return the table of an array (rows, columns), in which NaN is an empty cell."""
        rows = []
        for cells in array.tolist():
            pairs = zip(columns, cells, strict=True)
            rows.append({name: cell for name, cell in pairs if not math.isnan(cell)})
        return cls(path, columns, rows)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file, if there is one. A line that a kill has cut off is left out.

        Raises:
            UsageError: If it is not a run's table.
        """
        files = [file for file in (path, _spare(path)) if file.exists()]
        if not files:
            return cls(path, ())
        fullest = max(files, key=lambda file: file.stat().st_size)
        with parsing.open_text(fullest, "table") as stream:
            try:
                lines = list(csv.reader(line for line in stream if line.endswith("\n")))
                header = lines[0] if lines else []
                if header and header[0] != "steps":
                    raise ValueError(f"its first column is {header[0]!r}, not steps")
                cells = [[float(cell or "nan") for cell in line] for line in lines[1:] if line]
                return cls.of(path, header, np.array(cells))
            except (ValueError, csv.Error) as error:
                raise UsageError(
                    f"{fullest} was changed by another program, or is damaged: {error}"
                ) from None

    def array(self) -> Array:
        """Return the cells (rows, columns), with NaN for an empty one."""
        cells = [[row.get(name, math.nan) for name in self.columns] for row in self.rows]
        return np.array(cells, np.float64).reshape(len(self.rows), len(self.columns))

    def by_column(self) -> dict[str, Array]:
        """Return each column as an array (rows,)."""
        columns = zip(self.columns, self.array().T, strict=True)
        return {
            name: cells.astype(np.int64) if name in COUNTS else cells for name, cells in columns
        }

    def _line(self, row: Row) -> str:
        """Return a row as the file holds it."""
        cells = []
        for name in self.columns:
            value = row.get(name, math.nan)
            if math.isnan(value):
                cells.append("")
            elif name in COUNTS:
                cells.append(f"{value:.0f}")
            else:
                cells.append(f"{value:.7g}")
        return ",".join(cells) + "\n"

    def rewrite(self) -> str | None:
        """Write the file anew, and return what the user should be told, if anything."""
        header = csv_text([self.columns])
        note = write_table(self.path, header + "".join(map(self._line, self.rows)))
        self._is_file_behind = note is not None
        return note

    def add(self, row: Row) -> None:
        """Add a row, to the file as well."""
        self.rows.append(row)
        new_columns = [name for name in row if name not in self.columns]
        if new_columns:
            self.columns += new_columns
            self.rewrite()
        elif not self._is_file_behind:
            try:
                with self.path.open("ab") as stream:
                    stream.write(self._line(row).encode())
            except PermissionError:
                self._is_file_behind = True

    def catch_up(self) -> str | None:
        """Write the rows that the file has missed while another program had it open."""
        return self.rewrite() if self._is_file_behind else None

"""A run's progress, one row for each update: as CSV, as TensorBoard events and as a picture."""

import io
import math
import time
from collections.abc import Mapping, Sequence

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from envs.support import Array, formats
from training.runs.folder import RunFolder

COUNTS = ("steps", "games")
SCORE = "score_"


class History:
    """A checkpoint holds the rows, and both files are rewritten from it, so no row is ever lost or doubled."""

    def __init__(self, folder: RunFolder, columns: Sequence[str], rows: Array | None = None) -> None:
        self._folder, self.columns = folder, tuple(columns)
        self.rows: list[list[float]] = [] if rows is None else rows.tolist()

    def array(self) -> Array:
        return np.array(self.rows, np.float64).reshape(-1, len(self.columns))

    def last(self, column: str) -> float:
        return self.rows[-1][self.columns.index(column)] if self.rows else 0.0

    def rewrite(self) -> None:
        formats.write_whole(self._folder.progress, ",".join(self.columns) + "\n" + "".join(map(self._line, self.rows)))
        opening = _record(Event(wall_time=time.time(), file_version="brain.Event:2"))
        formats.write_whole(self._folder.events, opening + b"".join(map(self._event, self.rows)))

    def add(self, values: Mapping[str, float]) -> None:
        self.rows.append(row := [float(values.get(column, math.nan)) for column in self.columns])
        for path, data in ((self._folder.progress, self._line(row).encode()), (self._folder.events, self._event(row))):
            with path.open("ab") as stream:
                stream.write(data)

    def _line(self, row: list[float]) -> str:
        cells = zip(self.columns, row, strict=True)
        return (
            ",".join("" if math.isnan(x) else f"{x:.0f}" if name in COUNTS else f"{x:.7g}" for name, x in cells) + "\n"
        )

    def _event(self, row: list[float]) -> bytes:
        event = Event(wall_time=time.time(), step=int(row[0]))
        for column, value in zip(self.columns[1:], row[1:], strict=True):
            if not math.isnan(value):
                tag = f"score/{column.removeprefix(SCORE)}" if column.startswith(SCORE) else f"train/{column}"
                event.summary.value.add(tag=tag, simple_value=value)
        return _record(event)

    def draw(self, title: str, players: int) -> None:
        """Write the learning curve: the score against each yardstick."""
        from matplotlib.figure import Figure
        from matplotlib.ticker import EngFormatter

        figure = Figure(figsize=(7, 4.2), layout="constrained")
        axes, table = figure.subplots(), self.array()
        for k, column in enumerate(self.columns):
            if column.startswith(SCORE):
                rated = table[~np.isnan(table[:, k])]
                axes.plot(rated[:, 0], rated[:, k], marker="osD"[k % 3], label=f"against {column.removeprefix(SCORE)}")
        axes.axhline(1 / players, color="grey", linestyle="--", linewidth=1, label=f"level (1/{players})")
        axes.set(xlabel="steps", ylabel="score in sampled games", xlim=(0, None))
        axes.set_title(title, parse_math=False, wrap=True)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        axes.legend()
        with formats.replacing(self._folder.curve) as stream:
            figure.savefig(stream, format="png", dpi=110)


def _record(event: Event) -> bytes:
    RecordWriter(stream := io.BytesIO()).write(event.SerializeToString())
    return stream.getvalue()

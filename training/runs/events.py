"""A run's progress for TensorBoard.

A run has one file of events, with a fixed name, and only ever appends to it. TensorBoard's public
writers cannot do that: they begin a new file, named after the host, each time that they are opened.
A run would get one for every resume, and a run on a cluster one for every checkpoint.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from training.runs.folder import SCORE
from training.runs.tables import Row

_FRAME_BYTES = 16
"""What the file holds around each record: its length and two checksums."""


class Events:
    """A file of events, opened for appending after its last whole record.

    A killed run may have written steps beyond its checkpoint. Those stay, and are not written again
    when the resumed run comes to them.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        records = list(RawEventFileLoader(os.fspath(path)).Load()) if path.exists() else []
        has_steps = len(records) > 1  # The first record holds only the file's version.
        self._last_step = Event.FromString(records[-1]).step if has_steps else -1
        with path.open("ab") as stream:  # A kill may have left half a record at the end.
            stream.truncate(sum(len(record) + _FRAME_BYTES for record in records))
        if not records:
            self._append([Event(wall_time=time.time(), file_version="brain.Event:2")])

    def add(self, *rows: Row) -> None:
        """Append the rows whose steps are new. Rows of the same step make one event."""
        by_step: dict[int, Row] = defaultdict(dict)
        for row in rows:
            step = int(row["steps"])
            if step > self._last_step:
                by_step[step].update(row)
        self._append([_event(step, by_step[step]) for step in sorted(by_step)])
        self._last_step = max(by_step, default=self._last_step)

    def _append(self, events: Iterable[Event]) -> None:
        with self._path.open("ab") as stream:
            writer = RecordWriter(stream)
            for event in events:
                writer.write(event.SerializeToString())


def _event(step: int, row: Row) -> Event:
    """Return a row's figures as scalars, in the two groups `score` and `train`."""
    event = Event(wall_time=time.time(), step=step)
    for name, value in row.items():
        if name.startswith(SCORE):
            event.summary.value.add(tag=f"score/{name.removeprefix(SCORE)}", simple_value=value)
        elif name != "steps":
            event.summary.value.add(tag=f"train/{name}", simple_value=value)
    return event

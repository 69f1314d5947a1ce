"""Solved tables in the user's cache. They are memory-mapped, so that processes share one copy."""

import hashlib
import json
import math
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import filelock
import numpy as np

from agents.exact.solver import gigabytes
from agents.messages import title
from envs import Game
from envs.support import Array, UsageError, formats
from envs.support.progress import Progress, progress_bar, say

_FORMAT = 1
_VALUE = np.dtype("<f4")
_ALIGNMENT = 64
_ELSEWHERE = "Set XDG_CACHE_HOME to use another folder."


class TableFile:
    """One game's table: a line of JSON that describes it, and then its values."""

    def __init__(self, game: Game, solver_version: int, shape: tuple[int, ...]) -> None:
        self._game, self._shape = game, shape
        self._about = {"format": _FORMAT, "game": game.describe(), "solver": solver_version, "shape": shape}
        digest = hashlib.sha256(json.dumps(game.describe(), sort_keys=True).encode()).hexdigest()[:16]
        self.path = formats.cache_folder() / "solutions" / f"{game.name}-{digest}.table"
        self._offset = len(self._header(0))
        self._bytes = self._offset + math.prod(shape) * _VALUE.itemsize

    def _header(self, checksum: int) -> bytes:
        line = json.dumps(self._about | {"crc32": f"{checksum:08x}"}).encode()
        return line + b" " * (-(len(line) + 1) % _ALIGNMENT) + b"\n"

    def open(self) -> Array | None:
        """Return the table, read-only, or None if it is missing, damaged or outdated."""
        try:
            with self.path.open("rb") as stream:
                header = stream.read(self._offset)
                if stream.seek(0, 2) != self._bytes:
                    return None
                table = np.asarray(np.memmap(stream, _VALUE, "r", self._offset, self._shape))
        except OSError:
            return None
        return table if header == self._header(zlib.crc32(table.data)) else None

    def open_or_solve(self, solve: Callable[[Progress], Array], progress: Progress | None) -> Array:
        """Return the table, after solving it if no other process has. Without `progress`, a bar shows that."""
        if (table := self.open()) is None:
            with self._lock(progress):
                if (table := self.open()) is None:
                    self._write(solve, progress)
                    table = self.open()
        if table is None:
            raise UsageError(f"{self.path} was written, but cannot be read back. {_ELSEWHERE}")
        return table

    @contextmanager
    def _lock(self, progress: Progress | None) -> Iterator[None]:
        lock = filelock.FileLock(self.path.with_suffix(".lock"))
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(filelock.Timeout):
                lock.acquire(timeout=1)
        except OSError as error:
            raise UsageError(f"cannot keep a solution in {self.path.parent}: {error.strerror}. {_ELSEWHERE}") from None
        try:
            if not lock.is_locked:
                say(f"flyflea: waiting for another process that is solving {title(self._game)}")
            while not lock.is_locked:
                if progress:
                    progress(0)
                with suppress(filelock.Timeout):
                    lock.acquire(timeout=1)
            yield
        finally:
            lock.release()

    def _write(self, solve: Callable[[Progress], Array], progress: Progress | None) -> None:
        for partial in self.path.parent.glob(f".{self.path.name}.*{formats.PARTIAL}"):  # Left by a killed process.
            partial.unlink()
        self.path.unlink(missing_ok=True)
        if self._bytes > (free := shutil.disk_usage(self.path.parent).free):
            raise UsageError(
                f"the solution of this game ({title(self._game)}) takes {gigabytes(self._bytes)}, but only "
                f"{gigabytes(free)} are free in {self.path.parent}. {_ELSEWHERE}"
            )
        with ExitStack() as stack:
            if progress is None:
                say(f"flyflea: solving {title(self._game)}; it is kept in {self.path} ({gigabytes(self._bytes)})")
                progress = stack.enter_context(progress_bar("solving", 1))
            table = np.ascontiguousarray(solve(progress), _VALUE)
        with formats.replacing(self.path) as stream:
            stream.write(self._header(zlib.crc32(table.data)))
            stream.write(table.data)

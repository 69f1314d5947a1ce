"""Solutions in the user's cache. They are memory-mapped, so that processes share one copy."""

import hashlib
import itertools
import json
import math
import mmap
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import filelock
import numpy as np

from agents.exact.memory import gigabytes
from agents.messages import title
from envs import Game
from envs.support import Array, Progress, formats, say

_FORMAT = 2
_ALIGNMENT = 64


def _checksum(arrays: Sequence[Array]) -> str:
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(array.data, checksum)
    return f"{checksum:08x}"


class SolutionFile:
    """A line of JSON that describes a solution, and then its arrays, the widest items first.

    Args:
        game: the game that is solved.
        solver: the solver's version. A file that was written by another version is outdated.
        kind: a game has one file for each kind.
    """

    def __init__(self, game: Game, solver: int | str, kind: str = "") -> None:
        self._game = game
        self._about = {"game": game.describe(), "solver": solver}
        name = json.dumps(game.describe(), sort_keys=True) + kind
        digest = hashlib.sha256(name.encode()).hexdigest()[:16]
        self.path = formats.cache_folder() / "solutions" / f"{game.name}-{digest}.table"

    def _read(self) -> tuple[list[Array], object] | None:
        """Return the arrays and their stored checksum, or None if the file is not the right one."""
        with suppress(OSError, ValueError, TypeError, KeyError), self.path.open("rb") as stream:
            header = formats.json_object(stream.readline(2**16))
            formats.check_format(header["format"], _FORMAT)
            layout = header["arrays"] if header["format"] > 1 else [("<f4", header["shape"])]
            # A private copy is writable, so that numba needs no second version of its kernels.
            data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
            offset = stream.tell()
            arrays = []
            for dtype, shape in layout:
                arrays.append(np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape))
                offset += arrays[-1].nbytes
            is_up_to_date = self._about.items() <= header.items()
            if offset == len(data) and is_up_to_date:
                return arrays, header.get("crc32")
        return None

    def exists(self) -> bool:
        """Tell whether the file is there and up to date, without reading all of it."""
        return self._read() is not None

    def open(self) -> list[Array] | None:
        """Return the arrays, or None if they are missing, damaged or outdated."""
        arrays, checksum = self._read() or ([], None)
        return arrays if checksum == _checksum(arrays) else None

    def open_or_solve(
        self, solve: Callable[[], Sequence[Array]], progress: Progress
    ) -> Sequence[Array]:
        """Return the arrays, after solving them if no other process has.

        If they cannot be kept, a note says so. `progress` is called while another process solves.
        """
        arrays = self.open()
        if arrays:
            return arrays
        with self._lock(progress):
            arrays = self.open()
            if arrays:
                return arrays
            solved = [np.ascontiguousarray(array) for array in solve()]
            try:
                self._write(solved)
            except OSError as error:
                say(
                    f"flyflea: cannot keep {self.path}: {error.strerror}. "
                    "Set XDG_CACHE_HOME to use another folder."
                )
                return solved
            del solved  # Otherwise the solution would be in memory twice.
            return self.open() or solve()

    @contextmanager
    def _lock(self, progress: Progress) -> Iterator[None]:
        """Wait while another process solves. The lock only saves work, so it may be missing."""
        lock = filelock.FileLock(self.path.with_suffix(".lock"))
        try:
            for waited in itertools.count():
                try:
                    lock.acquire(timeout=1)
                except filelock.Timeout:
                    if not waited:
                        game = title(self._game)
                        say(f"flyflea: waiting for another process that is solving {game}")
                    progress(0)
                    continue
                except (OSError, NotImplementedError):  # Some file systems have no locks.
                    pass
                break
            yield
        finally:
            with suppress(OSError):
                lock.release()

    def _write(self, arrays: Sequence[Array]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for partial in self.path.parent.glob(f".{self.path.name}.*{formats.PARTIAL}"):
            partial.unlink()  # A killed process has left it.
        layout = [(array.dtype.str, array.shape) for array in arrays]
        header = {"format": _FORMAT, **self._about, "arrays": layout, "crc32": _checksum(arrays)}
        line = json.dumps(header).encode()
        with formats.replacing(self.path) as stream:
            # The header and its newline are padded, so that the arrays after them are aligned.
            padding = -(len(line) + 1) % _ALIGNMENT
            stream.write(line + b" " * padding + b"\n")
            stream.writelines(array.data for array in arrays)
        size = gigabytes(self.path.stat().st_size)
        say(f"flyflea: the solution is kept in {self.path} ({size})")

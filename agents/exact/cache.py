"""Solutions in the user's cache. They are memory-mapped, so that processes share one copy."""

import hashlib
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
_ALIGNMENT = 64  # The arrays begin at a multiple of this many bytes.
_LONGEST_HEADER = 2**16


def _checksum(arrays: Sequence[Array]) -> str:
    """Return the CRC-32 of the bytes of all arrays, as hexadecimal digits."""
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(array.data, checksum)
    return f"{checksum:08x}"


class SolutionFile:
    """A file with a line of JSON that describes a solution, and then the bytes of its arrays.

    Nothing pads the arrays. So those with the widest items come first, which keeps all aligned.

    Args:
        game: the game that is solved.
        version: the solver's version. A file that was written by another version is outdated.
        kind: what tells this solution from the game's others. Each kind has its own file.
    """

    def __init__(self, game: Game, version: int | str, kind: str = "") -> None:
        self._game = game
        self._about = {"game": game.describe(), "solver": version}
        name = json.dumps(game.describe(), sort_keys=True) + kind
        digest = hashlib.sha256(name.encode()).hexdigest()[:16]
        self.path = formats.cache_folder() / "solutions" / f"{game.name}-{digest}.table"

    def _read(self) -> tuple[list[Array], object] | None:
        """Return the arrays and their stored checksum, or None if the file is not the right one."""
        with suppress(OSError, ValueError, TypeError, KeyError), self.path.open("rb") as stream:
            header = formats.json_object(stream.readline(_LONGEST_HEADER))
            formats.check_format(header["format"], _FORMAT)
            if header["format"] > 1:
                layout = header["arrays"]
            else:  # Format 1 holds a single table of float32.
                layout = [("<f4", header["shape"])]
            # A private copy is writable, so that numba needs no second version of its kernels.
            data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
            offset = stream.tell()
            arrays = []
            for dtype, shape in layout:
                flat = np.frombuffer(data, dtype, count=math.prod(shape), offset=offset)
                arrays.append(flat.reshape(shape))
                offset += flat.nbytes
            has_right_length = offset == len(data)
            # The header must have every entry of `_about`, with the same value.
            is_up_to_date = self._about.items() <= header.items()
            if has_right_length and is_up_to_date:
                return arrays, header.get("crc32")
        return None

    def exists(self) -> bool:
        """Tell whether the file is there and up to date, without reading all of it."""
        return self._read() is not None

    def open(self) -> list[Array] | None:
        """Return the arrays, or None if they are missing, damaged or outdated."""
        found = self._read()
        if found is None:
            return None
        arrays, checksum = found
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
            arrays = self.open()  # Another process may have solved the game in the meantime.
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
            # If the file has been deleted or replaced since, the game has to be solved again.
            return self.open() or solve()

    def _wait_for(self, lock: filelock.BaseFileLock, progress: Progress) -> None:
        """Acquire the lock, and call `progress` about once a second until that succeeds."""
        has_said_so = False
        while True:
            try:
                lock.acquire(timeout=1)
                return
            except filelock.Timeout:
                if not has_said_so:
                    game = title(self._game)
                    say(f"flyflea: waiting for another process that is solving {game}")
                    has_said_so = True
                progress(0)
            except (OSError, NotImplementedError):  # Some file systems have no locks.
                return

    @contextmanager
    def _lock(self, progress: Progress) -> Iterator[None]:
        """Wait while another process solves. The lock only saves work, so it may be missing."""
        lock = filelock.FileLock(self.path.with_suffix(".lock"))
        try:
            self._wait_for(lock, progress)
            yield
        finally:
            with suppress(OSError):
                lock.release()

    def _write(self, arrays: Sequence[Array]) -> None:
        """Replace the file with one that holds these contiguous arrays, and say where it is."""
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

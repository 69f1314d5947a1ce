"""numba's disk cache, made to survive damaged files and to stay small."""

import functools
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

from envs.support import say

KEPT_DAYS = 30
KEPT_VERSIONS = 8


@functools.cache
def say_compiling() -> None:
    """Explain the wait, once in each process."""
    say("flyflea: compiling; numba caches the result for later runs")


class KernelCache(FunctionCache):
    """The disk cache of one kernel that `kernels.py` has compiled.

    The kernel's name has the form FAMILY_DIGEST. An edit changes only the digest, so all versions
    of one kernel share a family.

    Args:
        function: The kernel's Python function.
        quick: Whether to load the kernel without importing numba's whole compiler and scipy, which
            halves the time to a process's first step. This relies on a private method of numba's,
            and falls back to the usual way if that is missing. Users' rules may need more than
            numba's runtime, so they always load in the usual way.
    """

    def __init__(self, function: Callable[..., Any], quick: bool) -> None:
        super().__init__(function)
        self._quick = quick and hasattr(self, "_load_overload")
        # numba keeps an index file (.nbi) and files of compiled code (.nbc) for each function.
        self._index_pattern = f"kernels.{function.__qualname__}-*.nbi"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            loaded = self._load(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything. It is compiled again.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None
        if loaded is None:
            say_compiling()
        with suppress(OSError):
            for index in Path(self.cache_path).glob(self._index_pattern):
                os.utime(index)  # Mark the kernel as recently used, so that `prune` keeps it.
        return loaded

    def _load(self, signature: Any, context: Any) -> Any:
        if not self._quick:
            return super().load_overload(signature, context)
        from numba.core.runtime import rtsys

        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A failed write, as on a full disk, only means that the next process compiles again.
        with suppress(OSError):
            super().save_overload(signature, compiled)
        prune(Path(self.cache_path))


def prune(folder: Path) -> None:
    """Delete kernels unused for `KEPT_DAYS`, and keep at most `KEPT_VERSIONS` of each family.

    Other processes may be running. One that has loaded a kernel no longer needs its files, and one
    that misses a file compiles again.
    """
    files: dict[str, list[Path]] = defaultdict(list)
    used: dict[str, float] = defaultdict(float)
    for file in folder.glob("kernels.*.nb[ic]*"):
        name = file.name.partition("-")[0]
        with suppress(OSError):
            used[name] = max(file.stat().st_mtime, used[name])
            files[name].append(file)
    versions: Counter[str] = Counter()
    for name in sorted(used, key=used.__getitem__, reverse=True):
        family = name.rpartition("_")[0]
        versions[family] += 1
        if versions[family] > KEPT_VERSIONS or used[name] < time.time() - KEPT_DAYS * 24 * 3600:
            # Delete the index (.nbi) last, or a new index could point to old compiled code (.nbc).
            for file in sorted(files[name], key=lambda file: file.suffix == ".nbi"):
                with suppress(OSError):
                    file.unlink()

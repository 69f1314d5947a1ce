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
    """The cache of a function in `kernels.py` that is named FAMILY_DIGEST.

    All versions of one kernel share a family.

    Args:
        function: The function.
        quick: Whether to load it without importing numba's whole compiler and scipy, which halves
            the time to a process's first step. numba has no public switch for that, so if its
            private name changes, the function loads in the usual way. Users' rules may need more
            than numba's runtime, so they always load in the usual way.
    """

    def __init__(self, function: Callable[..., Any], quick: bool) -> None:
        super().__init__(function)
        self._quick = quick and hasattr(self, "_load_overload")
        self._indexes = f"kernels.{function.__qualname__}-*.nbi"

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
            for index in Path(self.cache_path).glob(self._indexes):
                os.utime(index)  # `prune` goes by this time.
        return loaded

    def _load(self, signature: Any, context: Any) -> Any:
        if not self._quick:
            return super().load_overload(signature, context)
        from numba.core.runtime import rtsys

        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A full disk costs the next process a compilation, and this one nothing.
        with suppress(OSError):
            super().save_overload(signature, compiled)
        prune(Path(self.cache_path))


def prune(folder: Path) -> None:
    """Delete the kernels that have lain unused for long, and all but the latest versions of each.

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
            # The index goes last, or a new index could point to an old file of compiled code.
            for file in sorted(files[name], key=lambda file: file.suffix == ".nbi"):
                with suppress(OSError):
                    file.unlink()

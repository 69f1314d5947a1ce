"""Measure flyflea beside its nearest peers. Run it on an idle Linux machine."""

import argparse
import multiprocessing
import os
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.speed.report import report
from benchmarks.speed.timing import Row
from envs import UsageError

_MODULES = {
    **dict.fromkeys(("batch", "threads", "scale", "adapters", "mcts"), "games"),
    **dict.fromkeys(("solver", "flies_solver", "any_solver", "plain_solver"), "solving"),
    **dict.fromkeys(("nash_conv", "whole_ur"), "solving"),
    **dict.fromkeys(("ppo", "race"), "learning"),
    **dict.fromkeys(("search", "expert"), "searching"),
    "start": "starting",
    "gpu": "gpu",
}
"""For each group of rows, the module that has the function of that name."""
_ON_ALL_CORES = ("threads", "flies_solver", "gpu")


def _measure(group: str, cores: list[int]) -> list[Row]:
    """Measure in a new process, which inherits its cores before any library starts threads."""
    print(f"measuring {group}", file=sys.stderr)
    os.environ["JAX_PLATFORMS"] = "" if group == "gpu" else "cpu"
    os.sched_setaffinity(0, cores if group in _ON_ALL_CORES else cores[-1:])
    function = pkgutil.resolve_name(f"benchmarks.speed.{_MODULES[group]}:{group}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function).result()


def main() -> int:
    """Measure and report. The exit status is 1 if a target is missed."""
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    usual = [group for group in _MODULES if group not in ("gpu", "whole_ur")]
    parser.add_argument("--only", nargs="+", choices=list(_MODULES), default=usual)
    parser.add_argument("--out", type=Path, default=Path("benchmarks/out"))
    flags = parser.parse_args()
    if not hasattr(os, "sched_setaffinity"):
        parser.error("this needs Linux, to hold every library to one core")
    # JAX would take most of a GPU's memory, which it shares here with torch.
    os.environ.update(OMP_NUM_THREADS="1", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    cores = sorted(os.sched_getaffinity(0))
    try:
        rows = [row for group in flags.only for row in _measure(group, cores)]
    except UsageError as error:
        parser.exit(2, f"error: {error}\n")
    report(rows, flags.out)
    return int(any(row.holds is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())

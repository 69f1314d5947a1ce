"""How long a new process takes to its first step, and how long a first command compiles."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from benchmarks.speed.timing import Row, alone

_FIRST_STEP = """
import envs
batch = envs.Batch(envs.make_game("fliegenschmaus"), 1)
batch.reset()
batch.step(batch.random_actions())
"""


class _Finished(NamedTuple):
    """How long a process took, and what it said."""

    seconds: float
    stderr: str


def _python(*arguments: str, **environment: str) -> _Finished:
    """Run Python in a new process, with some more environment variables."""
    began = time.perf_counter()
    process = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        check=True,
        capture_output=True,
        text=True,
    )
    return _Finished(time.perf_counter() - began, process.stderr)


def _compiling_seconds(command: str) -> float:
    """Return how much longer a command takes with an empty cache than with the one that it leaves.

    `{out}` in the command stands for a new folder.
    """
    with tempfile.TemporaryDirectory() as folder:
        cold = _python("-m", *command.format(out=f"{folder}/0").split(), NUMBA_CACHE_DIR=folder)
        warm = _python("-m", *command.format(out=f"{folder}/1").split(), NUMBA_CACHE_DIR=folder)
    return cold.seconds - warm.seconds


def start() -> list[Row]:
    """Measure the first step beside the import of numba, and the time that compiling takes."""
    _python("-c", _FIRST_STEP)  # This fills the cache.
    ours = []
    theirs = []
    for _ in range(9):
        ours.append(_python("-c", _FIRST_STEP).seconds)
        theirs.append(_python("-c", "import numba").seconds)

    with tempfile.TemporaryDirectory() as empty_cache:
        cold = _python("-c", _FIRST_STEP, NUMBA_CACHE_DIR=empty_cache)
    if "compiling" not in cold.stderr:
        raise AssertionError("a cold start did not say that it was compiling")
    for_match = _compiling_seconds("training.arena ppo heuristic greedy --games 200")
    for_training = _compiling_seconds("training.ppo --steps 1k --out {out}")
    return [
        Row("import envs, make a game, take a step", "import numba", "s", ours, theirs, at_most=3),
        alone("the first step with an empty cache", "s", [cold.seconds]),
        alone("compiling for the first match", "s", [for_match]),
        alone("compiling for the first training run", "s", [for_training]),
    ]

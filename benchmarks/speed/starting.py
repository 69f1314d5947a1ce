"""How long a new process takes to its first step."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.speed.timing import Row, alone

_FIRST_STEP = """
import envs
batch = envs.Batch(envs.make_game("fliegenschmaus"), 1)
batch.reset()
batch.step(batch.random_actions())
"""


def _run(code: str, **environment: str) -> tuple[float, str]:
    began = time.perf_counter()
    ran = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, check=True, capture_output=True, text=True
    )
    return time.perf_counter() - began, ran.stderr


def start() -> list[Row]:
    _run(_FIRST_STEP)
    ours, theirs = zip(*((_run(_FIRST_STEP)[0], _run("import numba")[0]) for _ in range(9)), strict=True)
    with tempfile.TemporaryDirectory() as empty:
        cold, told = _run(_FIRST_STEP, NUMBA_CACHE_DIR=empty)
    if "compiling" not in told:
        raise AssertionError("a cold start did not say that it was compiling")
    return [
        Row("import envs, make a game, take a step", "import numba", "s", [*ours], [*theirs], at_most=3),
        alone("the first step with an empty cache", "s", [cold]),
    ]

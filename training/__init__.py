"""flyflea's training and evaluation.

`train` makes a run, and `play_games` scores agents. Importing this loads no torch.
"""

# ruff: noqa: E402
import importlib
import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Any

# A folder of the user's may hide flyflea's `envs`, so the check for that is loaded by its path.
_extras = runpy.run_path(str(Path(__file__).parents[1] / "envs/support/extras.py"))
_extras["require_own_on_import"]("envs", "agents")

from training.evaluation.analysis import analyse
from training.evaluation.crossplay import crossplay
from training.evaluation.exact import exact_scores
from training.evaluation.matches import play_games
from training.evaluation.records import load_records
from training.evaluation.regret import measure_regret
from training.exploit.measure import exploitability
from training.returns import advantages
from training.runs.learner import Learner
from training.runs.stored import Run, load_run
from training.settings import setting
from training.trainers import resume, train

if TYPE_CHECKING:
    from training.alphazero.alphazero import AlphaZero
    from training.arena.command import run_arena
    from training.benchmark.command import run_benchmark
    from training.benchmark.tasks import benchmark_task
    from training.ppo.ppo import PPO
    from training.sweep.command import Sweep, run_sweep
    from training.td.td import TD

_IMPORTED_ON_FIRST_USE = {
    "AlphaZero": "training.alphazero.alphazero",
    "PPO": "training.ppo.ppo",
    "Sweep": "training.sweep.command",
    "TD": "training.td.td",
    "benchmark_task": "training.benchmark.tasks",
    "run_arena": "training.arena.command",
    "run_benchmark": "training.benchmark.command",
    "run_sweep": "training.sweep.command",
}
"""The module of each name that would slow every import, or would load torch."""

__all__ = [
    "PPO",
    "TD",
    "AlphaZero",
    "Learner",
    "Run",
    "Sweep",
    "advantages",
    "analyse",
    "benchmark_task",
    "crossplay",
    "exact_scores",
    "exploitability",
    "load_records",
    "load_run",
    "measure_regret",
    "play_games",
    "resume",
    "run_arena",
    "run_benchmark",
    "run_sweep",
    "setting",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import one of the slow names. Python calls this for a name that the module lacks."""
    if name not in _IMPORTED_ON_FIRST_USE:
        raise AttributeError(f"module 'training' has no attribute {name!r}")
    return getattr(importlib.import_module(_IMPORTED_ON_FIRST_USE[name]), name)


def __dir__() -> list[str]:
    """List the slow names too, for completion and for `help`."""
    return sorted({*globals(), *__all__})

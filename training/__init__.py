"""flyflea's training and evaluation. Importing this loads no torch."""

# ruff: noqa: E402
import importlib
import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Any

# A folder of the user's may hide flyflea's `envs`, so the check for that is loaded by its path.
runpy.run_path(str(Path(__file__).parents[1] / "envs/support/extras.py"))["require_own_on_import"]("envs", "agents")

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

if TYPE_CHECKING:
    from training.alphazero.alphazero import AlphaZero
    from training.arena.run import run_arena
    from training.benchmark.run import run_benchmark
    from training.ppo.ppo import PPO
    from training.sweep.sweep import Sweep, run_sweep
    from training.td.td import TD
    from training.trainers import resume, train

_ON_FIRST_USE = {
    "alphazero.alphazero": ["AlphaZero"],
    "arena.run": ["run_arena"],
    "benchmark.run": ["run_benchmark"],
    "ppo.ppo": ["PPO"],
    "sweep.sweep": ["Sweep", "run_sweep"],
    "td.td": ["TD"],
    "trainers": ["resume", "train"],
}
"""The names whose modules would slow every import, or load torch."""

__all__ = [
    "PPO",
    "TD",
    "AlphaZero",
    "Learner",
    "Run",
    "Sweep",
    "advantages",
    "analyse",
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
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(importlib.import_module(f"training.{module}"), name)
    raise AttributeError(f"module 'training' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

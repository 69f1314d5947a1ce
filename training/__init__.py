"""flyflea's training and evaluation. Importing this loads no torch."""

# ruff: noqa: E402
import importlib
import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Any

# A folder of the user's may hide flyflea's `envs`, so the check for that is loaded by its path.
runpy.run_path(str(Path(__file__).parents[1] / "envs/support/extras.py"))["require_own_on_import"]("envs", "agents")

from training.evaluation.analysis import analyse
from training.evaluation.exact import exact_scores
from training.evaluation.matches import play_games
from training.evaluation.records import load_records
from training.evaluation.regret import measure_regret
from training.exploit.measure import exploitability
from training.returns import advantages

if TYPE_CHECKING:
    from training.alphazero.alphazero import AlphaZero
    from training.arena.run import run_arena
    from training.evaluation.crossplay import crossplay
    from training.ppo.ppo import PPO
    from training.runs.learner import Learner
    from training.runs.stored import Run, load_run
    from training.settings import setting
    from training.sweep.sweep import Sweep, run_sweep
    from training.td.td import TD
    from training.trainers import resume, train

_ON_FIRST_USE = {
    "AlphaZero": "training.alphazero.alphazero",
    "Learner": "training.runs.learner",
    "PPO": "training.ppo.ppo",
    "Run": "training.runs.stored",
    "Sweep": "training.sweep.sweep",
    "TD": "training.td.td",
    "crossplay": "training.evaluation.crossplay",
    "load_run": "training.runs.stored",
    "resume": "training.trainers",
    "run_arena": "training.arena.run",
    "run_sweep": "training.sweep.sweep",
    "setting": "training.settings",
    "train": "training.trainers",
}
"""Where the names are whose modules would slow every import."""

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
    "run_sweep",
    "setting",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'training' has no attribute {name!r}")
    return getattr(importlib.import_module(_ON_FIRST_USE[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

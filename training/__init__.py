"""flyflea's training and evaluation. Importing this loads no torch."""

# ruff: noqa: E402
import runpy
from pathlib import Path

# A folder of the user's may hide flyflea's `envs`, so the check for that is loaded by its path.
runpy.run_path(str(Path(__file__).parents[1] / "envs/support/extras.py"))["require_own_on_import"]("envs", "agents")

from training.evaluation.analysis import analyse
from training.evaluation.exact import exact_scores
from training.evaluation.matches import play_games
from training.evaluation.records import load_records
from training.evaluation.regret import measure_regret
from training.exploit.measure import exploitability
from training.returns import advantages

__all__ = ["advantages", "analyse", "exact_scores", "exploitability", "load_records", "measure_regret", "play_games"]

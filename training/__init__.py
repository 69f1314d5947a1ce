"""Training and evaluation. Importing this loads no torch."""

from training.evaluation.exact import exact_scores
from training.evaluation.matches import play_games
from training.evaluation.records import load_records
from training.exploit.measure import exploitability
from training.returns import advantages

__all__ = ["advantages", "exact_scores", "exploitability", "load_records", "play_games"]

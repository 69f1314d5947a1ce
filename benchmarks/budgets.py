"""What each trainer scores against the heuristic when it is given only its steps."""

import statistics
import tempfile

import envs
import training
from benchmarks.common import print_header, print_row

TARGETS = {
    "ppo": {"100k": 0.32, "300k": 0.55, "1M": 0.67, "3M": 0.72, "10M": 0.745},
    "td": {"100k": 0.66, "300k": 0.71},
    "alphazero": {"100k": 0.66, "300k": 0.71},
}
"""The mean score that each trainer must reach in two-player Fliegenschmaus, by its steps."""
_SEEDS = range(3)
_GAMES = {"ppo": 20_000, "td": 3000, "alphazero": 3000}


def _score(trainer: str, steps: str, seed: int) -> float:
    """Train one run, and return its score against the heuristic."""
    game = envs.make_game("fliegenschmaus")
    with tempfile.TemporaryDirectory() as out:
        # Leaving out the evaluations changes no weights.
        run = training.train(
            game, trainer, steps=steps, seed=seed, out=out, evaluations=0, final_games=2
        )
        result = training.play_games(game, [run, "heuristic"], _GAMES[trainer], seed)
        return float(result.score[0])


def _print_budget(trainer: str, steps: str) -> bool:
    """Print the row for one budget, and return whether it meets its target."""
    scores = [_score(trainer, steps, seed) for seed in _SEEDS]
    mean = statistics.mean(scores)
    by_seed = ", ".join(f"{score:.3f}" for score in scores)
    target = TARGETS[trainer][steps]
    is_met = mean >= target
    verdict = f"{target}" if is_met else f"{target} MISSED"
    print_row(f"`{trainer}`", steps, f"{mean:.3f}", by_seed, verdict)
    return is_met


def print_budgets(trainers: list[str]) -> bool:
    """Print the table for some trainers, and return whether all meet their targets."""
    print("\n### Only --steps given\n")
    print_header("trainer", "steps", "mean score", "by seed", "target")
    are_met = [_print_budget(trainer, steps) for trainer in trainers for steps in TARGETS[trainer]]
    return all(are_met)

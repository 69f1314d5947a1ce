"""How a finished run did: its summary, and the table that ends the command."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agents.exact.limits import is_solvable
from agents.exact.solver import Progress
from agents.learned import from_weights
from agents.scripted import yardsticks
from agents.shipped import game_flags
from agents.specs import Spec
from agents.weights import Weights
from envs import Game, formats, make_game, streams
from training.cli.command import command_line
from training.cli.terminal import interval, plain, print_table, title
from training.evaluation.exact import exact_agents, exact_exploits, scores_by_seat
from training.evaluation.matches import play_games
from training.runs.config import RunConfig
from training.runs.folder import RunFolder


class _TooSlowError(Exception):
    """This figure would not be done in time."""


def _until(deadline: float) -> Progress:
    """Return a progress callback that gives up as soon as the work is seen not to fit before `deadline`."""
    first: list[float] = []

    def watch(share: float) -> None:
        now = time.monotonic()
        if not first:  # The pace is measured from here, which leaves out compiling.
            first.extend((now, share))
        elif share > first[1] + 0.02 and now + (now - first[0]) * (1 - share) / (share - first[1]) > deadline:
            raise _TooSlowError
        if now > deadline and share < 1:
            raise _TooSlowError

    return watch


def _exact_figures(game: Game, agent: Any, seconds: float) -> dict[str, Any]:
    """Work out as many exact figures as fit into `seconds`, the most telling first."""
    if not is_solvable(game):
        return {}
    deadline, names = time.monotonic() + seconds, yardsticks(game)
    opponents = dict(zip(names, exact_agents(game, [f"{name}:" for name in names]), strict=True))
    figures: dict[str, Any] = {"scores": {}, "best_possible": {}}

    def against(name: str) -> None:
        for key, hero in (("scores", agent), ("best_possible", None)):
            figures[key][name] = float(scores_by_seat(game, hero, opponents[name], _until(deadline)).mean())

    def exploitability(_: str) -> None:
        self_play, best = exact_exploits(game, agent, _until(deadline))
        figures["nash_conv"] = float((best - self_play).sum())

    jobs: list[tuple[Callable[[str], None], str]] = [(against, name) for name in names]
    for job, name in (jobs[0], (exploitability, ""), *jobs[1:]):
        with suppress(_TooSlowError):
            job(name)
    return figures if figures["scores"] else {}


def summarise(config: RunConfig, weights: Weights, steps: int, seconds: float) -> dict[str, Any]:
    """Score the final weights against each yardstick: exactly where that is quick, else on fresh games."""
    game = weights.game
    agent = from_weights(weights, game)
    exact = _exact_figures(game, agent, config.exact_seconds) if config.exact_seconds else {}
    scores, intervals = {}, {}
    for name in yardsticks(game):
        if name in exact.get("scores", ()):
            scores[name], intervals[name] = exact["scores"][name], [exact["scores"][name]] * 2
        else:
            lineup = [agent, *[f"{name}:"] * (game.num_players - 1)]
            result = play_games(game, lineup, config.final_games, streams.derive_seed(config.seed, 0, 2))
            scores[name], intervals[name] = float(result.score[0]), [float(result.low[0]), float(result.high[0])]
    return {
        "format": formats.FORMAT,
        "game": game.describe(),
        "steps": steps,
        "seconds": seconds,
        "steps_per_second": steps / seconds,
        "scores": scores,
        "intervals": intervals,
        "games": config.final_games,
    } | ({"exact": exact} if exact else {})


def print_summary(summary: dict[str, Any], game: Game, folder: RunFolder) -> None:
    exact = summary.get("exact", {})
    print(f"{title(game)}: {summary['steps']:,} steps in {summary['seconds']:,.0f} s", end=" ")
    print(f"({summary['steps_per_second']:,.0f} a second). Equal agents score {1 / game.num_players:.3f}.\n")
    rows = []
    for name, score in summary["scores"].items():
        if name in exact.get("scores", ()):
            best = exact["best_possible"].get(name)
            rows.append([name, f"{score:.5f}", "exact", "", "" if best is None else f"{best:.5f}"])
        else:
            rows.append([name, f"{score:.3f}", interval(*summary["intervals"][name]), f"{summary['games']:,}"])
    print_table(["against", "score", "95% interval", "games"] + ["best possible"] * bool(exact), rows)
    if "nash_conv" in exact:
        print(f"\nExact exploitability (nash_conv): {exact['nash_conv']:.5f}; the best possible is 0.")
    spec = str(Spec(path=folder.path))
    rivals = ("heuristic", "expert") if "weights" in game.parts else yardsticks(game)[-1:]
    if "expert" in rivals and game.options != make_game(game.name, players=game.num_players).options:
        rivals = rivals[:1]
    print(f"\nThe run is in {plain(folder.path)}. Next, put it on the ladder:")
    print(f"  {plain(command_line('arena', spec, *rivals, *game_flags(game), *['--exact'] * bool(exact)))}")

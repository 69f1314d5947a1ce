"""`python -m training TRAINER`: from flags to a run, and to the table that ends it."""

import argparse
from collections.abc import Sequence
from typing import Any

from agents.loading.built_in_spec import path_spec
from agents.messages import command_line, game_flags, title
from agents.scripted import yardsticks
from envs import Game
from envs.support import UsageError, parsing, plain
from training.cli.command import parse_flags
from training.cli.shown_run import shown_run
from training.cli.terminal import interval, print_table
from training.runs.config import BuiltInTrainer, Trainer, learner_class
from training.runs.folder import RunFolder
from training.trainers import TRAINERS, find_trainer, request_for, trainer_of_run

_OTHER_COMMANDS = ("arena", "benchmark", "exploit", "play", "regret", "solve", "sweep")
_HELP = f"""\
usage: python -m training TRAINER [flags]
       python -m training --resume DIR [flags]

Train an agent, or resume a run. TRAINER is {", ".join(TRAINERS)}, or FILE.py:CLASS
for a learner of your own. `python -m training TRAINER --help` lists its flags.

The other commands are `python -m training.NAME`, where NAME is one of these:
{", ".join(_OTHER_COMMANDS)}.

example: python -m training ppo --steps 1M --out runs/first"""


def _trainer_of_resumed_run(arguments: Sequence[str]) -> Trainer:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--resume", nargs="?")
    path = parser.parse_known_args(arguments)[0].resume
    if not path:
        raise UsageError(
            f"name a trainer first: {', '.join(TRAINERS)} or FILE.py:CLASS. See --help."
        )
    return trainer_of_run(RunFolder(parsing.path(path)), None)


def main(arguments: Sequence[str]) -> None:
    """Train or resume. The first argument names the trainer, unless a resumed run does."""
    if arguments[:1] in (["--help"], ["-h"]):
        print(_HELP)
        return
    if arguments and arguments[0] in _OTHER_COMMANDS:
        raise UsageError(f"{arguments[0]} is not a trainer. Write:  {command_line(*arguments)}")
    if arguments and not arguments[0].startswith("-"):
        trainer = find_trainer(arguments[0])
        arguments = arguments[1:]
    else:
        trainer = _trainer_of_resumed_run(arguments)
    if isinstance(trainer, BuiltInTrainer):
        program = command_line(trainer.name)
    else:
        program = command_line("", trainer.label)
    request = request_for(trainer, parse_flags(learner_class(trainer).Settings, program, arguments))
    folder = shown_run(*request, callback=None, verbose=True)
    _print_summary(folder.read_summary() or {}, request.config.make_game(), folder)


def _score_rows(summary: dict[str, Any]) -> list[list[str]]:
    exact = summary.get("exact", {})
    games = f"{summary['games']:,}"
    rows = []
    for name, score in summary["scores"].items():
        if name in exact.get("scores", ()):
            best = exact["best_possible"].get(name)
            rows.append([name, f"{score:.5f}", "exact", "", "" if best is None else f"{best:.5f}"])
        else:
            rows.append([name, f"{score:.3f}", interval(*summary["intervals"][name]), games])
    for label, match in summary.get("against", {}).items():
        if label not in summary["scores"]:
            bounds = interval(match["low"], match["high"])
            rows.append([label, f"{match['score']:.3f}", bounds, games])
    return rows


def _print_summary(summary: dict[str, Any], game: Game, folder: RunFolder) -> None:
    print(
        f"{title(game)}: {summary['steps']:,} steps in {summary['seconds']:,.0f} s "
        f"({summary['steps_per_second']:,.0f} a second). "
        f"Equal agents score {1 / game.num_players:.3f}.\n"
    )
    exact = summary.get("exact", {})
    headers = ["against", "score", "95% interval", "games"]
    if exact:
        headers.append("best possible")
    print_table(headers, _score_rows(summary))
    if "regret" in summary:
        low, high = summary["regret_interval"]
        print(
            f"\nRegret: it loses {summary['regret']:.4f} a game against perfect play "
            f"(95% interval: {interval(low, high, 4)})."
        )
    if "nash_conv" in exact:
        print(
            f"\nExact exploitability (nash_conv): {exact['nash_conv']:.5f}; the best possible is 0."
        )
    arena = command_line("arena", path_spec(folder.path), yardsticks(game)[-1], *game_flags(game))
    print(
        f"\nThe run is in {plain(folder.path)}. Next, let it play in the arena:\n  {plain(arena)}"
    )

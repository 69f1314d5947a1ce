"""The command of any trainer: from its flags to a run, and the table that ends it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agents.loading.specs import Spec
from agents.messages import command_line, game_flags, title
from agents.scripted import yardsticks
from envs import Game, make_game
from envs.support import UsageError
from training import settings
from training.cli.flags import parse_flags
from training.cli.terminal import interval, plain, print_table, progress_bar, say
from training.runs.config import RunConfig
from training.runs.folder import RunFolder
from training.runs.launch import new_config, resumed_config, train
from training.runs.listener import Listener
from training.runs.signals import Stopped


class _Terminal(Listener):
    def __init__(self, config: RunConfig, verb: str, bar: Callable[[float], None]) -> None:
        self._config, self._verb, self._bar, self.again = config, verb, bar, "the same command"

    def opened(self, path: Path) -> None:
        self.again = command_line(self._config.trainer, "--resume", path)
        say(f"{self._verb} {self._config.trainer} on {title(self._config.make_game())} in {path}")

    def advanced(self, steps: int) -> None:
        self._bar(steps)

    def evaluated(self, steps: int, scores: Mapping[str, float]) -> None:
        say(f"{steps:>14,} steps, against " + ", ".join(f"{name} {score:.3f}" for name, score in scores.items()))


def main(cls: type[RunConfig], arguments: Sequence[str]) -> None:
    given = parse_flags(cls, f"python -m training.{cls.trainer}", arguments)
    if file := given.pop("config", None):
        given = settings.merged(cls.read(settings.read_toml(file), file), given)
    out, resume = given.pop("out", None), given.pop("resume", None)
    if resume and out and out.resolve() != resume.resolve():
        raise UsageError(f"--resume goes on in its own folder, so it takes no --out. For a new run use --init {resume}")
    config = resumed_config(cls, RunFolder(resume), given) if resume else new_config(cls, given)
    try:
        with progress_bar("training", config.steps) as bar:
            terminal = _Terminal(config, "Resuming" if resume else "Training", bar)
            folder = train(config, resume or out, resume is not None, terminal)
    except Stopped as stop:
        say(f"Stopped and saved. Go on with:  {terminal.again}")
        raise SystemExit(128 + stop.number) from None
    except OSError as error:
        raise OSError(f"{error}. The last checkpoint is whole; go on with:  {terminal.again}") from None
    _print_summary(folder.read_summary() or {}, config.make_game(), folder)


def _print_summary(summary: dict[str, Any], game: Game, folder: RunFolder) -> None:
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

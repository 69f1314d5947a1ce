"""The benchmark as a function and as a command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from envs import Game
from envs.support import UsageError, checks, formats, plain
from training import plots, settings
from training.benchmark import figures, folder, report, results, text
from training.benchmark.protocol import FLYFLEA_1, SUITES, Suite
from training.benchmark.runs import Runs
from training.benchmark.tasks import chosen_tasks, suite_of_game, with_start
from training.cli.command import parse_flags
from training.cli.terminal import print_table
from training.settings import GameSettings, setting
from training.sweep import sharing, tables
from training.workers.pools import WorkerSettings


@dataclass(frozen=True, kw_only=True)
class BenchmarkSettings(WorkerSettings):
    """Train and measure each entry on a suite of tasks, and rank it beside the baselines.

    Running it again finishes only what is missing.
    """

    _example = "low=ppo:entropy=0.01 --tasks one-fly --seeds 3 --out runs/low"

    entries: tuple[str, ...] = setting(
        (),
        "ppo, td, alphazero, sb3 or FILE.py:CLASS (default: only the baselines)",
        shown="[LABEL=]TRAINER[:KEY=VALUE,...]",
        positional=True,
    )
    suite: str | None = setting(
        None, f"the tasks and their baselines (default: {FLYFLEA_1.name})", shown="|".join(SUITES)
    )
    tasks: tuple[str, ...] | None = setting(
        None, "only these of the suite's tasks, with commas between them", shown="TASK,TASK"
    )
    game: str | None = setting(
        None, "in place of a suite, one game that can be solved", shown="NAME|FILE.py:CLASS"
    )
    players: int | None = setting(None, "the number of players in --game", low=2, high=100)
    option: tuple[str, ...] = setting((), "an option of --game", shown="KEY=VALUE")
    seeds: int = setting(5, "the number of runs of each entry on each task", high=1000)
    seed: int = setting(
        0, "the seed of the first run; the others count up from it", low=0, high=2**32
    )
    device: str = setting("cpu", "where the entries train: cpu, cuda, cuda:1 or mps", shown="NAME")
    out: Path | None = setting(
        None,
        "the folder of the runs and the report (default: runs/benchmark, or runs/benchmark-NAME "
        "for another suite or a game)",
        shown="DIR",
    )

    def make_suite(self) -> Suite:
        """Return the tasks that these settings choose."""
        if self.game is not None:
            if self.suite is not None or self.tasks is not None:
                raise UsageError("--game is a task of its own, so it takes no --suite or --tasks")
            chooser = GameSettings(game=self.game, players=self.players, option=self.option)
            return suite_of_game(chooser.make_game())
        if self.players is not None or self.option:
            raise UsageError("a suite fixes its games, so --players and --option need --game")
        suite = SUITES[checks.pick(self.suite or FLYFLEA_1.name, SUITES, "suite")]
        return suite if self.tasks is None else chosen_tasks(suite, self.tasks)

    def path_for(self, suite: Suite) -> Path:
        """Return the benchmark's folder."""
        if self.out:
            return self.out
        if suite.is_shipped and suite.name == FLYFLEA_1.name:
            return Path("runs", "benchmark")
        return Path("runs", "benchmark-" + re.sub(r"[^\w.-]", "-", suite.name))


def _carry_out(entries: object, flags: BenchmarkSettings) -> tuple[Suite, report.Report]:
    """Train and measure whatever is missing, and return the suite and its report."""
    if flags.game is not None and not entries:
        raise UsageError("a game has no baselines, so name one or more entries, such as ppo")
    suite = flags.make_suite()
    path = flags.path_for(suite)
    if not entries and not flags.out:
        return suite, report.summarise(suite, results.baselines(suite))

    folder.require_fit(path, suite)
    entered: results.Results = {}
    if entries:
        seeds = range(flags.seed, flags.seed + flags.seeds)
        runs = Runs(entries, suite, seeds, path, flags, flags.device)
        suite = with_start(suite)
        entered = runs.carry_out()
        runs.runner.tell_of_other_seeds()
    elif folder.holds_runs(path):
        raise UsageError(
            f"{path} holds runs. Name their entries to report on them, or choose another --out."
        )
    else:
        folder.mark(path, suite)
    return suite, _write_report(path, suite, entered)


def _write_report(path: Path, suite: Suite, entered: results.Results) -> report.Report:
    """Write the tables, the report and the curves into `path`, and return the report."""
    everyone = entered | results.baselines(suite)
    summary = report.summarise(suite, everyone)
    with sharing.whole_folder(path):
        tables.write_results(path / "results.csv", results.result_lines(suite, entered))
        tables.write_csv(path / "costs.csv", results.cost_lines(entered))
        formats.write_whole(path / "report.json", formats.json_text(summary))
        formats.write_whole(path / "report.md", text.markdown(suite, summary))
        for name, along in (("curves", "steps"), ("curves-seconds", "seconds")):
            figure = figures.learning_curves(suite, everyone, along)
            plots.save(figure, path / f"{name}.png", path / f"{name}.pdf")
    return summary


def run_benchmark(
    entries: object = None,
    tasks: Sequence[str] | None = None,
    seeds: int = 5,
    out: str | PathLike[str] | None = None,
    *,
    suite: str | None = None,
    game: Game | str | None = None,
    device: str = "cpu",
    **keywords: Any,
) -> dict[str, Any]:
    """Train and measure some entries on a suite of tasks, and rank them beside the baselines.

    Calling it again finishes only what is missing. Calls with different seeds may fill one folder
    at the same time. A run that fails is reported, and counts as its untrained agent.

    Args:
        entries: A list of entries, or a dict of them by label. An entry is a trainer's name,
            `FILE.py:CLASS`, a subclass of `Learner`, or a dict of `trainer`, its settings, and
            under `agent` the settings that it plays by. None reports only the baselines.
        tasks: The names of some of the suite's tasks. By default it is all of them.
        seeds: The number of runs of each entry on each task.
        out: The folder of the runs and the report. By default it is under runs/.
        suite: "flyflea-1", which is the default, or "classics-1".
        game: In place of a suite, one game that can be solved, or its name.
        device: Where the entries train. They are always measured on the processor.
        **keywords: The first `seed`, `workers` and `ray_address`; and with a game's name, its
            `players` and `options`.

    Returns:
        The content of report.json.

    Raises:
        UsageError: Before anything trains, if an entry breaks the protocol, if the game cannot be
            solved, or if the folder holds something else.
        OSError: If the disk is full. No run counts as failed for that.
    """
    values = keywords | {"tasks": tasks, "seeds": seeds, "out": out, "suite": suite}
    values["device"] = str(device)
    if game is not None:
        values = settings.game_settings(game, values)
    flags = BenchmarkSettings(**settings.checked(BenchmarkSettings, values))
    _, summary = _carry_out(entries, flags)
    return summary


def main(arguments: Sequence[str]) -> int:
    """Carry out `python -m training.benchmark`, and return its exit status."""
    values = parse_flags(BenchmarkSettings, "python -m training.benchmark", arguments)
    flags = BenchmarkSettings(**values)
    suite, summary = _carry_out(flags.entries, flags)
    for heading, (header, *rows) in text.tables(suite, summary).items():
        print(f"{plain(heading)}\n")
        print_table(header, rows)
        print()
    for note in text.notes(suite, summary):
        print(plain(note))
    if flags.entries or flags.out:
        print(f"\nreport.md, the curves and the raw rows are in {plain(flags.path_for(suite))}")
    has_failures = any(entry["failed"] for entry in summary["entries"].values())
    return 1 if has_failures else 0

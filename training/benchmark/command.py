"""The benchmark as a function and as a command, and the folder that it writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envs.support import UsageError, checks, formats, plain
from training import plots, settings
from training.benchmark import report, results
from training.benchmark.protocol import TASKS
from training.benchmark.runs import RUNS, Runs
from training.cli.command import parse_flags
from training.cli.terminal import print_table
from training.runs.folder import locked, require_empty
from training.settings import setting
from training.sweep.results import write_csv
from training.sweep.runner import MARKER
from training.workers.pools import WorkerSettings

_ENTRY = "[LABEL=]TRAINER[:KEY=VALUE,...]"


@dataclass(frozen=True, kw_only=True)
class BenchmarkSettings(WorkerSettings):
    """Train and measure each entry on the tasks of flyflea-1. Running it again finishes only what is missing."""

    _example = "low=ppo:entropy=0.01 --tasks one-fly --seeds 3 --out runs/low"

    entries: tuple[str, ...] = setting(
        (),
        "ppo, td, alphazero or FILE.py:CLASS (default: only the baselines)",
        shown=_ENTRY,
        positional=True,
    )
    tasks: tuple[str, ...] = setting(
        tuple(TASKS), "the tasks, with commas between them", shown="TASK,TASK"
    )
    seeds: int = setting(5, "runs of each entry on each task", high=1000)
    seed: int = setting(0, "the first of their seeds", low=0, high=2**32)
    out: Path | None = setting(
        None, "the folder of the runs and the report (default: runs/benchmark)", shown="DIR"
    )

    @property
    def chosen(self) -> list[str]:
        named = {
            checks.pick(name, TASKS, "task")
            for text in self.tasks
            for name in text.replace(",", " ").split()
        }
        return [task for task in TASKS if task in named]

    @property
    def path(self) -> Path:
        return self.out or Path("runs", "benchmark")


def carry_out(entries: Any, flags: BenchmarkSettings) -> dict[str, Any]:
    tasks, path, seeds = flags.chosen, flags.path, range(flags.seed, flags.seed + flags.seeds)
    if not tasks:
        raise UsageError(f"--tasks names no task. Choose from: {', '.join(TASKS)}.")
    if (path / RUNS / MARKER).exists():
        if flags.out and not entries:
            raise UsageError(
                f"{path} holds runs. Name their entries to report on them, or choose another --out."
            )
    elif entries or flags.out:
        require_empty(path, "Choose another --out.")
    own = Runs(entries, tasks, seeds, path, flags).carry_out() if entries else {}
    summary = report.summarise(everyone := own | results.baselines(tasks))
    if entries or flags.out:
        with locked(path):
            write_csv(path / "results.csv", results.lines(own))
            formats.write_whole(path / "report.json", formats.json_text(summary))
            formats.write_whole(path / "report.md", report.markdown(summary))
            plots.save(report.figure(everyone), path / "curves.png", path / "curves.pdf")
    return summary


def run_benchmark(
    entries: Any = None,
    tasks: Sequence[str] | None = None,
    seeds: int = 5,
    out: Any = None,
    **keywords: Any,
) -> dict[str, Any]:
    """Train and measure `entries` on `tasks` of flyflea-1, `seeds` times each, in `out`. Return report.json's dict.

    `entries` maps each label to a trainer's name, `FILE.py:CLASS`, a subclass of `Learner`, or a dict of `trainer`,
    its settings, and `agent` for those of its runs' spec. The keywords are `seed`, `workers` and `ray_address`.
    """
    given = settings.checked(
        BenchmarkSettings, {"tasks": tasks, "seeds": seeds, "out": out} | keywords
    )
    return carry_out(entries, BenchmarkSettings(**given))


def main(arguments: Sequence[str]) -> int:
    flags = BenchmarkSettings(
        **parse_flags(BenchmarkSettings, "python -m training.benchmark", arguments)
    )
    summary = carry_out(flags.entries, flags)
    for heading, (header, *rows) in report.tables(summary).items():
        print(f"{heading}\n")
        print_table(header, rows)
        print()
    print(*report.notes(summary), sep="\n")
    if flags.entries or flags.out:
        print(
            f"\nreport.md, report.json, results.csv, curves.png and curves.pdf are in {plain(flags.path)}"
        )
    return int(any(entry["failed"] for entry in summary["entries"].values()))

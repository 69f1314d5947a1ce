"""The command `training.benchmark`."""

from collections.abc import Sequence

from envs.support.progress import plain
from training.benchmark import report
from training.benchmark.run import BenchmarkSettings, carry_out
from training.cli.flags import parse_flags
from training.cli.terminal import print_table


def main(arguments: Sequence[str]) -> int:
    flags = BenchmarkSettings(**parse_flags(BenchmarkSettings, "python -m training.benchmark", arguments))
    summary = carry_out(flags.entries, flags)
    for heading, (header, *rows) in report.tables(summary).items():
        print(f"{heading}\n")
        print_table(header, rows)
        print()
    print(*report.notes(summary), sep="\n")
    if flags.entries or flags.out:
        print(f"\nreport.md, report.json, results.csv, curves.png and curves.pdf are in {plain(flags.path)}")
    return int(any(entry["failed"] for entry in summary["entries"].values()))

"""The command `training.sweep`."""

from collections.abc import Sequence

from envs.support.progress import plain
from training.cli.flags import parse_flags
from training.sweep import results
from training.sweep.plan import SweepSettings
from training.sweep.sweep import Sweep


def main(arguments: Sequence[str]) -> int:
    sweep = Sweep(parse_flags(SweepSettings, "python -m training.sweep", arguments))
    sweep.carry_out()
    if sweep.rows:
        results.print_groups(sweep.rows)
        print(f"\nresults.csv, results.png, curves.csv, curves.png and curves.pdf are in {plain(sweep.path)}")
    return 1 if sweep.failures else 0

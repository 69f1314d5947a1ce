"""The arena as a command."""

from collections.abc import Sequence

from agents.messages import command_line
from training.arena import tables
from training.arena.run import hold, prepare
from training.arena.settings import ArenaSettings
from training.cli.flags import parse_flags


def main(arguments: Sequence[str]) -> int:
    flags = ArenaSettings(**parse_flags(ArenaSettings, "python -m training.arena", arguments))
    contest = prepare(flags, flags.make_game(), flags.specs, flags.against, flags.values)
    results, failure = hold(contest, command_line("arena", *arguments))
    tables.print_results(results)
    if failure:
        raise failure
    return 1 if contest.faults else 0

"""The arena, from its flags to its outputs."""

from collections.abc import Sequence
from contextlib import nullcontext

from agents.agent import AgentError
from agents.exact.limits import require_exact_agent, require_solvable
from envs import Game, formats
from training.arena import report, results, tables
from training.arena.contest import Contest
from training.arena.schedule import Entrant, plan
from training.arena.settings import ArenaSettings
from training.cli import outputs, settings
from training.cli.command import command_line
from training.cli.terminal import progress_bar
from training.evaluation.luck import luck_judge
from training.workers.hosts import close_hosts, make_guarded
from training.workers.parcels import Parcel
from training.workers.pools import open_pool


def _try_out(flags: ArenaSettings, game: Game, entrants: list[Entrant]) -> None:
    """Make every agent once, so that a mistake is refused before play starts."""
    if flags.exact:
        require_solvable(game)
    for label, spec in entrants:
        try:
            agent = make_guarded(Parcel.of(spec, with_files=False).open(), game, 0, flags.timeout)
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None
        if flags.exact:
            try:
                require_exact_agent(game, agent, "it")
            except AgentError:
                pass  # Its matches will report the fault.
            except ValueError as error:
                raise ValueError(f"{label}: {error}") from None
    if flags.reduce_luck:
        try:
            luck_judge(game, flags.values)
        except ValueError as error:
            raise ValueError(f"--reduce-luck needs a value network, which --values can name: {error}") from None


def main(arguments: Sequence[str]) -> int:
    flags = settings.parse(ArenaSettings, "python -m training.arena", arguments)
    game = flags.make_game()
    entrants, matches = plan(flags, game)
    outputs.require_writable({"--json": flags.json, "--report": flags.report, "--record": flags.record})
    contest = Contest(flags, game, entrants, matches)
    try:
        _try_out(flags, game, entrants)
        with (
            open_pool(flags) as pool,
            outputs.writing(flags.record) if flags.record else nullcontext() as record,
            progress_bar("solving" if flags.exact else "playing", sum(match.games for match in matches)) as show,
        ):
            show(0)
            contest.play(pool, record, show)
    finally:
        close_hosts()

    found = results.collect(contest)
    if flags.json:
        outputs.write(flags.json, formats.json_text(found.data))
    if flags.report:
        outputs.write(flags.report, report.page(found, command_line("arena", *arguments)))
    tables.print_results(found)
    return 1 if contest.faults else 0

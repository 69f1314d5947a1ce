"""The arena, from its flags to its outputs."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress

from agents.agent import AgentError
from agents.exact.limits import require_exact_agent, require_solvable
from agents.messages import command_line
from envs import Game
from envs.support import formats, prefixed
from training.arena import report, results, tables
from training.arena.contest import Contest
from training.arena.schedule import Entrant, plan
from training.arena.settings import ArenaSettings
from training.cli import outputs
from training.cli.flags import parse_flags
from training.cli.terminal import progress_bar, say
from training.evaluation.luck import luck_judge
from training.workers.agent_processes import close_agent_processes, make_guarded
from training.workers.pools import open_pool


def _try_out(flags: ArenaSettings, game: Game, entrants: list[Entrant]) -> None:
    """Make every agent once, so that a mistake is refused before play starts."""
    if flags.exact:
        require_solvable(game, agents=game.num_players)
    for label, spec in entrants:
        with prefixed(f"{label}: "):
            agent = make_guarded(spec.anchored(), game, 0, flags.timeout)
            if flags.exact:
                with suppress(AgentError):  # Its matches will report the fault.
                    require_exact_agent(game, agent, "it")
    if flags.reduce_luck:
        with prefixed("--reduce-luck needs a value network, which --values can name: "):
            luck_judge(game, flags.values)


def main(arguments: Sequence[str]) -> int:
    flags = ArenaSettings(**parse_flags(ArenaSettings, "python -m training.arena", arguments))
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
        close_agent_processes()

    found = results.collect(contest)
    if flags.json:
        outputs.write(flags.json, formats.json_text(found.data))
    if flags.report:
        outputs.write(flags.report, report.page(found, command_line("arena", *arguments)))
    for trace in dict.fromkeys(fault.trace for fault in contest.faults.values() if fault.trace):
        say(*trace.splitlines())
    tables.print_results(found)
    return 1 if contest.faults else 0

"""The arena as a function and as a command: from its settings to its results and files."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from agents.messages import command_line
from envs import Game
from envs.registry import file_of
from envs.support import UsageError, checks, formats, progress_bar, say
from training import outputs
from training.arena import report, text
from training.arena.contest import Contest
from training.arena.preparation import prepare, try_out
from training.arena.results import Results, collect
from training.arena.settings import ArenaSettings
from training.cli.command import parse_flags
from training.evaluation.crossplay import AgentOrSpec
from training.settings import checked
from training.workers.agent_processes import close_agent_processes
from training.workers.pools import open_pool


def run_arena(
    game: Game | str,
    agents: Mapping[str, AgentOrSpec] | Sequence[AgentOrSpec] = (),
    **keywords: Any,
) -> dict[str, Any]:
    """Play agents against each other, as `python -m training.arena` does.

    Args:
        game: a game, or its name.
        agents: a list of agents or specs, or a dict from labels to them. By default the game's
            yardsticks play.
        **keywords: the command's flags, which are these.

            - `against`: play only against these agents, given like `agents`.
            - `games`: the number of games in each match, or at each table.
            - `max_steps`: the number of actions after which a game is cut off.
            - `tables`: seat different agents together, at this number of tables.
            - `exact`: solve the matches instead of playing them.
            - `reduce_luck`: subtract what the cards, throws and random choices were worth.
            - `values`: a spec, a value network's agent or a function that measures that luck.
            - `json`, `report`, `record`: files for the results, a page, and every game.
            - `timeout`: the limit for each call of an agent, in seconds.
            - `seed`: decides the games.
            - `workers`, `ray_address`: play in other processes. Agents must then be specs.
            - `players`, `options`: the game's options, if `game` is a name.

    Returns:
        What `--json` writes, with the lists `matches`, `ratings` and `faults`. docs/formats.md
        describes them. An agent that fails during play does not raise, but is among the `faults`.

    Raises:
        UsageError: an agent or a keyword is wrong.
        OSError: a file could not be written after the last game. The error has the results as its
            attribute `results`.
    """
    call = _call_as_source(game, agents, keywords)
    flags = _read_keywords(keywords)
    against = flags.pop("against", ())
    values = flags.pop("values", None)
    game_flags = sorted(flags.keys() & {"players", "option", "options"})
    if not isinstance(game, Game):
        flags["game"] = game
    elif game_flags:
        raise UsageError(
            f"{game_flags[0]} goes with a game's name, not with a game that is already made"
        )
    settings = ArenaSettings(**checked(ArenaSettings, flags))
    if not isinstance(game, Game):
        game = settings.make_game()

    results, write_error = _play_and_write(prepare(settings, game, agents, against, values), call)
    warnings = text.warnings(results)
    if warnings:
        say(*warnings)
    if write_error:
        write_error.results = results.data  # type: ignore[attr-defined]
        write_error.add_note(
            "The arena finished: its results are this error's attribute `results`."
        )
        raise write_error
    return results.data


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status, which is 1 if an agent failed."""
    settings = ArenaSettings(**parse_flags(ArenaSettings, "python -m training.arena", arguments))
    game = settings.make_game()
    contest = prepare(settings, game, settings.specs, settings.against, settings.values)
    results, write_error = _play_and_write(contest, command_line("arena", *arguments))
    text.print_results(results)
    if write_error:
        raise write_error
    return 1 if contest.faults else 0


def _play_and_write(contest: Contest, command: str) -> tuple[Results, OSError | None]:
    """Play a contest, and write its files. The report shows `command` as the way to repeat it.

    Returns:
        The results, and the error of any write that failed after the last game. That error is not
        raised here, so that the results survive.
    """
    settings = contest.settings
    outputs.require_writable(
        {"--json": settings.json, "--report": settings.report, "--record": settings.record}
    )
    write_errors = []
    try:
        _play(contest)
    except outputs.WriteError as error:
        if not contest.is_over:
            raise
        write_errors.append(error)

    results = collect(contest)
    contents: dict[Path, str] = {}
    if settings.json:
        contents[settings.json] = formats.json_text(results.data)
    if settings.report:
        contents[settings.report] = report.page(results, command)
    for path, content in contents.items():
        try:
            outputs.write_or_rescue(path, content)
        except outputs.WriteError as error:
            write_errors.append(error)

    traces = [fault.trace for fault in contest.faults.values() if fault.trace]
    for trace in dict.fromkeys(traces):  # Each distinct traceback is shown once.
        say(*trace.splitlines())
    if write_errors:
        return results, outputs.WriteError("\n".join(map(str, write_errors)))
    return results, None


def _play(contest: Contest) -> None:
    """Play all matches on a pool of workers, with a progress bar and any record file."""
    settings = contest.settings
    activity = "solving" if settings.exact else "playing"
    try:
        try_out(contest)
        with (
            open_pool(settings) as pool,
            outputs.writing(settings.record) if settings.record else nullcontext() as record,
            progress_bar(activity, contest.games) as show,
        ):
            show(0)
            contest.play(pool, record, show)
    finally:
        close_agent_processes()


def _read_keywords(keywords: Mapping[str, object]) -> dict[str, Any]:
    """Refuse unknown keywords, and drop those that are None where that means "not given"."""
    fields = dataclasses.fields(ArenaSettings)
    defaults = {field.name: field.default for field in fields if field.name != "specs"}
    flags = checks.known_keys(keywords, [*defaults, "options"], "setting")
    unset = [key for key in flags if flags[key] is None and defaults.get(key) in (None, ())]
    return {key: value for key, value in flags.items() if key not in unset}


def _call_as_source(game: object, agents: object, keywords: Mapping[str, object]) -> str:
    """Return a call of `run_arena` as Python source."""
    arguments = [_as_source(game), _as_source(agents)]
    arguments += [f"{key}={_as_source(value)}" for key, value in keywords.items()]
    return f"training.run_arena({', '.join(arguments)})"


def _as_source(value: object) -> str:
    """Return a game or plain data as Python source, and any other object as its class's name."""
    if isinstance(value, Game):
        return f"envs.make_game({file_of(value) or value.name!r}, **{value.options!r})"
    if isinstance(value, Mapping):
        entries = [f"{key!r}: {_as_source(item)}" for key, item in value.items()]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_as_source, value)) + "]"
    if isinstance(value, str | PurePath):
        return repr(str(value))
    if value is None or np.isscalar(value):
        return str(value)
    return f"<{type(value).__name__}>"

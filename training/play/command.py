"""The command `training.play`."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from agents.exact.solution import perfect_play
from envs.engine.streams import MAX_SEED
from envs.registry import is_file
from envs.support import UsageError, extras, say
from training.cli.command import parse_flags
from training.evaluation.judges import find_judge
from training.evaluation.records import find_record
from training.play import terminal
from training.play.lobby import Lobby
from training.settings import GameSettings, flag, setting

_SECONDS_BEFORE_NOTICE = 3


@dataclass(frozen=True, kw_only=True)
class PlaySettings(GameSettings):
    """Play against agents, watch them, or analyse a recorded game, in a browser or a terminal."""

    _example = "human heuristic --terminal"

    specs: tuple[str, ...] = setting(
        (),
        "an agent or `human` for each seat (default: you and expert)",
        shown="[LABEL=]SPEC",
        positional=True,
    )
    seed: int | None = setting(  # type: ignore[assignment]
        None,
        "the same seed gives the same cards and throws (default: a new one)",
        low=0,
        high=MAX_SEED,
    )
    terminal: bool = setting(False, "play in this terminal instead of a browser")
    replay: Path | None = setting(None, "analyse a game from this record file", shown="FILE")
    index: int = setting(0, "which game of the file, counted from 0", low=0, high=2**62, shown="K")
    values: str | None = setting(
        None, "a value network for hints and analysis (default: the game's)", shown="SPEC"
    )
    port: int = setting(8642, "the port on 127.0.0.1; 0 takes any free one", low=0, high=65535)
    no_browser: bool = setting(False, "only print the page's address")


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    flags = parse_flags(PlaySettings, "python -m training.play", arguments)
    settings = PlaySettings(**flags)
    _refuse_clashes(settings, flags)
    if settings.terminal:
        return terminal.play(_make_lobby(settings))

    extras.require("play", "Playing in a browser, that is without --terminal,")
    from training.play import server

    with server.listen(settings.port) as listener:
        server.serve(_make_lobby(settings), listener, browse=not settings.no_browser)
    return 0


def _refuse_clashes(settings: PlaySettings, typed: Collection[str]) -> None:
    """Refuse flags that do not go together. `typed` names those on the command line."""
    if settings.replay is None:
        if "index" in typed:
            raise UsageError("--index picks a game of a record file: add --replay FILE")
        return
    set_by_record = ["players", "option"]
    # `--game FILE.py` is allowed, because a record may run a game's file only if the user names it.
    if not is_file(settings.game):
        set_by_record.insert(0, "game")
    for name in set_by_record:
        if name in typed:
            raise UsageError(f"--replay takes the game from its file: leave out {flag(name)}")


def _make_lobby(settings: PlaySettings) -> Lobby:
    """Make the game, its agents and any replay, and return the lobby that offers them."""
    # Make the game first: a record of a user's game opens only once that game's file is loaded.
    game = settings.make_game()
    record = None
    origin = ""
    if settings.replay is not None:
        record = find_record(settings.replay, settings.index)
        if is_file(settings.game) and record.game.name != game.name:
            raise UsageError(
                f"{settings.replay} is a record of {record.game.name}, not of {game.name}"
            )
        game = record.game
        origin = f"{settings.replay}, index {settings.index}"
    if settings.terminal and len(settings.specs) > game.num_players:
        raise UsageError(
            f"{len(settings.specs)} players do not fit {game.num_players} seats: give fewer, or "
            "--players"
        )

    notice = threading.Timer(
        _SECONDS_BEFORE_NOTICE,
        say,
        ["Making the agents. If one has to solve the game, that can take minutes."],
    )
    notice.start()
    try:
        if settings.values:
            # A network that does not fit should be refused now, and not at the first hint.
            find_judge(game, settings.values)
        lobby = Lobby(game, settings.specs, settings.seed, settings.values, record, origin)
        # The page asks for the solution itself, and shows the progress.
        if settings.terminal and lobby.solves_first():
            perfect_play(game)
        return lobby
    finally:
        notice.cancel()

"""How messages name a game and spell a command."""

import json
import os
import re
from pathlib import Path
from typing import Any

from envs import Game, UsageError, make_game
from envs.game_code import code_of
from envs.registry import file_of
from envs.support.extras import shell_line
from envs.support.parsing import flatten


def changed_options(game: Game) -> dict[str, Any]:
    """Return the options besides `players` that are not at their default, under dotted keys."""
    players = {"players": game.num_players} if "players" in game.options else {}
    try:
        defaults = flatten(make_game(code_of(type(game)) or game.name, **players).options)
    except (TypeError, UsageError):  # Some option has no default.
        defaults = players
    return {
        key: value
        for key, value in flatten(game.options).items()
        if value != defaults.get(key, ...)  # No value equals `...`, so one without a default stays.
    }


def _option_texts(game: Game) -> list[str]:
    """Return `KEY=VALUE` for each changed option, as `--option` takes it."""
    return [
        f"{key}={json.dumps(value, separators=(',', ':'))}"
        for key, value in changed_options(game).items()
    ]


def game_flags(game: Game) -> list[str]:
    """Return the words with which a command chooses `game`."""
    words = ["--game", file_of(game) or game.name]
    if "players" in game.options:
        words += ["--players", str(game.num_players)]
    for text in _option_texts(game):
        words += ["--option", text]
    return words


def title(game: Game) -> str:
    """Name a game, its players and the options that are not at their default."""
    return ", ".join([game.name, f"{game.num_players} players", *_option_texts(game)])


def path_text(path: Path) -> str:
    """Spell a path so that a leading `-`, `~` or space stays part of its name."""
    return os.path.join(os.curdir, path) if re.match(r"[-~\s]", str(path)) else str(path)


def command_line(module: str, *arguments: object) -> str:
    """Return the command `python -m training.MODULE ARGUMENTS`, quoted for the user's shell.

    With an empty `module`, it is `python -m training`.
    """
    words = [path_text(word) if isinstance(word, Path) else str(word) for word in arguments]
    return shell_line(["python", "-m", f"training.{module}" if module else "training", *words])

"""How messages name a game and spell a command."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from envs import Game, make_game
from envs.support.parsing import flatten


def game_choices(game: Game) -> dict[str, Any]:
    """Return the values of --game, --players and --option that choose `game`, without the options at their default."""
    players = {"players": game.num_players} if "players" in game.options else {}
    defaults = flatten(make_game(game.name, **players).options)
    changed = {key: value for key, value in flatten(game.options).items() if value != defaults.get(key)}
    options = tuple(f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in changed.items())
    return {"game": game.name, **players, "option": options}


def game_flags(game: Game) -> list[str]:
    choices = game_choices(game)
    options = [word for option in choices.pop("option") for word in ("--option", option)]
    return [word for key, value in choices.items() for word in (f"--{key}", str(value))] + options


def title(game: Game) -> str:
    """Name a game, its players and the options that are not at their default."""
    return ", ".join([game.name, f"{game.num_players} players", *game_choices(game)["option"]])


def path_text(path: Path) -> str:
    """Spell a path so that it is not taken for a flag or a home folder, and keeps a leading space."""
    return os.path.join(os.curdir, path) if re.match(r"[-~\s]", str(path)) else str(path)


def shell_words(*arguments: object) -> str:
    """Return text that this system's shell reads back as these arguments."""
    words = [path_text(each) if isinstance(each, Path) else str(each) for each in arguments]
    if sys.platform != "win32":
        return shlex.join(words)
    # list2cmdline quotes only a word with a space in it, but cmd and PowerShell also act on & ( ) , ; and others.
    plain = re.compile(r"[\w.:=/\\+-]+")
    return " ".join(
        word if plain.fullmatch(word) else '"' + subprocess.list2cmdline([f" {word}"])[2:] for word in words
    )


def command_line(module: str, *arguments: object) -> str:
    return shell_words("python", "-m", f"training.{module}", *arguments)

"""How messages name a game and spell a command."""

import json
import shlex

from envs import Game, make_game
from envs.support.parsing import flatten


def game_flags(game: Game) -> list[str]:
    """Return the command-line flags that choose `game`, without the options that are at their default."""
    players = {"players": game.num_players} if "players" in game.options else {}
    flags = ["--game", game.name, *(("--players", str(game.num_players)) if players else ())]
    defaults = flatten(make_game(game.name, **players).options)
    for key, value in flatten(game.options).items():
        if value != defaults.get(key):
            flags += ["--option", f"{key}={json.dumps(value, separators=(',', ':'))}"]
    return flags


def title(game: Game) -> str:
    """Name a game, its players and the options that are not at their default."""
    options = [word for word in game_flags(game) if "=" in word]
    return ", ".join([game.name, f"{game.num_players} players", *options])


def command_line(module: str, *arguments: object) -> str:
    """Return a command that a shell reads back as these arguments."""
    return shlex.join(["python", "-m", f"training.{module}", *map(str, arguments)])

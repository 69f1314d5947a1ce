"""Checks a user's game before it is first played, once for each version of its code."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envs import game_code
from envs.checking.inspector import Inspector
from envs.engine.digests import digest
from envs.support import formats, metering

if TYPE_CHECKING:
    from envs.game import Game

_POSITIONS = 2000
"""About how many positions the check looks at closely."""
_longest_games: dict[str, int] = {}
"""The result of `check_once` for each game in this process, by a hash of the game's code."""


def check_once(game: "Game", bind: Callable[..., Any]) -> int:
    """Refuse rules that are provably wrong, unless the same ones have passed before.

    Args:
        game: The game.
        bind: Like `game.bind`, but it does not check the game first.

    Returns:
        The number of actions in the longest random game that ended, or 0 if none ended.

    Raises:
        UsageError: If the rules have a mistake.
    """
    sizes = (game.num_players, game.num_actions, game.num_outcomes, game.observation_shape)
    records = (bytes(game.start()), str(game.dtype), game.rule_options)
    sources = digest((game_code.playing_functions(game), sizes, records), modules=())
    checker = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    key = hashlib.sha256(sources.text.encode() + checker).hexdigest()[:24]
    path = formats.cache_folder() / "checked" / key

    if key not in _longest_games and sources.cacheable:
        with suppress(OSError, ValueError):
            _longest_games[key] = int(path.read_text())
    if key not in _longest_games:
        with metering.exempt():
            trail = Inspector(game, bind).inspect(_POSITIONS, only_harmful_overflows=True)
        _longest_games[key] = int(trail.lengths.max(initial=0))
        if sources.cacheable:
            with suppress(OSError):  # Without a cache, the next process checks again.
                path.parent.mkdir(parents=True, exist_ok=True)
                formats.write_whole(path, str(_longest_games[key]))
    return _longest_games[key]

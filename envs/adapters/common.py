"""What every adapter does alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.batch.slots import check_limit
from envs.game import Game
from envs.position import Position
from envs.registry import make_game
from envs.support import UsageError, checks

FORFEIT_REWARD = -1.0


def resolve_game(game: Game | str, options: Mapping[str, Any]) -> Game:
    """Return `game` if it is a `Game`, or else make the game of that name with `options`."""
    if not isinstance(game, Game):
        return make_game(game, **options)
    if options:
        raise UsageError(
            f"a game object already has its options, so {', '.join(options)} cannot be given as "
            "well"
        )
    return game


def observation_box(game: Game) -> spaces.Box:
    """Return the space of one observation."""
    return spaces.Box(0.0, 1.0, game.observation_shape, np.float32)


def one_action(action: object, game: Game) -> int:
    """Return `action` as an int if it is in the action space."""
    return checks.whole_number(action, "an action", 0, game.num_actions - 1)


def check_on_illegal(value: object) -> str:
    """Return the argument `on_illegal`, checked."""
    return checks.pick(value, ("forfeit", "raise"), "on_illegal")


def library_limit(steps: object, what: str) -> int | None:
    """Return Gymnasium's `max_episode_steps` or PettingZoo's `max_cycles`, or None for no limit."""
    if isinstance(steps, int) and steps == -1:  # Both libraries use -1 for no limit.
        return None
    return check_limit(steps, what)


def reset_option(options: Mapping[str, Any] | None, key: str) -> Any:
    """Return one of `reset`'s options, or None."""
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise UsageError(
            f'options must be a dict such as {{"position": ...}}, not {checks.show(options)}'
        )
    return options.get(key)


def start_from(options: Mapping[str, Any] | None, game: Game) -> Position | None:
    """Return the position that `reset`'s options ask a game to start from, or None."""
    position = reset_option(options, "position")
    if position is None or isinstance(position, Position):
        return position
    return game.position(position)

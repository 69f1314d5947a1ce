"""What every adapter does alike."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from envs.batch.slots import Slots
from envs.game import Game
from envs.position import Position
from envs.registry import make_game
from envs.support import Array, UsageError, checks

FORFEIT_REWARD = -1.0


class CopiesDeeply:
    """Makes `copy.copy` independent too: two envs that shared their games would be of no use."""

    def __copy__(self) -> Self:
        return copy.deepcopy(self)


def resolve_game(game: Game | str, options: Mapping[str, Any]) -> Game:
    """Return a game that is given as it is, or by name and options."""
    if not isinstance(game, Game):
        return make_game(game, **options)
    if options:
        raise UsageError(f"a game object already has its options, so {', '.join(options)} cannot be given as well")
    return game


def observation_box(game: Game) -> spaces.Box:
    return spaces.Box(0.0, 1.0, game.observation_shape, np.float32)


def one_action(action: object, game: Game) -> int:
    """Return `action` as an int if it is in the action space."""
    if isinstance(action, np.ndarray) and action.ndim == 0:
        action = action.item()
    return checks.whole_number(action, "an action", 0, game.num_actions - 1)


def reset_option(options: Mapping[str, Any] | None, key: str) -> Any:
    """Return one of `reset`'s options, or None."""
    if options is not None and not isinstance(options, Mapping):
        raise UsageError(f'options must be a dict such as {{"position": ...}}, not {checks.show(options)}')
    return None if options is None else options.get(key)


def starts_from(options: Mapping[str, Any] | None, slots: Slots, where: Array) -> Array | None:
    """Return where `reset`'s options ask games to start, if they do. Unknown options are ignored."""
    position = reset_option(options, "position")
    if position is None:
        return None
    return slots.starts(position if isinstance(position, Position) else slots.game.position(position), where)

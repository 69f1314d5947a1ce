"""flyflea's games, their positions, and batches of games in progress.

`make_game` gives a game, and `Batch` plays many at once. Importing this loads neither torch nor a
drawing library.
"""

from envs.batch.batch import Batch
from envs.batch.slots import Step
from envs.check import check_game
from envs.engine import allow, rule
from envs.game import Game, MissingPartError
from envs.position import Position
from envs.registry import game_names, make_game, register_game
from envs.support import UsageError

VERSION = "0.4.0"
DISTRIBUTION = "flyflea"
"""The distribution's name. It tells this package apart from others that are also called `envs`."""

__all__ = [
    "Batch",
    "Game",
    "MissingPartError",
    "Position",
    "Step",
    "UsageError",
    "allow",
    "check_game",
    "game_names",
    "make_game",
    "register_game",
    "rule",
]

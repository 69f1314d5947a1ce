"""flyflea's games, positions and batches of games. Importing this loads neither torch nor a drawing library."""

from envs.batch import Batch, Step
from envs.bits import allow
from envs.game import Game, MissingPartError
from envs.kernels import rule
from envs.position import Position
from envs.registry import game_names, make_game, register_game

__all__ = [
    "Batch",
    "Game",
    "MissingPartError",
    "Position",
    "Step",
    "allow",
    "game_names",
    "make_game",
    "register_game",
    "rule",
]

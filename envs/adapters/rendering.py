"""Render modes, for every adapter."""

from typing import Any

from envs import checks
from envs.game import Game
from envs.position import Position

RENDER_MODES = ["ansi"]
RENDER_FPS = 2


class Renderer:
    """Shows positions in one render mode, or not at all if that is None."""

    def __init__(self, game: Game, mode: str | None) -> None:
        self.mode = None if mode is None else checks.pick(mode, RENDER_MODES, "render_mode")

    @property
    def is_live(self) -> bool:
        """Whether the env should render by itself after every reset and step."""
        return self.mode == "human"

    def render(self, position: Position) -> Any:
        return None if self.mode is None else str(position)

    def close(self) -> None:
        """Release what rendering holds."""

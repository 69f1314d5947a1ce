"""Render modes, for every adapter."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

from envs.game import Game, MissingPartError
from envs.pictures import stills
from envs.position import Position
from envs.support import checks, extras

if TYPE_CHECKING:
    from envs.pictures.window import Window

RENDER_MODES = ["ansi", "rgb_array", "human"]
RENDER_FPS = 2

Frame: TypeAlias = Any
"""What `render` returns: text, an array of pixels, or None, by the render mode."""

_MODULES_BY_MODE = {"rgb_array": stills.FOR_PIXELS, "human": (*stills.FOR_PIXELS, "pygame")}


class Renderer:
    """Shows positions in one render mode. A copy of a renderer opens its own window.

    Args:
        game: The game.
        mode: One of `RENDER_MODES`, or None to show nothing.
        unchecked: A mode whose requirements are checked at the first `render`, and not at once.

    Raises:
        UsageError: If the mode needs a library that is missing, or a drawing that the game lacks.
    """

    def __init__(self, game: Game, mode: str | None, unchecked: str | None = None) -> None:
        self.mode = None if mode is None else checks.pick(mode, RENDER_MODES, "render_mode")
        self._window: Window | None = None
        if self.mode in _MODULES_BY_MODE and self.mode != unchecked:
            stills.require(game, f"The render mode {self.mode!r}", *_MODULES_BY_MODE[self.mode])

    @property
    def is_live(self) -> bool:
        """Whether the env should render by itself after every reset and step."""
        return self.mode == "human"

    def render(self, position: Position) -> Frame:
        """Return a position as text or as pixels, or show it in a window."""
        if self.mode == "ansi":
            return str(position)
        if self.mode == "rgb_array":
            return stills.pixels(position)
        if self.is_live:
            from envs.pictures.window import Window

            self._window = self._window or Window(RENDER_FPS)
            self._window.show(position)
        return None

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_window": None}


def render_metadata(game: Game) -> dict[str, Any]:
    """Return an env's metadata, which lists the render modes that work for this game.

    Modes that lack a library or a drawing are left out, because env checkers try every listed mode.
    """
    modes = []
    for mode in RENDER_MODES:
        with suppress(MissingPartError, extras.MissingExtraError):
            Renderer(game, mode)  # This raises if the mode cannot work.
            modes.append(mode)
    return {"render_modes": modes, "render_fps": RENDER_FPS}

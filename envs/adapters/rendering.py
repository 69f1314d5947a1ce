"""Render modes, for every adapter."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from envs.game import Game, MissingPartError
from envs.pictures import stills
from envs.position import Position
from envs.support import checks, extras

if TYPE_CHECKING:
    from envs.pictures.window import Window

RENDER_MODES = ["ansi", "rgb_array", "human"]
RENDER_FPS = 2

_NEEDS = {"rgb_array": stills.FOR_PIXELS, "human": (*stills.FOR_PIXELS, "pygame")}


class Renderer:
    """Shows positions in one render mode, or not at all if that is None. A copy opens a window of its own.

    A missing library or drawing is an error at once, but for the mode `unchecked` only when it is rendered.
    """

    def __init__(self, game: Game, mode: str | None, unchecked: str | None = None) -> None:
        self.mode = None if mode is None else checks.pick(mode, RENDER_MODES, "render_mode")
        self._window: Window | None = None
        if self.mode in _NEEDS and self.mode != unchecked:
            stills.require(game, f"The render mode {self.mode!r}", *_NEEDS[self.mode])

    @property
    def is_live(self) -> bool:
        """Whether the env should render by itself after every reset and step."""
        return self.mode == "human"

    def render(self, position: Position) -> Any:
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
        """Release what rendering holds."""
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_window": None}


def render_metadata(game: Game) -> dict[str, Any]:
    """List only the modes that work for this game and installation, since env checkers try each of them."""
    modes = []
    for mode in RENDER_MODES:
        with suppress(MissingPartError, extras.MissingExtraError):
            Renderer(game, mode)
            modes.append(mode)
    return {"render_modes": modes, "render_fps": RENDER_FPS}

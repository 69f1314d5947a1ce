"""A window that shows positions."""

import os

import pygame

from envs.pictures.stills import pixels
from envs.position import Position


class Window:
    """A window that opens with the first position.

    Once the user has closed the window, `show` does nothing and returns at once.

    Args:
        frames_per_second: how many positions it shows in a second at most.
    """

    def __init__(self, frames_per_second: float) -> None:
        self._frames_per_second = frames_per_second
        self._clock = pygame.time.Clock()
        self._window: pygame.Window | None = None
        self._dismissed = False

    def show(self, position: Position) -> None:
        """Show a position, and wait until it is time for the next."""
        if self._window is not None and self._is_asked_to_close():
            self.close()
        if self._dismissed:
            return
        frame = pygame.surfarray.make_surface(pixels(position).swapaxes(0, 1))
        if self._window is None:
            # Without this, SDL would swallow SIGTERM.
            os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
            pygame.display.init()
            self._window = pygame.Window(position.game.name, frame.get_size())
        self._window.get_surface().blit(frame, (0, 0))
        self._window.flip()
        self._clock.tick(self._frames_per_second)

    def _is_asked_to_close(self) -> bool:
        # All windows share one event queue, so close requests for other windows are put back.
        requests = [
            event
            for event in pygame.event.get()
            if event.type == pygame.WINDOWCLOSE and event.window
        ]
        others = [event for event in requests if event.window is not self._window]
        for event in others:
            pygame.event.post(event)
        return len(others) < len(requests)

    def close(self) -> None:
        """Close the window for good."""
        if self._window is not None:
            self._window.destroy()
        self._window = None
        self._dismissed = True

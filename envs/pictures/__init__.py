"""Pictures of positions and games. Drawing libraries are loaded on first use, and need no screen.

A game's `drawing` part has `draw(position, last) -> envs.pictures.canvas.Canvas`, and may have
`mark(position, action, colour) -> envs.pictures.canvas.Mark`.
"""

from envs.pictures.gif import save_gif
from envs.pictures.stills import pixels, svg

__all__ = ["pixels", "save_gif", "svg"]

"""One position as SVG, and as pixels."""

import functools
import importlib.util
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from envs.game import Game
from envs.pictures.style import PAGE_COLOUR, SEATS
from envs.position import Position
from envs.support import Array, UsageError, checks, extras

if TYPE_CHECKING:
    from PIL.Image import Image

LastMove = tuple[Position, int]
"""The position before a move, and the action or chance outcome that was played there."""

FOR_PIXELS = ("drawsvg", "resvg_py", "PIL", "matplotlib")
"""The modules that a picture in pixels needs."""

MIN_WIDTH = 16
MAX_WIDTH = 4096


def require(game: Game, purpose: str, *modules: str) -> None:
    """Raise an error unless the game has a drawing and some modules are installed.

    Args:
        game: the game.
        purpose: what needs them, as the message's subject.
        *modules: the names under which they are imported.

    Raises:
        MissingPartError: the game has no drawing.
        MissingExtraError: a module is not installed.
    """
    # `game.part` is called only to raise its error. If the part exists, that call would import it
    # before its libraries have been checked.
    if "drawing" not in game.parts:
        game.part("drawing", "str(position) and the render mode 'ansi' show it as text.")
    extras.require("pictures", purpose, *modules)


def check_position(position: object) -> Position:
    """Return `position` if it is a `Position`, and else raise a UsageError."""
    if not isinstance(position, Position):
        raise UsageError(
            f"expected a Position, as from game.replay or game.unpack, not {checks.show(position)}"
        )
    return position


def svg(
    position: Position,
    last: LastMove | None = None,
    *,
    targets: bool = False,
    marks: bool = False,
    trail: Sequence[LastMove] = (),
) -> str:
    """Return a position as an `<svg>` element.

    It has no ids, style sheets or scripts, so any number of pictures can share a page.

    Args:
        position: the position.
        last: the position before and the move that led here, to show the dice and what just moved.
        targets: add click targets for the legal actions, as docs/play.md describes.
        marks: add a hidden mark for each legal action, which shows what it would do.
        trail: earlier moves, each like `last`, whose marks stay on the board in their players'
            colours.

    Raises:
        UsageError: the game has no drawing, or a move is illegal or does not lead here.
    """
    game = check_position(position).game
    require(game, "A picture", "drawsvg")
    if last is not None:
        last = _check_move(game, last, "last")
        before, move = last
        if before.child(move) != position:
            raise UsageError(f"the last move, {move}, does not lead to this position")
    drawing = game.part("drawing")
    canvas = drawing.draw(position, last)
    mark = getattr(drawing, "mark", None)
    for earlier in trail:
        before, move = _check_move(game, earlier, "each of trail")
        if mark and not before.is_chance:
            colour = SEATS[before.player % len(SEATS)].colour
            canvas.add_trail(mark(before, move, colour))
    if checks.boolean(marks, "marks"):
        for action in position.legal_actions():
            canvas.add_mark(action, mark(position, action, PAGE_COLOUR) if mark else None)
    return canvas.svg(checks.boolean(targets, "targets"))


def _check_move(game: Game, pair: object, what: str) -> LastMove:
    before, move = checks.sequence(pair, f"{what} (the position before, and the move)", 2)
    if check_position(before).game != game:
        raise UsageError(f"{what} must be a move of the same game, not of {before.game!r}")
    before.child(move)  # This raises an error if the move is illegal.
    return before, int(move)


def pixels(position: Position, last: LastMove | None = None, *, width: int | None = None) -> Array:
    """Return a position as an image.

    Args:
        position: the position.
        last: the position before and the move that led here, to show the dice and what just moved.
        width: the width in pixels, by default 480.

    Returns:
        uint8 (height, width, 3) in RGB. All positions of a game have the same height.

    Raises:
        UsageError: the game has no drawing, or an argument is wrong.
    """
    return np.array(decode(png(position, last, width)))


def png(position: Position, last: LastMove | None, width: int | None) -> bytes:
    """Return the image of `pixels` as the bytes of a PNG file."""
    require(check_position(position).game, "A picture in pixels", *FOR_PIXELS)
    import resvg_py

    if width is not None:
        width = checks.whole_number(width, "width", MIN_WIDTH, MAX_WIDTH)
    return resvg_py.svg_to_bytes(
        svg(position, last),
        width=width,
        background="white",
        skip_system_fonts=True,
        font_files=_fonts(),
        sans_serif_family="DejaVu Sans",
    )


def decode(data: bytes) -> "Image":
    """Return the bytes of a PNG file as a Pillow image in RGB."""
    from PIL import Image

    return Image.open(io.BytesIO(data)).convert("RGB")


@functools.cache
def _fonts() -> list[str]:
    """Return the paths of matplotlib's DejaVu fonts, without the slow import of matplotlib."""
    spec = importlib.util.find_spec("matplotlib")
    package = Path(spec.origin).parent if spec and spec.origin else Path()
    folder = package / "mpl-data" / "fonts" / "ttf"
    fonts = [folder / "DejaVuSans.ttf", folder / "DejaVuSans-Bold.ttf"]
    if not all(font.is_file() for font in fonts):  # resvg would leave the text out in silence.
        raise extras.MissingExtraError(
            f"the font DejaVu Sans is missing from {folder}: install matplotlib with pip"
        )
    return [str(font) for font in fonts]

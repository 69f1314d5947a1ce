"""A game as an animated GIF."""

import io
import itertools
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from envs.pictures import stills
from envs.position import Position
from envs.support import UsageError, checks, parsing

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage

_PALETTE_SIZE = 96
_LAST_FRAME_DURATION_FACTOR = 4


def save_gif(
    positions: Iterable[Position],
    path: str | os.PathLike[str],
    *,
    milliseconds: int = 800,
    width: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write a looping GIF with a frame for each position.

    If a move leads from one position to the next, the later frame shows that move too. Of several
    such moves, it shows the one with the lowest number.

    Args:
        positions: one or more positions of one game, as from `game.replay(moves)`.
        path: the file to write.
        milliseconds: how long each frame stays. The last stays four times as long.
        width: the width in pixels, by default 480.
        overwrite: replace a file that is already at `path`.

    Raises:
        UsageError: an argument is wrong, the file exists, or the game has no drawing.
    """
    overwrite = checks.boolean(overwrite, "overwrite")
    path = _check_path(path, overwrite)
    milliseconds = checks.whole_number(milliseconds, "milliseconds", low=20, high=60_000)
    shown = []
    if isinstance(positions, Iterable):
        shown = [stills.check_position(position) for position in positions]
    if len({position.game for position in shown}) != 1:
        raise UsageError(
            "positions must be a list of one or more positions, all of one game with the same "
            "options"
        )

    frames = [stills.png(shown[0], last=None, width=width)]
    for before, after in itertools.pairwise(shown):
        frames.append(stills.png(after, _move_between(before, after), width))
    content = _encode(frames, milliseconds)
    with path.open("wb" if overwrite else "xb") as file:
        file.write(content)


def _check_path(path: object, overwrite: bool) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"path must be a file's path, not {checks.show(path)}")
    file = parsing.path(os.fspath(path))
    if file.is_dir() or not file.parent.is_dir():
        raise UsageError(f"cannot write {file}: it must be a file in a folder that exists")
    if os.path.lexists(file) and not overwrite:
        raise UsageError(f"{file} exists: choose another path, or pass overwrite=True")
    return file


def _move_between(before: Position, after: Position) -> stills.LastMove | None:
    """Return `before` with the first move that leads from it to `after`, or None if none does."""
    moves = before.legal_actions() or [outcome for outcome, _ in before.chance_outcomes()]
    for move in moves:
        if before.child(move) == after:
            return before, move
    return None


def _encode(frames: list[bytes], milliseconds: int) -> bytes:
    """Turn PNG frames into a GIF. They are decoded as they are needed, to save memory."""
    from PIL import Image

    palette = _shared_palette(frames)
    images = (
        stills.decode(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames
    )
    durations = [milliseconds] * len(frames)
    durations[-1] *= _LAST_FRAME_DURATION_FACTOR
    gif = io.BytesIO()
    first = next(images)
    first.save(
        gif, "GIF", save_all=True, append_images=images, duration=durations, loop=0, optimize=True
    )
    return gif.getvalue()


def _shared_palette(frames: list[bytes]) -> "PillowImage":
    """Return one palette for all frames, with the colours that cover the largest areas.

    When all frames share a palette, the GIF need not store the pixels that stay the same.
    """
    from PIL import Image

    most_pixels: Counter[tuple[int, ...]] = Counter()  # Each colour's largest area in any frame.
    for image in map(stills.decode, frames):
        for count, colour in image.getcolors(maxcolors=image.width * image.height) or ():
            assert isinstance(colour, tuple)
            most_pixels[colour] = max(most_pixels[colour], count)
    commonest = [colour for colour, _ in most_pixels.most_common(_PALETTE_SIZE)]
    palette = Image.new("P", (1, 1))  # Pillow takes a palette in the form of an image.
    palette.putpalette([channel for colour in commonest for channel in colour])
    return palette

"""Floh am Po as a picture: the road, each dog with its fleas, the dice and the centre."""

import math
from itertools import pairwise

import drawsvg as dw
import numpy as np

from envs.engine import seat_after
from envs.floh_am_po import guide, notation
from envs.floh_am_po.notation import DOG_NAMES, FLEA_NAMES, colours_of
from envs.floh_am_po.pieces import CENTRE, FLEAS, RUN
from envs.game import Game
from envs.pictures.canvas import (
    Box,
    Canvas,
    Mark,
    arrow,
    chevron,
    crown,
    emblem,
    group,
    outline,
    path,
    rect,
    text,
)
from envs.pictures.stills import LastMove
from envs.pictures.style import (
    ALARM,
    INK,
    LINE,
    MARGIN,
    MUTED,
    SAND,
    SEATS,
    TOP,
    WHITE,
    WIDTH,
    Point,
)
from envs.position import Position
from envs.support import Record

_INNER = WIDTH - 2 * MARGIN
_FLEA_COLOURS = ("#7b4bb7", "#c85a12", "#0f8389", "#c93c8a", "#7a5230", "#4c5563")
_DOG_SIGNS = [name[0].upper() for name in DOG_NAMES]
_FLEA_SIGNS = [name[0].upper() for name in FLEA_NAMES]
_GRASS = "#dcebcb"
_ROAD = "#b9a784"
_START_FILL = "#efe7d4"
_GOAL_FILL = "#ffe9a3"
_ROOMY = 70  # A tile narrower than this has no room for both its number and a dog.


def draw(position: Position, last: LastMove | None) -> Canvas:
    """Draw a position with its click targets. `last` is the position before, and the move."""
    game = position.game
    s = game.pack([position])[0]
    field, tiles, kennels = _lay_out(game)
    tray = Box(MARGIN, kennels[0].y + kennels[0].height + MARGIN, _INNER, 78)

    canvas = Canvas(tray.y + tray.height + MARGIN, str(position))
    before = s if last is None else game.pack([last[0]])[0]
    arrived = np.flatnonzero(before["fleas"] != s["fleas"]).tolist()
    _draw_road(canvas, s, before, field, tiles)
    runners = _draw_runners(canvas, s, tiles)
    for seat, box in enumerate(kennels):
        _draw_kennel(canvas, s, seat, box, arrived)
    _draw_tray(canvas, s, tray, _dice(position, last))
    seat = int(s["winner"] if position.is_terminal else s["player"])
    news = "" if last is None else guide.move_text(*last)
    canvas.headline(notation.headline(s), news, seat, _DOG_SIGNS[seat], won=position.is_terminal)

    for action in position.legal_actions():
        label = guide.action_text(position, action)
        # Besides the dog's box, its place on the road can be clicked too.
        if action == RUN:
            fleas = np.sum(s["fleas"] == seat)
            canvas.target(kennels[seat], label, action=action, tag=f"run {fleas}")
            canvas.shortcut(tiles[s["tiles"][seat]], action)
            canvas.shortcut(mark(position, action, INK).box, action)
        else:
            receiver = seat_after(seat, action, game.num_players)
            canvas.target(kennels[receiver], label, action=action, tag="give")
            canvas.shortcut(runners[receiver], action)
    return canvas


def mark(position: Position, action: int, colour: str) -> Mark:
    """Return outlines and arrows in `colour` that show what an action does."""
    game = position.game
    seat = position.player
    _, tiles, kennels = _lay_out(game)
    start, end = game.pack([position, position.child(action)])["tiles"][:, seat].tolist()
    run = [outline(tiles[end], colour, 8)] if end > start else []
    if action == RUN:
        return Mark(tiles[end], run)
    giver = kennels[seat]
    receiver = kennels[seat_after(seat, action, game.num_players)]
    height = 0.36 + 0.14 * action  # Arrows to different dogs do not cover each other.
    jump = arrow(giver.at(0.5, height), receiver.at(0.5, height), colour, 36)
    return Mark(receiver, [*run, outline(receiver, colour, 12), jump])


def _lay_out(game: Game) -> tuple[Box, list[Box], list[Box]]:
    """Return the field, the tiles on it from start to destination, and each dog's box below it."""
    count = game.options["road_tiles"] + 2
    columns = min(max(math.ceil(math.sqrt(count)), 3), 10)
    rows = math.ceil(count / columns)
    gap = 12 if columns <= 5 else 6
    row_height = min(max(296 // rows, 40), 100)
    field = Box(MARGIN, TOP, _INNER, rows * row_height - gap + 20)
    yard = Box(MARGIN, field.y + field.height + MARGIN, _INNER, 164)
    kennels = yard.grid(game.num_players, gap=8)
    return field, field.grown(-10).snake(columns, rows, gap)[:count], kennels


def _draw_road(canvas: Canvas, s: Record, before: Record, field: Box, tiles: list[Box]) -> None:
    """Draw the tiles, with those that a dog has just run over in its colour."""
    runner = int(before["player"])
    start = int(before["tiles"][runner])
    end = int(s["tiles"][runner])
    roomy = tiles[0].width >= _ROOMY
    line = "M" + "L".join("{:.1f} {:.1f}".format(*box.centre) for box in tiles)
    canvas.add(rect(field, _GRASS, 16), path(line, stroke=_ROAD, width=0.45 * tiles[0].height))
    if roomy:
        canvas.add(*(chevron(a.centre, b.centre, WHITE, 0.6) for a, b in pairwise(tiles)))
    for tile, box in enumerate(tiles):
        is_goal = tile == len(tiles) - 1
        if start < end and start <= tile <= end:
            canvas.add(
                rect(box, SEATS[runner].tint, 8, stroke=SEATS[runner].colour, stroke_width=2.5)
            )
        else:
            fills = {0: _START_FILL, len(tiles) - 1: _GOAL_FILL}
            canvas.add(rect(box, fills.get(tile, WHITE), 8, stroke=_ROAD))
        if is_goal and s["winner"] < 0:
            canvas.add(
                _bone(box.at(0.5, 0.58 if roomy else 0.5), min(box.width / 56, box.height / 48))
            )
        if roomy:
            canvas.add(text(tile, (box.x + 6, box.y + 12), 14, MUTED, "start"))
        elif not is_goal and tile not in s["tiles"]:
            canvas.add(text(tile, box.centre, 14, MUTED, bold=False))


def _draw_runners(canvas: Canvas, s: Record, tiles: list[Box]) -> dict[int, Box]:
    """Draw the dogs on the road, and return where each seat's is."""
    cells = {}
    for tile in sorted(set(s["tiles"].tolist())):
        box = tiles[tile]
        seats = np.flatnonzero(s["tiles"] == tile).tolist()
        roomy = box.width >= _ROOMY
        room = Box(box.x + 24, box.y + 3, box.width - 27, box.height - 6) if roomy else box.grown(3)
        for seat, cell in zip(seats, room.huddle(len(seats), 2), strict=True):
            cells[seat] = cell
            scale = min(cell.width / 84, cell.height / 60, 1)
            if scale >= 0.6:
                canvas.add(_dog(seat, cell.centre, scale, _runs_left(tiles, tile)))
            else:
                # A dog would be too small to make out, so its emblem stands for it.
                scale = min(max(min(cell.width, cell.height) / 28, 0.85), 1.25)
                canvas.add(emblem(seat, _DOG_SIGNS[seat], cell.centre, scale))
    return cells


def _runs_left(tiles: list[Box], tile: int) -> bool:
    """Tell whether the road heads left at a tile. A row's last tile keeps the row's direction."""
    if tile + 1 < len(tiles) and tiles[tile + 1].x != tiles[tile].x:
        return tiles[tile + 1].x < tiles[tile].x
    return tiles[tile].x < tiles[tile - 1].x


def _draw_kennel(canvas: Canvas, s: Record, seat: int, box: Box, arrived: list[int]) -> None:
    """Draw a dog with its fleas. Those whose colours are in `arrived` have just jumped on."""
    middle, _ = box.centre
    stands_out = seat == (s["player"] if s["winner"] < 0 else s["winner"])
    if stands_out:
        canvas.add(rect(box, SEATS[seat].tint, stroke=SEATS[seat].colour, stroke_width=3))
    else:
        canvas.add(rect(box, WHITE, stroke=LINE, stroke_width=2))
    canvas.add(_dog(seat, (middle, box.y + 54), 1))
    caption = f"{DOG_NAMES[seat]}, tile {s['tiles'][seat]}"
    size = 15 if box.width > 120 else 13
    canvas.add(text(caption, (middle, box.y + 14), size, MUTED, bold=False))
    if seat == s["winner"]:
        canvas.add(crown((middle - 8, box.y + 34), 0.7))
    colours = np.flatnonzero(s["fleas"] == seat).tolist()
    columns = FLEAS if box.width > 200 else FLEAS // 2
    across = min(box.width - 4, 40 * min(len(colours), columns))
    cells = Box(middle - across / 2, box.y + 86, across, 72).huddle(len(colours), columns)
    for colour, cell in zip(colours, cells, strict=True):
        if colour in arrived:
            canvas.add(dw.Circle(*cell.centre, 18, fill=_GOAL_FILL, stroke=_ROAD))
        canvas.add(_flea(colour, cell.centre, jumps=bool(s["jumping"][colour])))


def _draw_tray(canvas: Canvas, s: Record, tray: Box, dice: list[int | str]) -> None:
    left, right = tray.grid(2, gap=8)
    for name, box in (("dice", left), ("centre", right)):
        canvas.add(rect(box, SAND), text(name, (box.centre[0], box.y + 14), 14, MUTED))
    for index, face in enumerate(dice):
        x = left.centre[0] + 48 * (index - (len(dice) - 1) / 2)
        y = left.y + 48
        fill = _FLEA_COLOURS[face] if isinstance(face, int) else WHITE
        sign = _FLEA_SIGNS[face] if isinstance(face, int) else face
        die = rect(Box(x - 19, y - 19, 38, 38), fill, 8, stroke=INK, stroke_width=1.5)
        canvas.add(die, text(sign, (x, y), 20, MUTED if fill == WHITE else WHITE))
    waiting = np.flatnonzero(s["fleas"] == CENTRE).tolist()
    for index, colour in enumerate(waiting):
        x = right.centre[0] + 36 * (index - (len(waiting) - 1) / 2)
        canvas.add(_flea(colour, (x, right.y + 48)))


def _count_dice(position: Position) -> int:
    return max(outcome.bit_count() for outcome, _ in position.chance_outcomes())


def _dice(position: Position, last: LastMove | None) -> list[int | str]:
    """Return the faces to show: a colour, or "?" before the throw.

    An outcome does not say which of its colours came twice, so such a die shows "=".
    """
    if position.is_chance:
        return ["?"] * _count_dice(position)
    if last is None or not last[0].is_chance:
        return []
    colours = colours_of(last[1])
    repeat: int | str = colours[0] if len(colours) == 1 else "="
    repeats = _count_dice(last[0]) - len(colours)
    return [*colours, *[repeat] * repeats]


def _dog(seat: int, at: Point, scale: float, faces_left: bool = False) -> dw.Group:
    """Return a dog, about 84 wide and 60 high, that wears its player's emblem."""
    coat = SEATS[seat].colour
    side = -1 if faces_left else 1
    body = (
        "M-27-8Q-36-12-36-24Q-43-10-32 0L-32 24Q-32 27-22 27L-21 17H5L6 27Q18 28 16 22"
        "L17 0L23-5H33Q40-6 40-16L30-18Q28-28 18-27Q9-26 7-10Z"
    )
    shape = dw.Group(
        [
            path(body, coat),
            path("M17-25Q6-25 8-9Q18-6 19-20Z", INK),
            path("M37-9Q33-7 29-10", width=1.2),
            dw.Circle(39, -16, 3, fill=INK),
            dw.Circle(24, -19, 3.2, fill=WHITE),
            dw.Circle(25, -19, 1.8, fill=INK),
        ],
        transform=f"scale({side} 1)",
    )
    return group(
        shape, emblem(seat, _DOG_SIGNS[seat], (-9 * side, 4), 1.05, WHITE), at=at, scale=scale
    )


def _flea(colour: int, at: Point, jumps: bool = False) -> dw.Group:
    """Return a flea, about 34 wide, with its colour's initial on its back."""
    fill = _FLEA_COLOURS[colour]
    shapes = [
        path("M-7 6l-8-3l1 11M-1 9l-2 6M5 8l2 7M12-8l3-6"),
        dw.Circle(10, -3, 5.5, fill=fill, stroke=INK),
        dw.Ellipse(-2, 0, 11.5, 10.5, fill=fill, stroke=INK),
        dw.Circle(12.3, -4, 1.5, fill=WHITE),
        text(_FLEA_SIGNS[colour], (-2, 0), 15, WHITE),
    ]
    if jumps:
        shapes.insert(0, dw.Circle(0, 0, 18, fill=WHITE, stroke=ALARM, stroke_width=2.5))
        shapes.append(path("M0-27L8-17H3.5V-12H-3.5V-17H-8Z", ALARM, WHITE, 1))
    return group(*shapes, at=at)


def _bone(at: Point, scale: float) -> dw.Group:
    outline = "M-11-4H11A6 6 0 1 1 20 0A6 6 0 1 1 11 4H-11A6 6 0 1 1-20 0A6 6 0 1 1-11-4Z"
    return group(path(outline, WHITE), at=at, scale=scale, turn=-18)

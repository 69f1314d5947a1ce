"""The part `drawing`: a bar for each player's points, and below them the die and the choices."""

from envs import Position
from envs.pictures.canvas import (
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
    Box,
    Canvas,
    emblem,
    rect,
    text,
)
from envs.pig_dice import guide
from envs.pig_dice.game import HOLD, SEAT_NAMES, THROW

_ROW = 44
_SIGNS = [name[0].upper() for name in SEAT_NAMES]
# The cells in which each face has its pips, in a grid of three by three that is numbered by rows.
_PIPS = ((4,), (2, 6), (2, 4, 6), (0, 2, 6, 8), (0, 2, 4, 6, 8), (0, 2, 3, 5, 6, 8))


def _draw_points(canvas: Canvas, position: Position, seat: int) -> None:
    """Draw the banked points in the seat's colour, and the stake after them in its tint."""
    fields = position.to_dict()
    bank = fields["banks"][seat]
    stake = fields["stake"] if seat == position.player else 0
    bar = Box(MARGIN + 40, TOP + 8 + _ROW * seat, 300, 28)
    scale = bar.width / position.game.options["target"]
    canvas.add(emblem(seat, _SIGNS[seat], (MARGIN + 16, bar.centre[1])), rect(bar, SAND, 4))
    if stake:
        staked = bar._replace(width=scale * (bank + stake))
        canvas.add(rect(staked, SEATS[seat].tint, 4, stroke=SEATS[seat].colour, stroke_width=2))
    if bank:
        canvas.add(rect(bar._replace(width=scale * bank), SEATS[seat].colour, 4))
    points = f"{bank} + {stake}" if stake else bank
    canvas.add(text(points, (bar.x + bar.width + 12, bar.centre[1]), 19, anchor="start"))


def _draw_die(canvas: Canvas, box: Box, outcome: int | None) -> None:
    canvas.add(rect(box, WHITE, stroke=LINE if outcome is None else INK, stroke_width=2))
    if outcome is not None:
        cells = box.grown(-9).grid(3, 3, gap=5)
        canvas.add(*(rect(cells[pip], INK if outcome else ALARM) for pip in _PIPS[outcome]))


def draw(position: Position, last: guide.Move | None) -> Canvas:
    """Draw a position, with the die that the `last` move has thrown."""
    players = position.game.num_players
    tray = Box(MARGIN, TOP + 34 + _ROW * players, WIDTH - 2 * MARGIN, 64)
    canvas = Canvas(tray.y + tray.height + MARGIN, description=str(position))
    for seat in range(players):
        _draw_points(canvas, position, seat)
    legend = f"banked + stake, of {position.game.options['target']} points"
    canvas.add(text(legend, (WIDTH - MARGIN, tray.y - 24), 13, MUTED, "end", bold=False))
    thrown = None
    if last is not None:
        before, move = last
        thrown = move if before.is_chance else None
    _draw_die(canvas, tray._replace(width=64), thrown)

    buttons = Box(tray.x + 84, tray.y, tray.width - 84, tray.height).grid(2, gap=12)
    for action, box in zip((THROW, HOLD), buttons, strict=True):
        is_legal = action in position.legal_actions()
        name = position.game.action_name(action)
        canvas.add(rect(box, WHITE), text(name, box.centre, 21, INK if is_legal else LINE))
        if is_legal:
            canvas.target(box, guide.action_text(position, action), action=action)

    seat = position.player
    words = "throws or holds" if HOLD in position.legal_actions() else "throws the die"
    headline = f"{SEAT_NAMES[seat]} {'wins' if position.is_terminal else words}"
    news = guide.move_text(*last) if last else ""
    canvas.headline(headline, news, seat, _SIGNS[seat], won=position.is_terminal)
    return canvas

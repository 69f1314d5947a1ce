"""The part `drawing`: the board of the Royal Game of Ur, with the dice below it."""

from envs import Position
from envs.pictures.canvas import (
    ALARM,
    GOLD,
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
    Mark,
    arrow,
    chevron,
    emblem,
    group,
    path,
    rect,
    text,
)
from envs.royal_ur import guide
from envs.royal_ur.game import DICE, HOME, ROSETTES, SEAT_NAMES, SHARED, WAITING, count, has

_BOARD = Box(MARGIN, TOP + 4, WIDTH - 2 * MARGIN, 180)
_TRAY = Box(MARGIN, _BOARD.y + _BOARD.height + MARGIN, _BOARD.width, 56)
_PETAL = "#7f9fd6"
_SIGNS = [name[0].upper() for name in SEAT_NAMES]


def _box_of(seat: int, place: int) -> Box:
    """Return the box of a place on a seat's path, in a grid of eight columns and three rows.

    Seat 0 has the top row, seat 1 has the bottom row, and the middle row holds the shared squares 5
    to 12. The two gaps in a seat's row show its waiting pieces and those that are home.
    """
    cells = _BOARD.grid(8, 3, gap=6)
    if has(SHARED, place):
        return cells[8 + place - 5]  # The middle row begins at cell 8, with square 5.
    # In a seat's own row, places 0 to 4 run left from column 4, and 13 to 15 left from column 7.
    column = 4 - place if place < 5 else 20 - place
    return cells[16 * seat + column]


def _draw_square(canvas: Canvas, seat: int, place: int) -> None:
    box = _box_of(seat, place)
    canvas.add(rect(box, SAND if has(SHARED, place) else SEATS[seat].tint, 8))
    if has(ROSETTES, place):
        petal = "M0 0Q8-12 0-20Q-8-12 0 0"
        petals = [group(path(petal, _PETAL, WHITE), turn=45 * k) for k in range(8)]
        canvas.add(group(*petals, at=box.at(0.5, 0.56)))
    canvas.add(text(place, (box.x + 4, box.y + 9), 11, MUTED, "start"))


def _draw_board(canvas: Canvas) -> None:
    for seat in range(2):
        for place in range(1, HOME):
            if seat == 0 or not has(SHARED, place):
                _draw_square(canvas, seat, place)
    for seat in range(2):
        for place in range(HOME):
            canvas.add(
                chevron(_box_of(seat, place).centre, _box_of(seat, place + 1).centre, MUTED, 0.6)
            )


def _draw_pieces(canvas: Canvas, position: Position) -> None:
    fields = position.to_dict()
    for seat, (board, waiting) in enumerate(zip(fields["board"], fields["waiting"], strict=True)):
        for place in range(1, HOME):
            if has(board, place):
                canvas.add(emblem(seat, _SIGNS[seat], _box_of(seat, place).at(0.5, 0.58), 1.2))
        home = position.game.options["pieces"] - count(board) - waiting
        for place, label, number in ((WAITING, "waiting", waiting), (HOME, "home", home)):
            box = _box_of(seat, place)
            canvas.add(emblem(seat, number, box.at(0.5, 0.42), 1.1))
            canvas.add(text(label, box.at(0.5, 0.82), 11, MUTED, bold=False))


def _draw_dice(canvas: Canvas, throw: int | None) -> None:
    """Draw the four tetrahedral dice from above. Before a throw they are pale."""
    canvas.add(rect(_TRAY, WHITE))
    for die in range(DICE):
        shapes = [path("M0-20L20 15H-20Z", LINE if throw is None else INK, MUTED)]
        if throw is not None and die < throw:
            shapes.append(path("M0-6L8 8H-8Z", WHITE, WHITE))
        canvas.add(group(*shapes, at=(_TRAY.x + 36 + 50 * die, _TRAY.centre[1] + 2)))
    words = "" if throw is None else f"{throw} white {'tip' if throw == 1 else 'tips'}"
    canvas.add(text(words, (_TRAY.x + 230, _TRAY.centre[1]), 17, anchor="start"))


def mark(position: Position, action: int, colour: str) -> Mark:
    """Show a move as an arrow, with a badge if it captures or gives another throw."""
    step = guide.step_of(position, action)
    start = _box_of(position.player, step.start)
    end = _box_of(position.player, step.end)
    shapes = [arrow(start.centre, end.centre, colour, clearance=18)]
    if step.captures or step.throws_again:
        words, fill, ink = ("capture", ALARM, WHITE) if step.captures else ("again", GOLD, INK)
        badge = Box(end.x - 2, end.y + end.height - 9, end.width + 4, 16)
        shapes += [rect(badge, fill, 8), text(words, badge.centre, 11, ink)]
    return Mark(start, shapes)


def draw(position: Position, last: guide.Move | None) -> Canvas:
    """Draw a position, and what the `last` move has just done."""
    canvas = Canvas(_TRAY.y + _TRAY.height + MARGIN, description=str(position))
    seat = position.player
    throw = position.to_dict()["throw"] or None
    words = f"moves a piece by {throw}" if throw else "throws the dice"
    _draw_board(canvas)
    _draw_pieces(canvas, position)
    if last and last[0].is_chance:
        throw = last[1]
    elif last:
        before, action = last
        step = guide.step_of(before, action)
        canvas.add(*mark(before, action, SEATS[before.player].colour).shapes)
        if step.captures:
            waiting = _box_of(1 - before.player, WAITING)
            canvas.add(rect(waiting, "none", 8, stroke=ALARM, stroke_width=3))
        if step.throws_again:
            words = "throws again"
    _draw_dice(canvas, throw)

    if position.is_terminal:
        seat = position.to_dict()["winner"]
        words = "wins"
    news = guide.move_text(*last) if last else ""
    headline = f"{SEAT_NAMES[seat]} {words}"
    canvas.headline(headline, news, seat, _SIGNS[seat], won=position.is_terminal)
    for action in position.legal_actions():
        canvas.target(_box_of(seat, action), guide.action_text(position, action), action=action)
        canvas.shortcut(_box_of(seat, guide.step_of(position, action).end), action)
    return canvas

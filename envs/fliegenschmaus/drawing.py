"""Fliegenschmaus as a picture: a track of nine spots, above the pile and the drawn card."""

from collections import defaultdict
from itertools import pairwise

import drawsvg as dw

from envs.fliegenschmaus import guide, notation, pieces, rules
from envs.fliegenschmaus.notation import SPOT_NAMES, route, spots_of
from envs.fliegenschmaus.pieces import (
    BRUSH,
    FEAST,
    FIRST_MOVE,
    FIRST_SWAP,
    NO_CARD,
    SCENT,
    START,
    SWATTER,
    Phase,
)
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
    PAGE_COLOUR,
    SAND,
    SEATS,
    TOP,
    WHITE,
    WIDTH,
    Point,
)
from envs.position import Position
from envs.support import Record

_BOARD = Box(MARGIN, TOP, WIDTH - 2 * MARGIN, 402)
_SPOTS = _BOARD.snake(3, 3, gap=18)
_TRAY = Box(MARGIN, _BOARD.y + _BOARD.height + MARGIN, _BOARD.width, 114)
_CARD = Box(-24, -36, 48, 72)
_LETTERS = [colour[0].upper() for colour in pieces.COLOURS]
_FILLS = ["#e3ecd9", *[WHITE] * pieces.PADS, "#fdebc8"]
_WING = "#e2f1f8"
_CARD_BACK = "#4b4468"


def draw(position: Position, last: LastMove | None) -> Canvas:
    """Draw a position with its click targets. `last` is the position before, and the move."""
    s = position.game.pack([position])[0]
    canvas = Canvas(_TRAY.y + _TRAY.height + MARGIN, str(position))
    _draw_board(canvas, s)
    news = ""
    if last is not None:
        before, move = last
        news = guide.move_text(before, move)
        if not before.is_chance:
            canvas.add_trail(mark(before, move, SEATS[before.player].colour))
    for spot, box in enumerate(_SPOTS):
        name = SPOT_NAMES[spot] if spot in (START, FEAST) else spot
        label = text(name, (box.x + 12, box.y + 16), 16, MUTED, "start")
        # A rim in the pad's colour keeps the name readable over an arrow.
        canvas.add(dw.Group([label], stroke=_FILLS[spot], stroke_width=5, paint_order="stroke"))
        _draw_flies(canvas, s, spot)
    _draw_tray(canvas, s, position.game.options["endless"])

    seat = int(s["winner"] if position.is_terminal else s["player"])
    if seat < 0:  # The game is a draw.
        canvas.headline(notation.headline(s), news, None)
    else:
        canvas.headline(notation.headline(s), news, seat, _LETTERS[seat], won=position.is_terminal)
    _add_targets(canvas, s, position)
    return canvas


def _draw_board(canvas: Canvas, s: Record) -> None:
    track = "M" + "L".join("{} {}".format(*box.centre) for box in _SPOTS)
    canvas.add(path(track, stroke=SAND, width=40))
    canvas.add(*(chevron(a.centre, b.centre, MUTED) for a, b in pairwise(_SPOTS)))
    for box, fill in zip(_SPOTS, _FILLS, strict=True):
        canvas.add(rect(box, fill, 16, stroke=LINE, stroke_width=2))
    for box, card in zip(_SPOTS[1:FEAST], s["pads"].tolist(), strict=True):
        if card == SWATTER:  # No fly can be on a swatter, so the card gets the whole pad.
            canvas.add(_card(card, box.centre, 1.3))
        elif card != NO_CARD:
            canvas.add(_card(card, (box.x + 31, box.y + 73)))
    canvas.add(_cake((_SPOTS[FEAST].x + 30, _SPOTS[FEAST].y + 80)))


def _draw_flies(canvas: Canvas, s: Record, spot: int) -> None:
    x, y, width, height = _SPOTS[spot]
    # A card or the cake takes up the left of its spot.
    is_crowded = spot == FEAST or (spot != START and s["pads"][spot - 1] != NO_CARD)
    right_part = Box(x + 56, y + 22, width - 61, height - 27)
    whole_spot = Box(x + 16, y + 24, width - 32, height - 28)
    room = right_part if is_crowded else whole_spot
    present = [(seat, count) for seat, count in enumerate(s["flies"][:, spot].tolist()) if count]
    columns = 1 if is_crowded and len(present) == 2 else 2
    for (seat, count), cell in zip(present, room.huddle(len(present), columns), strict=True):
        canvas.add(_fly(seat, count, cell.centre, min(cell.width / 46, cell.height / 44, 1.3)))
    if spot == FEAST and s["winner"] >= 0:
        canvas.add(crown((x + 30, y + 42), 0.8))


def _draw_tray(canvas: Canvas, s: Record, endless: bool) -> None:
    x, y, _, _ = _TRAY
    deck = s["deck"].tolist()
    canvas.add(rect(_TRAY, SAND, 16))
    drawn = (x + 38, y + 68)
    pile = (x + 110, y + 68)
    for name, at in (("card", drawn), ("pile", pile)):
        canvas.add(text(name, (at[0], y + 16), 15, MUTED))
        canvas.add(group(rect(_CARD, "none", 6, stroke=MUTED, stroke_dasharray="3 4"), at=at))
    if s["card"] != NO_CARD:
        canvas.add(_card(int(s["card"]), drawn, 1.08))
    for _ in range(min(sum(deck), 3)):
        canvas.add(group(rect(_CARD, _CARD_BACK, 6, stroke=WHITE), at=pile))
        pile = pile[0] - 1, pile[1] - 1
    canvas.add(text("∞" if endless else sum(deck), pile, 20, WHITE if any(deck) else MUTED))

    stock = []
    for seat in range(len(s["flies"])):
        # A flight card counts for each player whom it carries.
        flights = sum(deck[card] for card in range(pieces.KINDS) if rules.carries(card, seat))
        stock.append((emblem(seat, _LETTERS[seat]), flights))
    for card in (SWATTER, BRUSH, SCENT):
        stock.append((group(_symbol(card), scale=0.72), deck[card]))
    shelf = Box(x + 148, y + 32, _TRAY.width - 158, 72)
    caption = f"always in the pile of {sum(deck)}" if endless else "left in the pile"
    canvas.add(text(caption, (shelf.centre[0], y + 16), 15, MUTED), rect(shelf, WHITE, 8))
    for (symbol, count), cell in zip(stock, shelf.grid(len(stock)), strict=True):
        canvas.add(group(symbol, at=cell.at(0.5, 0.36)), text(count, cell.at(0.5, 0.82), 16))


def mark(position: Position, action: int, colour: str) -> Mark:
    """Return outlines and arrows in `colour` that show what an action does."""
    s = position.game.pack([position])[0]
    is_for_page = colour == PAGE_COLOUR
    # On the play page, a hint in the red ALARM colour would look like a move of the red player.
    swat_colour = colour if is_for_page else ALARM
    outlined = list(spots_of(action))
    arrows = []
    if action < FIRST_SWAP:
        (pad,) = outlined
        if _swatted(s, pad):
            arrows.append(_arrow(pad, START, swat_colour))
    elif action < FIRST_MOVE:
        first, second = outlined
        arrows.append(_arrow(first, second, colour, both_ways=True))
    else:
        stops, is_swatted = route(s, action)
        arrows += [_arrow(start, end, colour) for start, end in pairwise(stops)]
        if is_swatted:
            arrows.append(_arrow(stops[-1], START, swat_colour))
        outlined = stops[-1:]
        if is_for_page and s["phase"] == Phase.SCENT:
            # One click plays a scent, so the page must know every pad that an arrow points at.
            outlined = [START, *stops[1:]] if is_swatted else stops[1:]
    outlines = [outline(_SPOTS[spot], colour) for spot in outlined]
    return Mark(_SPOTS[outlined[-1]], outlines + arrows)


def _swatted(s: Record, pad: int) -> int:
    """Count the flies that the drawn card would send back from a pad."""
    return int(s["flies"][:, pad].sum()) if s["card"] == SWATTER else 0


def _arrow(start: int, end: int, colour: str, both_ways: bool = False) -> dw.Group:
    return arrow(_SPOTS[start].centre, _SPOTS[end].centre, colour, 50, both_ways)


def _tag(s: Record, action: int) -> str:
    """Return a target's short label of what a click would do. Touch screens have no hover."""
    if action < FIRST_MOVE:
        count = _swatted(s, spots_of(action)[0])
        return f"swats {count}" if count else ""
    stops, is_swatted = route(s, action)
    if is_swatted:
        return "swatted"
    return "feast" if stops[-1] == FEAST else f"to pad {stops[-1]}"


def _add_targets(canvas: Canvas, s: Record, position: Position) -> None:
    """Add the buttons. A card or a scent takes one click, and a swap or a move takes two."""

    def add_action(box: Box, action: int, step: str = "") -> None:
        label = guide.action_text(position, action)
        canvas.target(box, label, action=action, step=step, tag=_tag(s, action))

    if s["phase"] in (Phase.PLACE, Phase.SCENT):
        for action in position.legal_actions():
            add_action(_SPOTS[spots_of(action)[0]], action)
        return

    is_swap = s["phase"] == Phase.SWAP
    second_clicks: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for action in position.legal_actions():
        first, second = spots_of(action)
        second_clicks[first].append((action, second))
        if is_swap:  # Either pad may be picked first.
            second_clicks[second].append((action, first))

    for first in sorted(second_clicks):
        step = SPOT_NAMES[first]
        label = f"swap {step} with another" if is_swap else f"fly from {step}"
        canvas.target(_SPOTS[first], label, next_step=step)
        for action, second in second_clicks[first]:
            if is_swap:
                add_action(_SPOTS[second], action, step)
                continue
            box = _SPOTS[second]
            if first == FEAST - 1:  # Both distances end on the feast, so each gets half of it.
                box = box.grid(2, gap=4)[(action - FIRST_MOVE) % 2]
            add_action(box, action, step)
            stops, _ = route(s, action)
            if stops[-1] != second:  # Flight cards carry the fly further, and a click there counts.
                canvas.shortcut(_SPOTS[stops[-1]], action, step)
        canvas.target(_SPOTS[first], f"choose something other than {step}", step=step)


def _fly(seat: int, count: int, at: Point, scale: float) -> dw.Group:
    """Return a fly, about 46 wide and 44 high, whose body is its player's emblem."""
    shapes = [path("M-7 10l-5 9M7 10l5 9M-8 6l-10 5M8 6l10 5")]  # These are its legs.
    for turn in (-62, 62):
        # Each wing is made anew, since drawsvg gives an id to a shape that is used twice.
        wing = dw.Ellipse(0, -13, 6.5, 12, fill=_WING, stroke=INK, stroke_width=1.2)
        shapes.append(group(wing, at=(0, -1), turn=turn))
    shapes.append(emblem(seat, _LETTERS[seat], (0, 2), 0.95))
    for radius, fill in ((5, INK), (3.6, WHITE), (1.8, INK)):
        shapes += [dw.Circle(eye_x, -14, radius, fill=fill) for eye_x in (-4, 4)]
    if count > 1:
        shapes += [dw.Circle(14, 14, 9.5, fill=INK, stroke=WHITE), text(count, (14, 14), 14, WHITE)]
    return group(*shapes, at=at, scale=scale)


def _card(card: int, at: Point, scale: float = 1) -> dw.Group:
    if card >= SWATTER:
        fill = {SWATTER: "#f1c9c0", BRUSH: "#f3e3c3", SCENT: "#eadcf5"}[card]
        return group(rect(_CARD, fill, 6, stroke=INK), _symbol(card), at=at, scale=scale)
    seats = [seat for seat in range(len(SEATS)) if rules.carries(card, seat)]
    face = [rect(_CARD, WHITE, 6, stroke=INK), text("+2", (0, 27), 15)]
    for seat, field in zip(seats, Box(-21, -33, 42, 51).grid(1, len(seats), 1), strict=True):
        size = 1.15 if len(seats) == 1 else 0.95
        face += [
            rect(field, SEATS[seat].colour, 4),
            emblem(seat, _LETTERS[seat], field.at(0.5, 0.52), size, WHITE),
        ]
    return group(*face, at=at, scale=scale)


def _symbol(card: int) -> dw.Group:
    """Return the swatter, the brush or the scent, about 36 wide and 56 high."""
    if card == SWATTER:
        mesh = path(
            "M-6-24v24M0-24v24M6-24v24M-10-19h20M-10-12h20M-10-5h20", stroke=WHITE, width=1.2
        )
        return group(path("M0 2V28", width=4), rect(Box(-13, -27, 26, 30), INK, 6), mesh, turn=14)
    if card == BRUSH:
        bristles = path("M-9 5L-14 26H14L9 5ZM-5 16l-1 10M0 16v10M5 16l1 10", "#e5b054")
        return group(
            path("M0-26V0", stroke="#8a5a2b", width=5),
            bristles,
            rect(Box(-10, -1, 20, 7), INK, 2),
            turn=14,
        )
    wisps = "".join(f"M{x} -2q-6-6 0-12t0-12" for x in (-10, 0, 10))
    return group(
        path(wisps, stroke="#8450b5", width=2.5),
        path("M-16 6H16Q16 24 0 24Q-16 24-16 6Z", "#b58ad9"),
    )


def _cake(at: Point) -> dw.Group:
    return group(
        path("M-17 2L-13 24H13L17 2ZM-6 2l1 22M6 2l-1 22", "#d99a55"),
        path("M-18 4C-26 0-21-10-14-9C-14-22 14-22 14-9C21-10 26 0 18 4Z", "#f9c6d6"),
        dw.Circle(0, -20, 5, fill=ALARM, stroke=INK, stroke_width=1.5),
        at=at,
    )

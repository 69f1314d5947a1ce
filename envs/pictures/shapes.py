"""The shapes and signs that drawings are made of. Each is one of `drawsvg`'s elements."""

import math
from typing import TypeAlias

import drawsvg as dw

from envs.pictures.boxes import Box
from envs.pictures.style import GOLD, INK, SEATS, Point

Shape: TypeAlias = dw.DrawingElement


def rect(box: Box, fill: str, radius: float = 12, **style: object) -> dw.Rectangle:
    """Return a rectangle with round corners.

    Args:
        box: its position and size.
        fill: its colour, or "none".
        radius: the radius of its corners.
        **style: further SVG attributes, with `_` for `-`, such as `stroke_width`.
    """
    x, y, width, height = (round(number, 1) for number in box)
    return dw.Rectangle(x, y, width, height, rx=radius, fill=fill, **style)


def outline(box: Box, colour: str, radius: float = 16) -> dw.Rectangle:
    """Return a thick frame around `box`. The frame's corners are rounded by `radius`."""
    return rect(box, "none", radius, stroke=colour, stroke_width=4)


def path(
    d: str, fill: str = "none", stroke: str = INK, width: float = 1.5, **style: object
) -> dw.Path:
    """Return a line or a filled figure.

    Args:
        d: the path data, as in SVG's attribute `d`.
        fill: the colour inside it.
        stroke: the colour of the line.
        width: the width of the line.
        **style: further SVG attributes, with `_` for `-`.
    """
    return dw.Path(d, fill=fill, stroke=stroke, stroke_width=width, **style)


def text(
    words: object,
    at: Point,
    size: float,
    fill: str = INK,
    anchor: str = "middle",
    bold: bool = True,
) -> dw.Text:
    """Return a line of text.

    Args:
        words: the text, or any object, which is converted by `str`.
        at: its position. Capital letters are centred vertically on this point.
        size: the font's size.
        fill: its colour.
        anchor: which part of the text lies at `at`: "start", "middle" or "end".
        bold: whether it is bold.
    """
    x, y = at
    baseline = y + 0.36 * size  # A capital is about 0.72 of the font's size high.
    return dw.Text(
        str(words),
        size,
        round(x, 1),
        round(baseline, 1),
        fill=fill,
        text_anchor=anchor,
        font_weight="bold" if bold else "normal",
    )


def group(*shapes: Shape, at: Point = (0, 0), scale: float = 1, turn: float = 0) -> dw.Group:
    """Group shapes that are drawn around (0, 0), and scale, rotate and move them together.

    Args:
        *shapes: the shapes, in drawing order, so that later ones cover earlier ones.
        at: where their origin goes.
        scale: the factor by which they grow.
        turn: the degrees by which they turn clockwise.
    """
    x, y = at
    transform = f"translate({x:.1f} {y:.1f}) rotate({turn:.0f}) scale({scale:.2f})"
    return dw.Group(shapes, transform=transform)


def emblem(
    seat: int, sign: object, at: Point = (0, 0), scale: float = 1, edge: str = INK
) -> dw.Group:
    """Return a player's emblem, whose form and letter tell players apart without colour.

    Args:
        seat: the player's seat, which decides the colour and the form.
        sign: the letter or digit on it.
        at: its centre.
        scale: its size. At 1 it is about 24 wide.
        edge: the colour of its outline.
    """
    look = SEATS[seat]
    form = path(look.outline, look.colour, edge)
    return group(form, text(sign, (0, 0), 14, look.ink), at=at, scale=scale)


def crown(at: Point, scale: float = 1) -> dw.Group:
    """Return the winner's crown, centred on `at`. At a `scale` of 1 it is 32 wide."""
    return group(path("M-13 9L-16-8L-7-1L0-12L7-1L16-8L13 9Z", GOLD), at=at, scale=scale)


def chevron(start: Point, end: Point, colour: str, scale: float = 1) -> dw.Group:
    """Return a small sign that points from `start` to `end`, and lies halfway between them."""
    middle = ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2)
    sign = path("M-3-6L3 0L-3 6", stroke=colour, width=3)
    return group(sign, at=middle, scale=scale, turn=_bearing(start, end))


def arrow(
    start: Point, end: Point, colour: str, clearance: float, both_ways: bool = False
) -> dw.Group:
    """Return a bowed arrow.

    Args:
        start: the point that it comes from.
        end: the point that it points at.
        colour: its colour.
        clearance: the gap between each end and its point, at most a quarter of the distance.
        both_ways: give it a head at each end.
    """
    # The arrow is drawn along the x axis, and then turned.
    length = math.dist(start, end)
    tail_x = min(clearance, length / 4)
    head_x = length - tail_x
    bow = min(18, (head_x - tail_x) / 4)
    slope = math.degrees(math.atan2(2 * bow, head_x - tail_x))
    shaft = f"M{tail_x:.1f} 0Q{length / 2:.1f} {-bow:.1f} {head_x:.1f} 0"
    shapes = [
        path(shaft, width=7.5),
        path(shaft, stroke=colour, width=4.5),
        _arrowhead(head_x, slope, colour),
    ]
    if both_ways:
        shapes.append(_arrowhead(tail_x, 180 - slope, colour))
    return group(*shapes, at=start, turn=_bearing(start, end))


def _arrowhead(x: float, turn: float, colour: str) -> dw.Group:
    return group(path("M-8-8L7 0L-8 8Z", colour), at=(x, 0), turn=turn)


def _bearing(start: Point, end: Point) -> float:
    """Return the direction from `start` to `end`, in degrees clockwise from the x axis."""
    return math.degrees(math.atan2(end[1] - start[1], end[0] - start[0]))

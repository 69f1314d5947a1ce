"""The sheet that a game draws on, with its headline, its click targets and its marks.

A drawing imports all that it needs from here: the sheet, boxes, shapes, measures and colours.
"""

import math
from html import escape
from typing import NamedTuple

import drawsvg as dw

from envs.pictures.boxes import Box
from envs.pictures.shapes import (
    Shape,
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
from envs.pictures.style import (
    ALARM,
    GOLD,
    INK,
    LINE,
    MARGIN,
    MUTED,
    PAGE_COLOUR,
    PAPER,
    SAND,
    SEATS,
    TOP,
    WHITE,
    WIDTH,
    Point,
    Seat,
)

__all__ = [
    "ALARM",
    "GOLD",
    "INK",
    "LINE",
    "MARGIN",
    "MUTED",
    "PAGE_COLOUR",
    "PAPER",
    "SAND",
    "SEATS",
    "TOP",
    "WHITE",
    "WIDTH",
    "Box",
    "Canvas",
    "Mark",
    "Point",
    "Seat",
    "arrow",
    "chevron",
    "crown",
    "emblem",
    "group",
    "outline",
    "path",
    "rect",
    "text",
]

_TARGET_COLOUR = "#7a1fd1"

# About how wide a letter is, as a share of the font's size.
_BOLD_LETTER_WIDTH = 0.58
_PLAIN_LETTER_WIDTH = 0.52


class Mark(NamedTuple):
    """What an action does, drawn over the position's picture.

    Attributes:
        box: the place that a label for the action belongs on.
        shapes: the arrows and outlines.
    """

    box: Box
    shapes: list[Shape]


class Canvas:
    """A sheet that is `WIDTH` wide.

    Args:
        height: its height, which must be the same in every position of a game.
        description: what a screen reader says of it.
    """

    def __init__(self, height: float, description: str) -> None:
        self._height = math.ceil(height)
        self._description = description
        self._shapes: list[Shape] = [rect(Box(0, 0, WIDTH, self._height), PAPER, 0)]
        self._targets: list[Shape] = []
        self._box_of_action: dict[int, Box] = {}

    def add(self, *shapes: Shape) -> None:
        """Draw shapes over what is already there."""
        self._shapes.extend(shapes)

    def headline(
        self, words: str, news: str, seat: int | None, sign: object = "", won: bool = False
    ) -> None:
        """Fill the top of the sheet, down to `TOP`, with what a player must do or has won.

        Args:
            words: the headline. A long one is set smaller.
            news: a smaller line above it about the last move, or "".
            seat: the player whose emblem and colour it shows, or None.
            sign: the letter on that emblem.
            won: add a crown.
        """
        box = Box(MARGIN, MARGIN, WIDTH - 2 * MARGIN, TOP - 2 * MARGIN)
        self.add(rect(box, LINE if seat is None else SEATS[seat].tint))
        if seat is not None:
            self.add(emblem(seat, sign, (box.x + 28, box.centre[1]), 1.3))
        if won:
            self.add(crown(box.at(0.93, 0.5), 1.2))

        left = box.x + 56
        room = box.width - 60
        size = min(21, int(room / (_BOLD_LETTER_WIDTH * len(words))))
        self.add(text(words, (left, box.y + (38 if news else 28)), size, anchor="start"))
        if news:
            room_beside_crown = room - 50 if won else room
            size = min(14, int(room_beside_crown / (_PLAIN_LETTER_WIDTH * len(news))))
            self.add(text(news, (left, box.y + 15), size, MUTED, "start", bold=False))

    def target(
        self,
        box: Box,
        label: str,
        *,
        action: int | None = None,
        next_step: str = "",
        step: str = "",
        tag: str = "",
    ) -> None:
        """Make a place a visible button.

        An action may take several clicks. Each click but the last leads to a *step*, which is a
        name that you choose. The initial step is "", and a button with neither `action` nor
        `next_step` goes back to that step.

        Args:
            box: the place.
            label: what a screen reader says of the button.
            action: the action that it plays.
            next_step: without an action, the step that it leads to.
            step: the step during which it is shown.
            tag: a word or two on its lower edge.
        """
        goes_back = action is None and not next_step
        frame = rect(
            box,
            _TARGET_COLOUR,
            fill_opacity=0.05,
            stroke=_TARGET_COLOUR,
            stroke_width=3.5,
            stroke_dasharray=None if goes_back else "9 7",
        )
        shapes = [frame]
        if goes_back:
            tag = "\N{MULTIPLICATION SIGN}"
        if tag:
            shapes += _tag_shapes(tag, box)
        if action is not None:
            self._box_of_action[action] = box

        # drawsvg escapes text, but not attributes. It leaves out those that are None.
        button = dw.Group(
            shapes,
            data_step=escape(step),
            display="none" if step else None,
            data_next=escape(next_step) if action is None else None,
            data_action=action,
            class_="target",
            role="button",
            tabindex=0,
            cursor="pointer",
            aria_label=escape(label),
        )
        self._targets.append(button)

    def shortcut(self, box: Box, action: int, step: str = "") -> None:
        """Make a place an invisible button, which lies beneath the visible ones.

        Args:
            box: the place.
            action: the action that a click there plays.
            step: the step during which it does so.
        """
        button = rect(
            box,
            "none",
            data_action=action,
            data_step=escape(step),
            cursor="pointer",
            pointer_events="all",
            display="none" if step else None,
        )
        self._targets.insert(0, button)

    def add_trail(self, mark: Mark) -> None:
        """Add the mark of a move that has been played, in a group that a page can hide."""
        self.add(dw.Group(mark.shapes, class_="trail"))

    def add_mark(self, action: int, mark: Mark | None) -> None:
        """Add a hidden mark for an action, which a page can show, colour and label.

        Without a `mark`, the action's target is outlined, if it has one.
        """
        if mark is None:
            if action not in self._box_of_action:
                return
            box = self._box_of_action[action]
            mark = Mark(box, [outline(box, PAGE_COLOUR)])
        x, y = mark.box.at(0.5, 0)
        hidden = dw.Group(
            mark.shapes, class_="mark", data_mark=action, data_x=x, data_y=y, display="none"
        )
        self.add(hidden)

    def svg(self, targets: bool) -> str:
        """Return the sheet as an `<svg>` element, with its buttons if `targets` is true."""
        drawing = dw.Drawing(
            WIDTH,
            self._height,
            style="max-width:100%;height:auto",
            font_family="DejaVu Sans, Verdana, sans-serif",
            stroke_linejoin="round",
            stroke_linecap="round",
            role="group" if targets else "img",
            aria_label=escape(self._description),
        )
        drawing.append(dw.Group(self._shapes, aria_hidden="true"))
        if targets:
            drawing.extend(self._targets)
        return drawing.as_svg(header="")


def _tag_shapes(tag: str, box: Box) -> list[Shape]:
    """Return a pill with a few words, on the middle of a target's lower edge."""
    x, y = box.at(0.5, 1)
    half_width = max(24, 6 + 5 * len(tag))
    pill = rect(Box(x - half_width, y - 7, 2 * half_width, 22), _TARGET_COLOUR, 11)
    return [pill, text(tag, (x, y + 4), 15, WHITE)]

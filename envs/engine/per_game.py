"""Kernels that handle a single game. The CPU loops over the games, and a GPU gives each a thread.

Such a kernel takes the game's parts and options if it needs them, then the game's index `i`, and
then numbers and arrays. It returns False if that game cannot be played. The annotation of each
array says how the kernel uses it, which lets a GPU move the rows of neighbouring games together.
"""

import inspect
from collections.abc import Callable
from enum import Enum
from typing import Annotated, Any, TypeAlias, get_type_hints

import numpy as np

from envs.engine.kernels import Kernel, borrowed, rule
from envs.support import Array


class Use(Enum):
    """How a kernel uses an array."""

    WHOLE = "at indices that do not depend on i"
    ROW = "at [i], which is small or is seldom used"
    COLUMN = "at [t, i], for any t"
    READ = "reads all of [i]"
    WRITE = "writes all of [i], and reads nothing that it has not written"
    UPDATE = "reads and writes [i]"
    SCRATCH = "works in [i], which nobody reads before or afterwards"


Whole: TypeAlias = Annotated[Array, Use.WHOLE]
Row: TypeAlias = Annotated[Array, Use.ROW]
Column: TypeAlias = Annotated[Array, Use.COLUMN]
Read: TypeAlias = Annotated[Array, Use.READ]
Write: TypeAlias = Annotated[Array, Use.WRITE]
Update: TypeAlias = Annotated[Array, Use.UPDATE]
Scratch: TypeAlias = Annotated[Array, Use.SCRATCH]


class GameKernel:
    """A function of one game, and the CPU's loop over it.

    Attributes:
        body: The function of one game.
        parts: The names of the game's parts that are its first arguments.
        index_place: The index of the argument `i`, not counting the parts.
        uses: The `Use` of each argument other than the parts and `i`. It is None for a number.
        loop: Runs `body` for a range of games. It takes the start and the end of the range in place
            of `i`. It returns the first game that could not be played, or else the range's end.
    """

    def __init__(self, body: Kernel, parts: tuple[str, ...]) -> None:
        self.body = rule(body)
        self.parts = parts
        names = list(inspect.signature(body).parameters)
        hints = get_type_hints(body, include_extras=True)
        self.index_place = names.index("i") - len(parts)
        self.uses: list[Use | None] = [
            getattr(hints[name], "__metadata__", [None])[0]
            for name in names[len(parts) :]
            if name != "i"
        ]
        self.loop = _loop_over(body, names.index("i"))


def per_game(*parts: str) -> Callable[[Kernel], GameKernel]:
    """Declare a function of one game, whose first arguments are these parts of the game."""
    return lambda body: GameKernel(body, parts)


def _loop_over(body: Kernel, place: int) -> Kernel:
    """Return the loop over `body`, whose argument number `place` is the game's index."""
    # The loop takes two arguments, the first game and the end, where `body` takes one.
    after_first = place + 1
    after_end = place + 2

    def loop(*arguments: Any) -> int:
        before = borrowed(arguments[:place])
        after = borrowed(arguments[after_end:])
        end = arguments[after_first]
        first_failed = end
        # Without an early exit, and with an index that cannot be negative, the loop can vectorise.
        for i in range(arguments[place], end):
            failed = end if body(*before, np.uint64(i), *after) else i
            first_failed = failed if failed < first_failed else first_failed
        return first_failed

    loop.__name__ = body.__name__
    # numba's cache pickles the loop, which is quick and stable only if it has a name.
    loop.__qualname__ = f"{body.__qualname__}.loop"
    loop.__module__ = body.__module__
    return rule(loop)

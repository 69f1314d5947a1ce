"""The Royal Game of Ur, by the rules that Irving Finkel of the British Museum proposed.

Each player races their pieces along a path of 14 squares, of which squares 5 to 12 are shared.
Throw four two-sided dice, and move one piece by the number of dice that show a mark. Landing on the
rival's piece sends it back to wait. A rosette (squares 4, 8 and 14) gives another throw and
protects its piece. A piece leaves the board by an exact throw, and a throw without a move passes
the turn. The first player to bring all their pieces home wins.

This module uses only flyflea's public interface, so a copy of it can start a game of your own.
"""

from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

import envs

Record: TypeAlias = np.void

DICE = 4
SEAT_NAMES = ("red", "yellow")

# A piece waits at place 0, runs over the squares 1 to 14, and is then home. An action is the place
# that a piece leaves. A set of places is a number with one bit for each.
WAITING = 0
CENTRAL_ROSETTE = 8
HOME = 15
SQUARES = 0b0111_1111_1111_1110
SHARED = 0b0001_1111_1110_0000
ROSETTES = 0b0100_0001_0001_0000

POSITION = np.dtype(
    [
        ("board", "u2", (2,)),  # The set of squares that each seat occupies.
        ("waiting", "i1", (2,)),  # The pieces that each seat has yet to enter.
        ("player", "i1"),
        ("winner", "i1"),
        ("throw", "i1"),  # It is 0 until the dice are thrown.
    ]
)

# The part `rules`. `s` is one position, which the rules change in place.


@envs.rule
def has(places: int, place: int) -> bool:
    """Tell whether a set of places holds `place`."""
    return bool(np.int64(places) >> place & 1)


@envs.rule
def count(places: int) -> int:
    """Count the places in a set."""
    total = 0
    for place in range(HOME):
        total += has(places, place)
    return total


@envs.rule
def pieces_home(s: Record, options: Record, seat: int) -> int:
    """Count the pieces that `seat` has brought home."""
    return options["pieces"] - count(s["board"][seat]) - s["waiting"][seat]


@envs.rule
def movable(s: Record, throw: int) -> int:
    """Return the set of places from which the player to move can go `throw` squares on."""
    me = s["player"]
    mine = np.int64(s["board"][me])
    protected = np.int64(s["board"][1 - me]) & SHARED & ROSETTES
    free = (SQUARES | 1 << HOME) & ~mine & ~protected
    occupied = mine | (1 << WAITING if s["waiting"][me] else 0)
    # `>>` binds tighter than `&`. It moves each free square back to the place that would reach it.
    return int(occupied & free >> np.int64(throw))


@envs.rule
def captures(s: Record, target: int) -> bool:
    """Tell whether the player to move would land on a rival's piece at `target`."""
    return has(s["board"][1 - s["player"]] & SHARED, target)


@envs.rule
def is_chance(s: Record) -> bool:
    return s["throw"] == 0 and s["winner"] < 0


@envs.rule
def is_over(s: Record) -> bool:
    return s["winner"] >= 0


@envs.rule
def legal_actions(s: Record, options: Record, legal: NDArray[np.int64]) -> None:
    # `legal` has a bit for each action too, so this does what `envs.allow` would for each place.
    legal[0] = movable(s, s["throw"])


@envs.rule
def act(s: Record, options: Record, action: int) -> None:
    me = s["player"]
    rival = 1 - me
    target = np.int64(action) + s["throw"]
    # Flip the bits of the origin and the target. WAITING and HOME are not on the board.
    s["board"][me] ^= (1 << np.int64(action) | 1 << target) & SQUARES
    if action == WAITING:
        s["waiting"][me] -= 1
    if captures(s, target):
        s["board"][rival] ^= 1 << target
        s["waiting"][rival] += 1
    s["throw"] = 0
    if s["board"][me] == 0 and s["waiting"][me] == 0:
        s["winner"] = me
    elif not has(ROSETTES, target):
        s["player"] = rival


@envs.rule
def count_tickets(s: Record, options: Record) -> int:
    return 1 << DICE


@envs.rule
def ticket_outcome(s: Record, options: Record, ticket: int) -> int:
    # Each bit of a ticket is one die.
    marks = 0
    for die in range(DICE):
        marks += ticket >> die & 1
    return marks


@envs.rule
def resolve(s: Record, options: Record, outcome: int) -> None:
    if outcome > 0 and movable(s, outcome):
        s["throw"] = outcome
    else:
        s["player"] = 1 - s["player"]


@envs.rule
def fault(s: Record, options: Record) -> int:
    """Return 0 for a valid position, and else a key of `RoyalUr.faults`."""
    if not (0 <= s["player"] <= 1 and -1 <= s["winner"] <= 1 and 0 <= s["throw"] <= DICE):
        return 1
    if s["board"][0] & s["board"][1] & SHARED:
        return 2
    for seat in range(2):
        if np.int64(s["board"][seat]) & ~SQUARES or s["waiting"][seat] < 0:
            return 2
        left = count(s["board"][seat]) + np.int64(s["waiting"][seat])
        if left > options["pieces"]:
            return 2
        if (left == 0) != (s["winner"] == seat):
            return 3
    if s["throw"] and (is_over(s) or not movable(s, s["throw"])):
        return 4
    return 0


# The part `observation`.


@envs.rule
def observe(s: Record, options: Record, observer: int, out: NDArray[np.float32]) -> None:
    for offset in range(2):
        seat = (observer + offset) % 2
        first = offset * (HOME + 2)  # A seat has an entry for each place, and one for the turn.
        out[first] = s["waiting"][seat] / options["pieces"]
        for square in range(1, HOME):
            out[first + square] = has(s["board"][seat], square)
        out[first + HOME] = pieces_home(s, options, seat) / options["pieces"]
        out[first + HOME + 1] = s["player"] == seat
    for throw in range(1, DICE + 1):
        out[2 * (HOME + 2) + throw - 1] = s["throw"] == throw


# The part `yardsticks`, which holds two scripted agents. Each function rates an action, and its
# agent plays the action with the highest rating.


@envs.rule
def greedy(
    s: Record, options: Record, action: int, scratch: NDArray[Record], legal: NDArray[np.int64]
) -> int:
    """Rate a move by the squares that the rival loses, since all moves advance equally far."""
    target = action + s["throw"]
    return target if captures(s, target) else 0


@envs.rule
def heuristic(
    s: Record, options: Record, action: int, scratch: NDArray[Record], legal: NDArray[np.int64]
) -> int:
    """Prefer a capture, then a rosette, then a new piece, and else the piece furthest on."""
    target = action + s["throw"]
    if captures(s, target):
        return 300 + target
    if has(ROSETTES, target):
        return 200 + target
    if action == WAITING:
        return 100
    if action == CENTRAL_ROSETTE:  # A piece there is safe and blocks the rival, so it moves last.
        return 0
    return target


# The parts `stages` and `rotation`, with which the solver needs much less memory.


@envs.rule
def safe_progress(s: Record, options: Record, seat: int) -> int:
    """Return a seat's progress beyond square 12, where no piece can be captured.

    The result is below 32, and never decreases.
    """
    # The shift leaves the bits of the squares 13 and 14, which make a number from 0 to 3.
    return 4 * pieces_home(s, options, seat) + int(np.int64(s["board"][seat]) >> 13)


@envs.rule
def stage(s: Record, options: Record) -> int:
    """Combine both seats' safe progress into one number, which no move can decrease."""
    first = safe_progress(s, options, 0)
    second = safe_progress(s, options, 1)
    return 32 * max(first, second) + min(first, second)


@envs.rule
def rotate(s: Record, options: Record) -> None:
    board = s["board"][0]
    s["board"][0] = s["board"][1]
    s["board"][1] = board
    waiting = s["waiting"][0]
    s["waiting"][0] = s["waiting"][1]
    s["waiting"][1] = waiting
    s["player"] = 1 - s["player"]
    if s["winner"] >= 0:
        s["winner"] = 1 - s["winner"]


class RoyalUr(envs.Game):
    """The Royal Game of Ur, a race for two players in which pieces capture each other.

    Args:
        pieces: each player's pieces, from 1 to 7.

    Raises:
        ValueError: if `pieces` is out of range.
    """

    name = "royal_ur"
    max_steps = 2000
    parts: ClassVar = {
        "rules": __name__,
        "observation": __name__,
        "yardsticks": __name__,
        "stages": __name__,
        "rotation": __name__,
        "drawing": "envs.royal_ur.drawing",
        "guide": "envs.royal_ur.guide",
    }
    faults: ClassVar = {
        1: "player, winner or throw is out of range",
        2: "a piece is off the path or shares its square, or a seat has too many",
        3: "the winner must be the seat that has no piece left",
        4: "a throw must allow a move",
    }

    def __init__(self, pieces: int = 7) -> None:
        if not isinstance(pieces, int | np.integer) or pieces is True or not 1 <= pieces <= 7:
            raise ValueError(f"pieces must be a whole number from 1 to 7, not {pieces!r}")
        start = np.zeros(1, POSITION)
        start["waiting"] = pieces
        start["winner"] = -1
        squares = [f"square {square}" for square in range(1, HOME)]
        entries = ["waiting", *squares, "home", "turn"]
        super().__init__(
            options={"pieces": int(pieces)},
            players=2,
            start=start,
            settings=np.array([(pieces,)], [("pieces", "i1")]),
            action_names=["enter a piece", *(f"move from {square}" for square in squares)],
            outcome_names=[f"throw {throw}" for throw in range(DICE + 1)],
            observation_names=[
                *(f"{entry} of {seat}" for seat in ("me", "+1") for entry in entries),
                *(f"throw is {throw}" for throw in range(1, DICE + 1)),
            ],
        )
        if pieces == 7:  # The solver can then tell at once if the game is too large for a job.
            self.least_positions = 275_000_000

    def write_text(self, record: Record) -> str:
        """Return a position as a line for each seat, and one that says what comes next."""
        lines = []
        for seat, name in enumerate(SEAT_NAMES):
            squares = [str(place) for place in range(HOME) if has(record["board"][seat], place)]
            waiting = record["waiting"][seat]
            home = self.options["pieces"] - waiting - len(squares)
            board = ", ".join(squares) or "none"
            lines.append(f"{name}: {waiting} waiting, {home} home, on the squares: {board}")
        mover = SEAT_NAMES[record["player"]]
        if is_over(record):
            lines.append(f"{SEAT_NAMES[record['winner']]} has won")
        elif is_chance(record):
            lines.append(f"{mover} throws the dice")
        else:
            lines.append(f"{mover} moves a piece by {record['throw']}")
        return "\n".join(lines)

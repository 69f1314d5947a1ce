"""The part `guide`: the Royal Game of Ur in words, for someone who has never played it."""

from typing import NamedTuple

from envs import Game, Position
from envs.royal_ur.game import HOME, ROSETTES, SEAT_NAMES, WAITING, RoyalUr, captures, has

Move = tuple[Position, int]

VARIANTS = {
    "Full game: seven pieces": {},
    "Short game: four pieces": {"pieces": 4},
    "Quick game: two pieces": {"pieces": 2},
}


class Step(NamedTuple):
    """What an action does."""

    start: int
    end: int
    captures: bool
    throws_again: bool


def step_of(position: Position, action: int) -> Step:
    """Return what an action would do in a position."""
    record = position.game.pack([position])[0]
    end = action + int(record["throw"])
    return Step(action, end, captures(record, end), has(ROSETTES, end))


def title(game: Game) -> str:
    """Name the game, with its pieces if they are not the usual seven."""
    pieces = game.options["pieces"]
    if pieces == 7:
        return "The Royal Game of Ur"
    return f"The Royal Game of Ur, {pieces} {'piece' if pieces == 1 else 'pieces'}"


def summary(game: Game) -> str:
    """Say what the game is like."""
    race = "A race for two from ancient Mesopotamia, in which pieces capture each other."
    if game.options["pieces"] == 1:
        return f"{race} With one piece nobody ever has a choice, so take two or more."
    return race


def seat_name(seat: int) -> str:
    """Name a seat by its colour."""
    return SEAT_NAMES[seat]


def _way(step: Step) -> str:
    if step.start == WAITING:
        return f"a new piece to {step.end}"
    return f"from {step.start} to home" if step.end == HOME else f"from {step.start} to {step.end}"


def action_text(position: Position, action: int) -> str:
    """Say what an action would do."""
    step = step_of(position, action)
    text = f"move {_way(step)}"
    if step.captures:
        text += " and capture"
    if step.throws_again:
        text += " and throw again"
    return text


def move_text(position: Position, move: int) -> str:
    """Describe a throw or an action that was played in `position`."""
    name = SEAT_NAMES[position.player]
    if position.is_chance:
        passes = position.child(move).is_chance
        return f"{name} threw {move} and cannot move" if passes else f"{name} threw {move}"
    step = step_of(position, move)
    text = f"{name} moved {_way(step)}"
    if step.captures:
        text += f" and captured {SEAT_NAMES[1 - position.player]}"
    if step.throws_again:
        text += " and throws again"
    return text


def advice(position: Position) -> str:
    """Tell the player to move what this throw offers."""
    steps = [step_of(position, action) for action in position.legal_actions()]
    sentences = [f"You threw {position.to_dict()['throw']}."]
    for step in steps:
        if step.captures:
            sentences.append(f"You can capture on square {step.end}.")
        if step.throws_again:
            sentences.append(f"The rosette on square {step.end} would give you another throw.")
    if len(steps) == 1:
        return " ".join([*sentences, "Only one move is possible. Pick that piece."])
    return " ".join([*sentences, "Pick the piece to move."])


def ending(position: Position) -> str:
    """Say why the game has ended."""
    return f"{SEAT_NAMES[position.to_dict()['winner']].capitalize()} has brought every piece home."


def _example(red: list[int], yellow: list[int], throw: int, move: int) -> Move:
    """Return a move of red in the full game, in which each side has three pieces waiting."""
    game = RoyalUr()
    board = [sum(1 << square for square in squares) for squares in (red, yellow)]
    changes = {"board": board, "waiting": [3, 3], "throw": throw}
    return game.position(game.start().to_dict() | changes), move


def lessons(game: Game) -> list[tuple[str, str, Move]]:
    """Teach the rules. Each lesson is a heading, a paragraph and a move to show."""
    pieces = game.options["pieces"]
    yours = "your piece" if pieces == 1 else f"all {pieces} of your pieces"
    return [
        (
            "The goal",
            f"Be the first to bring {yours} home. A piece enters on square 1 of your own row, and "
            "follows the numbers to square 14. The middle row, from 5 to 12, is shared with your "
            "rival.",
            _example([6, 11], [2, 9], throw=3, move=WAITING),
        ),
        (
            "The dice",
            "You throw four dice, and each shows a white tip half of the time. Move one piece, or "
            "enter a new one, by the number of white tips. It may jump over other pieces, but may "
            "not land on one of yours. You must move if you can. If you throw 0 or cannot move, "
            "your turn is over.",
            _example([3, 6], [2, 9], throw=0, move=2),
        ),
        (
            "Captures",
            "If you land on a piece of your rival's in the middle row, you capture it. It goes "
            "back to wait, and has to start again. In your own row your pieces are safe.",
            _example([3, 7], [2, 10], throw=3, move=7),
        ),
        (
            "Rosettes",
            "The flowers on squares 4, 8 and 14 are rosettes. If you land on one, you throw again. "
            "A piece on the middle rosette cannot be captured, so nobody else may land there.",
            _example([3, 6], [2, 10], throw=2, move=6),
        ),
        (
            "Coming home",
            "Home is one step after square 14, and a piece needs the exact throw to get there. "
            "From square 13, for example, it needs a 2.",
            _example([7, 13], [2, 10], throw=2, move=13),
        ),
    ]

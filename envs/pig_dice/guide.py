"""The part `guide`: Pig in words, for someone who has never played it."""

from envs import Game, Position
from envs.pig_dice.game import HOLD, SEAT_NAMES, THROW, PigDice

Move = tuple[Position, int]

VARIANTS = {"To 100 points": {}, "Short game: to 30 points": {"target": 30}}


def title(game: Game) -> str:
    """Name the game with its players and its target."""
    return f"Pig, {game.num_players} players, to {game.options['target']}"


def summary(game: Game) -> str:
    """Say what the game is like."""
    return "A dice game of nerve: throw for more points, or stop before a 1 takes them away."


def seat_name(seat: int) -> str:
    """Name a seat by its colour."""
    return SEAT_NAMES[seat]


def action_text(position: Position, action: int) -> str:
    """Say what an action would do."""
    stake = position.to_dict()["stake"]
    if action == HOLD:
        return f"hold and bank {stake}"
    return f"throw and risk {stake}" if stake else "throw"


def move_text(position: Position, move: int) -> str:
    """Describe a throw or an action that was played in `position`."""
    name = SEAT_NAMES[position.player]
    stake = position.to_dict()["stake"]
    if not position.is_chance:
        return f"{name} took the die" if move == THROW else f"{name} held and banked {stake}"
    if move > 0:
        return f"{name} threw {move + 1}"
    return f"{name} threw 1 and lost {stake}" if stake else f"{name} threw 1 and lost the turn"


def advice(position: Position) -> str:
    """Tell the player to move what is at stake."""
    stake = position.to_dict()["stake"]
    if not stake:
        return "Your turn begins with a throw, as you have nothing to lose yet. Pick throw."
    return f"Holding banks your stake of {stake}. A throw adds to it, unless it is a 1."


def ending(position: Position) -> str:
    """Say why the game has ended."""
    name = SEAT_NAMES[position.to_dict()["winner"]].capitalize()
    return f"{name} was the first to reach {position.game.options['target']} points."


def _example(throwing: bool, move: int) -> Move:
    """Return a move of red, who has a stake of 14, in the usual game."""
    game = PigDice()
    changes = {"banks": [35, 52], "stake": 14, "throwing": int(throwing)}
    return game.position(game.start().to_dict() | changes), move


def lessons(game: Game) -> list[tuple[str, str, Move]]:
    """Teach the rules. Each lesson is a heading, a paragraph and a move to show."""
    return [
        (
            "The goal",
            f"The first player to reach {game.options['target']} points wins. On your turn you "
            "throw a die as often as you like. Each throw from 2 to 6 adds its pips to your stake, "
            "and you win as soon as your banked points and your stake reach the goal together.",
            _example(throwing=True, move=4),
        ),
        (
            "A 1 loses the stake",
            "If you throw a 1, your stake is gone and your turn is over. The points that you have "
            "banked in earlier turns stay yours.",
            _example(throwing=True, move=0),
        ),
        (
            "Hold to bank it",
            "Instead of throwing again you can hold. That adds your stake to your banked points, "
            "and ends your turn. A well-known rule of thumb is to hold at a stake of 20.",
            _example(throwing=False, move=HOLD),
        ),
    ]

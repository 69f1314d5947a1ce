"""The texts that explain a game to people, from its part `guide` or else from plain defaults."""

from collections.abc import Mapping, Sequence

from agents import messages
from envs import Game, Position
from envs.pictures.stills import LastMove

Lesson = tuple[str, str, LastMove | None]
"""A heading, a paragraph, and perhaps a move to show beside it."""

Options = Mapping[str, object]
"""Some of a game's options, as `make_game` takes them."""


class Guide:
    """The words for one game. Each name in the game's part `guide` replaces the default here.

    Attributes:
        VARIANTS: the sets of options that the page offers by name.
        OPTION_NAMES: for an option whose numbers stand for things, their names from 0 on.
    """

    VARIANTS: Mapping[str, Options] = {"Standard": {}}
    OPTION_NAMES: Mapping[str, Sequence[str]] = {}

    def __init__(self, game: Game) -> None:
        if "guide" not in game.parts:
            return
        part = game.part("guide")
        for name in vars(Guide):
            if not name.startswith("_") and hasattr(part, name):
                setattr(self, name, getattr(part, name))

    def title(self, game: Game) -> str:
        """Name the game, and after a comma the options that matter."""
        return messages.title(game)

    def summary(self, game: Game) -> str:
        """Say in a sentence or two what the game is like with these options."""
        return ""

    def lessons(self, game: Game) -> list[Lesson]:
        """Teach the rules, one at a time."""
        return []

    def seat_name(self, seat: int) -> str:
        """Name a seat as the board does."""
        return f"seat {seat}"

    def action_text(self, position: Position, action: int) -> str:
        """Say what an action would do."""
        return position.game.action_name(action)

    def move_text(self, position: Position, move: int) -> str:
        """Tell an action or a chance outcome that was played in `position`."""
        who = self.seat_name(position.player)
        if position.is_chance:
            return f"{who} gets: {position.game.outcome_name(move)}"
        return f"{who} plays: {self.action_text(position, move)}"

    def advice(self, position: Position) -> str:
        """Tell the player to move what the choice is about.

        A sentence that says where to click starts with "Pick", and the terminal leaves it out.
        """
        return ""

    def ending(self, position: Position) -> str:
        """Say why a finished game ended as it did."""
        return ""

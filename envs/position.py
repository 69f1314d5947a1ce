"""One immutable position."""

import importlib.util
from typing import TYPE_CHECKING, Any

import numpy as np

from envs.support import Array, UsageError, metering
from envs.support.checks import show, whole_number

if TYPE_CHECKING:
    from envs.game import Game

_MOVE_LIMIT = 2**31  # Every legal move is below this. The limit keeps huge integers out of kernels.


class Position:
    """A position of a game. It awaits a decision, awaits chance, or is the end.

    It is immutable and hashable, and holds no random state. Positions come from `game.start()`,
    `game.position(description)`, `game.unpack(record)` and `child`.
    """

    __slots__ = ("_data", "_game")

    def __init__(self, game: "Game", data: bytes) -> None:
        self._game = game
        self._data = data

    @property
    def game(self) -> "Game":
        """The game that this is a position of."""
        return self._game

    def _packed(self) -> Array:
        """Return a copy as a packed array (1,)."""
        return np.frombuffer(bytearray(self._data), self._game.dtype)

    @property
    def player(self) -> int:
        """The seat whose turn it is, at chance too. At the end, the seat that acted last."""
        return int(self._packed()["player"][0])

    @property
    def is_chance(self) -> bool:
        """Whether the next move is chance's, such as a throw of the dice."""
        return bool(self._game.arrays.status(self._packed()).is_chance[0])

    @property
    def is_terminal(self) -> bool:
        """Whether the game is over."""
        return bool(self._game.arrays.status(self._packed()).is_terminal[0])

    def chance_outcomes(self) -> list[tuple[int, float]]:
        """Return what can happen at chance.

        Returns:
            Pairs of an outcome and its probability, by ascending outcome. There are none unless
            the position awaits chance.
        """
        if not self.is_chance:
            return []
        _, outcomes, probabilities = self._game.arrays.moves(self._packed())
        return list(zip(outcomes.tolist(), probabilities.tolist(), strict=True))

    def legal_actions(self) -> list[int]:
        """Return the legal actions in ascending order. There are none at chance or at the end."""
        return self._game.arrays.masks(self._packed())[0].nonzero()[0].tolist()

    def child(self, move: int) -> "Position":
        """Return the position after one move. Chance that follows is left unresolved.

        Args:
            move: An action at a decision, and an outcome at chance.

        Raises:
            UsageError: If the move is not legal here.
        """
        metering.note_look_ahead()
        if isinstance(move, np.ndarray) and move.ndim == 0:  # A model's `predict` returns these.
            move = move.item()
        if (
            isinstance(move, int | np.integer)
            and not isinstance(move, bool)
            and 0 <= move < _MOVE_LIMIT
        ):
            packed = self._packed()
            moves = np.array([move], np.int64)
            if self._game.arrays.first_wrong_move(packed, moves) < 0:
                self._game.arrays.play(packed, moves)
                return Position(self._game, packed.tobytes())
        raise UsageError(self.why_not(move))

    def why_not(self, move: object) -> str:
        """Return a message that says why `move` is illegal here, and lists the legal moves."""
        if self.is_terminal:
            return f"move {show(move)} is not legal: the game is over"
        if self.is_chance:
            possible = [outcome for outcome, _ in self.chance_outcomes()]
            return f"outcome {show(move)} is not possible; the possible outcomes are {possible}"
        return f"action {show(move)} is not legal; the legal actions are {self.legal_actions()}"

    def rewards(self) -> Array:
        """Return each seat's reward, as float32 (players,). They are zero until the end."""
        return self._game.arrays.status(self._packed()).rewards[0]

    def observation(self, seat: int) -> Array:
        """Return what a player sees.

        Args:
            seat: The player's seat, whether or not it is to move.

        Returns:
            (D,) float32, with entries from 0 to 1.

        Raises:
            UsageError: If the seat does not exist.
        """
        seat = whole_number(seat, "seat", 0, self._game.num_players - 1)
        return self._game.arrays.observe(self._packed(), np.array([seat], np.int64))[0]

    def to_dict(self) -> dict[str, Any]:
        """Return the position as a dict that JSON can hold. `game.position` reads that back."""
        return self._game.write_dict(self._packed()[0])

    def __bytes__(self) -> bytes:
        return self._data

    def __str__(self) -> str:
        return self._game.write_text(self._packed()[0])

    def __repr__(self) -> str:
        return f"<{self._game.name} position {self.to_dict()}>"

    def _repr_svg_(self) -> str | None:
        """Return the picture for a notebook, or None, which makes it show text instead."""
        if "drawing" not in self._game.parts or importlib.util.find_spec("drawsvg") is None:
            return None
        return self._game.part("drawing").draw(self, None).svg(targets=False)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Position):
            return False
        return self._data == other._data and self._game == other._game

    def __hash__(self) -> int:
        return hash(self._data)

    def __reduce__(self) -> tuple[Any, ...]:
        return Position, (self._game, self._data)

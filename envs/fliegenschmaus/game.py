"""Fliegenschmaus as a `Game`: its options and its parts."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from envs.fliegenschmaus import notation, observation, pieces
from envs.fliegenschmaus.pieces import BOX, CARDS, NO_CARD, SWATTER, Phase
from envs.game import Game
from envs.support import Record, UsageError, checks

_PARTS = (
    "rules",
    "observation",
    "yardsticks",
    "drawing",
    "guide",
    "features",
    "weights",
    "canonical",
    "solver",
)
_SOLVED = (
    "With endless=true it is solved for players=2 with flies=1 or 2, and for players=3, flies=1, "
    "deck=blank."
)


class Fliegenschmaus(Game):
    """A card race: the first player to bring all their flies over seven pads to the feast wins.

    Args:
        players: 2 to 4.
        flies: Each player's flies, 1 to 4.
        deck: The number of copies of some cards, by name: 0 to 99 of each and at most 250 in all.
            Other cards keep their count in the printed game. "blank" is the printed deck with all
            flight cards blue, so that they carry nobody in a game of two or three players.
        endless: Whether a draw takes nothing from the pile, so that the probabilities never change.

    Raises:
        UsageError: If an option is out of its range.
    """

    name = "fliegenschmaus"
    max_steps = 1000
    parts: ClassVar = {part: f"{__package__}.{part}" for part in _PARTS}
    faults: ClassVar = notation.FAULTS

    def __init__(
        self,
        players: int = 2,
        flies: int = 4,
        deck: Mapping[str, int] | str | None = None,
        endless: bool = False,
    ) -> None:
        players = checks.whole_number(players, "players", 2, len(pieces.COLOURS))
        flies = checks.whole_number(flies, "flies", 1, pieces.MAX_FLIES)
        deck = _whole_deck(deck, players)
        copies = list(deck.values())
        cards = checks.whole_number(sum(copies), "the number of cards in deck", 0, pieces.MAX_CARDS)
        endless = checks.boolean(endless, "endless")
        if endless and not cards:
            raise UsageError("an endless pile needs at least one card in deck")

        start = np.zeros(1, pieces.position_dtype(players))
        start["phase"] = Phase.DRAW if cards else Phase.MOVE
        start["card"] = NO_CARD
        start["winner"] = -1
        start["flies"][:, :, pieces.START] = flies
        start["pads"] = NO_CARD
        start["deck"] = copies
        super().__init__(
            options={"players": players, "flies": flies, "deck": deck, "endless": endless},
            players=players,
            start=start,
            settings=np.array([(flies, copies, endless)], pieces.SETTINGS),
            action_names=notation.ACTION_NAMES,
            outcome_names=CARDS,
            observation_names=observation.names(players),
        )
        if not endless:
            # A slow game lasts three rounds for each fly, and any cards may be drawn in that time.
            self.least_positions = _count_piles(copies, draws=3 * flies * players)
        if players > 2 or not endless:
            self.withhold("solver", _SOLVED)

    def write_dict(self, record: Record) -> dict[str, Any]:
        return notation.write_dict(record)

    def read_dict(self, description: Mapping[str, Any]) -> Record:
        return notation.read_dict(description, self.num_players)

    def write_text(self, record: Record) -> str:
        return notation.write_text(record)


def _whole_deck(deck: Mapping[str, int] | str | None, players: int) -> dict[str, int]:
    """Return the copies of every card, in the order of `CARDS`, for the option `deck`."""
    box = dict(zip(CARDS, BOX, strict=True))
    if deck is None:
        return box
    if not isinstance(deck, str):
        return box | notation.read_deck(deck)
    checks.pick(deck, ["blank"], "deck")
    if players == len(pieces.COLOURS):
        raise UsageError(
            "deck=blank is for two or three players: its cards are blue, and so is the fourth"
        )
    return box | dict.fromkeys(CARDS[:SWATTER], 0) | {"blue": sum(BOX[:SWATTER])}


def _count_piles(copies: Iterable[int], draws: int) -> int:
    """Return how many different piles can be left after fewer than `draws` draws."""
    piles_by_draws = np.ones(1)
    for count in copies:
        piles_by_draws = np.convolve(piles_by_draws, np.ones(count + 1))
    return int(piles_by_draws[:draws].sum())

"""Fliegenschmaus as a `Game`: its options and its parts."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from envs.fliegenschmaus import notation, observation, pieces
from envs.fliegenschmaus.pieces import CARDS, NO_CARD, Phase
from envs.game import Game
from envs.support import Record, UsageError, checks


class Fliegenschmaus(Game):
    """A card race: the first player to bring all their flies over seven pads to the feast wins.

    Args:
        players: 2 to 4.
        flies: each player's flies, 1 to 4.
        deck: a card's name to its copies, 0 to 99 and at most 250 in all. Kinds not named keep their count.
        endless: a draw takes nothing from the pile, so every draw has the same probabilities.
    """

    name = "fliegenschmaus"
    parts: ClassVar = {
        part: f"{__package__}.{part}"
        for part in ("rules", "observation", "yardsticks", "drawing", "guide", "features", "weights", "solver")
    }
    faults: ClassVar = notation.FAULTS

    def __init__(
        self, players: int = 2, flies: int = 4, deck: Mapping[str, int] | None = None, endless: bool = False
    ) -> None:
        players = checks.whole_number(players, "players", 2, len(pieces.COLOURS))
        flies = checks.whole_number(flies, "flies", 1, pieces.MAX_FLIES)
        counts = dict(zip(CARDS, pieces.BOX, strict=True)) | notation.read_deck({} if deck is None else deck)
        cards = checks.whole_number(sum(counts.values()), "the number of cards in deck", 0, pieces.MAX_CARDS)
        endless = checks.boolean(endless, "endless")
        if endless and not cards:
            raise UsageError("an endless pile needs at least one card in deck")

        start = np.zeros(1, pieces.position_dtype(players))
        start["phase"] = Phase.DRAW if cards else Phase.MOVE
        start["winner"] = -1
        start["card"] = start["pads"] = NO_CARD
        start["flies"][:, :, pieces.START] = flies
        start["deck"] = list(counts.values())
        super().__init__(
            options={"players": players, "flies": flies, "deck": counts, "endless": endless},
            players=players,
            start=start,
            settings=np.array([(flies, list(counts.values()), endless)], pieces.SETTINGS),
            action_names=notation.ACTION_NAMES,
            outcome_names=CARDS,
            observation_names=observation.names(players),
        )
        if players > 2 or not endless:
            self.withhold("solver", "It is solved for players=2 with endless=true and flies=1 or flies=2.")

    def write_dict(self, record: Record) -> dict[str, Any]:
        return notation.write_dict(record)

    def read_dict(self, description: Mapping[str, Any]) -> Record:
        return notation.read_dict(description, self.num_players)

    def write_text(self, record: Record) -> str:
        return notation.write_text(record)

"""The history of a seat that changed hands, which a record stores as the seat's label."""

import bisect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

_HANDOVER = re.compile(r" until move (\d{1,9}), then ")


@dataclass(frozen=True)
class SeatHistory:
    """The players who had one seat in turn. As text it reads "greedy until move 12, then human".

    Attributes:
        labels: the players, in order.
        handovers: for each player but the first, the number of their first move.
    """

    labels: list[str]
    handovers: list[int]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a record's label for a seat."""
        pieces = _HANDOVER.split(text)
        return cls(labels=pieces[::2], handovers=[int(number) for number in pieces[1::2]])

    @classmethod
    def of_moves(cls, label_by_move: Mapping[int, str]) -> Self:
        """Find the handovers from who made each of the seat's moves, given in order."""
        labels: list[str] = []
        first_moves = []
        for number, label in label_by_move.items():
            if not labels or label != labels[-1]:
                labels.append(label)
                first_moves.append(number)
        return cls(labels, handovers=first_moves[1:])

    def label_at(self, move_number: int) -> str:
        """Return who had the seat at a move."""
        return self.labels[bisect.bisect(self.handovers, move_number)]

    def __str__(self) -> str:
        earlier = zip(self.labels[:-1], self.handovers, strict=True)
        phrases = [f"{label} until move {number}, then " for label, number in earlier]
        return "".join(phrases) + self.labels[-1]

"""How an agent is called.

An agent that remembers also gets an id for each seat of each game, and is told when games end.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from envs.engine import streams
from envs.support import Array


def remembers(agent: object) -> bool:
    """Tell whether an agent takes ids, by which it remembers the games that it plays."""
    return getattr(agent, "remembers", False) is True


def act(agent: Any, positions: Array, ids: Array | None) -> Any:
    """Return an agent's answer, unchecked. It gets the ids only if it remembers."""
    return agent.act(positions, ids) if remembers(agent) else agent.act(positions)


def forget(agent: Any, ids: Array) -> None:
    """Tell an agent that the games with these ids are over, if it has a method for that."""
    if len(ids) and remembers(agent) and callable(getattr(agent, "forget", None)):
        agent.forget(ids)


class SeatIds:
    """Gives each seat of some games an id, and tracks which ids the agents must later forget.

    Args:
        size: The number of games.
        players: The number of seats in each.
        key: The initial value of `keys`.

    Attributes:
        keys: (size,) uint64. A seat's id is a hash of its game's key, its game's slot and the
            seat. So a slot needs a new key whenever a new game starts in it.
    """

    def __init__(self, size: int, players: int, key: int = 0) -> None:
        self.keys = np.full(size, key, np.uint64)
        self._is_remembered = np.zeros((size, players), np.bool_)

    @property
    def any_remembered(self) -> bool:
        """Whether some agent has had an id, and has not been told to forget it."""
        return bool(self._is_remembered.any())

    def _ids(self, rows: Array, seats: Array) -> Array:
        hashes = streams.derive_seeds(self.keys[rows], rows, seats)
        return (hashes >> np.uint64(1)).astype(np.int64)  # With 63 bits, no id is negative.

    def give(self, agent: object, rows: ArrayLike, seats: ArrayLike) -> Array | None:
        """Return the ids (N,) for some seats of some games, or None if `agent` takes no ids."""
        if not remembers(agent):
            return None
        rows = np.asarray(rows)
        seats = np.asarray(seats)
        self._is_remembered[rows, seats] = True
        return self._ids(rows, seats)

    def take_back(self, agent: object, held: Array) -> None:
        """Make `agent` forget the ids of the seats where `held` (size, players) is true."""
        if remembers(agent):
            rows, seats = np.nonzero(self._is_remembered & held)
            self._is_remembered[rows, seats] = False
            forget(agent, self._ids(rows, seats))

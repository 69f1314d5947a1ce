"""How an agent is called. One that remembers also gets an id for each seat of each game, and hears when games end."""

from typing import Any

import numpy as np

from envs.engine import streams
from envs.support import Array


def remembers(agent: object) -> bool:
    return getattr(agent, "remembers", False) is True


def act(agent: Any, positions: Array, ids: Array | None) -> Any:
    """Return an agent's answer, unchecked."""
    return agent.act(positions, ids) if remembers(agent) else agent.act(positions)


def forget(agent: Any, ids: Array) -> None:
    if len(ids) and remembers(agent) and callable(getattr(agent, "forget", None)):
        agent.forget(ids)


class SeatIds:
    """The ids of the seats of `size` games. An agent is told to forget exactly those that it was given."""

    def __init__(self, size: int, players: int, key: int = 0) -> None:
        self.keys = np.full(size, key, np.uint64)
        """A seat's id is a hash of its game's key, its game's row and the seat. A row's next game needs a new key."""
        self.given = np.zeros((size, players), np.bool_)
        """The seats whose agent has been given their id, and has not forgotten it."""

    def _of(self, rows: Any, seats: Any) -> Array:
        return (streams.derive_seeds(self.keys[rows], rows, seats) >> np.uint64(1)).astype(np.int64)

    def give(self, agent: object, rows: Any, seats: Any) -> Array | None:
        """Return the ids with which `agent` is to act for these seats of these games, or None if it takes none."""
        if not remembers(agent):
            return None
        self.given[rows, seats] = True
        return self._of(rows, seats)

    def take_back(self, agent: object, held: Array) -> None:
        """Tell `agent` that the seats in `held` (size, players) are over for it."""
        if remembers(agent):
            rows, seats = np.nonzero(self.given & held)
            self.given[rows, seats] = False
            forget(agent, self._of(rows, seats))

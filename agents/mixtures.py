"""A mixture of agents, in which one member plays a seat for a whole game."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from agents.agent import decisions
from envs import Game
from envs.batch import memory
from envs.batch.opponents import Delegating, MakeAgent, Opponent
from envs.engine import streams
from envs.support import Array, UsageError, checks, prefixed

MAX_MEMBERS = 1000


def in_order(items: object) -> list[Any] | None:
    """Return an ordered collection, such as a dict's values, as a new list. Else return None."""
    if isinstance(items, np.ndarray):
        return items.tolist() if items.ndim else None
    if isinstance(items, str | bytes | Mapping | set | frozenset):
        return None
    return list(items) if isinstance(items, Collection) else None


def _check_weight(weight: object, member: int) -> float:
    what = f"the weight of member {member}"
    if isinstance(weight, int | float | np.integer | np.floating) and weight < 0:
        raise UsageError(
            f"{what} must not be negative, but is {checks.show(weight)}. If that is a solver's "
            "rounding error, clip the weights first: np.clip(weights, 0, None)"
        )
    return checks.real_number(weight, what, 0, 1e300)


def shares_of(weights: object, members: int) -> Array:
    """Return one weight for each member, scaled to sum to 1. None gives equal weights."""
    if weights is None:
        return np.full(members, 1 / members)
    what = "weights, with one for each member,"
    listed = checks.sequence(in_order(weights) or weights, what, members)
    checked = [_check_weight(weight, member) for member, weight in enumerate(listed, 1)]
    if not any(checked):
        raise UsageError("the weights are all zero, so no member could play")
    return np.array(checked) / sum(checked)


def _seed_of_member(seed: int, index: int) -> int:
    return streams.derive_seed(seed, index) >> 32  # Many libraries take only seeds of 32 bits.


def seat_members(
    sources: Sequence[object], game: Game, make: MakeAgent, seed: int
) -> list[Opponent]:
    """Return a mixture's member for each agent or spec. `make` turns a spec into an agent."""
    members = []
    for index, source in enumerate(sources):
        with prefixed(f"member {index + 1}: "):
            members.append(Opponent(source, game, make, _seed_of_member(seed, index)))
    return members


class Mixture(Delegating):
    """Lets one of its members play for each id.

    The member follows from a hash of the seed and the id, so the mixture has no state to save.

    Args:
        members: The members.
        game: The game that they play.
        weights: The probability with which each is drawn.
        seed: Decides the draws.
    """

    remembers = True

    def __init__(self, members: Sequence[Opponent], game: Game, weights: Array, seed: int) -> None:
        self.members = list(members)
        self.game = game
        self.weights = weights
        self.seed = seed
        running_totals = np.cumsum(weights)
        self._bounds = running_totals / running_totals[-1]
        self._has_memory = any(memory.remembers(member.agent) for member in members)
        # The number of levels below goes into the hash, so that a mixture inside another one draws
        # independently of it even with the same seed.
        inner = [member.agent for member in members if isinstance(member.agent, Mixture)]
        self._levels_below: int = max((agent._levels_below + 1 for agent in inner), default=0)

    def _split(self, ids: Array) -> Iterator[tuple[Opponent, Array]]:
        """Yield each member that plays for some of `ids`, with the indices of its ids."""
        hashes = streams.derive_seeds(self.seed, self._levels_below, ids)
        uniforms = (hashes >> np.uint64(11)) * 2.0**-53  # The top 53 bits give a float in [0, 1).
        drawn = np.searchsorted(self._bounds, uniforms, side="right")
        # A stable sort of 16-bit numbers takes linear time, however many members there are.
        by_member = np.argsort(drawn.astype(np.int16), kind="stable")
        counts = np.bincount(drawn)
        start = 0
        for index in np.flatnonzero(counts).tolist():
            end = start + counts[index]
            yield self.members[index], by_member[start:end]
            start = end

    def act(self, positions: Array, ids: Array) -> Array:
        """Return a legal action (N,) for each position, from the member that its id (N,) draws."""
        positions = decisions(self.game, positions)
        ids = checks.integers(ids, "ids", len(positions))
        actions = np.empty(len(positions), np.int64)
        for member, indices in self._split(ids):
            answer = memory.act(member.agent, positions.take(indices), ids[indices])
            actions[indices] = checks.integers(answer, "a member's actions", len(indices))
        return actions

    def forget(self, ids: Array) -> None:
        """Tell each member that the games of its `ids` are over."""
        ids = checks.integers(ids, "ids", np.size(ids))
        if not self._has_memory:
            return
        for member, indices in self._split(ids):
            memory.forget(member.agent, ids[indices])

    def act_in_slots(self, positions: Array, ids: Array, slot_streams: Array, rows: Array) -> Array:
        actions = np.empty(len(positions), np.int64)
        for member, indices in self._split(ids):
            actions[indices] = member.act(
                positions.take(indices), ids[indices], slot_streams, rows[indices]
            )
        return actions

    def reseed(self, seed: int, in_play: bool) -> None:
        for index, member in enumerate(self.members):
            member.reseed(_seed_of_member(seed, index), in_play)

    def __repr__(self) -> str:
        weights = checks.show(self.weights.round(3).tolist())
        return f"<Mixture of {len(self.members)} with weights {weights}>"

"""Who plays which seat of which slot, and the opponents' turns.

The trainers and the single-agent adapters share this. It works on the CPU only.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envs.batch.memory import SeatIds
from envs.batch.opponents import MakeAgent, Opponent
from envs.batch.slots import Endings, Slots
from envs.engine import streams
from envs.engine.streams import Purpose
from envs.support import Array, UsageError, checks, metering, prefixed

LEARNER = -1
"""In `Seating.owners`, marks a seat of the learner. Other entries are indices into `members`."""
_TOP_BIT = np.uint64(1 << 63)
_MAX_DEALS = 1000
_SAVED_ARRAYS = ("seats", "owners", "seat_streams", "opponent_streams")


class Seating:
    """Seats a learner and its opponents, and plays the opponents' turns between the learner's.

    Args:
        slots: The games.
        seed: Seeds the dice, the seating and the opponents.
        make: Turns an opponent's spec into an agent.
        opponents: An agent or spec for all other seats, or a list with one for each, in turn order
            after the learner.
        pool: An alternative to `opponents`: a list of agents or specs, from which each other seat
            is drawn for every game. An entry None stands for the learner.
        seat: The learner's seat, or None to draw it for every game.

    Attributes:
        members: The opponents, and None for the learner.
        weights: The relative probability with which each member of a pool is drawn.
        seats: (N,), the learner's seat.
        owners: (N, players), the member who holds each seat, or LEARNER.
    """

    def __init__(
        self,
        slots: Slots,
        seed: object,
        make: MakeAgent,
        opponents: Any = None,
        pool: Sequence[Any] | None = None,
        seat: int | None = None,
    ) -> None:
        self.slots = slots
        self._players = slots.game.num_players
        self._seat = seat
        if seat is not None:
            self._seat = checks.whole_number(seat, "seat", 0, self._players - 1)
        self.members = self._members_for(make, opponents, pool)
        self._sit_in_order = isinstance(opponents, list | tuple)
        self.weights = np.ones(len(self.members))
        self.seats = np.zeros(slots.size, np.int64)
        self.owners = np.full((slots.size, self._players), LEARNER, np.int64)
        self.seat_streams = np.zeros((slots.size, 2), np.uint64)
        self.opponent_streams = np.zeros((slots.size, 2), np.uint64)
        self._ids = SeatIds(slots.size, self._players)
        self.seed(seed, slots.everywhere)

    def _members_for(
        self, make: MakeAgent, opponents: Any, pool: Sequence[Any] | None
    ) -> list[Opponent | None]:
        """Check the arguments `opponents` and `pool`, and return the members that they name."""
        game = self.slots.game
        if pool is not None:
            if opponents is not None:
                raise UsageError("give either opponents or pool, not both")
            if not isinstance(pool, list | tuple) or not pool:
                raise UsageError(
                    f"pool must be a list of one or more agents or specs, not {checks.show(pool)}"
                )
            return [None if source is None else Opponent(source, game, make) for source in pool]
        if not isinstance(opponents, list | tuple):
            return [Opponent("random" if opponents is None else opponents, game, make)]
        if len(opponents) != self._players - 1:
            raise UsageError(
                f"{self._players} players need {self._players - 1} opponents, one for each seat, "
                f"not {len(opponents)}"
            )
        return [Opponent(source, game, make) for source in opponents]

    def _opponents(self) -> list[tuple[int, Opponent]]:
        """Return (index, member) for each member that is not the learner."""
        return [(index, member) for index, member in enumerate(self.members) if member]

    def replace(
        self, make: MakeAgent, opponents: Any = None, pool: Sequence[Any] | None = None
    ) -> None:
        """Hand the other seats to new opponents, at once. A refusal changes nothing."""
        members = self._members_for(make, opponents, pool)
        was_settled = self.slots.settled
        self.slots.settled = False
        held_before = [(member.agent, self.owners == index) for index, member in self._opponents()]
        self.members = members
        self._sit_in_order = isinstance(opponents, list | tuple)
        self.weights = np.ones(len(members))
        if self.slots.started:
            # Flipping a bit gives unrelated streams, so these draws do not affect later seatings.
            other_streams = self.seat_streams ^ _TOP_BIT
            rows = np.arange(self.slots.size)
            self._draw_owners(rows, self._draws(other_streams, rows))

        # Agents forget only the seats that they lose, and keep their memory of the others.
        for agent, held in held_before:
            numbers = [index for index, member in self._opponents() if member.agent is agent]
            self._ids.take_back(agent, held & ~np.isin(self.owners, numbers))

        # After the first deal, the new opponents' seed also depends on the number of deals so far.
        key, counter = self.seat_streams[0].tolist()
        if counter:
            self.reseed_members(streams.derive_seed(key, counter))
        else:
            self.reseed_members(int(self.opponent_streams[0, 0]))
        self.slots.settled = was_settled

    def seed(self, seed: object, where: Array, ending: bool = False) -> None:
        """Reseed the dice, the seating and the opponents.

        Args:
            seed: As `make_streams` takes it.
            where: (N,) bool, the slots to reseed.
            ending: Whether the games in those slots are given up, so that opponents forget them.
        """
        size = self.slots.size
        self.slots.seed(seed, where)
        if ending:
            self.end(where)
        self.seat_streams[where] = streams.make_streams(seed, size, Purpose.SEATING)[where]
        self.opponent_streams[where] = streams.make_streams(seed, size, Purpose.OPPONENTS)[where]
        self.reseed_members(int(self.opponent_streams[0, 0]))

    def reseed_members(self, seed: int) -> None:
        """Reseed the opponents that draw their own random numbers."""
        in_play = self._ids.any_remembered
        for index, member in self._opponents():
            # Many libraries take only seeds of 32 bits.
            member.reseed(streams.derive_seed(seed, index) >> 32, in_play)

    def end(self, where: Array) -> None:
        """Tell the opponents that remember that the games in `where` are over."""
        if self._ids.any_remembered:
            for index, member in self._opponents():
                self._ids.take_back(member.agent, where[:, None] & (self.owners == index))

    def deal(self, where: Array, starts: Array | None = None) -> None:
        """Begin new games, and play up to the learner's first decision.

        A game that ends before that is dealt again. `starts` has a position for each game in
        `where`, or is None for the game's own start.
        """
        start_of_slot = np.cumsum(where) - 1
        for _ in range(_MAX_DEALS):
            self.end(where)
            self._draw_seats(np.flatnonzero(where))
            self.slots.deal(where, None if starts is None else starts.take(start_of_slot[where]))
            endings = self.slots.blank_endings()
            finals = self.slots.finals
            try:
                # Use a scratch array, so that `finals` keeps the last game that the learner played.
                self.slots.finals = np.empty_like(finals)
                with metering.exempt():
                    self._play_opponents(where, endings)
            finally:
                self.slots.finals = finals
            where = endings.ended
            if not where.any():
                return
        self.slots.started = False
        raise UsageError(
            f"{_MAX_DEALS:,} games in a row ended before the learner's first action. "
            "Give it an earlier seat, a longer game or a higher max_steps."
        )

    def step(self, actions: Array, where: Array) -> Endings:
        """Play the learner's legal `actions`, then the opponents'. Ended games do not restart."""
        endings = self.slots.blank_endings()
        self.slots.advance(actions, where, endings)
        with metering.exempt():
            self._play_opponents(where, endings)
        self.end(endings.ended)
        return endings

    def _draws(self, slot_streams: Array, rows: Array) -> Array:
        """Return (rows, players): a draw for the learner's seat, then one for each other seat."""
        draws = streams.uniforms(slot_streams, rows.repeat(self._players))
        return draws.reshape(-1, self._players)

    def _draw_seats(self, rows: Array) -> None:
        """Seat the learner and the opponents for new games in some slots."""
        draws = self._draws(self.seat_streams, rows)
        if self._seat is None:
            self.seats[rows] = (draws[:, 0] * self._players).astype(np.int64)
        else:
            self.seats[rows] = self._seat
        self._draw_owners(rows, draws)
        self._number_games(rows)

    def _draw_owners(self, rows: Array, draws: Array) -> None:
        """Give each seat after the learner's to a member, in order or by the weights."""
        if self._sit_in_order:
            drawn = np.arange(self._players - 1)
        else:
            tickets = draws[:, 1:] * self.weights.sum()
            drawn = np.searchsorted(np.cumsum(self.weights), tickets, side="right")
        owners = [LEARNER if member is None else index for index, member in enumerate(self.members)]
        seats = self.seats[rows]
        other_seats = (seats[:, None] + np.arange(1, self._players)) % self._players
        self.owners[rows, seats] = LEARNER
        self.owners[rows[:, None], other_seats] = np.array(owners)[drawn]

    def _number_games(self, rows: Array) -> None:
        """Give new games their keys for `SeatIds`. These come from the saved seating streams."""
        self._ids.keys[rows] = self.seat_streams[rows, 0] + self.seat_streams[rows, 1]

    def _play_opponents(self, where: Array, endings: Endings) -> None:
        """Let the opponents move in `where`, until each game is over or awaits the learner."""
        slots = self.slots
        rows = np.flatnonzero(where)
        actions = np.empty(slots.size, np.int64)
        while True:
            owners = self.owners[rows, slots.positions["player"][rows]]
            waiting = (owners != LEARNER) & ~endings.ended[rows]
            rows = rows[waiting]
            owners = owners[waiting]
            if not len(rows):
                return
            # A pool may be large, so only the members that are to move are visited.
            for index in np.bincount(owners).nonzero()[0].tolist():
                member = self.members[index]
                if member:
                    its_rows = rows[owners == index]
                    positions = slots.positions.take(its_rows)
                    ids = self._ids.give(member.agent, its_rows, positions["player"])
                    actions[its_rows] = member.act(positions, ids, self.opponent_streams, its_rows)
            moving = np.zeros(slots.size, np.bool_)
            moving[rows] = True
            try:
                with prefixed("an opponent played an illegal action, so the env needs a reset: "):
                    slots.require_legal(actions, moving)
            except UsageError:
                slots.started = False
                raise
            slots.advance(actions, moving, endings)

    def state_dict(self) -> dict[str, Array]:
        """Return who sits where, and the random streams. What opponents remember is left out."""
        return {name: getattr(self, name) for name in _SAVED_ARRAYS}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Resume from the result of `state_dict`."""
        self.end(self.slots.everywhere)
        for name in _SAVED_ARRAYS:
            if state[name].shape != getattr(self, name).shape:
                raise UsageError(f"the {name} of its games do not fit the configuration")
            getattr(self, name)[...] = state[name]
        self._number_games(np.arange(self.slots.size))

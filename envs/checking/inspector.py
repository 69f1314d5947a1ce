"""Looks for what is provably wrong in a user's rules, in the positions of random games."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import TypingError

from envs.checking.in_python import PythonRules, refuse_overflows
from envs.checking.solver_parts import check_rotation, check_stages
from envs.checking.trail import Trail, random_trail
from envs.engine import bytewise
from envs.engine.arrays import Arrays, SlipError
from envs.support import Array, UsageError, checks, prefixed, users_code

if TYPE_CHECKING:
    from envs.game import Game

_CHUNK = 256
_MOST_TICKETS = 2**24
"""Listing a position's outcomes takes a call for each ticket. This limits the total of calls."""
_CANONICAL_SHARE = 4
"""Checking a canonical form is slow, so it is done for only one position in this many."""


class Inspector:
    """Inspects one game.

    Args:
        game: The game.
        bind: Like `game.bind`, but it does not check the game first.
    """

    def __init__(self, game: "Game", bind: Callable[..., Any]) -> None:
        self._game = game
        self._bind = bind
        entries = len(game.observation_names)
        self.arrays = Arrays(bind, game.num_players, game.num_actions, game.num_outcomes, entries)

    def inspect(self, size: int, only_harmful_overflows: bool) -> Trail:
        """Play random games, and look closely at about `size` of their positions.

        Returns:
            The games.

        Raises:
            UsageError: If the rules have a mistake. The message names it and a position with it.
        """
        try:
            trail = random_trail(self._game, self._bind)
            with prefixed(f"{self._game.name}: "):
                refuse_overflows(self._game, trail, size, only_harmful_overflows)
            if trail.error:
                self._explain(bytewise.copy(trail.positions[-1:]), trail.error)
            self._inspect_sample(trail, size)
        except TypingError as error:
            # numba nests its messages, and the innermost has the cause.
            cause = str(error).rpartition("nopython frontend)")[2].partition("During:")[0].strip()
            raise SlipError(
                f"{self._game.name}: a rule does not compile: {cause}\nHas each helper @envs.rule?"
            ) from error
        return trail

    def _inspect_sample(self, trail: Trail, size: int) -> None:
        positions = _sample(trail, size)
        tickets = 0
        for first in range(0, len(positions), _CHUNK):
            chunk = bytewise.copy(positions[first : first + _CHUNK])
            try:
                tickets += self.arrays.tickets(chunk).sum()
                self._check(chunk, with_moves=tickets <= _MOST_TICKETS)
            except TypingError:
                raise
            except Exception as error:
                for index in range(len(chunk)):
                    self._explain(chunk[index : index + 1])
                self._explain(chunk[:1], error)

    def _explain(self, position: Array, known: Exception | None = None) -> None:
        """Check one position, and raise its error, or else `known`. The message shows the position.

        If the position passes and `known` is None, nothing is raised.
        """
        fields = {name: position[name][0].tolist() for name in position.dtype.names or ()}
        with prefixed(f"{self._game.name}, in {fields}: "), users_code("a rule raises", UsageError):
            self._check_seats(position)
            try:
                self._check(position, with_moves=True)
                if known:
                    raise known
            except Exception:
                # Python's own error says more: the index, and the line of the user's file.
                with suppress(TypeError, ArithmeticError):
                    PythonRules(self._game).run_all(position)
                raise

    def _check_seats(self, positions: Array) -> None:
        last_seat = self._game.num_players - 1
        for extreme in (np.min, np.max):
            checks.whole_number(extreme(positions["player"]), "player", 0, last_seat)
            checks.whole_number(extreme(positions["winner"]), "winner", -1, last_seat)

    def _check(self, positions: Array, with_moves: bool) -> None:
        self._check_seats(positions)
        self._require_no_fault(positions, "play reaches a position that fault refuses")
        for seat in range(self._game.num_players):
            self._check_observations(positions, seat)
        if with_moves:
            _require_repeatable(lambda: self.arrays.expand(positions), "the same move")
        if with_moves and "canonical" in self._game.parts:
            for index in range(0, len(positions), _CANONICAL_SHARE):
                self._check_canonical(positions[index : index + 1])
        if with_moves and "stages" in self._game.parts:
            check_stages(self.arrays, positions)
        if with_moves and "rotation" in self._game.parts:
            unfinished = positions.compress(~self.arrays.status(positions).is_terminal)
            rotated = self.arrays.rotated(unfinished)
            self._require_no_fault(rotated, "fault refuses what rotate gives")
            check_rotation(self._game, self.arrays, unfinished, rotated)

    def _require_no_fault(self, positions: Array, what: str) -> None:
        if hasattr(self._game.part("rules"), "fault"):
            _, fault = self.arrays.first_fault(positions)
            if fault:
                raise SlipError(f"{what}: {self._game.faults.get(fault, f'fault {fault}')}")

    def observe(self, positions: Array, seat: int) -> Array:
        """Return a seat's observations, with NaN where the rule has written nothing."""
        unwritten = np.full((len(positions), *self._game.observation_shape), np.nan, np.float32)
        return self.arrays.observe(positions, np.full(len(positions), seat), unwritten)

    def _check_observations(self, positions: Array, seat: int) -> None:
        observations = self.observe(positions, seat)
        is_in_range = (observations >= 0) & (observations <= 1)
        if not is_in_range.all():
            row, entry = np.argwhere(~is_in_range)[0]
            value = observations[row, entry]
            mistake = "unwritten or NaN" if np.isnan(value) else f"{value:g}, outside [0, 1]"
            name = self._game.observation_names[entry]
            raise SlipError(f"observe leaves entry {entry} ({name}) {mistake} for seat {seat}")
        _require_repeatable(lambda: [self.observe(positions, seat)], "observe")

    def _check_canonical(self, position: Array) -> None:
        """Refuse a canonical form that looks different from the position, now or a move later.

        The canonical form may number the chance outcomes differently.
        """
        merged = bytewise.copy(position)
        self.arrays.make_canonical(merged)
        self._require_no_fault(merged, "fault refuses what canonical gives")
        again = bytewise.copy(merged)
        self.arrays.make_canonical(again)
        if again.tobytes() != merged.tobytes():
            raise SlipError("canonical changes its own result")
        if merged.tobytes() == position.tobytes():
            return

        before = self._outlook(position)
        after = self._outlook(merged)
        if any(abs(before[key] - after[key]) > 1e-9 for key in {*before, *after}):
            fields = {name: merged[name][0].tolist() for name in merged.dtype.names or ()}
            raise SlipError(
                f"canonical merges it with {fields}, which looks or goes on differently"
            )

    def _outlook(self, position: Array) -> dict[tuple[int, bytes], float]:
        """Return the probability of each (action, what the players see after it) in a position.

        All chance outcomes count as action 0. Action -1 stands for the position itself.
        """
        _, moves, probabilities, children = self.arrays.expand(position)
        positions = np.concatenate([position, children])
        status = self.arrays.status(positions)
        views = [self.observe(positions, seat) for seat in range(self._game.num_players)]
        looks = np.column_stack([*status, self.arrays.masks(positions), *views])
        actions = np.zeros_like(moves) if status.is_chance[0] else moves
        outlook = defaultdict(float, {(-1, looks[0].tobytes()): 1.0})
        for action, probability, look in zip(actions, probabilities, looks[1:], strict=True):
            outlook[action, look.tobytes()] += probability
        return outlook


def _sample(trail: Trail, size: int) -> Array:
    """Return distinct positions in the order of play: the first ones, some others, and the last."""
    count = len(trail.positions)
    spread = np.linspace(0, count - 1, min(size // 2 + 2, count), dtype=int)
    positions = trail.positions.take(np.union1d(np.arange(min(size // 2, count)), spread))
    _, first = np.unique(positions.view((np.void, positions.itemsize)), return_index=True)
    return positions.take(np.sort(first))


def _require_repeatable(compute: Callable[[], Any], what: str) -> None:
    """Call `compute` twice, and refuse the rules if its arrays differ."""
    first = [array.tobytes() for array in compute()]
    second = [array.tobytes() for array in compute()]
    if first != second:
        raise SlipError(
            f"{what} gives another result each time. A rule may not draw random numbers: let "
            "is_chance be true, and have count_tickets and ticket_outcome describe the draw."
        )

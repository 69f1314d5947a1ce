"""Runs a user's rules as plain Python, on integers that are too wide to overflow."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from envs.checking.trail import Trail
from envs.engine.arrays import SlipError
from envs.support import Array, Record, checks, prefixed

if TYPE_CHECKING:
    from envs.game import Game

_TICKETS = 256
"""At most this many tickets of a position are looked at."""
_SPARE_ENTRIES = 100_000
"""An observation is tried with this many more entries, to see whether it was too short."""
_PATIENCE = 2000
"""An overflow counts as harmless if it has had no visible effect after this many moves."""


def _small_integers(dtype: np.dtype[Any]) -> list[str]:
    bases = {name: dtype[name].base for name in dtype.names or ()}
    return [name for name, base in bases.items() if base.kind in "iu" and base.itemsize < 8]


def _widened(packed: Array) -> Record:
    """Return the first record with its integers widened to 64 bits, as compiled code uses."""
    dtype = packed.dtype
    small = _small_integers(dtype)
    fields = [
        (name, np.int64 if name in small else dtype[name].base, dtype[name].shape)
        for name in dtype.names or ()
    ]
    return packed[:1].astype((np.record, fields))[0]


class PythonRules:
    """Calls a game's rules as ordinary Python functions, without compiling them."""

    def __init__(self, game: "Game") -> None:
        self._game = game
        self._rules = game.part("rules")
        self._options = _widened(game.rule_options)

    def moves(self, s: Record) -> list[int]:
        """Return the legal actions, or at chance the outcomes of up to `_TICKETS` tickets."""
        if self._rules.is_chance(s):
            count = self._rules.count_tickets(s, self._options)
            tickets = np.linspace(0, count - 1, min(max(count, 0), _TICKETS), dtype=int)
            return sorted({int(self._rules.ticket_outcome(s, self._options, k)) for k in tickets})
        if self._rules.is_over(s):
            return []
        legal = np.zeros(self._game.arrays.words, np.int64)
        self._rules.legal_actions(s, self._options, legal)
        return np.flatnonzero(np.unpackbits(legal.view(np.uint8), bitorder="little")).tolist()

    def play(self, s: Record, move: int) -> None:
        """Make a move in place."""
        if self._rules.is_chance(s):
            self._rules.resolve(s, self._options, move)
        else:
            self._rules.act(s, self._options, move)

    def look(self, s: Record) -> tuple[Any, ...]:
        """Return all that the players can tell of a position."""
        views = np.zeros((self._game.num_players, *self._game.observation_shape), np.float32)
        for seat, view in enumerate(views):
            self._observe(s, seat, view)
        is_over = bool(self._rules.is_over(s))
        return s["player"], s["winner"], is_over, self.moves(s), views.tobytes()

    def _observe(self, s: Record, seat: int, view: Array) -> None:
        """Write a seat's observation into `view`, and say so if the rule needs a longer one."""
        observe = self._game.part("observation").observe
        try:
            observe(s, self._options, seat, view)
        except IndexError as error:
            # An index into anything else fails again here, and is reported without the hint.
            observe(s, self._options, seat, np.zeros(len(view) + _SPARE_ENTRIES, np.float32))
            error.args = (f"{error}. Is one of the observation_names missing?",)
            raise

    def run_all(self, position: Array) -> None:
        """Run each rule on one position, so that an error has the line of the user's file."""
        game = self._game
        s = _widened(position)
        is_chance = self._rules.is_chance(s)
        for move in self.moves(s):
            if is_chance:
                with prefixed(advice=". Is one of the outcome_names missing?"):
                    checks.whole_number(move, "an outcome", 0, game.num_outcomes - 1)
            else:
                with prefixed(advice=". Is one of the action_names missing?"):
                    checks.whole_number(move, "an action", 0, game.num_actions - 1)
            self.play(_widened(position), move)
        self.look(s)
        if "stages" in game.parts:
            game.part("stages").stage(s, self._options)
        if "rotation" in game.parts:
            game.part("rotation").rotate(_widened(position), self._options)
        if "canonical" in game.parts:
            game.part("canonical").canonical(s, self._options)


def _largest_jumps(trail: Trail) -> list[int]:
    """Return the trail index of each field's largest change. An overflow looks like a huge jump."""
    is_move = trail.moves[:-1] >= 0
    if not is_move.any():
        return []
    places = set()
    for name in _small_integers(trail.positions.dtype):
        field = trail.positions[name].reshape(len(trail.positions), -1)
        for column in field.T:
            jumps = np.abs(np.diff(column.astype(np.int64)))
            places.add(int((jumps * is_move).argmax()))
    return sorted(places)


def _overflow(wide: Record, stored: Array) -> str | None:
    """Describe a field that has wrapped round in `stored` (1,), compared with the exact `wide`."""
    for name in _small_integers(stored.dtype):
        exact = np.ravel(wide[name])
        wrapped = np.ravel(stored[name])
        lost = exact != wrapped
        if lost.any() and (exact.astype(wrapped.dtype) == wrapped).all():
            return (
                f"a rule stores {exact[lost][0]} in the field {name}, whose type {wrapped.dtype} "
                f"turns it into {wrapped[lost][0]}. Give that field a wider type."
            )
    return None


def _find_overflow(
    rules: PythonRules, trail: Trail, first: int, moves: int, patience: int
) -> str | None:
    """Play a stretch of the trail again, and describe the first overflow that does harm.

    Args:
        rules: The game's rules.
        trail: The random games, as the compiled rules played them.
        first: The index in the trail at which to begin.
        moves: How many moves to search.
        patience: An overflow is harmful if it changes what a player sees within this many moves.
            With 0, every overflow counts as harmful.
    """
    for t in range(first, min(first + moves, len(trail.moves))):
        if trail.moves[t] < 0:
            continue
        wide = _widened(trail.positions[t:])
        rules.play(wide, int(trail.moves[t]))
        overflow = _overflow(wide, trail.positions[t + 1 : t + 2])
        if overflow:
            is_harmful = not patience or _is_visible(rules, trail, wide, t + 1, patience)
            return overflow if is_harmful else None
    return None


def _is_visible(rules: PythonRules, trail: Trail, wide: Record, first: int, moves: int) -> bool:
    """Tell whether the trail's game from `first` on looks different if it is played from `wide`."""
    for t in range(first, first + moves):
        if rules.look(wide) != rules.look(_widened(trail.positions[t:])):
            return True
        if trail.moves[t] < 0:
            break
        rules.play(wide, int(trail.moves[t]))
    return False


def refuse_overflows(game: "Game", trail: Trail, moves: int, only_harmful: bool) -> None:
    """Refuse rules that store a number in a field that is too small for it.

    Args:
        game: The game.
        trail: Its random games.
        moves: How many moves to search from the trail's start, besides the most suspicious ones.
        only_harmful: Whether to let an overflow pass if it changes nothing that a player sees, as
            in a field of flags.
    """
    rules = PythonRules(game)
    stretches = [(first, 1) for first in _largest_jumps(trail)] + [(0, moves)]
    for first, length in stretches:
        overflow = None
        # Some rules work only when compiled, so an error in plain Python does not prove a mistake.
        with suppress(Exception), np.errstate(all="ignore"):
            overflow = _find_overflow(rules, trail, first, length, _PATIENCE if only_harmful else 0)
        if overflow:
            raise SlipError(overflow)

"""The class `Game`, which offers a game's rules for one position and for arrays of positions.

A *packed* position is one record of a structured numpy array. A position is *valid* if the game's
rule `fault` finds nothing wrong with it. A *part* is a module that holds one aspect of a game, such
as its rules, its observation or its drawing. A *kernel* is a function that numba compiles together
with a game's rules.
"""

import copy
import functools
import importlib
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from envs import game_code
from envs.checking.first_use import check_once
from envs.engine import absent_parts, bytewise, digests, kernels, streams
from envs.engine.arrays import Arrays, Expansion, SlipError, Status
from envs.engine.kernels import Kernel
from envs.position import Position
from envs.support import Array, Record, UsageError, checks, metering, prefixed
from envs.support.errors import PRIVATE
from envs.support.fingerprint import UNKNOWN

LEAST_MAX_STEPS = 1000
_SHARED_FIELDS = ("player", "winner")
_MAX_STEPS_FACTOR = 10
"""A user's game is cut off at this multiple of the length of its longest random game."""


class MissingPartError(UsageError):
    """The game does not offer an optional part."""


class OutOfBoundsError(SlipError, IndexError):
    """A user's rule has used an index that its array does not have."""


class _UsersKernel(functools.partial[Any]):
    """A kernel that runs a user's rules. It explains numba's terse error for a wrong index."""

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().__call__(*arguments, **keywords)
        except IndexError as error:
            if error.args != ("index is out of bounds",):
                raise
            raise OutOfBoundsError(
                "a rule of the game has used an index that is out of bounds. To see where, run "
                "this again with the environment variable NUMBA_DISABLE_JIT=1."
            ) from None


class Game:
    """One game with fixed options.

    Games are immutable. Two are equal when their names, versions and options are. A subclass takes
    its options as keywords, checks them, and describes itself to this constructor. Its rules are
    checked by random play when it is first used.

    Args:
        options: Every option with its value, defaults included, as JSON can hold them.
        players: The number of seats.
        start: The first position, as a structured array (1,) without padding. It has the integer
            fields `player` and `winner`, which is -1 while there is none.
        action_names: A name for each action.
        outcome_names: A name for each chance outcome.
        observation_names: A name for each entry of an observation.
        settings: A structured array (1,) with what the rules need of the options.

    Attributes:
        name: The game's name. A subclass sets it.
        version: A number to increase whenever the rules, the actions or the observations change.
        parts: The module that holds each part. `rules` and `observation` are required.
        faults: A message for each number that the rule `fault` returns.
        neutral_options: The options that may differ between training and play, because they do not
            affect what an agent learns.
        least_positions: A lower bound on the number of reachable positions. With it, the solver can
            refuse an oversized game before it starts any work.
        dtype: The type of a packed position.
        num_players: The number of seats.
        num_actions: The number of actions, A.
        num_outcomes: The number of chance outcomes.
        observation_names: The name of each entry of an observation.
        observation_shape: The shape of an observation, (D,).

    Raises:
        UsageError: If `start` or `players` is not as described.
    """

    name: str
    version: int = 0
    parts: ClassVar[Mapping[str, str]]
    faults: ClassVar[Mapping[int, str]] = {}
    neutral_options: ClassVar[tuple[str, ...]] = ()
    least_positions = 0
    withheld: Mapping[str, str] = {}
    """The parts that the game lacks with these options, each with the reason as a sentence."""
    # This hook tells `fingerprint.Walk` about the rules, which `parts` names only as strings.
    _flyflea_reaches = classmethod(game_code.functions_of)

    def __init__(
        self,
        *,
        options: Mapping[str, Any],
        players: int,
        start: Array,
        action_names: Sequence[str],
        outcome_names: Sequence[str],
        observation_names: Sequence[str],
        settings: Array | None = None,
    ) -> None:
        _check_start(start)
        self._options = json.loads(json.dumps(options))  # This is a deep copy, in JSON's types.
        self._key = (self.name, self.version, json.dumps(options, sort_keys=True))
        self._start = start.tobytes()
        self._settings = np.zeros(1, [("none", np.int8)]) if settings is None else settings
        self._action_names = tuple(action_names)
        self._outcome_names = tuple(outcome_names)
        self.dtype = start.dtype
        self.num_players = checks.whole_number(players, "players", low=2)
        self.num_actions = len(action_names)
        self.num_outcomes = len(outcome_names)
        self.observation_names = tuple(observation_names)
        self.observation_shape = (len(observation_names),)
        self.arrays = Arrays(
            self.bind, self.num_players, self.num_actions, self.num_outcomes, len(observation_names)
        )

        self._kernels: dict[object, functools.partial[Any]] = {}
        self._is_built_in = type(self).__module__.startswith("envs.")
        self._is_checked = self._is_built_in
        if not self._is_built_in:
            self._constants = digests.constants_of(game_code.playing_functions(self))

    @property
    def options(self) -> dict[str, Any]:
        """A copy of all options, so that `make_game(game.name, **game.options) == game`."""
        return copy.deepcopy(self._options)

    @property
    def rule_options(self) -> Array:
        """The structured array (1,) whose record the rules get as `options`."""
        return self._settings

    @functools.cached_property
    def max_steps(self) -> int:
        """The number of actions after which a game is cut off. A subclass may set it.

        The default is ten times the length of the longest finished game in a sample of seeded
        random games, rounded up to a multiple of 1,000.
        """
        limit = _MAX_STEPS_FACTOR * check_once(self, self.bind_unchecked)
        return max(1, math.ceil(limit / LEAST_MAX_STEPS)) * LEAST_MAX_STEPS

    def describe(self) -> dict[str, Any]:
        """Return the name, the version and the options, as saved files hold them."""
        return {"name": self.name, "version": self.version, "options": self.options}

    def action_name(self, action: int) -> str:
        """Return the name of an action."""
        action = checks.whole_number(action, "an action", 0, self.num_actions - 1)
        return self._action_names[action]

    def outcome_name(self, outcome: int) -> str:
        """Return the name of a chance outcome."""
        outcome = checks.whole_number(outcome, "an outcome", 0, self.num_outcomes - 1)
        return self._outcome_names[outcome]

    # One position at a time

    def start(self) -> Position:
        """Return the first position."""
        return Position(self, self._start)

    def position(self, description: Mapping[str, Any]) -> Position:
        """Return the position that a dict describes.

        Args:
            description: A dict like that of `Position.to_dict`. The position must be valid, but it
                need not be reachable from the start.

        Raises:
            UsageError: If a key is missing or unknown, or if the position is not valid.
        """
        description = checks.exact_keys(description, self.start().to_dict(), "position key")
        return self.unpack(self.read_dict(description))

    def replay(self, moves: Iterable[int]) -> list[Position]:
        """Return every position of a game, from the start on.

        Args:
            moves: The game's actions and chance outcomes, in the order of play.

        Raises:
            UsageError: If a move is illegal.
        """
        positions = [self.start()]
        for number, move in enumerate(moves):
            with prefixed(f"move {number} cannot be replayed: "):
                positions.append(positions[-1].child(move))
        return positions

    # Notation. A subclass may override the next three methods to make positions easier to read.

    def write_dict(self, record: Record) -> dict[str, Any]:
        """Return one packed position as a dict that JSON can hold."""
        return {field: record[field].tolist() for field in self.dtype.names or ()}

    def read_dict(self, description: Mapping[str, Any]) -> Record:
        """Pack a dict that has the keys of `write_dict`. The rule `fault` checks the result.

        Raises:
            UsageError: If a value does not fit its field.
        """
        record = np.zeros(1, self.dtype)[0]
        for field, value in description.items():
            try:
                record[field] = value
                fits = record[field].tolist() == value
            except (TypeError, ValueError, OverflowError):
                fits = False
            if not fits:
                raise UsageError(
                    f"{field} must fit {self.dtype[field]}, not be {checks.show(value)}"
                )
        return record

    def write_text(self, record: Record) -> str:
        """Return one packed position as text for people."""
        return "\n".join(f"{key}: {value}" for key, value in self.write_dict(record).items())

    # Arrays of positions

    def pack(self, positions: Iterable[Position]) -> Array:
        """Return N `Position` objects as packed positions, which are a structured array (N,).

        Raises:
            UsageError: If one of them is not a position of this game.
        """
        data = bytearray()
        for position in positions:
            if not isinstance(position, Position) or position.game != self:
                raise UsageError(
                    f"can only pack positions of {self!r}, not {checks.show(position)}"
                )
            data += bytes(position)
        return np.frombuffer(data, self.dtype)

    def unpack(self, record: Record) -> Position:
        """Return one element of a packed array, such as `positions[0]`, as a `Position`.

        Raises:
            UsageError: If it is not a valid position of this game.
        """
        if np.ndim(record) != 0:
            raise UsageError("unpack takes one packed position, such as positions[0]")
        return Position(self, self.check(np.asarray(record).reshape(1)).tobytes())

    def check(self, positions: Array) -> Array:
        """Return packed positions as kernels need them: contiguous, writable and valid.

        Raises:
            UsageError: If they are of another game, or the rule `fault` refuses one.
        """
        is_array = isinstance(positions, np.ndarray)
        if not is_array or positions.dtype != self.dtype or positions.ndim != 1:
            shown = checks.show(positions)
            if is_array and positions.dtype.names and positions.dtype != self.dtype:
                shown = "those of another game or number of players"
            raise UsageError(
                f"expected packed positions of {self.name} for {self.num_players} players, an "
                f"array (N,) as from game.pack([...]), not {shown}"
            )
        if positions.flags.carray:  # The array is already contiguous, aligned and writable.
            positions = positions.view(self.dtype, np.ndarray)
        else:
            positions = bytewise.copy(positions)
        if hasattr(self.part("rules"), "fault"):
            index, fault = self.arrays.first_fault(positions)
            if fault:
                which = f" at index {index}" if len(positions) > 1 else ""
                message = self.faults.get(fault, f"fault {fault}")
                raise UsageError(f"invalid position{which}: {message}")
        return positions

    def observe(self, positions: Array, seats: Array | int | None = None) -> Array:
        """Return what players see.

        Args:
            positions: (N,) packed.
            seats: One seat for all, or (N,) seats. By default it is each player to move.

        Returns:
            (N, D) float32, with entries from 0 to 1.

        Raises:
            UsageError: If a position is not valid, or a seat does not exist.
        """
        positions = self.check(positions)
        if seats is None:
            return self.arrays.observe(positions)
        if np.ndim(seats) == 0:
            seats = np.full(len(positions), seats)
        seats = checks.integers(seats, "seats", len(positions))
        if len(seats):
            checks.whole_number(seats.min(), "a seat", 0, self.num_players - 1)
            checks.whole_number(seats.max(), "a seat", 0, self.num_players - 1)
        return self.arrays.observe(positions, seats)

    def features(self, positions: Array) -> Array:
        """Return the inputs that value and AlphaZero networks take after the observation.

        Args:
            positions: (N,) packed.

        Returns:
            (N, F) float32, with seats counted from the player to move. F is 0 for a game without
            the part `features`.

        Raises:
            UsageError: If a position is not valid.
        """
        positions = self.check(positions)
        if "features" not in self.parts:
            return np.zeros((len(positions), 0), np.float32)
        return self.arrays.features(positions, self.part("features").size(self))

    def split_observation(self, x: Any) -> dict[str, Any]:
        """Split observations into their named pieces, which are views and keep their order.

        Args:
            x: (..., D), in numpy or torch. A value network's inputs are accepted too. The entries
                after the observation then get the name `features`.

        Raises:
            UsageError: If its last axis has another length.
        """
        size = self.observation_shape[0]
        features = self.part("features").size(self) if "features" in self.parts else 0
        shape = tuple(getattr(x, "shape", ()))
        if shape[-1:] not in ((size,), (size + features,)):
            raise UsageError(
                f"expected observations of shape (..., {size}), not {shape or checks.show(x)}"
            )
        layout = getattr(self.part("observation"), "layout", None)
        pieces = dict(layout(self.num_players)) if layout else {"observation": (size,)}
        if shape[-1] > size:
            pieces["features"] = (features,)

        views = {}
        start = 0
        for name, piece_shape in pieces.items():
            end = start + math.prod(piece_shape)
            views[name] = x[..., start:end].reshape(*shape[:-1], *piece_shape)
            start = end
        return views

    def action_masks(self, positions: Array) -> Array:
        """Return the legal actions of packed positions (N,), as bools (N, A).

        A row is all false if its position awaits chance, or if its game is over.
        """
        return self.arrays.masks(self.check(positions))

    def status(self, positions: Array) -> Status:
        """Return the player, the kind of node and the rewards of packed positions (N,).

        Returns:
            A named tuple of `player`, `is_chance` and `is_terminal` (N,), and of `rewards`
            (N, players).
        """
        return self.arrays.status(self.check(positions))

    def children(self, positions: Array, moves: Array) -> Array:
        """Return the positions after one move each. Chance that follows is left unresolved.

        Args:
            positions: (N,) packed.
            moves: (N,), an action for each decision, and an outcome for each chance position.

        Raises:
            UsageError: If a move is illegal.
        """
        positions = self.check(positions)
        moves = checks.integers(moves, "moves", len(positions))
        index = self.arrays.first_wrong_move(positions, moves)
        if index >= 0:
            reason = self.unpack(positions[index]).why_not(moves[index])
            raise UsageError(f"position {index}: {reason}")
        metering.note_look_ahead()
        return self.arrays.children(positions, moves)

    def expand(self, positions: Array) -> Expansion:
        """Return all M children of packed positions (N,), at decisions and at chance.

        Returns:
            A named tuple of `parent`, `move`, `probability` and `positions`, each (M,). They are
            ordered by parent, and then by move.
        """
        return self.arrays.expand(self.check(positions))

    def canonical(self, positions: Array) -> Array:
        """Return the canonical forms of packed positions (N,), as a new array.

        Equivalent positions have the same canonical form, byte for byte. If the game lacks the part
        `canonical`, the result is an unchanged copy.
        """
        positions = bytewise.copy(self.check(positions))
        if "canonical" in self.parts:
            self.arrays.make_canonical(positions)
        return positions

    def sample_outcomes(self, positions: Array, rng: np.random.Generator) -> Array:
        """Draw an outcome (N,) for each chance position. `children` plays them.

        Args:
            positions: (N,) packed, which all await chance.
            rng: The generator to draw with.

        Raises:
            UsageError: If a position does not await chance.
        """
        positions = self.check(positions)
        if not isinstance(rng, np.random.Generator):
            raise UsageError(
                "rng must be a numpy Generator, as from np.random.default_rng(0), "
                f"not {checks.show(rng)}"
            )
        is_chance = self.arrays.status(positions).is_chance
        if not is_chance.all():
            raise UsageError(
                "only positions that await chance have outcomes, and position "
                f"{is_chance.argmin()} does not"
            )
        dice = streams.make_streams(rng.integers(2**63), size=1, purpose=streams.Purpose.DICE)
        stream_indices = np.zeros(len(positions), np.int64)  # All draw from the one stream.
        return self.arrays.outcomes(positions, dice, stream_indices)

    # Parts

    def withhold(self, name: str, reason: str) -> None:
        """In a constructor, take away a part that these options do not allow.

        Args:
            name: The part.
            reason: A sentence that says which options do allow the part.
        """
        # This instance's attribute hides the class's `parts`, which other instances still use.
        vars(self)["parts"] = {part: module for part, module in self.parts.items() if part != name}
        self.withheld = {**self.withheld, name: reason}

    def part(self, name: str, instead: str = "") -> ModuleType:
        """Import and return a part.

        Args:
            name: The part, such as "rules" or "drawing".
            instead: Advice that is appended to the error message if the part is missing.

        Raises:
            MissingPartError: If the game does not offer it.
        """
        if name not in self.parts:
            reason = f" with these options. {self.withheld[name]}" if name in self.withheld else "."
            raise MissingPartError(
                f"the game {self.name} offers no {name}{reason} {instead}".strip()
            )
        return sys.modules.get(self.parts[name]) or importlib.import_module(self.parts[name])

    def bind(self, kernel: Kernel, *parts: str | None) -> "functools.partial[Any]":
        """Compile a kernel for this game, and return it with its first arguments filled in.

        Those arguments are the modules of `parts`, and then `rule_options`. A part that is given as
        None is replaced by `absent_parts`, whose rules do nothing.

        Every use of the rules passes through this method, so it also checks a user's game on first
        use.
        """
        if not self._is_checked:
            check_once(self, self.bind_unchecked)
            self._is_checked = True
        return self._kernels.get((kernel, parts)) or self.bind_unchecked(kernel, *parts)

    def bind_unchecked(self, kernel: Kernel, *parts: str | None) -> "functools.partial[Any]":
        """Do what `bind` does, without checking the game. The check itself calls this."""
        if (kernel, parts) in self._kernels:
            return self._kernels[kernel, parts]
        modules = tuple(self.part(name) if name else absent_parts for name in parts)
        if not self._is_built_in:
            digests.require_constants(game_code.playing_functions(self), self._constants)
        types = f"{self.dtype} {self._settings.dtype} {self.num_actions}"
        wrapper = functools.partial if kernels.are_ours(modules) else _UsersKernel
        self._kernels[kernel, parts] = wrapper(kernels.bind(kernel, modules, types), self._settings)
        return self._kernels[kernel, parts]

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the rules and options that the game's exact solution depends on.

        The hash ends with `?` if some code could not be hashed, so that an edit might go unnoticed.
        """
        parts = ("rules", "canonical", "stages", "rotation", "numbering")
        functions = game_code.functions_of(type(self), parts)
        rules = [namespace[name] for namespace, name in functions]
        text, is_whole = digests.digest((rules, self._start, self._settings), modules=())
        return text if is_whole else text + UNKNOWN

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Game) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        cls = type(self)
        is_script = cls.__module__ == game_code.SCRIPT
        # Another process cannot import a script or a user's file, so it is sent the code.
        if is_script or cls.__module__.startswith(PRIVATE):
            return game_code.remake, (game_code.code_of(cls), is_script, self._options)
        return functools.partial(cls, **self._options), ()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Game":
        return self

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in self._options.items())
        return f"{self.name}({options})"


def _check_start(start: Array) -> None:
    """Refuse a first position that lacks the shared fields, or whose dtype has padding."""
    fields: Mapping[str, Any] = start.dtype.fields or {}
    if start.shape != (1,) or any(field not in fields for field in _SHARED_FIELDS):
        raise UsageError(
            f"start must be a structured array of shape (1,) with the fields {_SHARED_FIELDS}"
        )
    if sum(field[0].itemsize for field in fields.values()) != start.dtype.itemsize:
        raise UsageError(
            "positions are compared by their bytes, so their dtype must have no padding"
        )


def require_game(game: object) -> Game:
    """Return `game`, or raise a `UsageError` if it is not a `Game`."""
    if not isinstance(game, Game):
        raise UsageError(f"expected a game, as from envs.make_game(name), not {checks.show(game)}")
    return game

"""The one engine for games in progress. `Batch`, the adapters and the trainers all run on it.

A *slot* is one game's place in a batch. To *deal* is to begin a new game in a slot. The *dice* are
a slot's random stream for all chance moves, cards included.
"""

from collections.abc import Mapping
from typing import Any, Final, Literal, NamedTuple, TypeAlias

import numpy as np

from envs.batch import one_game
from envs.batch.devices import HOST, ArrayOrTensor, Device, DeviceArray, Fault, Loop
from envs.batch.one_game import Mode
from envs.batch.threads import share
from envs.engine import bytewise, streams
from envs.engine.per_game import GameKernel
from envs.game import Game, require_game
from envs.position import Position
from envs.support import Array, UsageError, checks, metering, parsing, prefixed
from envs.support.reprs import summary

MAX_SIZE = 2**24
AUTO: Final = "auto"
MaxSteps: TypeAlias = int | Literal["auto"] | None
"""A limit on the actions in a game. "auto" means `game.max_steps`, and None means no limit."""
_NO_LIMIT = 2**62
_STAY = int(Mode.STAY)
_RESTART = int(Mode.RESTART)


class NotResetError(UsageError, RuntimeError):
    """An env or batch was used before its first `reset`, or must be reset after a failure."""


class NoChoiceError(UsageError):
    """With `skip_forced`, no game ever came to a choice."""


class Step(NamedTuple):
    """What N games show after a step. Later steps do not overwrite it, except in a CUDA graph.

    Attributes:
        observation: (N, D) float32, what the player to move sees.
        action_mask: (N, A) bool, true for that player's legal actions.
        player: (N,) int64, the seat to move.
        rewards: (N, players) float32, by seat, from the game that the action was played in.
        terminated: (N,) bool, true where that game ended by the rules.
        truncated: (N,) bool, true where that game was cut off at `max_steps`.
    """

    observation: ArrayOrTensor
    action_mask: ArrayOrTensor
    player: ArrayOrTensor
    rewards: ArrayOrTensor
    terminated: ArrayOrTensor
    truncated: ArrayOrTensor

    def __repr__(self) -> str:
        return summary(self)


class View(NamedTuple):
    """The first half of a `Step`: the decisions that the games now await."""

    observation: DeviceArray
    action_mask: DeviceArray
    player: DeviceArray


class Endings(NamedTuple):
    """The second half of a `Step`: the games that have ended."""

    rewards: DeviceArray
    terminated: DeviceArray
    truncated: DeviceArray

    @property
    def ended(self) -> DeviceArray:
        return self.terminated | self.truncated


def check_limit(steps: object, what: str) -> int | None:
    """Check a limit on steps, and return it as an int. None, for no limit, is returned as it is."""
    return None if steps is None else parsing.count(steps, what, 1, _NO_LIMIT)


def limit_of(game: Game, max_steps: MaxSteps) -> int | None:
    """Return the number of actions that an argument `max_steps` stands for, or None for never."""
    if isinstance(max_steps, str) and checks.fold(max_steps) == AUTO:
        return check_limit(game.max_steps, f"the max_steps of {game.name}")
    with prefixed(advice='. It may also be "auto" or None.'):
        return check_limit(max_steps, "max_steps")


class _Loops(dict[GameKernel, Loop]):
    """A game's kernels on a device, each bound when it is first used. A copy begins empty.

    `devices.Loop` says what each one takes and returns.
    """

    def __init__(self, device: Device, game: Game) -> None:
        self._device = device
        self._game = game

    def __missing__(self, kernel: GameKernel) -> Loop:
        self[kernel] = self._device.bind(kernel, self._game)
        return self[kernel]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Loops, (self._device, self._game)


class Slots:
    """`size` games in progress on a device, each in a slot with its own dice.

    Array arguments and attributes are held on the device, unless a docstring says "in numpy".

    Attributes:
        positions: (N,) packed, the games as they stand.
        finals: (N,) packed, the position that each slot's last game ended in.
        legal: (N,) records, the legal actions of each game as a set of bits.
        everywhere: (N,) bool and all true, for the argument `where`.
        started: Whether the games have been dealt and can be stepped. A failure clears this.
        settled: Whether no change to the games is half done. An adapter clears this while it makes
            a change in several stages, so that the next call can detect an interruption.
    """

    def __init__(
        self,
        game: Game,
        size: int,
        seed: object,
        max_steps: MaxSteps,
        skip_forced: bool,
        device: Device = HOST,
    ) -> None:
        self.game = require_game(game)
        self.size = parsing.count(size, "size", 1, MAX_SIZE)
        self.max_steps = limit_of(self.game, max_steps)
        self.skip_forced = checks.boolean(skip_forced, "skip_forced")
        self.device = device
        self.started = False
        self.settled = True
        self._loops = _Loops(device, self.game)
        if skip_forced and self.size > 1:
            # Deal one trial game, so that a game without choices is refused here and not at reset.
            Slots(game, size=1, seed=0, max_steps=max_steps, skip_forced=skip_forced).deal()

        start = game.pack([game.start()])
        legal_dtype = one_game.legal_dtype(game.arrays.words)
        self.everywhere = device.from_host(np.ones(self.size, np.bool_))
        self.positions = device.from_host(bytewise.repeat(start, self.size))
        self.finals = device.from_host(bytewise.repeat(start, self.size))
        self._start = device.from_host(start)
        self._dice_and_steps = device.from_host(np.zeros(self.size, one_game.SLOT))
        self.legal = device.from_host(np.zeros(self.size, legal_dtype))
        self._picks = device.from_host(np.zeros(self.size, one_game.PICKS))
        self._pick_rounds = device.zeros((1,), np.int64)
        self.seed(seed, np.ones(self.size, np.bool_))
        if not device.is_host:
            self._last_actions = device.zeros((self.size,), np.int64)
            self._metered = device.zeros((1,), np.int64)
            self._load_kernels()

    def _load_kernels(self) -> None:
        """Load each kernel by running it on zero games. A CUDA graph cannot load one in capture."""
        actions = self.device.zeros((self.size,), np.int64)
        self._loops[one_game.keep_action](0, 0, actions, self._last_actions)
        self._loops[one_game.is_legal](0, 0, self.legal, actions, self.everywhere)
        self._advance(0, 0, actions, self.everywhere, _STAY, self.blank_endings())
        self._look(0, 0, self.blank_view())
        self._pick(0, 0, actions)
        self._loops[one_game.count_legal](0, 0, self.legal, actions)

    # Beginning games

    def seed(self, seed: object, where: Array) -> None:
        """Give new random streams to the slots in `where`, which is in numpy."""
        dice_and_steps = self.device.to_host(self._dice_and_steps)
        dice_and_steps["dice"] = streams.make_streams(seed, self.size, streams.Purpose.DICE)
        self.device.put(self._dice_and_steps, where, dice_and_steps.compress(where))

        picks = np.empty(self.size, one_game.PICKS)
        picks["stream"] = streams.make_streams(seed, self.size, streams.Purpose.RANDOM_ACTIONS)
        # Drawing random actions advances no stream. Instead, all streams share one count of draws,
        # which is added to their counters. Subtracting it makes a new stream start at its first.
        counters = picks["stream"][:, 1]
        counters -= self.device.to_host(self._pick_rounds).astype(np.uint64)
        self.device.put(self._picks, where, picks.compress(where))

    def starts(self, positions: Any, where: Array) -> Array:
        """Check starting positions, and return one for each slot in `where`, in numpy."""
        if isinstance(positions, Position):
            positions = [positions]
        if isinstance(positions, list | tuple):
            positions = self.game.pack(positions)
        packed = self.game.check(positions)
        wanted = int(where.sum())
        if len(packed) == self.size:
            packed = packed.compress(where)
        elif len(packed) == 1:
            packed = bytewise.repeat(packed, wanted)
        elif len(packed) != wanted:
            raise UsageError(
                f"expected one position, or one for each of the {self.size} slots, "
                f"not {len(packed)}"
            )
        if self.game.arrays.status(packed).is_terminal.any():
            raise UsageError("a game cannot start from a position that is over")
        return packed

    def deal(self, where: Array | None = None, starts: Array | None = None) -> None:
        """Begin new games in `where`, from `starts` if given. Both arguments are in numpy."""
        where = np.ones(self.size, np.bool_) if where is None else where
        self.started = False  # Until the kernel has run, the legal actions are the old games'.
        if starts is not None:
            self.device.put(self.positions, where, starts)
        mode = int(Mode.DEAL if starts is None else Mode.DEAL_HERE)
        no_actions = self.device.zeros((self.size,), np.int64)
        moving = self.device.from_host(where)
        self._advance(0, self.size, no_actions, moving, mode, self.blank_endings())
        self.check()
        self.started = True

    # Playing

    def step(
        self,
        actions: DeviceArray,
        where: DeviceArray,
        threads: int = 1,
        next_picks: DeviceArray | None = None,
    ) -> tuple[View, Endings]:
        """Play an action in each game in `where`, and deal again those that end.

        Args:
            actions: (N,) int64. If one is illegal, no game moves.
            where: (N,) bool.
            threads: How many threads may share the games.
            next_picks: (N,) int64. If given, it is filled with a random legal action for each new
                position. That is quicker than a later `pick`, since the threads are awake.
        """
        if not self.device.is_host:
            self._loops[one_game.keep_action](0, self.size, actions, self._last_actions)
            actions = self._last_actions
        self.require_legal(actions, where)
        if metering.running:
            self._meter(where)
        view = self.blank_view()
        endings = self.blank_endings()

        def work(first: int, end: int) -> None:
            self._advance(first, end, actions, where, _RESTART, endings)
            self._look(first, end, view)
            if next_picks is not None:
                self._pick(first, end, next_picks)

        share(work, self.size, threads)
        self._check_unless_capturing()
        return view, endings

    def view(self, threads: int = 1) -> View:
        """Return what each player to move sees and may do."""
        view = self.blank_view()
        share(lambda first, end: self._look(first, end, view), self.size, threads)
        self._check_unless_capturing()
        return view

    def show(self, threads: int = 1) -> Step:
        """Return a `Step` with the current observations and masks, in which no game has ended."""
        return self.hand_out(self.view(threads), self.blank_endings())

    def hand_out(self, view: View, endings: Endings) -> Step:
        """Return the two halves of a step as the user gets them."""
        fields = (*view, *endings)
        if self.device is HOST:
            return Step._make(fields)
        return Step._make(map(self.device.hand_out, fields))

    def blank_view(self) -> View:
        """Return arrays for `look` to fill in."""
        observations = self.device.empty((self.size, *self.game.observation_shape), np.float32)
        masks = self.device.empty((self.size, self.game.num_actions), np.bool_)
        return View(observations, masks, self.device.empty((self.size,), np.int64))

    def blank_endings(self) -> Endings:
        """Return arrays in which `advance` notes the games that end."""
        rewards = self.device.zeros((self.size, self.game.num_players), np.float32)
        terminated = self.device.zeros((self.size,), np.bool_)
        return Endings(rewards, terminated, self.device.zeros((self.size,), np.bool_))

    def require_legal(self, actions: DeviceArray, where: DeviceArray) -> None:
        """Refuse an illegal action in any game in `where`."""
        first_illegal = self._loops[one_game.is_legal](0, self.size, self.legal, actions, where)
        if first_illegal < self.size:
            raise self._illegal(first_illegal, actions)

    def advance(self, actions: DeviceArray, where: DeviceArray, endings: Endings) -> None:
        """Play legal `actions` in `where`. Note ended games in `endings`; they do not restart."""
        if metering.running:
            self._meter(where)
        self._advance(0, self.size, actions, where, _STAY, endings)

    def _meter(self, where: DeviceArray) -> None:
        """Tell the meters how many games in `where` have more than one legal action."""
        has_choice = where if self.skip_forced else where & (self.count_legal() > 1)
        metering.count_decisions(has_choice, None if self.device.is_host else self._metered)

    def look(self, view: View) -> None:
        """Write what each player to move sees and may do."""
        self._look(0, self.size, view)

    def pick(self) -> DeviceArray:
        """Return a uniformly random legal action for each game. Draws repeat until `use_picks`."""
        actions = self.device.empty((self.size,), np.int64)
        self._pick(0, self.size, actions)
        return actions

    def use_picks(self) -> None:
        """Advance the random streams of `pick`, so that its next call makes new draws."""
        if self.device.is_host:
            self._pick_rounds[0] += 1  # In numpy, indexing is far quicker than `+=` on the array.
        else:
            self._pick_rounds += 1

    def count_legal(self) -> DeviceArray:
        """Return the number (N,) of legal actions in each game."""
        counts = self.device.empty((self.size,), np.int64)
        self._loops[one_game.count_legal](0, self.size, self.legal, counts)
        return counts

    # The kernels, for the games from `first` up to `end`

    def _advance(
        self,
        first: int,
        end: int,
        actions: DeviceArray,
        where: DeviceArray,
        mode: int,
        endings: Endings,
    ) -> None:
        try:
            first_failed = self._loops[one_game.advance](
                first,
                end,
                self.positions,
                self._dice_and_steps,
                self.legal,
                self.finals,
                self._start,
                actions,
                where,
                mode,
                self.max_steps or _NO_LIMIT,
                self.skip_forced,
                *endings,
            )
            if first_failed < end:
                raise self._no_choice()
        except Exception:
            self.started = False  # A game has been left in the middle of a move.
            raise

    def _look(self, first: int, end: int, view: View) -> None:
        observations, masks, players = view
        rows = self.device.as_rows(masks)
        look = self._loops[one_game.look]
        look(first, end, self.positions, self.legal, observations, rows, players)

    def _pick(self, first: int, end: int, actions: DeviceArray) -> None:
        fits_a_byte = self.game.num_actions <= 8  # One bit for each action.
        pick = self._loops[one_game.pick]
        pick(first, end, self._picks, self.legal, self._pick_rounds, fits_a_byte, actions)

    # Faults

    def _check_unless_capturing(self) -> None:
        if not self.device.is_host and not self.device.is_capturing():
            self.check()

    def check(self) -> None:
        """Wait for the device, and raise the error of any kernel that has failed on it."""
        try:
            fault: Fault | None = self.device.take_fault()
        except Exception:
            self.started = False  # A rule has raised, and only some games have moved.
            raise
        if fault is None:
            return
        if fault.kernel is one_game.is_legal:
            raise self._illegal(fault.slot, self._last_actions)
        self.started = False
        raise self._no_choice()

    def _illegal(self, slot: int, actions: DeviceArray) -> UsageError:
        return UsageError(f"slot {slot}: {self.position(slot).why_not(int(actions[slot]))}")

    def _no_choice(self) -> NoChoiceError:
        return NoChoiceError(
            f"nobody had a choice in {one_game.MAX_DEALS:,} games in a row of {self.game!r}, so "
            "skip_forced leaves nothing to play. Use other options, or skip_forced=False."
        )

    def require_started(self) -> None:
        if not self.started:
            raise NotResetError(
                "no game has started, or the last reset or step did not finish: call reset() first"
            )

    def require_settled(self) -> None:
        if not self.settled:
            raise NotResetError(
                "the last reset or step was interrupted or failed: call reset() first"
            )
        self.require_started()

    # Reading and saving

    def position(self, slot: int) -> Position:
        """Return the position in one slot."""
        packed = self.device.to_host(self.positions[slot : slot + 1])
        return Position(self.game, packed.tobytes())

    def _records(self) -> dict[str, DeviceArray]:
        return {
            "positions": self.positions,
            "finals": self.finals,
            "slots": self._dice_and_steps,
            "legal": self.legal,
            "picks": self._picks,
        }

    def state_dict(self) -> dict[str, Any]:
        """Return the games with their random streams, as bytes that any device can take in."""
        records = self._records().items()
        state = {name: self.device.to_host(array).view(np.uint8) for name, array in records}
        pick_rounds = int(self._pick_rounds[0])
        return state | {"pick_rounds": pick_rounds, "started": self.started}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from the result of `state_dict`.

        Raises:
            UsageError: If the state is of another game or number of games, or is damaged.
        """
        everywhere = np.ones(self.size, np.bool_)
        for name, records in self._records().items():
            dtype = self.device.to_host(records[:1]).dtype
            if state[name].nbytes != self.size * dtype.itemsize:
                raise UsageError(f"the {name} of its games do not fit the configuration")
            self.device.put(records, everywhere, state[name].view(dtype))
        self.game.check(self.device.to_host(self.positions))
        self._pick_rounds[0] = state["pick_rounds"]
        self.started = state["started"]

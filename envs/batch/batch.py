"""Many games at once."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from envs.batch import devices
from envs.batch.devices import ArrayOrTensor, Device, DeviceArray
from envs.batch.pickling import Independent
from envs.batch.slots import AUTO, MaxSteps, Slots, Step
from envs.batch.threads import MAX_THREADS, exclusive, require_free
from envs.game import Game
from envs.support import Array, UsageError, checks

if TYPE_CHECKING:
    import torch


def _choose_device(name: "str | torch.device | None", threads: int) -> Device:
    if name is None:
        return devices.HOST
    kind = checks.pick(str(name).partition(":")[0], ("cpu", "cuda"), "device for a batch")
    if kind == "cuda" and threads > 1:
        raise UsageError("threads share a batch on the CPU, so a batch on a GPU takes none")
    return devices.for_tensors(devices.find_torch_device(name))


class Batch(Independent):
    """`size` games that step together.

    The batch plays chance's moves itself, so every position awaits a decision. A game that ends
    restarts in the same step. After Ctrl-C in `step`, each game has either made its whole move or
    none of it, and play can continue.

    Args:
        game: The game, as from `make_game`.
        size: The number of games, N. Each has a slot, in which the next game begins when it ends.
        seed: With one seed, the games in slot `i` depend only on `(seed, i)` and their own actions.
            With a seed for each slot, they depend on `seed[i]` instead. None takes a fresh seed.
        threads: How many threads share a large batch on the CPU. The games do not depend on it.
        max_steps: A game is cut off after this many actions, counting all seats and the actions
            that `skip_forced` plays. "auto" is `game.max_steps`, and None never cuts off.
        skip_forced: Whether the batch itself plays an action that is the only legal one. A game
            that ends before any choice is then restarted, and not reported. That biases scores, so
            it is for training only.
        device: None gives numpy arrays. "cpu" gives torch tensors. "cuda" or "cuda:1" steps the
            games on that GPU, and gives tensors there. The games are the same on all of them.

    Raises:
        UsageError: If an argument is wrong, the device cannot be used, or a rule cannot run on it.
    """

    def __init__(
        self,
        game: Game,
        size: int = 4096,
        seed: int | Sequence[int] | Array | None = 0,
        threads: int = 1,
        max_steps: MaxSteps = AUTO,
        skip_forced: bool = False,
        device: "str | torch.device | None" = None,
    ) -> None:
        self.threads = checks.whole_number(threads, "threads", 1, MAX_THREADS)
        chosen_device = _choose_device(device, self.threads)
        self._slots = Slots(game, size, seed, max_steps, skip_forced, chosen_device)
        self._plays_at_random = False
        self._next_picks: DeviceArray | None = None

    @property
    def game(self) -> Game:
        """The game that every slot plays."""
        return self._slots.game

    @property
    def size(self) -> int:
        """The number of games, N."""
        return self._slots.size

    @property
    def positions(self) -> Array:
        """A packed copy (N,) of the current positions, in numpy on any device."""
        require_free(self)
        self._slots.require_started()
        return self._slots.device.to_host(self._slots.positions)

    @property
    def final_positions(self) -> Array:
        """A packed copy (N,) of the games' last positions. It is valid where one has just ended."""
        require_free(self)
        return self._slots.device.to_host(self._slots.finals)

    @exclusive
    def reset(
        self,
        seed: int | Sequence[int] | Array | None = None,
        where: ArrayOrTensor | None = None,
        positions: object = None,
    ) -> Step:
        """Begin new games.

        Args:
            seed: As for the constructor. With None, the random streams continue.
            where: (N,) bool, the slots to begin games in. By default that is all of them.
            positions: The positions to start from, in place of the game's own start. Give one
                position, one for each slot, or one for each slot in `where`, packed or as a list.

        Returns:
            The observations and masks of all games, with zero rewards.

        Raises:
            UsageError: If an argument is wrong, or if the first reset leaves out a slot.
        """
        slots = self._slots
        if slots.device.is_capturing():
            raise UsageError("reset() waits for the GPU, so it cannot be part of a CUDA graph")
        slots.check()
        chosen = np.ones(self.size, np.bool_)
        if where is not None:
            chosen = checks.flags(where, "where", self.size)
        if not slots.started and not chosen.all():
            raise UsageError(
                "the first reset, or one after an unfinished one, must start every slot, "
                "without `where`"
            )
        starts = None if positions is None else slots.starts(positions, chosen)
        self._next_picks = None
        if seed is not None:
            slots.seed(seed, chosen)
        slots.deal(chosen, starts)
        return slots.show(self.threads)

    @exclusive
    def step(self, actions: ArrayOrTensor, where: ArrayOrTensor | None = None) -> Step:
        """Play one action in each game, and then chance's moves.

        Args:
            actions: (N,) integers. With a device, they must be on it.
            where: (N,) bool, the games that move. By default that is all of them.

        Returns:
            The observations and masks of all games, and the results of those that have ended.

        Raises:
            UsageError: If an action is illegal. Then no game has moved. Inside a CUDA graph,
                `check` raises this instead.
        """
        slots = self._slots
        device = slots.device
        slots.require_started()
        actions = device.take_in(actions, "actions", slots.size, np.int64)
        moving = slots.everywhere
        if where is not None:
            moving = device.take_in(where, "where", self.size, np.bool_)

        # A caller who has just asked for random actions is likely to ask again. Picking those now
        # saves waking the threads a second time.
        next_picks = None
        if self._plays_at_random and self.threads > 1:
            next_picks = device.empty((self.size,), np.int64)
        self._plays_at_random = False
        self._next_picks = None
        view, endings = slots.step(actions, moving, self.threads, next_picks)
        self._next_picks = next_picks
        return slots.hand_out(view, endings)

    @exclusive
    def random_actions(self) -> ArrayOrTensor:
        """Return a uniformly random legal action (N,) for each game, without affecting chance."""
        slots = self._slots
        slots.require_started()
        actions = self._next_picks
        self._next_picks = None
        self._plays_at_random = True
        if actions is None:
            actions = slots.pick()
        slots.use_picks()
        return slots.device.hand_out(actions)

    @exclusive
    def check(self) -> None:
        """Raise the fault, if any, that has happened inside a CUDA graph.

        A step in a graph cannot wait for its own result. So a fault is recorded on the GPU, and no
        game moves until this method has raised it. Outside a graph, `step` raises at once.

        Raises:
            UsageError: If an action was illegal. If a rule has raised, that is raised instead.
        """
        self._slots.check()

    def state_dict(self) -> dict[str, Any]:
        """Return the games and their random streams, as a run saves them for a learner."""
        require_free(self)
        return self._slots.state_dict()

    @exclusive
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from the `state_dict` of a batch of the same game and size, on any device."""
        self._next_picks = None
        self._slots.load_state_dict(state)

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"Batch({self.game!r}, size={self.size})"

"""What the learners share: a network, its optimiser, the games in progress, and saving all of that."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch

import agents
from agents.networks.weights import Weights, network_shape, read_layers
from envs import Game
from envs.batch.seating import Seating
from envs.batch.slots import Ending, Slots
from envs.engine import streams
from envs.support import Array, UsageError
from training.runs.config import RunConfig
from training.runs.network import Perceptron, find_device, uses_bfloat16

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class DivergedError(UsageError):
    """The loss or the weights are no longer finite."""


class Learner:
    """A subclass writes `collect` and `update`."""

    losses: ClassVar[tuple[str, ...]]
    skips_forced: ClassVar[bool]
    wants_checkpoint = False
    """Set by an update whose weights must be among the run's checkpoints."""

    def __init__(self, config: RunConfig, game: Game, start: Weights | None, pool: Sequence[Any] = (None,)) -> None:
        """`pool` holds whom the other seats are drawn from; None is the learner itself."""
        self.config, self.game = config, game
        self.iteration = self.steps = self.games = 0
        self.device = find_device(config.device)
        torch.set_num_threads(config.threads)
        inputs, outputs = network_shape(config.kind, game)
        sizes, seed = (inputs, *config.widths, outputs), streams.derive_seed(config.seed) >> 1
        self.network = Perceptron(sizes, seed, uses_bfloat16(config.dtype, self.device)).to(self.device)
        if start is not None:
            self.network.load(start.layers)
        self.optimizer = torch.optim.Adam(self.network.parameters(), config.learning_rate, eps=1e-5, fused=True)
        self.slots = Slots(game, config.games, None, config.max_steps, self.skips_forced)
        self.seating = Seating(self.slots, config.seed, agents.make, pool=pool)

    @property
    def remaining(self) -> float:
        """The share of the run that is still to come."""
        return 1 - self.steps / self.config.steps

    def iterate(self) -> dict[str, float]:
        """Play one rollout, learn from it, and return the losses.

        All randomness outside the games comes from `(seed, iteration)`, so a checkpoint need not hold it.
        """
        config, self.wants_checkpoint = self.config, False
        seed = streams.derive_seed(config.seed, self.iteration)
        self.seating.reseed_members(seed)
        if not self.slots.started:
            self.seating.deal(self.slots.everywhere)
        length = min(config.rollout, -((self.steps - config.steps) // config.games))
        rng = np.random.default_rng(seed)
        losses = self.update(rng, self.collect(rng, length))
        self.require_finite(
            np.array(list(losses.values())), *(array for layer in self.network.layers() for array in layer)
        )
        self.iteration += 1
        return losses

    def warm_up(self) -> None:
        """Compile or load the kernels on a copy of the games, so that the run's pace leaves out start-up."""
        live = self.slots, self.seating, self.games
        self.slots = Slots(self.game, 2, 0, self.config.max_steps, self.skips_forced)
        self.seating = Seating(self.slots, 0, agents.make, pool=[None])
        self.seating.deal(self.slots.everywhere)
        self.collect(np.random.default_rng(0), 1)
        self.slots, self.seating, self.games = live

    def collect(self, rng: np.random.Generator, length: int) -> Any:
        """Play `length` steps of every game, and return what `update` learns from."""
        raise NotImplementedError

    def update(self, rng: np.random.Generator, rollout: Any) -> dict[str, float]:
        """Learn from a rollout, add its decisions to `steps`, and return the losses."""
        raise NotImplementedError

    def require_finite(self, *arrays: Array) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            raise DivergedError(f"the loss or the network turned NaN at about step {self.steps:,}")

    def restart(self, endings: Array) -> None:
        """Begin new games where they ended."""
        if (ended := endings != Ending.NONE.value).any():
            self.games += int(ended.sum())
            self.seating.deal(ended)

    def minibatches(self, rng: np.random.Generator, *columns: Array) -> Iterator[list[torch.Tensor]]:
        """Yield one shuffled pass over equally long arrays. Leftovers are spread, so no minibatch is tiny."""
        size = len(columns[0])
        for rows in np.array_split(rng.permutation(size), max(1, size // self.config.minibatch)):
            yield [torch.from_numpy(column.take(rows, axis=0)).to(self.device) for column in columns]

    def weights(self, origin: Mapping[str, Any] | None = None) -> Weights:
        return Weights(self.config.kind, self.game, self.network.layers(), dict(origin or {}))

    # Exact resume

    def _live_arrays(self) -> dict[str, Array]:
        """The games in progress and their random streams, as views that can be written back into."""
        slots, seating = self.slots, self.seating
        return {
            "games.positions": slots.positions.view(np.uint8),
            "games.slots": slots.state.view(np.uint8),
            "games.legal": slots.legal.view(np.uint8),
            "games.seats": seating.seats,
            "games.owners": seating.owners,
            "games.seat_streams": seating.seat_streams,
            "games.opponent_streams": seating.opponent_streams,
        }

    def state(self) -> dict[str, Array]:
        """Return all that the rest of the run depends on. It needs one iteration to have been done."""
        arrays = self.weights().arrays() | self._live_arrays()
        for index, parameter in enumerate(self.network.parameters()):
            arrays |= {f"adam.{index}.{name}": self.optimizer.state[parameter][name].cpu().numpy() for name in _MOMENTS}
        return arrays | {"counters": np.array([self.iteration, self.steps, self.games])}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        def saved(name: str, shape: Sequence[int], dtype: Any = np.float32) -> Array:
            if name not in arrays or arrays[name].shape != tuple(shape) or arrays[name].dtype != dtype:
                raise UsageError(f"its {name} is missing, or does not fit the configuration")
            return arrays[name]

        layers = {name: saved(name, array.shape) for name, array in self.weights().arrays().items()}
        self.network.load(read_layers(layers, *network_shape(self.config.kind, self.game)))
        moments = {
            index: {n: torch.tensor(saved(f"adam.{index}.{n}", () if n == "step" else p.shape)) for n in _MOMENTS}
            for index, p in enumerate(self.network.parameters())
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        for name, live in self._live_arrays().items():
            live[...] = saved(name, live.shape, live.dtype)
        self.game.check(self.slots.positions)
        self.slots.started = True
        self.iteration, self.steps, self.games = saved("counters", (3,), np.int64).tolist()

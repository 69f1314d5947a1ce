"""The base class of every training algorithm. Importing it does not load torch."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from agents.loading.program import Program
from agents.networks.weights import Weights
from envs import Game
from envs.batch import devices
from envs.batch.opponents import Agent
from envs.engine import streams
from envs.support import UsageError, checks
from training.runs.games import SELF, Games, is_self_play
from training.runs.run_settings import RunSettings

if TYPE_CHECKING:
    import torch

WIDTHS = (128, 128)
MUON_DECAY = 0.05
_RESERVED_NAMES = (
    *("make_game", "trainer", "callback", "help"),
    *("format", "options", "game_file", "code", "inputs", "dtype_chosen_for"),
)
"""No setting may have one of these names, since calls, commands and files already use them."""


class Learner:
    """A training algorithm.

    A run calls `collect` and then `update`, until `steps` is at its budget. A subclass writes those
    two and `agent`, and may add `Settings`. A run saves every attribute that it can, and resumes to
    the same bits if all randomness comes from `rng` or from the global generators. Apart from
    the documented ones, this class's attributes begin with `_flyflea`, so a subclass cannot clash.

    Args:
        game: The game to learn.
        settings: An instance of `Settings`.

    Attributes:
        game: The game to learn.
        settings: The run's settings.
        device: The torch device to train on.
        steps: The decisions that have been learned from. The subclass adds to it.
        iteration: How many updates are done.
    """

    Settings: ClassVar[type[RunSettings]] = RunSettings
    """The flags of every trainer. A subclass of it adds typed attributes with defaults."""
    saved_for_play: ClassVar[tuple[str, ...]] = ("network",)
    """The attributes that `agent` needs, which are the run's weights. The weights also hold each
    attribute that is a torch module and that `agent` uses, directly or through other code of yours.
    If a subclass does not set this, they hold every other attribute that `agent` uses, too."""
    saved_for_resume: ClassVar[tuple[str, ...]] = ()
    """Attributes that must be saved whole. If one cannot be, the run is refused at its start."""
    losses: ClassVar[tuple[str, ...]] = ()
    """The first columns of progress.csv. Others are added as `update` returns them."""
    past_settings: ClassVar[Mapping[str, Any]] = {}
    """The keywords of `agent` with which the opponent `past` plays."""

    def __init_subclass__(cls) -> None:
        if not issubclass(cls.Settings, RunSettings):
            raise UsageError(
                f"{cls.__name__}.Settings must be a subclass of training.Learner.Settings"
            )
        typed = inspect.get_annotations(cls.Settings)
        for name in typed:
            if name in _RESERVED_NAMES:
                raise UsageError(f"{cls.__name__} cannot have a setting {name}: that name is taken")
        if "__dataclass_fields__" in vars(cls.Settings):
            return
        for name, value in vars(cls.Settings).items():
            if name not in typed and not name.startswith("_") and not hasattr(value, "__get__"):
                raise UsageError(
                    f"the setting {name} of {cls.__name__} needs a type, such as int or float"
                )
        dataclass(frozen=True, kw_only=True)(cls.Settings)

    def __init__(self, game: Game, settings: Any) -> None:
        self.game = game
        self.settings = settings
        self.device = devices.find_torch_device(settings.device)
        self.steps = 0
        self.iteration = 0
        self._flyflea_games: list[Games] = []
        self._flyflea_networks: list[torch.nn.Module] = []

    # What a subclass writes

    def collect(self, rng: np.random.Generator) -> Any:
        """Play for a while, and return what `update` is to learn from.

        Args:
            rng: A generator that is seeded for this iteration, as the global ones are.
        """
        raise UsageError(f"{type(self).__name__} needs a method collect(self, rng)")

    def update(self, rng: np.random.Generator, rollout: Any) -> Mapping[str, Any] | None:
        """Learn from a rollout.

        Args:
            rng: The generator that `collect` has used.
            rollout: What `collect` has returned.

        Returns:
            Numbers, or tensors with one entry, by name. They go into progress.csv.
        """
        raise UsageError(f"{type(self).__name__} needs a method update(self, rng, rollout)")

    def agent(self, seed: int) -> Agent:
        """Return an agent that plays what has been learned.

        It is called on a new learner on the CPU, into which only the weights have been loaded.
        Further keywords of a subclass's method are settings of the run's spec.

        Args:
            seed: For the agent's random choices.
        """
        raise UsageError(f"{type(self).__name__} needs a method agent(self, seed)")

    # What a subclass may call

    @property
    def remaining(self) -> float:
        """The share of the run that is still to come."""
        return max(0.0, 1 - self.steps / self.settings.steps)

    def make_network(
        self, inputs: int, outputs: int, default: Callable[..., Any] | None = None
    ) -> "torch.nn.Module":
        """Return a network from float32 (N, inputs) to float32 (N, outputs), on `device`.

        It is in training mode during `update`, and in eval mode at all other times.

        Args:
            inputs: The size of a row of inputs.
            outputs: The size of a row of outputs.
            default: Is called as `default(game, inputs, outputs)`, unless the setting `network`
                names another. Without either, the network is PPO's: a perceptron with two hidden
                layers of 128, which standardises inputs that begin with the observation.

        Raises:
            UsageError: If the network does not have that shape, or has nothing to learn.
        """
        from agents.loading.own_networks import build_network
        from training.runs import muon
        from training.runs.perceptron import standardising_perceptron

        def perceptron(game: Game, inputs: int, outputs: int) -> "torch.nn.Module":
            seed = first_seed(self.settings) + len(self._flyflea_networks)
            return standardising_perceptron((inputs, *WIDTHS, outputs), seed, game)

        inputs = checks.whole_number(inputs, "inputs", 0)
        outputs = checks.whole_number(outputs, "outputs", 0)
        program = self.settings.network
        factory = program.load() if program else default or perceptron
        keywords = program.settings if program else {}
        network = build_network(factory, keywords, self.game, inputs, outputs, self.device)
        muon.note_inputs(network, inputs)
        self._flyflea_networks.append(network)
        return network

    def make_optimizer(
        self, network: "torch.nn.Module", learning_rate: float
    ) -> "torch.optim.Optimizer":
        """Return PPO's default optimiser: Muon for the hidden layers, and Adam for the rest.

        Args:
            network: A network from `make_network`, or a module that holds several. In any other
                module, the last matrix counts as the output layer.
            learning_rate: The rate of its one group of parameters.
        """
        from training.runs.muon import Muon, hidden_matrices

        if not hasattr(network, "modules"):
            raise UsageError(
                f"make_optimizer takes the network itself, not a {type(network).__name__}"
            )
        return Muon(network.parameters(), hidden_matrices(network), learning_rate, MUON_DECAY)

    def make_games(
        self, opponents: Sequence[Any] = (SELF,), skip_forced: bool = True, tensors: bool = False
    ) -> Games:
        """Return `settings.games` games that step like a `Batch`, and are saved with the run.

        Args:
            opponents: Each other seat of each game is drawn from these: "self", "past", specs and
                agents. They move inside `step`.
            skip_forced: Whether actions without an alternative are played automatically.
            tensors: Whether `look` and `step` use tensors on `device`, and not numpy arrays. In
                self-play on a GPU, the games then run there too.
        """
        device: devices.Device = devices.HOST
        if checks.boolean(tensors, "tensors") and is_self_play(opponents):
            device = devices.for_tensors(self.device)
        elif tensors:
            device = devices.HostWithTensors(self.device)
        return add_games(self, opponents, skip_forced, device)

    # What the run calls

    def _flyflea_export(self) -> Weights | None:
        """Return weights that play without this learner, if it has any."""
        return None

    def _flyflea_import(self, weights: Weights) -> None:
        """Load the weights of a bare network into `self.network`."""
        from agents.loading.own_networks import import_network
        from training.runs.perceptron import Perceptron

        network = getattr(self, "network", None)
        if weights.code and network is not None:
            import_network(network, weights)
        elif isinstance(network, Perceptron):
            network.load(weights)
        else:
            raise UsageError(
                f"{type(self).__name__} has no self.network that these weights fit. That must be "
                "the built-in network from make_network, with the same sizes. To start from any "
                "other, call agents.load_network in your __init__, and leave out --init."
            )

    @classmethod
    def _flyflea_for_play(cls, weights: Weights, programs: Mapping[str, Program]) -> "Learner":
        """Return a learner that plays by `weights`, as `LearnerClass` in `agents` asks."""
        from training.runs.training import Training

        return Training.for_play(weights, programs).learner


def add_games(
    learner: Learner, opponents: Sequence[Any], skip_forced: bool, device: devices.Device
) -> Games:
    """Make games for a learner on `device`, and let the run know of them."""
    settings = learner.settings
    earlier = len(learner._flyflea_games)
    # Each further set of games has its own seed. The 3 keeps it apart from the evaluations' seeds.
    seed = streams.derive_seed(settings.seed, 0, 3, earlier) if earlier else settings.seed
    games = Games(
        learner.game, settings.games, seed, opponents, settings.max_steps, skip_forced, device
    )
    learner._flyflea_games.append(games)
    return games


def first_seed(settings: RunSettings) -> int:
    """Return the seed of a run's initial weights. It fits a signed 64-bit integer."""
    return streams.derive_seed(settings.seed) >> 1


def overrides(learner: Learner, name: str) -> bool:
    """Tell whether the user's code has replaced a method or a class attribute of flyflea's."""
    if name in vars(learner):
        return True
    owner = next(cls for cls in type(learner).__mro__ if name in vars(cls))
    return not is_built_in(owner)


def is_built_in(cls: type) -> bool:
    """Tell whether a class is flyflea's."""
    return cls.__module__.startswith("training.")

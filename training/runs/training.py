"""A learner, and what a run does with it: iterate, check, and take its weights."""

import dataclasses
import functools
from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any, Self

import numpy as np
import torch

from agents.loading.own_models import with_code
from agents.loading.program import Program
from agents.networks.learned import agent_of
from agents.networks.signatures import Signature, signature_of
from agents.networks.weights import Weights, takes_features
from agents.saving.kinds import LEFT_TO_INIT, modules_in, parts_of
from agents.saving.reader import Reader
from agents.saving.writer import Writer
from agents.torch_globals import seeded
from envs import Game, migrations
from envs.batch.devices import find_torch_device
from envs.batch.opponents import Agent
from envs.engine import streams
from envs.support import UsageError, checks
from training.runs.config import ChosenDtype, RunConfig, agent_settings, learner_class
from training.runs.for_play import names_used_in_play
from training.runs.games import Games
from training.runs.learner import Learner, first_seed, overrides
from training.runs.network_settings import FLOAT32, NetworkSettings
from training.runs.run_settings import RunSettings
from training.runs.schedules import progress_of, restore_progress
from training.settings import checked, game_settings

OUTSIDE = (Learner, RunSettings, Games, Program)
"""The classes that are skipped when a learner is saved. They are saved elsewhere, or not at all."""


class Training:
    """A new learner, whose initial weights depend on the seed alone.

    Args:
        config: The run's configuration.
        game: Its game, if that is already made.

    Attributes:
        config: The configuration, with the dtype that `--dtype auto` chose.
        settings: The settings that the learner was made with.
        learner: The learner.
    """

    def __init__(self, config: RunConfig, game: Game | None = None) -> None:
        device = find_torch_device(config.settings.device)
        self.config = _with_chosen_dtype(config, device)
        self.settings = config.settings
        if self.config.chosen_dtype:
            self.settings = self.config.replace(dtype=self.config.chosen_dtype.dtype).settings
        self.game = game or config.make_game()
        cls = learner_class(config.trainer)
        with seeded(first_seed(self.settings), device):
            self.learner = cls(self.game, self.settings)
        if "_flyflea_games" not in vars(self.learner):
            raise UsageError(f"{cls.__name__}.__init__ must call super().__init__(game, settings)")
        if self.settings.network and not self.learner._flyflea_networks:
            raise UsageError(
                f"{cls.__name__} takes no --network, since it does not call make_network"
            )
        self._first_functions = {
            name: value
            for name, value in vars(self.learner).items()
            if isinstance(value, FunctionType | MethodType | functools.partial)
        }

    @classmethod
    def for_play(cls, weights: Weights, programs: Mapping[str, Program]) -> Self:
        """Return a learner on the CPU that can only play, by `weights`.

        Settings that name agents are not stored with weights, since they could run code.
        """
        settings_class = learner_class(programs["trainer"]).Settings
        left_out = ("options", *agent_settings(settings_class))
        stored = weights.code["settings"]
        values = {key: value for key, value in stored.items() if key not in left_out}
        values |= game_settings(weights.game, keywords={})
        values = checked(settings_class, values, is_stored=True)
        values["network"] = programs.get("network")
        config = RunConfig.of(programs["trainer"], values)
        if isinstance(config.settings, NetworkSettings):
            config = config.replace(dtype=FLOAT32)  # It then plays the same on every processor.
        training = cls(config, weights.game)
        training.load_weights(weights, is_for_play=True)
        if "progress" in weights.code:
            restore_progress(training.learner, weights.code["progress"])
        for module in modules_in(training._attributes_for_play()):
            module.eval()
        return training

    # One iteration

    def iterate(self) -> dict[str, float]:
        """Collect and update once, and return the figures of the update.

        Its randomness comes from the seed and the iteration's number, so no checkpoint holds it.
        """
        learner = self.learner
        seed = streams.derive_seed(self.settings.seed, learner.iteration)
        # The opponent `past` plays earlier networks, and needs one before the first rollout.
        self._take_snapshots(share_done=0)
        for games in learner._flyflea_games:
            games.reseed_opponents(seed)

        rng = np.random.default_rng(seed)
        torch_seed = seed >> 1  # This fits a signed 64-bit integer.
        with seeded(torch_seed, learner.device):
            rollout = learner.collect(rng)
            for network in learner._flyflea_networks:
                network.train()
            figures = learner.update(rng, rollout) or {}
            for network in learner._flyflea_networks:
                network.eval()
        for games in learner._flyflea_games:
            games.check()

        if not isinstance(figures, Mapping):
            raise UsageError(f"update() must return a dict of numbers, not {checks.show(figures)}")
        learner.iteration += 1
        self._take_snapshots(share_done=1 - learner.remaining)
        return {str(name): _number(name, figure) for name, figure in figures.items()}

    @property
    def games_finished(self) -> int:
        return sum(games.finished for games in self.learner._flyflea_games)

    @property
    def snapshots(self) -> int:
        """How many networks the opponent `past` has, besides the first."""
        return sum(len(games.past[1:]) for games in self.learner._flyflea_games)

    def _take_snapshots(self, share_done: float) -> None:
        for games in self.learner._flyflea_games:
            if games.wants_snapshot(share_done):
                games.add_snapshot(self.weights(), self.past_agent)

    def past_agent(self, weights: Weights) -> Agent:
        """Return the agent that plays one of the networks of `past`."""
        settings = self.learner.past_settings
        if overrides(self.learner, "agent") and not overrides(self.learner, "past_settings"):
            settings = {}  # The inherited settings are not meant for the user's own `agent`.
        return agent_of(weights, self.game, seed=0, settings=settings)

    def broken(self) -> set[str]:
        """Return the names of the attributes that training has broken.

        A torch module is broken if one of its parameters is not finite. An attribute that is listed
        in `saved_for_play` is also broken if any of its arrays holds a NaN.
        """
        names = set()
        for name, value in vars(self.learner).items():
            is_for_play = name in self.learner.saved_for_play
            if is_for_play or isinstance(value, torch.nn.Module):
                parts = list(parts_of(value))
                if not _are_finite(parts) or (is_for_play and _hold_nan(parts)):
                    names.add(name)
        return names

    def changed_settings(self) -> dict[str, Any]:
        """Return what the learner has changed by replacing `self.settings`, as for a schedule."""
        first = vars(self.settings)
        now = vars(self.learner.settings)
        return {name: value for name, value in now.items() if value is not first.get(name)}

    # Weights

    def _attributes_for_play(self) -> dict[str, Any]:
        """Return the listed attributes, and then the others that the playing methods use.

        Raises:
            UsageError: If one of them is a function that training has replaced.
        """
        used = names_used_in_play(self.learner)
        unlisted = {name: value for name, value in vars(self.learner).items() if name in used}
        for name in unlisted.keys() & self._first_functions.keys():
            if unlisted[name] != self._first_functions[name]:
                raise UsageError(
                    f"the agent calls self.{name}, which was replaced during training. A function "
                    "cannot be saved, so the agent would call the old one. Keep one function, and "
                    "let it choose what to do by an attribute that is a number or a text."
                )
        return self.listed("saved_for_play") | unlisted

    def listed(self, listing: str) -> dict[str, Any]:
        """Return the attributes that `saved_for_play` or `saved_for_resume` names."""
        names = getattr(self.learner, listing)
        cls = type(self.learner).__name__
        if isinstance(names, str):
            raise UsageError(f"{cls} must list what it saves in a tuple: write ({names!r},)")
        for name in names:
            if not hasattr(self.learner, name):
                raise UsageError(
                    f"{cls}.{listing} is {names!r}, so its __init__ must set self.{name}. If it "
                    f"needs no such attribute, list the ones that it does need in {listing}."
                )
        return {name: getattr(self.learner, name) for name in names}

    def signature(self) -> Signature:
        """Return the signature of the inputs that the game gives this learner."""
        return signature_of(self.game, takes_features(self.settings._kind, self.game))

    def weights(self) -> Weights:
        """Return a copy of what the agent needs."""
        weights = self.learner._flyflea_export()
        if weights is None:
            writer = Writer(outside=OUTSIDE)
            code = {"layout": writer.write(self._attributes_for_play())}
            code["settings"] = self.config.fixed_table()
            code["progress"] = progress_of(self.learner, self.changed_settings())
            code |= {role: program.stored for role, program in self.config.programs.items()}
            kind = self.settings._kind
            search = self.settings._search()
            weights = Weights(kind, self.game, writer.arrays(), code=code, search=search)
        return with_code(weights, self.config.programs)

    def load_weights(self, weights: Weights, is_for_play: bool = False) -> None:
        """Put weights into the learner.

        Args:
            weights: The weights.
            is_for_play: Whether the learner is to play. One that is to train keeps its numbers
                that `saved_for_play` does not list, so that its schedules start anew.

        Raises:
            UsageError: If they do not fit.
        """
        if not weights.needs_learner:
            self.learner._flyflea_import(weights)
            return
        arrays = dict(weights.tensors)
        layout = migrations.upgrade_layout(weights.code["layout"], arrays, self.learner)
        items = layout[1]  # The layout is ["dict", items, class].
        saved_names = {name for name, value_layout in items if value_layout != LEFT_TO_INIT}
        listed = self.listed("saved_for_play")
        for name in listed:
            if name not in saved_names:
                raise UsageError(f"it lacks {name}, which {type(self.learner).__name__} saves")
        if not is_for_play:
            # The layout of anything but a number, a text or None is a list.
            items = [item for item in items if item[0] in listed or isinstance(item[1], list)]

        # With --init, the weights may be another class's, and hold more than this learner plays by.
        # Only the last items can be left out, since an item may refer to earlier ones.
        wanted = names_used_in_play(self.learner).union(listed)
        wanted_places = [place for place, (name, _) in enumerate(items) if name in wanted]
        end = max(wanted_places, default=-1) + 1
        reader = Reader(arrays, self.game, self.learner)
        reader.read_attributes(["dict", items[:end], dict.__name__], self.learner)


def _with_chosen_dtype(config: RunConfig, device: torch.device) -> RunConfig:
    """Resolve `--dtype auto`. An earlier choice is kept while the type of device is the same."""
    dtype = config.settings._auto_dtype(device)
    if dtype is None:
        return dataclasses.replace(config, chosen_dtype=None)
    if config.chosen_dtype and config.chosen_dtype.device == device.type:
        return config
    return dataclasses.replace(config, chosen_dtype=ChosenDtype(dtype, device.type))


def _number(name: object, figure: Any) -> float:
    try:
        return float(figure.item() if hasattr(figure, "item") else figure)
    except (TypeError, ValueError, RuntimeError):
        raise UsageError(
            f"update() must return numbers, but its {name} is {checks.show(figure)}"
        ) from None


def _are_finite(parts: list[Any]) -> bool:
    """Tell whether the parameters of the modules in `parts` are finite, in one GPU sync."""
    modules = [part for part in parts if isinstance(part, torch.nn.Module)]
    parameters = [weight for module in modules for weight in module.parameters() if weight.numel()]
    with torch.no_grad():
        return bool(torch.nn.utils.get_total_norm(parameters, norm_type=torch.inf).isfinite())


def _hold_nan(parts: list[Any]) -> bool:
    modules = [part for part in parts if isinstance(part, torch.nn.Module)]
    arrays: list[Any] = [part for part in parts if isinstance(part, np.ndarray | torch.Tensor)]
    arrays += [buffer for module in modules for buffer in module.buffers()]
    return any((array != array).any() for array in arrays)  # Only NaN differs from itself.

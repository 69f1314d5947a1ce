"""The spec of an agent that has a name, such as `mcts:simulations=200`."""

import os
from pathlib import Path
from typing import Self

from agents.loading.built_in import BUILT_IN
from agents.loading.spec import Spec
from agents.loading.spec_text import SpecSettings
from agents.messages import path_text
from agents.networks.shipped import TRAINERS, is_shipped, newest_version, shipped_weights
from agents.networks.weights import Weights, is_run_folder
from envs import Game
from envs.batch.opponents import Agent
from envs.support import checks
from envs.support.code import digest_of


class BuiltIn(Spec):
    """A built-in agent with its settings.

    Attributes:
        name: Its key in `BUILT_IN`.
    """

    name: str

    @classmethod
    def of(cls, name: str, settings: SpecSettings) -> Self:
        """Return the spec for a name. Those of `settings` that are specs must be resolved."""
        # The colon keeps the text from being taken for a run folder of the same name.
        is_ambiguous = not settings and is_run_folder(Path(name))
        spec = cls._spelled(f"{name}:" if is_ambiguous else name, settings, name)
        spec.name = name
        spec.inner = [value for value in settings.values() if isinstance(value, Spec)]
        return spec

    def make(self, game: Game, seed: int) -> Agent:
        factory = BUILT_IN[self.name]
        keywords = checks.keywords_for(factory, self.settings, f"setting of {self.name}", skip=2)
        return factory(game, seed, **keywords)

    def weights(self, game: Game, **settings: object) -> Weights:
        if self.name not in TRAINERS:
            return super().weights(game)
        what = f"setting of the weights {self.name}"
        keywords = checks.known_keys(self.settings | settings, ("version", "transfer"), what)
        return shipped_weights(self.name, game, **keywords)

    def _default_version(self, game: Game) -> int | None:
        """Return the version that the name stands for today, if it stands for a shipped network."""
        network = self.name
        if self.name == "expectimax" and not self.inner:
            network = "value"
        if network not in TRAINERS or not is_shipped(network, game, transfer=True):
            return None
        newest = newest_version(network, game)
        is_solved_instead = self.name == "expert" and not newest
        return None if is_solved_instead else newest

    def content(self, game: Game) -> tuple[object, ...]:
        settings = {
            key: repr(value.content(game)) if isinstance(value, Spec) else value
            for key, value in self.settings.items()
        }
        default_version = self._default_version(game)
        version = settings.pop("version", default_version)
        # Version 0 is left out, so that it keeps the identity that it had before there were others.
        is_first_version = not version and default_version is not None
        if version is not None and not is_first_version:
            settings = {"version": version} | settings
        # Runs store a hash of this tuple, so the unused places must stay.
        return self.name, None, digest_of({}), None, settings

    def pinned(self, game: Game) -> Spec:
        settings = {
            key: value.pinned(game) if isinstance(value, Spec) else value
            for key, value in self.settings.items()
        }
        version = self._default_version(game)
        if version is not None and "version" not in map(checks.fold, settings):
            settings = {"version": version} | settings
        return self if settings == self.settings else self.of(self.name, settings)


def named(name: str) -> BuiltIn:
    """Return the spec of a built-in agent without settings, even if a folder has the same name."""
    return BuiltIn.of(name, {})


def is_name(text: str) -> bool:
    """Tell whether `text` spells the name of a built-in agent."""
    return checks.fold(text) in map(checks.fold, BUILT_IN)


def path_spec(path: Path) -> str:
    """Spell a path so that it is not taken for the name of a built-in agent."""
    return os.path.join(os.curdir, path) if is_name(str(path)) else path_text(path)

"""Mixins with the properties and methods that the single-agent envs have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from envs.adapters import common
from envs.adapters.single_agent_games import AgentOrSpec, Opponents, SingleAgentGames
from envs.batch.pickling import Independent
from envs.batch.slots import MaxSteps, limit_of
from envs.engine import bytewise
from envs.game import Game
from envs.support import Array, UsageError, checks

SETTABLE = ("opponents", "pool", "max_steps", "on_illegal")
_UNKNOWN_SEED = -1  # Gymnasium's `np_random_seed` for a generator whose seed is not known.


class ShowsSettings(Independent):
    """Exposes an env's constructor arguments as properties.

    A change to one of those in `SETTABLE` takes effect at once, even in the games in progress.
    """

    _games: SingleAgentGames

    @property
    def game(self) -> Game:
        """The game."""
        return self._games.game

    @property
    def skip_forced(self) -> bool:
        """Whether the env itself plays an action that is the only legal one."""
        return self._games.slots.skip_forced

    @property
    def opponents(self) -> Opponents | None:
        """The opponents as they were given, or None if there is a pool."""
        return self._games.opponents

    @opponents.setter
    def opponents(self, opponents: Opponents | None) -> None:
        self._games.replace_opponents(opponents=opponents)

    @property
    def pool(self) -> Sequence[AgentOrSpec] | None:
        """The agents or specs from which the other seats are drawn, or None."""
        return self._games.pool

    @pool.setter
    def pool(self, pool: Sequence[AgentOrSpec] | None) -> None:
        if pool is not None or self.pool is not None:
            self._games.replace_opponents(pool=pool)

    @property
    def max_steps(self) -> int | None:
        """The number of actions after which a game is cut off, or None for never."""
        return self._games.slots.max_steps

    @max_steps.setter
    def max_steps(self, steps: MaxSteps) -> None:
        self._games.slots.max_steps = limit_of(self._games.slots.game, steps)

    @property
    def on_illegal(self) -> str:
        """What an action that is masked out does: "forfeit" or "raise"."""
        return self._games.on_illegal

    @on_illegal.setter
    def on_illegal(self, value: str) -> None:
        self._games.on_illegal = common.check_on_illegal(value)


class FollowsNpRandom(ShowsSettings):
    """Gymnasium's `np_random` and `np_random_seed`, for envs that draw from their own streams.

    Resetting with `np_random_seed` reproduces the games, even if no seed was given. Assigning a
    generator to `np_random` reseeds the env from it at once, and again in each reset until a seed
    is given.
    """

    _np_random: np.random.Generator | None
    _np_random_seed: int | None
    _follows_generator = False

    @property
    def np_random(self) -> np.random.Generator:
        """Gymnasium's generator, which is made from `np_random_seed` when it is first needed."""
        if self._np_random is None:
            self._np_random = np.random.default_rng(self._np_random_seed)
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        if not isinstance(generator, np.random.Generator):
            raise UsageError(
                f"np_random must be a numpy.random.Generator, not {checks.show(generator)}"
            )
        self._np_random = generator
        self._np_random_seed = _UNKNOWN_SEED
        self._follows_generator = True
        self._games.seed(self._seed_for_reset(None), self._games.slots.everywhere)

    def _seed_for_reset(self, seed: Any) -> Any:
        """Return the `seed` that a reset was given, or else one from the user's generator."""
        if seed is None and self._follows_generator:
            return int(self.np_random.integers(2**63))
        return seed

    def _note_seed(self, seed: Any) -> None:
        """Record a reset's valid seed: None, a number, or a number or None for each env."""
        if seed is None:
            return
        if isinstance(seed, int) or np.ndim(seed) == 0:
            self._np_random = None
            self._np_random_seed = int(seed)
            self._follows_generator = False
            return
        seeds = [int(env_seed) for env_seed in seed if env_seed is not None]
        if seeds:
            self._np_random = np.random.default_rng(seeds)
            self._np_random_seed = _UNKNOWN_SEED
            self._follows_generator = False


class ShowsPositions(ShowsSettings):
    """The positions behind a vector env's observations, for users' own encodings and rewards."""

    @property
    def positions(self) -> Array:
        """A packed copy (N,) of the positions behind the last observations."""
        self._games.slots.require_started()
        return bytewise.copy(self._games.slots.positions)

    @property
    def final_positions(self) -> Array:
        """A packed copy (N,) of the last positions of the games that the last step has ended."""
        return bytewise.copy(self._games.slots.finals)

    @property
    def seats(self) -> Array:
        """The learner's seat (N,) in each of `positions`."""
        return self._games.seating.seats.copy()

    @property
    def final_seats(self) -> Array:
        """The learner's seat (N,) in each of `final_positions`."""
        return self._games.final_seats.copy()

    def action_masks(self) -> Array:
        """Return the learner's legal actions (N, A) as bools."""
        return self._games.masks()

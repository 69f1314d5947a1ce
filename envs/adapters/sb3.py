"""Stable-Baselines3's vector interface, for a stock `MaskablePPO`."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from envs.adapters import common
from envs.adapters.members import SETTABLE, ShowsPositions
from envs.adapters.rendering import Frame
from envs.adapters.single_agent import SingleAgentEnv
from envs.adapters.single_agent_games import SingleAgentGames
from envs.batch.threads import exclusive
from envs.engine.streams import check_seed
from envs.game import Game
from envs.support import Array, UsageError, extras

extras.require("train", "envs.adapters.sb3", "stable_baselines3")

from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices  # noqa: E402

__all__ = ["make_vec_env"]


class GameVecEnv(ShowsPositions, VecEnv):
    """Single-agent envs that behave like a `DummyVecEnv`, but step without a loop in Python."""

    def __init__(self, games: SingleAgentGames) -> None:
        self._games = games
        self._envs = SingleAgentEnv.views_of(games)
        self._actions: Array | None = None
        first = self._envs[0]
        super().__init__(games.size, first.observation_space, first.action_space)
        self.metadata = first.metadata

    @exclusive
    def reset(self) -> Array:
        """Begin all games with any pending seeds and options, and return the observations."""
        if len(self._options) != self.num_envs:
            raise UsageError(
                f"set_options takes one dict, or one for each of the {self.num_envs} envs"
            )
        starts = [common.start_from(options, self.game) for options in self._options]
        seeds = self._seeds if any(seed is not None for seed in self._seeds) else None
        positions = [start or self.game.start() for start in starts] if any(starts) else None
        self._games.reset(seeds, self._games.slots.everywhere, positions)
        for env, seed in zip(self._envs, self._seeds, strict=True):
            env._note_seed(seed)
        self._reset_seeds()
        self._reset_options()
        return self._games.look()

    def step_async(self, actions: Array) -> None:
        """Keep an action (N,) for each env, for `step_wait` to play."""
        self._actions = actions

    @exclusive
    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        """Play the actions and the opponents' turns. A game that ends is dealt again at once.

        Returns:
            The observations (N, D), the rewards (N,), where a game has ended, and each env's info.
        """
        games = self._games
        rewards, terminated, truncated = games.step(self._actions, games.slots.everywhere)
        is_cut_off = (truncated & ~terminated).tolist()
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": flag} for flag in is_cut_off]
        if games.ended.any():
            final_observations, _ = games.final_view()
            slots = np.flatnonzero(games.ended)
            for slot, observation in zip(slots, final_observations, strict=True):
                infos[slot]["terminal_observation"] = observation
            games.deal(games.ended)
        observations = games.look()
        if games.renderer.is_live:
            games.render(0)
        return observations, rewards, terminated | truncated, infos

    def _chosen(self, indices: VecEnvIndices) -> list[SingleAgentEnv]:
        return [self._envs[slot] for slot in self._get_indices(indices)]

    def _get_indices(self, indices: VecEnvIndices) -> Iterable[int]:
        """Also accept a numpy integer, which the base class would mistake for a list."""
        return super()._get_indices(int(indices) if isinstance(indices, np.integer) else indices)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method of some envs, by default of all, and return each one's answer."""
        # MaskablePPO asks for the masks in every step, so fetch them for all envs in one call.
        if method_name == "action_masks" and not args and not kwargs:
            masks = self.action_masks()
            return list(masks if indices is None else masks[list(self._get_indices(indices))])
        if method_name == "set_wrapper_attr":
            return self._set_wrapper_attr(indices, *args, **kwargs)
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def _set_wrapper_attr(
        self, indices: VecEnvIndices, name: str, value: Any, *, force: bool = True
    ) -> list[bool]:
        """Do what Gymnasium's `set_wrapper_attr` does, for all of the chosen envs at once."""
        is_set = force or self.has_attr(name)
        if is_set:
            self.set_attr(name, value, indices)
        return [is_set for _ in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return an attribute of some envs, by default of all."""
        return [getattr(env, attr_name) for env in self._chosen(indices)]

    def has_attr(self, attr_name: str) -> bool:
        """Tell whether every env has an attribute."""
        if hasattr(SingleAgentEnv, attr_name):
            return True
        return all(attr_name in vars(env) for env in self._envs)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set `opponents`, `pool`, `max_steps` or `on_illegal`, or a new attribute of your own.

        Raises:
            UsageError: If one of those four is set for only some envs. Also if the name is that of
                another argument, option or member, or looks like a misspelling of one of the four.
        """
        chosen = self._chosen(indices)
        if attr_name in SETTABLE:
            if len(set(chosen)) < self.num_envs:
                raise UsageError(
                    f"these envs share {attr_name}, so set it for all. To mix opponents, set pool."
                )
            setattr(self, attr_name, value)
        elif self._is_reserved(attr_name):
            raise UsageError(
                f"{attr_name} cannot be set: make a new env. These can: {', '.join(SETTABLE)}."
            )
        else:
            for env in chosen:
                setattr(env, attr_name, value)

    def _is_reserved(self, name: str) -> bool:
        """Tell whether `name` is a member, an argument, an option, or a setting misspelled."""
        arguments = {*inspect.signature(SingleAgentGames).parameters, *self.game.options, "seed"}
        members = {*dir(SingleAgentEnv), *dir(GameVecEnv), *vars(self), "_slot"}
        is_misspelled = bool(difflib.get_close_matches(name, SETTABLE, cutoff=0.8))
        return name in arguments or name in members or is_misspelled

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        """Say that no env is wrapped."""
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[Frame]:
        """Return the pixels of each env."""
        if self.render_mode != "rgb_array":
            warnings.warn(
                f"images need the render mode 'rgb_array', not {self.render_mode!r}", stacklevel=2
            )
            return [None] * self.num_envs
        return self.env_method("render")

    def render(self, mode: str | None = None) -> Frame:
        """Return the envs' pictures tiled into one, or else render the first env."""
        if self.render_mode in ("ansi", "human") and mode in (None, self.render_mode):
            return self._games.render(0)
        return super().render(mode)

    def close(self) -> None:
        self._games.close()


def make_vec_env(
    game: Game | str, n_envs: int = 1, seed: int | None = 0, **arguments: Any
) -> GameVecEnv:
    """Return a vector env for Stable-Baselines3, in which the learner holds one seat of each game.

    Args:
        game: A game, or its name.
        n_envs: The number of games that are played at once.
        seed: Env `i` is seeded with `seed + i`. None takes a fresh one.
        **arguments: `opponents`, `pool`, `seat`, `on_illegal`, `max_steps`, `skip_forced`,
            `render_mode` and `max_episode_steps`, as `SingleAgentGames` describes them, and the
            game's options.

    Raises:
        UsageError: If an argument or an option is wrong.
    """
    env = GameVecEnv(SingleAgentGames(game, n_envs, **arguments))
    if seed is not None:
        env.seed(check_seed(seed))
    return env

"""Stable-Baselines3's vector interface, for a stock `MaskablePPO`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.adapters import common
from envs.adapters.rendering import RENDER_FPS, working_modes
from envs.adapters.single_agent_games import ShowsPositions, SingleAgentGames
from envs.engine.streams import check_seed
from envs.game import Game
from envs.support import Array, UsageError, extras

extras.require("train", "envs.adapters.sb3", "stable_baselines3")

from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices  # noqa: E402

__all__ = ["make_vec_env"]


class GameVecEnv(ShowsPositions, VecEnv):
    """Single-agent envs that reset in the step that ends them, as a `DummyVecEnv` of plain envs does."""

    def __init__(self, games: SingleAgentGames) -> None:
        self._games = games
        self._actions: Any = None
        self.render_mode = games.renderer.mode
        self.metadata = {"render_modes": working_modes(self.game), "render_fps": RENDER_FPS}  # type: ignore[dict-item]
        super().__init__(games.size, common.observation_box(games.game), spaces.Discrete(games.game.num_actions))

    def reset(self) -> Array:
        if any(options != self._options[0] for options in self._options):
            raise UsageError("these envs reset together, so they must all get the same options")
        seeds = self._seeds if any(seed is not None for seed in self._seeds) else None
        self._games.reset(seeds, self._games.slots.everywhere, self._options[0])
        self._reset_seeds()
        self._reset_options()
        return self._games.look()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        games = self._games
        reward, terminated, truncated = games.step(self._actions, games.slots.everywhere)
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": cut} for cut in truncated.tolist()]
        if games.ended.any():
            for slot, observation in zip(np.flatnonzero(games.ended), games.final_view()[0], strict=True):
                infos[slot]["terminal_observation"] = observation
            games.reset(None, games.ended)
        if games.renderer.is_live:
            games.render(0)
        return games.look(), reward, terminated | truncated, infos

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name == "action_masks":
            masks = self.action_masks()
            return list(masks if indices is None else masks[list(self._get_indices(indices))])
        if method_name == "render":
            return [self._games.render(slot) for slot in self._get_indices(indices)]
        raise AttributeError(f"these envs have no method {method_name!r}, only action_masks and render")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        slots = self._get_indices(indices)
        if attr_name == "position":
            return [self._games.slots.position(slot) for slot in slots]
        if attr_name == "seat":
            return self.seats[list(slots)].tolist()
        return [getattr(self, attr_name) for _ in slots]

    def has_attr(self, attr_name: str) -> bool:
        return attr_name in ("position", "seat") or attr_name in dir(self)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if indices is not None:
            raise UsageError("these envs share their attributes, so one cannot be set for some of them")
        setattr(self, attr_name, value)

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[Any]:
        return self.env_method("render")

    def render(self, mode: str | None = None) -> Any:
        """Return the envs' pictures tiled into one, or else render the first env."""
        return super().render(mode) if self.render_mode == "rgb_array" else self._games.render(0)

    def close(self) -> None:
        self._games.renderer.close()


def make_vec_env(game: Game | str, n_envs: int = 1, seed: int | None = 0, **arguments: Any) -> GameVecEnv:
    """Return `n_envs` single-agent envs; env `i` is seeded with `seed + i`. `SingleAgentGames` has the arguments."""
    env = GameVecEnv(SingleAgentGames(game, n_envs, **arguments))
    if seed is not None:
        env.seed(check_seed(seed))
    return env

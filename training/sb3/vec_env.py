"""A run's games, as the vector env that Stable-Baselines3 asks for.

Unlike `envs.adapters.sb3`, this env makes no games of its own. It steps those of the run, so they
are saved at each checkpoint, and the learner's earlier networks can be opponents in them.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from envs.adapters.common import observation_box
from envs.support import Array
from training.runs.games import Games


class OneSeatVecEnv(VecEnv):
    """Games in which the learner holds one seat. A game that ends restarts in the same step."""

    def __init__(self, games: Games) -> None:
        self._games = games
        self.render_mode = None
        game = games.game
        super().__init__(games.size, observation_box(game), spaces.Discrete(game.num_actions))

    def reset(self) -> Array:
        """Show the games as they stand, which for a resumed run is where they were saved."""
        self._step = self._games.look()
        return self._step.observation

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        seats = self._step.player
        step = self._games.step(self._actions)
        self._step = step
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        cut_off = np.flatnonzero(step.truncated)
        if len(cut_off):  # The model bootstraps from the value of what the learner saw last.
            finals = self._games.game.observe(self._games.final_positions[cut_off], seats[cut_off])
            for slot, observation in zip(cut_off, finals, strict=True):
                infos[slot] = {"TimeLimit.truncated": True, "terminal_observation": observation}
        rewards = step.rewards[np.arange(self.num_envs), seats]
        return step.observation, rewards, step.terminated | step.truncated, infos

    def action_masks(self) -> Array:
        return self._step.action_mask

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method that answers for all games at once."""
        return list(getattr(self, method_name)())

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """There is nothing to close."""

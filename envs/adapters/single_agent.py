"""Gymnasium's interface for one learner in one game."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.adapters import common
from envs.adapters.rendering import RENDER_FPS, RENDER_MODES, working_modes
from envs.adapters.single_agent_games import SingleAgentGames
from envs.engine.streams import check_seed
from envs.game import Game
from envs.position import Position
from envs.support import Array


class SingleAgentEnv(common.CopiesDeeply, gymnasium.Env[Array, Any]):
    """The learner holds one seat, and the opponents move inside its step. See `SingleAgentGames` for the arguments.

    The mask is in `action_masks()` as bools, and in `info["action_mask"]` as int8, which `Discrete.sample` takes.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(self, game: Game | str, **arguments: Any) -> None:
        self._games = SingleAgentGames(game, 1, **arguments)
        self.game, self.render_mode = self._games.game, self._games.renderer.mode
        self.metadata = self.metadata | {"render_modes": working_modes(self.game)}
        self.observation_space = common.observation_box(self.game)
        self.action_space = spaces.Discrete(self.game.num_actions)

    @property
    def position(self) -> Position:
        self._games.slots.require_started()
        return self._games.slots.position(0)

    @property
    def seat(self) -> int:
        """The learner's seat in the current game."""
        return int(self._games.seating.seats[0])

    def action_masks(self) -> Array:
        return self._games.masks()[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """Begin a game, from `options["position"]` if that is given."""
        seed = None if seed is None else check_seed(seed)
        self._games.reset(seed, self._games.slots.everywhere, options)
        super().reset(seed=seed)
        return self._show()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        games = self._games
        reward, terminated, truncated = games.step([common.one_action(action, self.game)], games.slots.everywhere)
        observation, info = self._show()
        return observation, float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def _show(self) -> tuple[Array, dict[str, Any]]:
        observation = self._games.look()[0]
        if self._games.renderer.is_live:
            self.render()
        return observation, {"action_mask": self.action_masks().view(np.int8)}

    def render(self) -> Any:
        return self._games.render(0)

    def close(self) -> None:
        self._games.renderer.close()

"""Gymnasium's interface for one learner in one game."""

from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.adapters import common
from envs.adapters.members import FollowsNpRandom
from envs.adapters.rendering import RENDER_FPS, RENDER_MODES, Frame, render_metadata
from envs.adapters.single_agent_games import SingleAgentGames
from envs.batch.threads import exclusive
from envs.engine.streams import check_seed
from envs.game import Game
from envs.position import Position
from envs.support import Array


class SingleAgentEnv(FollowsNpRandom, gymnasium.Env[Array, Any]):
    """One game in which the learner holds one seat, and the opponents move inside its step.

    The legal actions are in `action_masks()` as bools. They are also in `info["action_mask"]` as
    int8, which is what `Discrete.sample` takes.

    Args:
        game: A game, or its name.
        **arguments: Those of `SingleAgentGames`, such as `opponents`, and the game's options.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(self, game: Game | str, **arguments: Any) -> None:
        self._set_up(SingleAgentGames(game, 1, **arguments))

    def _set_up(self, games: SingleAgentGames) -> None:
        self._games = games
        self._slot = 0
        self.render_mode = games.renderer.mode
        self.metadata = render_metadata(self.game)
        self.observation_space = common.observation_box(self.game)
        self.action_space = spaces.Discrete(self.game.num_actions)
        self._note_seed(games.first_seed)

    @classmethod
    def views_of(cls, games: SingleAgentGames) -> list[Self]:
        """Return one env for each game in `games`, for a vector env's `get_attr` and the like."""
        envs = [object.__new__(cls) for _ in range(games.size)]
        envs[0]._set_up(games)
        for slot, env in enumerate(envs):
            vars(env).update(vars(envs[0]), _slot=slot)
            env._note_seed(games.first_seed + slot)
        return envs

    @property
    def position(self) -> Position:
        """The position behind the last observation."""
        self._games.slots.require_started()
        return self._games.slots.position(self._slot)

    @property
    def seat(self) -> int:
        """The learner's seat in the current game."""
        return int(self._games.seating.seats[self._slot])

    @property
    def _where(self) -> Array:
        """A mask (N,) that is true only for this env's slot."""
        slots = self._games.slots
        return slots.everywhere if slots.size == 1 else np.arange(slots.size) == self._slot

    def action_masks(self) -> Array:
        """Return the learner's legal actions (A,) as bools."""
        return self._games.masks(self._slot)

    @exclusive
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Begin a game, and play up to the learner's first decision.

        Args:
            seed: For the dice, the seats and the opponents. Without a seed, their random streams
                continue.
            options: If it has a "position", which is a `Position` or its dict, play starts there.

        Returns:
            The observation (D,) and the info.
        """
        if seed is not None:
            seed = check_seed(seed)
        start = common.start_from(options, self.game)
        dice_seed = self._seed_for_reset(seed)
        seeds = None if dice_seed is None else [dice_seed] * self._games.size
        self._games.reset(seeds, self._where, start)
        self._note_seed(seed)
        super().reset(seed=seed)
        return self._show()

    @exclusive
    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Play an action, and then the opponents' turns.

        Returns:
            The observation (D,), the reward, whether the game terminated, whether it was truncated,
            and the info.

        Raises:
            UsageError: If the game is over, if the action is outside the action space, or if it is
                illegal and `on_illegal` is "raise".
        """
        games = self._games
        slot = self._slot
        actions = [common.one_action(action, games.game)] * games.size
        reward, terminated, truncated = games.step(actions, self._where)
        observation, info = self._show()
        return observation, float(reward[slot]), bool(terminated[slot]), bool(truncated[slot]), info

    def _show(self) -> tuple[Array, dict[str, Any]]:
        observation = self._games.look()[self._slot]
        if self._games.renderer.is_live:
            self.render()
        return observation, {"action_mask": self.action_masks().view(np.int8)}

    def render(self) -> Frame:
        """Return the position as text or as pixels, or show it in a window, by `render_mode`."""
        return self._games.render(self._slot)

    def close(self) -> None:
        self._games.close()

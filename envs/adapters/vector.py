"""Gymnasium's vector interface, with no Python loop over the games."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from envs.adapters import common
from envs.adapters.members import FollowsNpRandom, ShowsPositions
from envs.adapters.rendering import Frame, render_metadata
from envs.adapters.single_agent_games import SingleAgentGames
from envs.batch.threads import exclusive
from envs.game import Game
from envs.support import Array, checks


class GameVectorEnv(ShowsPositions, FollowsNpRandom, VectorEnv[Any, Any, Any]):
    """Many single-agent envs in one.

    A seed gives the same games as in `SyncVectorEnv`, if the opponents have `probabilities`.

    Args:
        game: A game, or its name.
        num_envs: The number of envs, N.
        autoreset_mode: "NextStep", "SameStep" or "Disabled", as Gymnasium defines them.
        disable_env_checker: Has no effect. It is accepted because `gymnasium.make` accepts it.
        **arguments: Those of `SingleAgentGames`, such as `opponents`, and the game's options.
    """

    def __init__(
        self,
        game: Game | str,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        disable_env_checker: bool | None = None,
        **arguments: Any,
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            modes = [mode.value for mode in AutoresetMode]
            autoreset_mode = AutoresetMode(checks.pick(autoreset_mode, modes, "autoreset_mode"))
        self._games = SingleAgentGames(game, num_envs, **arguments)
        self.num_envs = self._games.size
        self.autoreset_mode = autoreset_mode
        self._note_seed(self._games.first_seed)
        self.render_mode = self._games.renderer.mode
        self.metadata = render_metadata(self.game) | {"autoreset_mode": autoreset_mode}
        self.single_observation_space = common.observation_box(self.game)
        self.single_action_space = spaces.Discrete(self.game.num_actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @exclusive
    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Begin games.

        Args:
            seed: A number, which means `seed + i` for env `i`, or a seed or None for each env.
            options: With a "reset_mask" (N,), only those envs are reset. With a "position", play
                starts there.

        Returns:
            The observations (N, D), and an info with the int8 "action_mask" (N, A).
        """
        where = self._games.slots.everywhere
        reset_mask = common.reset_option(options, "reset_mask")
        if reset_mask is not None:
            where = checks.flags(reset_mask, "reset_mask", self.num_envs)
        start = common.start_from(options, self.game)
        self._games.reset(self._seed_for_reset(seed), where, start)
        self._note_seed(seed)
        return self._look(), _mask_info(self._games.masks(), where)

    @exclusive
    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Play an action (N,) in each env, and then the opponents' turns.

        Returns:
            The observations (N, D), the rewards, terminations and truncations (N,), and the info.

        Raises:
            UsageError: If an action is outside the action space, or is illegal and `on_illegal` is
                "raise". Then no game has moved.
        """
        games = self._games
        everywhere = games.slots.everywhere
        is_next_step = self.autoreset_mode is AutoresetMode.NEXT_STEP
        needs_reset = games.ended if is_next_step else ~everywhere
        rewards, terminated, truncated = games.step(actions, ~needs_reset)

        info: dict[str, Any] = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and games.ended.any():
            needs_reset = games.ended
            info = self._final_info()
        if needs_reset.any():
            games.deal(needs_reset)
        observations = self._look()
        info |= _mask_info(games.masks(), everywhere)
        return observations, rewards.astype(np.float64), terminated, truncated, info

    def _look(self) -> Array:
        observations = self._games.look()
        if self._games.renderer.is_live:
            self._games.render(0)
        return observations

    def _final_info(self) -> dict[str, Any]:
        """Return what Gymnasium's info holds about the games that have just ended."""
        ended = self._games.ended
        final_observations, final_masks = self._games.final_view()
        observations = np.full(self.num_envs, None, object)
        observations[ended] = np.fromiter(final_observations, object, len(final_observations))
        masks = np.zeros((self.num_envs, self.game.num_actions), np.bool_)
        masks[ended] = final_masks
        return {
            "final_obs": observations,
            "_final_obs": ended.copy(),
            "final_info": _mask_info(masks, ended),
            "_final_info": ended.copy(),
        }

    def render(self) -> tuple[Frame, ...]:
        """Return one frame for each env. A window shows the first env only."""
        shown = 1 if self._games.renderer.is_live else self.num_envs
        return tuple(self._games.render(slot) for slot in range(shown))

    def close_extras(self, **kwargs: Any) -> None:
        self._games.close()


def _mask_info(masks: Array, where: Array) -> dict[str, Array]:
    """Return a vector env's info for the envs in `where`. Other rows of `masks` are cleared."""
    masks[~where] = False
    return {"action_mask": masks.view(np.int8), "_action_mask": where.copy()}

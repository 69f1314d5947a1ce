"""PettingZoo's parallel interface, for trainers that do not support the turn-based one."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from pettingzoo import ParallelEnv

from envs.adapters import common
from envs.adapters.aec import TurnEnv
from envs.adapters.rendering import Frame
from envs.batch.pickling import Independent
from envs.batch.threads import exclusive
from envs.game import Game
from envs.position import Position
from envs.support import Array, UsageError, checks


class ParallelTurnEnv(Independent, ParallelEnv):
    """Each step plays the action of `agent_selection`, and ignores the other agents' actions.

    Args:
        game: A game, or its name.
        **arguments: Those of `TurnEnv`. As in every parallel env, `max_cycles` counts each step as
            a cycle.
    """

    def __init__(self, game: Game | str, **arguments: Any) -> None:
        env = TurnEnv(game, **arguments)
        env._steps_in_cycle = 1
        self._env = env
        self.game = env.game
        self.metadata = env.metadata
        self.render_mode = env.render_mode
        self.possible_agents = env.possible_agents
        self.state_space = env.state_space
        self.observation_spaces = env.observation_spaces
        self.action_spaces = env.action_spaces
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self._env.observation_space(agent)

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self._env.action_space(agent)

    @property
    def max_cycles(self) -> int | None:
        """The number of steps after which a game is cut off, or None."""
        return self._env.max_cycles

    @max_cycles.setter
    def max_cycles(self, cycles: int | None) -> None:
        self._env.max_cycles = common.library_limit(cycles, "max_cycles")

    @property
    def position(self) -> Position:
        """The current position."""
        return self._env.position

    @property
    def agent_selection(self) -> str:
        """The agent whose action the next step plays."""
        return self.possible_agents[self.position.player]

    @exclusive
    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], ...]:
        """Begin a game as `TurnEnv.reset` does, and return the observations and infos by agent."""
        self._env.reset(seed, options)
        self.agents = list(self.possible_agents)
        return self._observations(), self._infos()

    @exclusive
    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Play the action of `agent_selection` among `actions`.

        Returns:
            The observations, rewards, terminations, truncations and infos, each by agent.

        Raises:
            UsageError: If the game is over, or there is no action for that agent.
        """
        env = self._env
        agent = self.agent_selection
        if not (self.agents and env._running):
            raise UsageError("the game is over: call reset()")
        if not isinstance(actions, Mapping) or agent not in actions:
            raise UsageError(
                f"actions must be a dict with an action for {agent}, not {checks.show(actions)}"
            )
        env.step(actions[agent])
        if env.terminations[agent] or env.truncations[agent]:
            self.agents = []
        return (
            self._observations(),
            dict(env.rewards),
            dict(env.terminations),
            dict(env.truncations),
            self._infos(),
        )

    def _observations(self) -> dict[str, Any]:
        return {agent: self._env.observe(agent) for agent in self.possible_agents}

    def _infos(self) -> dict[str, Any]:
        return {agent: {} for agent in self.possible_agents}

    def state(self) -> Array:
        """Return the observation of seat 0, which holds everything that affects play."""
        return self._env.state()

    def render(self) -> Frame:
        """Return the position as text or as pixels, or show it in a window, by `render_mode`."""
        return self._env.render()

    def close(self) -> None:
        self._env.close()

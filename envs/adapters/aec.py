"""PettingZoo's turn-based interface."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils.env import AECIterable

from envs.adapters import common
from envs.adapters.rendering import Frame, Renderer, render_metadata
from envs.batch.pickling import Independent
from envs.batch.slots import AUTO, MaxSteps, Slots
from envs.batch.threads import exclusive
from envs.game import Game
from envs.position import Position
from envs.support import Array, UsageError, checks


def _observation_space(game: Game) -> spaces.Dict:
    mask = spaces.Box(0, 1, (game.num_actions,), np.int8)
    return spaces.Dict(observation=common.observation_box(game), action_mask=mask)


class TurnEnv(Independent, AECEnv):
    """One game for the agents `player_0`, `player_1` and so on.

    An observation is a dict of the `observation` and an int8 `action_mask`, which is all zero for
    an agent that is not to move. The env makes the checks of PettingZoo's standard wrappers itself,
    since those would halve its speed.

    Args:
        game: A game, or its name.
        render_mode: "ansi", "rgb_array", "human" or None.
        max_steps: A game is cut off after this many actions. "auto" is the game's own limit, and
            None is never.
        skip_forced: Whether the env itself plays an action that is the only legal one.
        on_illegal: With "forfeit", an action that is masked out ends the game at -1 for the
            offender. With "raise", it raises and changes nothing.
        max_cycles: A game is also cut off after this many steps for each player, whoever takes
            them.
        **options: The game's options, if it is given by name.

    Raises:
        UsageError: If an argument or an option is wrong.
    """

    def __init__(
        self,
        game: Game | str,
        render_mode: str | None = None,
        max_steps: MaxSteps = AUTO,
        skip_forced: bool = False,
        on_illegal: str = "forfeit",
        max_cycles: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        game = common.resolve_game(game, options)
        self.game = game
        self._renderer = Renderer(game, render_mode)
        self._forfeits = common.check_on_illegal(on_illegal) == "forfeit"
        self._slots = Slots(game, size=1, seed=None, max_steps=max_steps, skip_forced=skip_forced)
        self._view = self._slots.blank_view()
        self.max_cycles = common.library_limit(max_cycles, "max_cycles")
        self._steps_in_cycle = game.num_players
        self._steps = 0
        self._calls = 0  # It counts each `step` and `reset`, even if that was refused.
        self._running = False

        self.render_mode = self._renderer.mode
        name = f"{game.name}_v{game.version}"
        self.metadata = render_metadata(game) | {"name": name, "is_parallelizable": False}
        self.possible_agents = [f"player_{seat}" for seat in range(game.num_players)]
        self.agents: list[str] = []
        self.state_space = common.observation_box(game)
        self.action_spaces = {
            agent: spaces.Discrete(game.num_actions) for agent in self.possible_agents
        }
        self.observation_spaces = {
            agent: _observation_space(game) for agent in self.possible_agents
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    @property
    def position(self) -> Position:
        """The current position."""
        self._slots.require_started()
        return self._slots.position(0)

    @exclusive
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Begin a game.

        Args:
            seed: For the dice. Without a seed, the random stream continues from the last game.
            options: If it has a "position", which is a `Position` or its dict, play starts there.
        """
        slots = self._slots
        self._calls += 1
        start = common.start_from(options, self.game)
        starts = None if start is None else slots.starts(start, slots.everywhere)
        if seed is not None:
            slots.seed(seed, slots.everywhere)
        slots.settled = False
        slots.deal(starts=starts)
        self._steps = 0
        self._running = True
        self.agents = list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}
        self._skip_agent_selection = None
        self._look()
        self._settle()

    @exclusive
    def step(self, action: int | None) -> None:
        """Play the action of `agent_selection`. After the end, pass None to remove that agent.

        Raises:
            UsageError: If the action is outside the action space, or is illegal and `on_illegal` is
                "raise".
        """
        slots = self._slots
        self._calls += 1
        slots.require_settled()
        if not self._running:
            self._leave(action)
            return
        action = common.one_action(action, self.game)
        if not self._view.action_mask[0, action]:
            self._refuse(action)
            return
        endings = slots.blank_endings()
        slots.settled = False
        slots.advance(np.array([action], np.int64), slots.everywhere, endings)
        self._look()
        self._steps += 1
        terminated = bool(endings.terminated[0])
        step_limit = (self.max_cycles or math.inf) * self._steps_in_cycle
        if terminated or endings.truncated[0] or self._steps >= step_limit:
            self._end(endings.rewards[0].tolist(), terminated)
        self._settle()

    def _leave(self, action: object) -> None:
        """Take the selected agent out of a finished game, which is PettingZoo's "dead step"."""
        if not self.agents:
            raise UsageError("the game is over and every agent has left: call reset()")
        if action is not None:
            raise UsageError(
                f"the game is over, so the only valid action is None, not {checks.show(action)}"
            )
        self._slots.settled = False
        self._was_dead_step(None)
        self._slots.settled = True

    def _refuse(self, action: int) -> None:
        """Answer an illegal action as `on_illegal` says."""
        reason = f"{self.agent_selection}: {self.position.why_not(action)}"
        if not self._forfeits:
            raise UsageError(reason)
        # The stack level points past `step` and its `exclusive` wrapper, at the user's call.
        warnings.warn(f"illegal move, so the game is forfeited by {reason}", stacklevel=4)
        rewards = [
            common.FORFEIT_REWARD if agent == self.agent_selection else 0.0 for agent in self.agents
        ]
        self._slots.settled = False
        self._end(rewards, terminated=True)
        self._slots.settled = True

    def _end(self, rewards: list[float], terminated: bool) -> None:
        self._running = False
        self.rewards = dict(zip(self.agents, rewards, strict=True))
        # All earlier rewards are zero, so these are also the cumulative rewards.
        self._cumulative_rewards = dict(self.rewards)
        self.terminations = dict.fromkeys(self.agents, terminated)
        self.truncations = dict.fromkeys(self.agents, not terminated)

    def _look(self) -> None:
        """Update the observation, the mask and `agent_selection` from the current position."""
        self._slots.look(self._view)
        self.agent_selection = self.possible_agents[self._view.player[0]]

    def _settle(self) -> None:
        """Mark a reset or a step as complete, and render it in the mode "human"."""
        self._slots.settled = True
        if self._renderer.is_live:
            self.render()

    def observe(self, agent: str) -> dict[str, Array]:
        """Return an agent's float32 `observation` (D,) and its int8 `action_mask` (A,)."""
        self._slots.require_settled()
        if self._running and agent == self.agent_selection:
            return {
                "observation": self._view.observation[0].copy(),
                "action_mask": self._view.action_mask[0].astype(np.int8),
            }
        seat = self.possible_agents.index(checks.pick(agent, self.possible_agents, "agent"))
        return {
            "observation": self.position.observation(seat),
            "action_mask": np.zeros(self.game.num_actions, np.int8),
        }

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Return the selected agent's observation, reward, termination, truncation and info."""
        self._slots.require_settled()
        return super().last(observe)

    def agent_iter(self, max_iter: int = 2**63) -> AECIterable:
        """Iterate over the agent that is to step next, until all have left."""
        self._slots.require_settled()
        return _Turns(self, max_iter)

    def state(self) -> Array:
        """Return the observation of seat 0, which holds everything that affects play."""
        return self.position.observation(0)

    def render(self) -> Frame:
        """Return the position as text or as pixels, or show it in a window, by `render_mode`."""
        return self._renderer.render(self.position)

    def close(self) -> None:
        self._renderer.close()


class _Turns(AECIterable):
    """The iterator of `agent_iter`. It refuses a loop that takes no step, which would never end."""

    def __iter__(self) -> Iterator[str]:
        calls_before = None
        for agent in super().__iter__():
            if self.env._calls == calls_before:
                raise UsageError(
                    "a loop over agent_iter() must call step() each time, with None once the game "
                    "is over"
                )
            calls_before = self.env._calls
            yield agent

"""Games seen from one seat each.

The adapters for Gymnasium and Stable-Baselines3 all wrap this, so they agree with one another.
"""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from envs.adapters import common
from envs.adapters.rendering import Frame, Renderer
from envs.batch.opponents import Agent
from envs.batch.seating import Seating
from envs.batch.slots import AUTO, MaxSteps, Slots
from envs.engine import bytewise, streams
from envs.game import Game
from envs.support import Array, UsageError, checks, extras

AgentOrSpec: TypeAlias = Agent | str | os.PathLike[str]
Opponents: TypeAlias = AgentOrSpec | Sequence[AgentOrSpec]
"""One for all other seats, or a list with one for each."""


class _AgentMaker:
    """Makes agents from specs. Each spec's files are read once, so later edits have no effect."""

    def __init__(self) -> None:
        self._resolved: dict[str, str] = {}

    def __call__(self, spec: str | os.PathLike[str], game: Game, seed: int) -> Agent:
        extras.require_own("agents")
        # This is the only import that points upward. It is lazy, so that `envs` works alone as long
        # as the opponent is "random".
        from agents.loading import making, resolving

        if repr(spec) not in self._resolved:
            self._resolved[repr(spec)] = resolving.resolve(spec)
        return making.make(self._resolved[repr(spec)], game, seed)


def _check_pool(pool: object) -> None:
    """Refuse None in a pool. For a trainer it means the learner, which has only one seat here."""
    if isinstance(pool, list | tuple) and any(member is None for member in pool):
        raise UsageError("pool must hold agents or specs, not None")


class SingleAgentGames:
    """N games in which a learner holds one seat, and the opponents move inside its step.

    An adapter ends each reset and each step with `look`. If the adapter is interrupted before that,
    as by Ctrl-C, every call is refused until all games have been reset.

    Args:
        game: A game, or its name.
        size: The number of games, N.
        opponents: An agent or spec, or a list with one for each other seat, in turn order after the
            learner's. The default is "random".
        pool: An alternative to `opponents`: agents or specs from which each other seat is drawn
            for every game.
        seat: The learner's seat. With None, it is drawn for every game.
        on_illegal: With "forfeit", an action that is masked out ends the game at -1. With "raise",
            it raises and changes nothing.
        max_steps: A game is cut off after this many actions of all players. "auto" is the game's
            own limit, and None is never.
        skip_forced: Whether the env itself plays an action that is the only legal one.
        render_mode: "ansi", "rgb_array", "human" or None.
        max_episode_steps: A game is also cut off after this many of the learner's steps, as by
            Gymnasium's `TimeLimit`.
        **options: The game's options, if it is given by name.

    Attributes:
        first_seed: The seed that is in force until one is given.
        ended: (N,), where a game has ended and no new one has begun.
        final_seats: (N,), the learner's seat in each slot's last game that has ended.
    """

    def __init__(
        self,
        game: Game | str,
        size: int,
        opponents: Opponents | None = None,
        pool: Sequence[AgentOrSpec] | None = None,
        seat: int | None = None,
        on_illegal: str = "forfeit",
        max_steps: MaxSteps = AUTO,
        skip_forced: bool = False,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        game = common.resolve_game(game, options)
        self.game = game
        # Stable-Baselines3 asks for "rgb_array" whenever it makes an env, and may never render.
        self.renderer = Renderer(game, render_mode, unchecked="rgb_array")
        self.on_illegal = common.check_on_illegal(on_illegal)
        self.max_episode_steps = common.library_limit(max_episode_steps, "max_episode_steps")
        self.slots = Slots(game, size, seed=None, max_steps=max_steps, skip_forced=skip_forced)
        self.size = self.slots.size
        # Slot `i` gets `first_seed + i`. Dropping one bit keeps that sum within 64 bits.
        self.first_seed = streams.check_seed(None) >> 1
        seeds = self._seeds_counted_from(self.first_seed)
        _check_pool(pool)
        self.seating = Seating(self.slots, seeds, _AgentMaker(), opponents, pool, seat)
        self._note_opponents(opponents, pool)

        self.ended = np.zeros(self.size, np.bool_)
        self.final_seats = np.zeros(self.size, np.int64)
        self._episode_steps = np.zeros(self.size, np.int64)
        self._rows = np.arange(self.size)
        self._masks = np.zeros((self.size, game.num_actions), np.bool_)

    def _seeds_counted_from(self, seed: object) -> Array:
        return np.uint64(streams.check_seed(seed)) + np.arange(self.size, dtype=np.uint64)

    def _note_opponents(
        self, opponents: Opponents | None, pool: Sequence[AgentOrSpec] | None
    ) -> None:
        self.opponents = "random" if opponents is None and pool is None else opponents
        self.pool = pool

    def replace_opponents(
        self, opponents: Opponents | None = None, pool: Sequence[AgentOrSpec] | None = None
    ) -> None:
        """Hand the other seats to new opponents or to a new pool, even in games in progress."""
        _check_pool(pool)
        self.seating.replace(_AgentMaker(), opponents, pool)
        self._note_opponents(opponents, pool)

    def seed(self, seeds: Any, where: Array, ending: bool = False) -> None:
        """Seed the dice, the seats and the opponents.

        Args:
            seeds: A number, which means `seeds + i` for slot `i`, or a seed or None for each slot.
            where: (N,), the slots to seed.
            ending: Whether the games in those slots are abandoned, so that the opponents forget
                them.
        """
        if np.ndim(seeds) == 0:
            self.seating.seed(self._seeds_counted_from(seeds), where, ending)
            return
        seeds = checks.sequence(seeds, "seed", self.size)
        has_seed = np.array([seed is not None for seed in seeds])
        self.seating.seed([0 if seed is None else seed for seed in seeds], where & has_seed, ending)

    def reset(self, seeds: object, where: Array, positions: object = None) -> None:
        """Begin games in `where`, from `positions` if given. Without `seeds`, streams continue."""
        if not (self.slots.started and self.slots.settled) and not where.all():
            raise UsageError(
                "the first reset, or one after an unfinished reset or step, must start every env"
            )
        starts = None if positions is None else self.slots.starts(positions, where)
        if seeds is not None:
            self.seed(seeds, where, ending=True)
        self.deal(where, starts)

    def deal(self, where: Array, starts: Array | None = None) -> None:
        """Begin games in `where`, from the start or from the checked positions `starts`."""
        self.slots.settled = False
        self.seating.deal(where, starts)
        self._episode_steps[where] = 0
        self.ended = self.ended & ~where

    def step(self, actions: object, where: Array) -> tuple[Array, Array, Array]:
        """Play the learner's `actions` (N,) in the games in `where`, and then the opponents'.

        Returns:
            The learner's rewards (N,), where a game has terminated, and where one was cut off.
        """
        self.slots.require_settled()
        actions = self._checked_actions(actions, where)
        is_illegal = where & ~self._masks[self._rows, actions]
        if self.on_illegal == "raise":
            self.slots.require_legal(actions, where)

        self.slots.settled = False
        rewards_by_seat, terminated, truncated = self.seating.step(actions, where & ~is_illegal)
        rewards = rewards_by_seat[self._rows, self.seating.seats]
        if is_illegal.any():
            terminated[is_illegal] = True
            rewards[is_illegal] = common.FORFEIT_REWARD
            self._stop(is_illegal)
        if self.max_episode_steps is not None:
            self._episode_steps += where
            is_out_of_time = where & (self._episode_steps >= self.max_episode_steps)
            truncated |= is_out_of_time
            self._stop(is_out_of_time)
        self.ended = self.ended | terminated | truncated
        np.copyto(self.final_seats, self.seating.seats, where=self.ended)
        return rewards, terminated, truncated

    def _checked_actions(self, actions: object, where: Array) -> Array:
        """Check actions (N,) against the action space. Return them with 0 outside `where`."""
        checked = checks.integers(actions, "actions", self.size)
        is_over = self.ended & where
        if is_over.any():
            raise UsageError(f"the game in env {is_over.argmax()} is over: call reset() first")
        checked = np.where(where, checked, 0)
        common.one_action(checked.min(), self.game)
        common.one_action(checked.max(), self.game)
        return checked

    def _stop(self, where: Array) -> None:
        """End the games in `where` early, as after a forfeit or at `max_episode_steps`."""
        bytewise.put(self.slots.finals, where, self.slots.positions.compress(where))
        self.seating.end(where)

    def look(self) -> Array:
        """Return the learner's observations (N, D), and bring `masks` up to date."""
        view = self.slots.view()
        observations = view.observation
        self._masks = view.action_mask
        if self.ended.any():
            observations[self.ended], self._masks[self.ended] = self.final_view()
        self.slots.settled = True
        return observations

    def final_view(self) -> tuple[Array, Array]:
        """Return the learner's observations and masks in the games that have ended."""
        positions = self.slots.positions.compress(self.ended)
        seats = self.seating.seats[self.ended]
        is_to_move = positions["player"] == seats
        masks = self.game.arrays.masks(positions) & is_to_move[:, None]
        return self.game.arrays.observe(positions, seats), masks

    def masks(self, slot: int | None = None) -> Array:
        """Return a copy of the learner's legal actions: (N, A), or (A,) for one slot."""
        self.slots.require_settled()
        return self._masks.copy() if slot is None else self._masks[slot].copy()

    def render(self, slot: int) -> Frame:
        """Render the game in one slot."""
        self.slots.require_started()
        return self.renderer.render(self.slots.position(slot))

    def close(self) -> None:
        """Close any window, and tell the opponents that all games are over."""
        self.renderer.close()
        self.seating.end(self.slots.everywhere)

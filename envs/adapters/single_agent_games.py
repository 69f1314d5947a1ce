"""Games seen from one seat each. The Gymnasium and Stable-Baselines3 adapters all wrap this, so they agree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envs.adapters import common
from envs.adapters.rendering import Renderer
from envs.batch.seating import Seating
from envs.batch.slots import DEFAULT_MAX_STEPS, Ending, Slots
from envs.engine import bytewise, streams
from envs.game import Game
from envs.support import Array, UsageError, checks, extras


def _make_agent(spec: Any, game: Game, seed: int) -> Any:
    extras.require_own("agents")
    import agents  # The one import that points upward. It is lazy, so `envs` works alone against "random".

    return agents.make(spec, game, seed)


class SingleAgentGames:
    """`size` games in which a learner holds one seat and the opponents move inside its step.

    Args:
        game: a game, or its name with its options as further keywords.
        opponents: an agent or spec, or a list with one for each other seat in turn order after the learner's.
            The default is "random".
        pool: instead, agents or specs from which each other seat is drawn for every game.
        seat: the learner's seat; None draws it for every game.
        on_illegal: a masked-out action ends the game at -1 ("forfeit"), or changes nothing ("raise").
    """

    def __init__(
        self,
        game: Game | str,
        size: int,
        opponents: Any = None,
        pool: Sequence[Any] | None = None,
        seat: int | None = None,
        on_illegal: str = "forfeit",
        max_steps: int | None = DEFAULT_MAX_STEPS,
        skip_forced: bool = False,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self.game = game = common.resolve_game(game, options)
        self.renderer = Renderer(game, render_mode)
        self._forfeits = checks.pick(on_illegal, ("forfeit", "raise"), "on_illegal") == "forfeit"
        if isinstance(pool, list | tuple) and any(member is None for member in pool):
            raise UsageError("pool must hold agents or specs, not None")
        self.slots = Slots(game, size, None, max_steps, skip_forced)
        self.seating = Seating(self.slots, None, _make_agent, opponents, pool, seat)
        self.size = self.slots.size
        self.ended = np.zeros(self.size, np.bool_)
        """Where a game has ended and no new one has begun."""
        self.final_seats = np.zeros(self.size, np.int64)
        self._rows = np.arange(self.size)
        self._masks = np.zeros((self.size, game.num_actions), np.bool_)

    def reset(self, seeds: object, where: Array, options: Mapping[str, Any] | None = None) -> None:
        """Begin games. `seeds` is None, a number that means `seed + i` for slot `i`, or a seed or None for each."""
        if not self.slots.started and not where.all():
            raise UsageError("the first reset must start every env")
        starts = common.starts_from(options, self.slots, where)
        if seeds is not None:
            if np.ndim(seeds) == 0:  # type: ignore[arg-type]
                self.seating.seed(np.uint64(streams.check_seed(seeds)) + self._rows.astype(np.uint64), where)
            else:
                each = checks.sequence(seeds, "seed", self.size)
                given = np.array([seed is not None for seed in each])
                self.seating.seed([0 if seed is None else seed for seed in each], where & given)
        self.seating.deal(where, starts)
        self.ended = self.ended & ~where

    def step(self, actions: object, where: Array) -> tuple[Array, Array, Array]:
        """Play in the games in `where`. Return the learner's rewards, and where games terminated and were cut off."""
        self.slots.require_started()
        moves = checks.integers(actions, "actions", self.size)
        if (self.ended & where).any():
            raise UsageError(f"the game in env {np.argmax(self.ended & where)} is over: call reset() first")
        moves = np.where(where, moves, 0)
        for action in (moves.min(), moves.max()):
            common.one_action(action, self.game)
        illegal = where & ~self._masks[self._rows, moves]
        if not self._forfeits:
            self.slots.require_legal(moves, where)
        endings, rewards = self.seating.step(moves, where & ~illegal)
        reward = rewards[self._rows, self.seating.seats]
        if illegal.any():
            endings[illegal], reward[illegal] = Ending.TERMINATED, common.FORFEIT_REWARD
            bytewise.put(self.slots.finals, illegal, self.slots.positions.compress(illegal))
        self.ended = self.ended | (endings != Ending.NONE.value)
        np.copyto(self.final_seats, self.seating.seats, where=self.ended)
        return reward, endings == Ending.TERMINATED.value, endings == Ending.TRUNCATED.value

    def look(self) -> Array:
        """Return the learner's observations (N, D), and bring `masks` up to date."""
        observations, self._masks, players = self.slots.blank_view()
        self.slots.look(observations, self._masks, players)
        if self.ended.any():
            observations[self.ended], self._masks[self.ended] = self.final_view()
        return observations

    def final_view(self) -> tuple[Array, Array]:
        """Return the learner's observations and masks in the games that have ended."""
        positions, seats = self.slots.positions.compress(self.ended), self.seating.seats[self.ended]
        masks = self.game.arrays.masks(positions) & (positions["player"] == seats)[:, None]
        return self.game.arrays.observe(positions, seats), masks

    def masks(self) -> Array:
        self.slots.require_started()
        return self._masks.copy()

    def render(self, slot: int) -> Any:
        self.slots.require_started()
        return self.renderer.render(self.slots.position(slot))


class ShowsPositions(common.CopiesDeeply):
    """The positions behind a vector env's observations, for users' own encodings and rewards."""

    _games: SingleAgentGames

    @property
    def game(self) -> Game:
        return self._games.game

    @property
    def positions(self) -> Array:
        """A packed copy (N,) of the positions behind the last observations."""
        self._games.slots.require_started()
        return bytewise.copy(self._games.slots.positions)

    @property
    def final_positions(self) -> Array:
        """A packed copy (N,) of the positions that games ended in; valid where the last step ended one."""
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

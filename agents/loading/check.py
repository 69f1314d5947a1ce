"""`agents.check`, which tries out a user's agent."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.agent import check_actions
from agents.loading.making import make
from agents.loading.resolving import SpecLike
from envs import Batch, Game
from envs.batch import memory
from envs.batch.opponents import Agent, check_probabilities, has_probabilities, is_spec
from envs.engine import bytewise
from envs.support import Array, UsageError, parsing, prefixed, users_code

_MAX_GAMES = 4096


def check(spec: SpecLike | Agent, game: Game, games: int = 8) -> None:
    """Let an agent play some games in every seat, and raise if anything is wrong with it.

    Args:
        spec: An agent or a spec. From a spec, two agents are made with the same seed, and they
            must play alike.
        game: The game to play.
        games: How many games to play, up to 4,096.

    Raises:
        UsageError: If the agent raises, plays an illegal action, changes the positions that it is
            given, or plays an action that its own `probabilities` rule out.
    """
    games = parsing.count(games, "games", 1, _MAX_GAMES)
    batch = Batch(game, games)
    player = _Player(make(spec, game, seed=0), game, games)
    twin = _Player(make(spec, game, seed=0), game, games) if is_spec(spec) else None
    players = [player] if twin is None else [player, twin]
    _check_arguments(player.agent)

    batch.reset()
    is_playing = np.ones(games, np.bool_)
    actions = np.zeros(games, np.int64)
    while is_playing.any():
        rows = np.flatnonzero(is_playing)
        positions = batch.positions.take(rows)
        actions[rows] = player.act(positions, rows)
        if twin is not None and (twin.act(positions, rows) != actions[rows]).any():
            raise UsageError(
                "two agents made with one seed played differently: draw all randomness from "
                "the seed"
            )
        if has_probabilities(player.agent):
            player.check_probabilities(positions, actions[rows])

        step = batch.step(actions, where=is_playing)
        is_playing &= ~(step.terminated | step.truncated)
        for checked_player in players:
            checked_player.forget(~is_playing)


class _Player:
    """An agent in every seat of some games, with each of its answers checked."""

    def __init__(self, agent: Any, game: Game, games: int) -> None:
        self.agent = agent
        self._game = game
        self._ids = memory.SeatIds(games, game.num_players)

    def act(self, positions: Array, rows: Array) -> Array:
        """Return the agent's actions in the `positions` of the games `rows`."""
        ids = self._ids.give(self.agent, rows, positions["player"].astype(np.int64))
        act = functools.partial(memory.act, self.agent, ids=ids)
        return self._ask("act", act, positions, check_actions)

    def check_probabilities(self, positions: Array, actions: Array) -> None:
        """Refuse probabilities that are wrong, or that rule out one of the `actions` it played."""
        probs = self._ask("probabilities", self.agent.probabilities, positions, check_probabilities)
        if not probs[np.arange(len(actions)), actions].all():
            raise UsageError("act() played an action to which probabilities() gives no chance")

    def forget(self, is_over: Array) -> None:
        """Tell the agent which games are over."""
        with users_code("forget() raised"):
            # This calls the agent's `forget` for every seat of those games.
            self._ids.take_back(self.agent, is_over[:, None])

    def _ask(
        self,
        name: str,
        method: Callable[[Array], object],
        positions: Array,
        check_answer: Callable[[object, Array], Array],
    ) -> Array:
        """Call a method of the agent on a copy of `positions`, and return its checked answer."""
        handed_out = bytewise.copy(positions)
        with users_code(f"{name}() raised"):
            answer = method(handed_out)
        if handed_out.tobytes() != positions.tobytes():
            raise UsageError(f"{name}() changed the positions that it was given: copy them first")
        with prefixed(f"{name}() gave a wrong answer for {self._game.name}: "):
            return check_answer(answer, self._game.arrays.masks(positions))


def _check_arguments(agent: Agent) -> None:
    """Refuse an `act` whose arguments do not go with the agent's `remembers`."""

    def takes(count: int) -> bool:
        try:
            inspect.signature(agent.act).bind(*range(count))
        except (TypeError, ValueError):  # A ValueError means that it has no signature to read.
            return False
        return True

    if memory.remembers(agent) and takes(1) and not takes(2):
        raise UsageError(
            "the agent has `remembers = True`, but act() takes no ids: write "
            "act(self, positions, ids)"
        )
    if not memory.remembers(agent) and takes(2) and not takes(1):
        raise UsageError(
            "act() takes a second argument, but gets ids only if the agent has `remembers = True`"
        )

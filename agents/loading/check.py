"""Tries out a user's agent."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.agent import check_actions
from agents.loading.catalogue import make
from agents.loading.user_code import users_code
from envs import Batch, Game
from envs.batch import memory
from envs.batch.opponents import Agent, check_probabilities, has_probabilities, is_spec
from envs.support import Array, UsageError, parsing, prefixed


def check(spec: str | os.PathLike[str] | Agent, game: Game, games: int = 8) -> None:
    """Play a few games with an agent in every seat. Raise a UsageError that says what is wrong, if anything is."""
    batch = Batch(game, games := parsing.count(games, "games", 1, 4096))
    twins = [(make(spec, game, 0), memory.SeatIds(games, game.num_players)) for _ in range(1 + is_spec(spec))]
    agent: Any = twins[0][0]
    step, playing = batch.reset(), np.ones(games, np.bool_)
    actions = np.zeros(games, np.int64)
    while playing.any():
        positions, masks, answers = batch.positions[playing], step.action_mask[playing], []
        for twin, ids in twins:
            act = functools.partial(memory.act, twin, ids=ids.give(twin, np.flatnonzero(playing), step.player[playing]))
            answers.append(_call(act, "act", check_actions, positions, masks, game))
        actions[playing] = chosen = answers[0]
        if (chosen != answers[-1]).any():
            raise UsageError("two agents made with one seed played differently: draw all randomness from the seed")
        if has_probabilities(agent):
            probs = _call(agent.probabilities, "probabilities", check_probabilities, positions, masks, game)
            if not probs[np.arange(len(chosen)), chosen].all():
                raise UsageError("act() played an action to which probabilities() gives no chance")
        step = batch.step(actions, where=playing)
        playing &= ~(step.terminated | step.truncated)
        for twin, ids in twins:
            with users_code("forget() raised"):
                ids.take_back(twin, ~playing[:, None])


def _call(
    ask: Any, method: str, checked: Callable[[object, Array], Array], positions: Array, masks: Array, game: Game
) -> Array:
    given = positions.copy()
    with users_code(f"{method}() raised"):
        answer = ask(given)
    if given.tobytes() != positions.tobytes():
        raise UsageError(f"{method}() changed the positions that it was given: copy them first")
    with prefixed(f"{method}() gave a wrong answer for {game.name}: "):
        return checked(answer, masks)

"""Ctrl-C at every line of a step or reset, a failing opponent, and a second thread."""

import copy
import itertools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import envs
from envs import UsageError
from envs.adapters.aec import TurnEnv
from envs.adapters.parallel import ParallelTurnEnv
from envs.adapters.sb3 import make_vec_env
from envs.adapters.single_agent import SingleAgentEnv
from envs.adapters.vector import GameVectorEnv
from envs.batch.slots import Slots
from envs.batch.threads import share
from tests.envs.variants import assert_same, make

GAME = make("flies2")
FOLDERS = tuple(str(Path(envs.__file__).with_name(name)) for name in ("batch", "adapters"))


def interrupted(original, call):
    """Yield copies of `original` in which `call` was interrupted, at each line that it runs."""
    for stop in itertools.count():
        twin, lines = copy.copy(original), itertools.count()

        def trace(frame, event, argument, stop=stop, lines=lines):
            if event == "line" and next(lines) == stop:
                raise KeyboardInterrupt
            return trace if frame.f_code.co_filename.startswith(FOLDERS) else None

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            call(twin)
        except KeyboardInterrupt:
            pass
        else:
            assert stop > 10
            return
        finally:
            sys.settrace(before)
        yield twin


def batch_in_play():
    batch = envs.Batch(GAME, 16)
    batch.reset()
    for _ in range(9):
        batch.step(batch.random_actions())
    return batch


def test_an_interrupted_step_of_a_batch_has_happened_or_not():
    batch = batch_in_play()
    actions, moved = batch.random_actions(), copy.copy(batch)
    moved.step(actions)
    expected = {
        each.positions.tobytes(): copy.copy(each).random_actions() for each in (batch, moved)
    }
    seen = set()
    for twin in interrupted(batch, lambda twin: twin.step(actions)):
        seen.add(key := twin.positions.tobytes())
        assert_same(following := twin.random_actions(), expected[key])
        twin.step(following)
    assert len(seen) == 2


def first_legal(env):
    """Step by the env's own masks, having checked them against its positions."""
    if isinstance(env, envs.Batch):
        actions = env.random_actions()
        GAME.children(env.positions, actions)
        return env.step(actions)
    if isinstance(env, TurnEnv | ParallelTurnEnv):
        action, agent = env.position.legal_actions()[:1], env.agent_selection
        if isinstance(env, ParallelTurnEnv):
            return env.step({agent: action[0] if action else 0})
        observation, _, *ends, _ = env.last()
        assert (
            any(ends)
            or np.flatnonzero(observation["action_mask"]).tolist() == env.position.legal_actions()
        )
        return env.step(None if any(ends) else action[0])
    masks = env.action_masks()
    if isinstance(env, SingleAgentEnv):
        assert (np.flatnonzero(masks).tolist(), env.seat) == (
            env.position.legal_actions(),
            env.position.player,
        )
    else:
        assert_same(
            (masks, env.seats),
            (GAME.action_masks(env.positions), GAME.status(env.positions).player),
        )
    return env.step(masks.argmax(axis=-1))


KINDS = {
    "batch": lambda: envs.Batch(GAME, 3),
    "aec": lambda: TurnEnv(GAME, on_illegal="raise"),
    "parallel": lambda: ParallelTurnEnv(GAME, on_illegal="raise"),
    "gymnasium": lambda: SingleAgentEnv(GAME, seat=1),
    "vector": lambda: GameVectorEnv(GAME, 3, "SameStep", max_steps=5),
    "sb3": lambda: make_vec_env(GAME, 3, max_steps=5),
}


def restart(env):
    if hasattr(env, "set_options"):
        env.seed(0)
        return env.reset()
    return env.reset(seed=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", [first_legal, restart])
def test_after_an_interruption_play_goes_on_soundly_or_asks_for_a_reset(kind, call):
    env = KINDS[kind]()
    restart(env)
    expected = first_legal(env)
    for twin in interrupted(env, call):
        try:
            first_legal(twin)
        except UsageError as error:
            assert "call reset()" in str(error)  # noqa: PT017
        restart(twin)
        assert_same(first_legal(twin), expected)


def test_an_opponent_that_raises_leaves_no_game_for_the_learner_to_go_on_with():
    class Broken:
        def act(self, positions):
            raise KeyError

    env = GameVectorEnv(GAME, 8, opponents=Broken(), seat=0)
    env.reset(seed=0)
    with pytest.raises(KeyError):
        [first_legal(env) for _ in range(4)]
    with pytest.raises(UsageError, match="interrupted or failed: call reset"):
        env.step(np.zeros(8, int))
    with pytest.raises(UsageError, match="must start every env"):
        env.reset(options={"reset_mask": np.arange(8) < 1})


def test_no_thread_works_on_after_an_interruption():
    begun, done = threading.Event(), []

    def work(first, end):
        if not first:
            assert begun.wait(60)
            raise KeyboardInterrupt
        begun.set()
        time.sleep(0.05)
        done.append(first)

    with pytest.raises(KeyboardInterrupt):
        share(work, 2 * 4096, 2)
    assert len(done) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_second_thread_is_refused_and_threads_may_take_turns(kind, monkeypatch):
    env, alone, advance, refusals = KINDS[kind](), KINDS[kind](), Slots._advance, []
    restart(env)
    restart(alone)
    expected = [first_legal(alone) for _ in range(2)]
    with ThreadPoolExecutor(1) as other:

        def intrude(*arguments, **keywords):
            refusals.extend(
                other.submit(call).exception() for call in (env.reset, lambda: env.step(None))
            )
            advance(*arguments, **keywords)

        with monkeypatch.context() as patch:
            patch.setattr(Slots, "_advance", intrude)
            first = first_legal(env)
        assert_same([first, other.submit(first_legal, env).result()], expected)
    assert refusals
    assert all(isinstance(each, UsageError) and "another thread" in str(each) for each in refusals)

"""Envs and batches pickle with every protocol and kind of opponent, and go on in a new process."""

import pickle
import threading

import gymnasium
import numpy as np
import pytest

import agents
import envs
from envs.adapters.aec import TurnEnv
from envs.adapters.parallel import ParallelTurnEnv
from tests.envs.variants import assert_same
from tests.tools import FLIES, python, random_weights

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)
OWN = """
import threading
import numpy as np
import agents
import neighbour

class Drawing:
    __slots__ = ("game", "rng")

    def __init__(self, game, seed):
        self.game, self.rng = game, np.random.default_rng(seed)

    def act(self, positions):
        masks = self.game.action_masks(positions)
        return neighbour.best(masks * (1 + self.rng.random(masks.shape)))

def closure(game, seed):
    lock = threading.Lock()

    def policy(observations, masks):
        import neighbour
        with lock:
            return neighbour.best(masks)

    return agents.from_policy(policy, game)
"""
PLAY = """
def play(env):
    seen = []
    for number in range(12):
        if number == 8:
            env.reset(seed=5)
        seen.append(env.step(env.action_masks().argmax(axis=1))[0].tolist())
    return seen
"""


def test_every_kind_of_opponent_goes_on_in_another_process(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "builtins.unpicklable", threading.Lock(), raising=False
    )  # Libraries leave such things there.
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "neighbour.py").write_text("def best(rows):\n    return rows.argmax(axis=1)\n")
    random_weights("policy", FLIES).save(tmp_path / "net.safetensors")
    exec(PLAY, space := {})
    opponents = [
        *(
            "random",
            "heuristic",
            "mcts:simulations=3",
            "value",
            "net.safetensors",
            "own.py:Drawing",
            "own.py:closure",
        ),
        agents.make(f"{tmp_path}/own.py:Drawing", FLIES),
        agents.from_policy(lambda observations, masks: masks.argmax(axis=1), FLIES),
    ]
    cases = []
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        made = [
            gymnasium.make_vec("flyflea/Fliegenschmaus-v0", 4, opponents=each) for each in opponents
        ]
    for env in made:
        env.reset(seed=0)
        env.step(env.action_masks().argmax(axis=1))
        cases.append(([pickle.dumps(env, protocol) for protocol in PROTOCOLS], space["play"](env)))
    (file := tmp_path / "cases").write_bytes(pickle.dumps(cases))
    check = (
        "print([all(play(pickle.loads(each)) == seen for each in pickles) "
        "for pickles, seen in cases])"
    )
    out = python(f"import pickle\ncases = pickle.load(open({str(file)!r}, 'rb'))\n{PLAY}\n{check}")
    assert out == str([True] * len(opponents))


def through_read_only_buffers(value):
    """As Ray and Dask send objects."""
    buffers = []
    data = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])


@pytest.mark.parametrize("protocol", [*PROTOCOLS, None])
def test_every_protocol(protocol):
    def clone(value):
        return (
            through_read_only_buffers(value)
            if protocol is None
            else pickle.loads(pickle.dumps(value, protocol))
        )

    assert clone(FLIES.start()) == FLIES.start()
    batch, turns, parallel = envs.Batch(FLIES, 3), TurnEnv(FLIES), ParallelTurnEnv(FLIES)
    plain = gymnasium.make("flyflea/Fliegenschmaus-v0", seat=0, max_episode_steps=9)
    for env, action in [
        (batch, batch.random_actions),
        (turns, lambda: turns.position.legal_actions()[0]),
        (parallel, lambda: {"player_0": parallel.position.legal_actions()[0]}),
        (plain, lambda: np.argmax(plain.unwrapped.action_masks())),
    ]:
        env.reset(seed=0)
        twin, chosen = clone(env), action()
        assert_same(twin.step(chosen), env.step(chosen))
        assert_same(twin.reset(), env.reset())

"""A seed deals the same games as in every release.

Only integers are pinned, so this holds on any processor.
"""

import hashlib
import json
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest

import envs
import training

GAMES = {
    "flies2": ("fliegenschmaus", "Fliegenschmaus", {}),
    "flies4": ("fliegenschmaus", "Fliegenschmaus", {"players": 4}),
    "fleas3-advanced": ("floh_am_po", "FlohAmPo", {"advanced": True}),
}


def _batch(name, title, options):
    batch = envs.Batch(envs.make_game(name, **options), 16, seed=7)
    batch.reset()
    for _ in range(200):
        yield (actions := batch.random_actions())
        step = batch.step(actions)
        yield from (
            batch.positions,
            step.observation.view(np.uint32),
            step.action_mask,
            step.terminated,
        )


def _match(name, title, options):
    game = envs.make_game(name, **options)
    lineup = ["heuristic", "random", "greedy", "random"][: game.num_players]
    yield from map(np.array, training.play_games(game, lineup, 12, seed=7, record=True).moves)


def _vector_env(name, title, options):
    env = gymnasium.make_vec(f"flyflea/{title}-v0", 8, pool=["random", "greedy"], **options)
    _, info = env.reset(seed=7)
    for _ in range(100):
        *_, info = env.step(info["action_mask"].argmax(axis=1))
        yield from (env.positions, env.seats)


def _turn_env(name, title, options):
    env = pettingzoo.make("aec", f"flyflea/{name}-v0", **options)
    env.reset(seed=7)
    for _ in env.agent_iter(150):
        observation, _, terminated, truncated, _ = env.last()
        env.step(
            None if terminated or truncated else int(np.flatnonzero(observation["action_mask"])[-1])
        )
        yield env.unwrapped.game.pack([env.unwrapped.position])


DEALERS = {"batch": _batch, "match": _match, "vector env": _vector_env, "turn env": _turn_env}


def digest(dealer, game):
    return hashlib.sha256(
        b"".join(array.tobytes() for array in DEALERS[dealer](*GAMES[game]))
    ).hexdigest()[:16]


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("dealer", DEALERS)
def test_a_seed_deals_what_it_always_did(dealer, game):
    pinned = json.loads(Path(__file__).with_name("seeds.json").read_text())
    assert digest(dealer, game) == pinned[dealer][game]

"""How fast games step and agents decide."""

import functools
import multiprocessing
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import agents
import envs
from benchmarks.common import with_a_choice
from benchmarks.speed import peers
from benchmarks.speed.timing import Row, Work, alone, interleaved, rate
from envs.support import Array

FLIES = envs.make_game("fliegenschmaus")
FLEAS = envs.make_game("floh_am_po")
GAMES = {"Fliegenschmaus": FLIES, "Floh am Po": FLEAS}
_PGX = "Pgx connect_four"
_STEPS = "steps/s"
_THREADED_SIZE = 65_536


def mixed_batch(game: envs.Game, size: int, threads: int = 1) -> envs.Batch:
    """Return a batch whose random games are at all stages, as in a long run."""
    small = envs.Batch(game, min(size, 4096))
    small.reset()
    for _ in range(500):
        small.step(small.random_actions())
    batch = envs.Batch(game, size, threads=threads)
    batch.reset(positions=np.resize(small.positions, size))
    return batch


def _random_play(batch: envs.Batch) -> Work:
    """Return the work of one random step of every game."""
    return lambda: len(batch.step(batch.random_actions()).player)


def _writing_outputs(batch: envs.Batch) -> Work:
    """Return the work of only filling new arrays like a step's, which no engine can avoid."""
    step = batch.step(batch.random_actions())

    def work() -> float:
        for array in step:
            np.ones_like(array)
        return batch.size

    return work


def _self_play(spec: str) -> Work:
    """Return the work of one step of every game, chosen by an agent."""
    agent = agents.make(spec, FLIES)
    batch = mixed_batch(FLIES, 4096)
    return lambda: len(batch.step(agent.act(batch.positions)).player)


def batch() -> list[Row]:
    """Measure `Batch` beside Pgx."""
    works = {name: _random_play(mixed_batch(game, 4096)) for name, game in GAMES.items()}
    for name, game in GAMES.items():
        works[f"writing {name}"] = _writing_outputs(mixed_batch(game, 4096))
    works["heuristic"] = _self_play("heuristic")
    works[_PGX] = peers.pgx_connect_four(4096)
    rates = interleaved(works)

    def beside_pgx(work: str, name: str, at_least: float) -> Row:
        return Row(work, _PGX, _STEPS, rates[name], rates[_PGX], at_least=at_least)

    rows = [
        beside_pgx("Batch of 4,096, Fliegenschmaus", "Fliegenschmaus", at_least=5.6),
        beside_pgx("Batch of 4,096, Floh am Po", "Floh am Po", at_least=8.4),
        beside_pgx("heuristic against itself", "heuristic", at_least=0.1),
    ]
    for name in GAMES:
        writing = rates[f"writing {name}"]
        rows.append(Row(f"Batch, {name}", "only writing its outputs", _STEPS, rates[name], writing))
    return rows


@functools.cache
def _playing_half(name: str) -> Work:
    """Return the work on half of the games. A process keeps its batch from round to round."""
    return _random_play(mixed_batch(GAMES[name], _THREADED_SIZE // 2))


def _rate_of_half(name: str, seconds: float) -> float:
    """Return one process's rate on half of the games."""
    return rate(_playing_half(name), seconds)


def _require_same_games(one_thread: envs.Batch, two_threads: envs.Batch) -> None:
    """Refuse to time threads that change the result."""
    for _ in range(50):
        expected = one_thread.step(one_thread.random_actions())
        actual = two_threads.step(two_threads.random_actions())
        if not all(map(np.array_equal, expected, actual)):
            raise AssertionError("two threads played other games than one")


def _threads_rows(name: str, processes: list[ProcessPoolExecutor]) -> list[Row]:
    """Time one game on two processes, on one thread and on two threads, in turn."""
    one_thread = mixed_batch(GAMES[name], _THREADED_SIZE, threads=1)
    two_threads = mixed_batch(GAMES[name], _THREADED_SIZE, threads=2)
    _require_same_games(one_thread, two_threads)

    on_processes = []
    on_one = []
    on_two = []
    for _ in range(32):
        halves = [process.submit(_rate_of_half, name, 0.1) for process in processes]
        on_processes.append(sum(half.result() for half in halves))
        on_one.append(rate(_random_play(one_thread), 0.1))
        on_two.append(rate(_random_play(two_threads), 0.1))

    # The first round only warms up.
    work = f"{_THREADED_SIZE:,} games on two threads, {name}"
    return [
        Row(work, "two processes", _STEPS, on_two[1:], on_processes[1:], at_least=0.8),
        Row(work, "one thread", _STEPS, on_two[1:], on_one[1:]),
    ]


def threads() -> list[Row]:
    """Measure two threads beside two processes that have half of the games each.

    The processes show what the host allows, which is often less than twice one core.
    """
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as first, ProcessPoolExecutor(1, context) as second:
        return [row for name in GAMES for row in _threads_rows(name, [first, second])]


def _bytes_a_game(game: envs.Game, size: int) -> float:
    """Return the peak memory of a step for each game, without the actions and the results."""
    tracemalloc.start()
    games = envs.Batch(game, size)
    games.reset()
    tracemalloc.reset_peak()
    actions = games.random_actions()
    step = games.step(actions)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    results = sum(array.nbytes for array in (*step, actions))
    return (peak - results) / size


def scale() -> list[Row]:
    """Measure what a game costs in time and memory when there are a million."""
    rows = []
    for name, game in GAMES.items():
        works = {
            "small": _random_play(mixed_batch(game, 100_000)),
            "large": _random_play(mixed_batch(game, 1_000_000)),
        }
        rates = interleaved(works, rounds=5)
        small = [1e9 / steps_a_second for steps_a_second in rates["small"]]
        large = [1e9 / steps_a_second for steps_a_second in rates["large"]]
        memory = _bytes_a_game(game, 1_000_000)
        work = f"a step of 1M games, {name}"
        rows += [
            Row(work, "100,000 games", "ns a game", large, small, at_most=2),
            alone(f"memory beyond the results, {name}", "bytes a game", [memory], at_most=300),
        ]
    return rows


def _random_episode(env: Any) -> Work:
    """Return the work of one random game in a PettingZoo env, counted in actions."""

    def work() -> float:
        env.reset()
        steps = 0
        for agent in env.agent_iter():
            observation, _, terminated, truncated, _ = env.last()
            if terminated or truncated:
                env.step(None)
            else:
                env.step(env.action_space(agent).sample(observation["action_mask"]))
                steps += 1
        return steps

    return work


def _vector_play(step: Callable[[Array], object], masks: Callable[[], ArrayLike]) -> Work:
    """Return the work of one step of a vector env, in which each game takes its lowest action."""

    def work() -> float:
        actions = np.asarray(masks()).argmax(axis=1)
        step(actions)
        return len(actions)

    return work


def adapters() -> list[Row]:
    """Measure the adapters beside PettingZoo's own game and SB3's own vector env."""
    # The other groups in this file are measured without torch in their process.
    import gymnasium
    import pettingzoo
    from sb3_contrib.common.maskable.utils import get_action_masks
    from stable_baselines3.common.vec_env import DummyVecEnv

    from envs.adapters.sb3 import make_vec_env

    works = {}
    for name, game in GAMES.items():
        works[name] = _random_episode(pettingzoo.make("aec", f"flyflea/{game.name}-v0"))
    works["connect_four"] = _random_episode(pettingzoo.make("aec", "classic/connect_four-v3"))

    env_id = "flyflea/Fliegenschmaus-v0"
    dummy_env = DummyVecEnv([lambda: gymnasium.make(env_id)] * 1024)
    sb3_env = make_vec_env(FLIES, 1024)
    gymnasium_env: Any = gymnasium.make_vec(env_id, 1024)
    for env in (dummy_env, sb3_env, gymnasium_env):
        env.reset()
    works["dummy"] = _vector_play(dummy_env.step, lambda: get_action_masks(dummy_env))
    works["SB3"] = _vector_play(sb3_env.step, lambda: get_action_masks(sb3_env))
    works["Gymnasium"] = _vector_play(gymnasium_env.step, gymnasium_env.action_masks)
    rates = interleaved(works)

    rows = []
    for name in GAMES:
        work = f"PettingZoo env(), {name}"
        peer = "PettingZoo connect_four_v3"
        rows.append(Row(work, peer, _STEPS, rates[name], rates["connect_four"], at_least=2))
    for name in ("SB3", "Gymnasium"):
        work = f"{name} vector env of 1,024"
        rows.append(Row(work, "DummyVecEnv", _STEPS, rates[name], rates["dummy"], at_least=10))
    return rows


def mcts() -> list[Row]:
    """Measure the agent `mcts` beside OpenSpiel's search in C++."""
    simulations = 1000
    agent = agents.make(f"mcts:simulations={simulations}", FLIES)
    positions = with_a_choice(FLIES, mixed_batch(FLIES, 200).positions, 100)
    works = {
        "ours": lambda: simulations * len(agent.act(positions)),
        "theirs": peers.open_spiel_mcts(simulations),
    }
    rates = interleaved(works, rounds=5)
    work = "mcts, Fliegenschmaus"
    peer = "OpenSpiel C++ MCTS on maedn"
    return [Row(work, peer, "simulations/s", rates["ours"], rates["theirs"], at_least=3)]

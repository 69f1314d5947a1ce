"""How fast games are solved: by the built-in games' quicker parts, and by the general solver."""

import os
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import agents
import envs
import training
from agents.exact import memory
from agents.exact.limits import solver_for
from agents.exact.solver import Problem
from benchmarks.speed import peers
from benchmarks.speed.timing import Row, alone, interleaved
from envs.royal_ur.game import RoyalUr
from envs.support import formats, quiet

_PGX = "Pgx connect_four"
_UR_POSITIONS = 25_845_154  # With four pieces.
# Release 0.3.0 solved so many of those for each step of Pgx, and in so much memory.
_UR_RATIO = 0.217
_UR_MEGABYTES = 2810
_UR_SCORE = 0.515405  # The published score of seat 0 with seven pieces.
_CACHE = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = _CACHE.name


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _solving(game: envs.Game) -> tuple[float, int]:
    """Return the seconds from nothing to a checked solution with its file, and its size."""
    memory.make_room(int(memory.limit()))
    seconds = _seconds(lambda: agents.solve(game))
    return seconds, agents.solve(game).size


def _first_score(game: envs.Game) -> float:
    """Return the exact score of seat 0 at the start."""
    start = game.pack([game.start()])
    return float(agents.solve(game).values(start)[0, 0])


def _peak() -> float:
    """Return this process's peak memory in MB. Ask before JAX is loaded."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def _beside_pgx(work: str, rate: float, at_least: float) -> Row:
    """Compare a rate with Pgx's. A solve of minutes runs only once, so Pgx is timed after it."""
    steps = interleaved({_PGX: peers.pgx_connect_four(4096)})[_PGX]
    return Row(work, _PGX, "positions/s", [rate] * len(steps), steps, at_least=at_least)


def solver() -> list[Row]:
    """Measure the solver for games with the part `numbering`, on Floh am Po."""
    game = envs.make_game("floh_am_po", players=4)

    def work() -> float:
        return float(solver_for(game).solve(Problem([None] * 4), quiet).size)

    work()
    peak = _peak()
    contenders = {"solver": work, _PGX: peers.pgx_connect_four(4096)}
    rates = interleaved(contenders, rounds=3, seconds=2)
    return [
        Row(
            "solving four-player Floh am Po",
            _PGX,
            "positions/s",
            rates["solver"],
            rates[_PGX],
            at_least=0.25,
        ),
        alone("the solving process's peak memory", "MB", [peak], at_most=1000),
    ]


def flies_solver() -> list[Row]:
    """Measure Fliegenschmaus's own solver, on one core and on two."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[-1:])

    def solving(**options: Any) -> tuple[float, int]:
        return _solving(envs.make_game("fliegenschmaus", endless=True, **options))

    solving(flies=1, deck={"swatter": 0})  # This compiles.
    one_fly, _ = solving(flies=1)
    two_flies, positions = solving(flies=2)
    cached, _ = solving(flies=2)
    peak = _peak()

    shutil.rmtree(formats.cache_folder())
    os.sched_setaffinity(0, cores[-2:])
    on_two_cores, _ = solving(flies=2)
    os.sched_setaffinity(0, cores[-1:])
    return [
        Row(
            "solving two flies on two cores",
            "one core",
            "solves/s",
            [1 / on_two_cores],
            [1 / two_flies],
            at_least=1.4,
        ),
        _beside_pgx("solving two flies", positions / two_flies, 0.1),
        alone("peak memory while solving two flies", "MB", [peak], at_most=1000),
        alone("opening the cached two flies", "s", [cached], at_most=1),
        alone("solving one fly", "s", [one_fly], at_most=10),
    ]


def _ur_rows(game: type[RoyalUr], how: str, speed_up: float, memory_share: float) -> list[Row]:
    """Measure the speed and the memory for Ur with four pieces, against release 0.3.0.

    The solver holds few of the positions, so the rate counts all that play can reach.
    """
    _solving(game(1))  # This compiles.
    seconds, _ = _solving(game(4))
    peak = _peak()
    return [
        _beside_pgx(
            f"solving Ur with four pieces, {how}", _UR_POSITIONS / seconds, speed_up * _UR_RATIO
        ),
        alone(f"peak memory for Ur, {how}", "MB", [peak], at_most=memory_share * _UR_MEGABYTES),
    ]


class _PlainUr(RoyalUr):
    """Ur without the parts that help the solver."""

    parts: ClassVar = {part: RoyalUr.parts[part] for part in ("rules", "observation")}


def plain_solver() -> list[Row]:
    """Measure the general solver on a game that has none of the parts that help it."""
    return _ur_rows(_PlainUr, "from its rules alone", speed_up=1, memory_share=1 / 2)


def any_solver() -> list[Row]:
    """Measure the general solver on Ur, and on Pig beside OpenSpiel's value iteration."""
    rows = _ur_rows(RoyalUr, "with stages and rotation", speed_up=3, memory_share=1 / 5)
    _solving(envs.make_game("pig_dice", target=10))  # This compiles.
    target, theirs, score = peers.open_spiel_pig(seconds=60)
    pig = envs.make_game("pig_dice", target=target)
    ours, _ = _solving(pig)
    difference = abs(score - _first_score(pig))
    return [
        *rows,
        Row(f"solving Pig to {target}", "OpenSpiel value_iteration", "s", [ours], [theirs]),
        alone("the difference between the two scores", "score", [difference], at_most=1e-4),
    ]


def whole_ur() -> list[Row]:
    """Solve Ur with all seven pieces, and compare the score with the published one.

    This takes about a quarter of an hour, so it counts processor time and not the clock.
    """
    _solving(RoyalUr(1))  # This compiles.
    began = time.process_time()
    score = _first_score(RoyalUr(7))
    seconds = time.process_time() - began
    peak = _peak()
    steps = interleaved({_PGX: peers.pgx_connect_four(4096)})[_PGX]
    scaled = [seconds * rate / 2.5e6 for rate in steps]
    return [
        alone("solving Ur with seven pieces", "s", [seconds]),
        alone("the same on a core where Pgx makes 2.5M steps a second", "s", scaled, at_most=1600),
        alone("its peak memory", "MB", [peak], at_most=7000),
        alone("its score less the published one", "score", [abs(score - _UR_SCORE)], at_most=2e-6),
    ]


def nash_conv() -> list[Row]:
    """Compare the time for an agent's exact nash_conv with the time that training it took."""
    game = envs.make_game("fliegenschmaus", players=3, flies=1, endless=True, deck="blank")
    # PPO's settings are spelled out, so that new defaults do not move the yardstick.
    settings: dict[str, Any] = {
        "games": 512,
        "rollout": 64,
        "minibatch": 1024,
        "epochs": 1,
        "dtype": "float32",
        "evaluations": 0,
        "final_games": 3,
        "exact_seconds": 0,
    }
    steps = 500_000
    training_seconds = []
    solving_seconds = []
    for seed in range(4):  # The first round compiles, and lists the graph.
        out = f"{_CACHE.name}/{seed}"
        run = training.train(game, "ppo", steps=steps, seed=seed, out=out, **settings)
        summary = run.summary or {}
        training_seconds.append(steps / summary["steps_per_second"])
        solve = partial(training.exploitability, game, run.agent(), exact=True)
        solving_seconds.append(_seconds(solve))
    return [
        Row(
            "exact nash_conv of PPO with three players",
            "500,000 steps of PPO",
            "s",
            solving_seconds[1:],
            training_seconds[1:],
            at_most=1,
        )
    ]

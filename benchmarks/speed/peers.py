"""Other suites' nearest work. None of them has flyflea's games.

Each function imports its own peer, so that a process loads only what it measures.
"""

import random
import time
from collections.abc import Callable
from typing import Any

from benchmarks.speed.timing import Work
from envs import UsageError


def _pgx_steps(size: int, steps: int) -> Callable[[], Any]:
    """Return one jitted call that plays at random, with observations, masks and resets."""
    import jax
    import pgx
    from pgx.experimental import act_randomly, auto_reset

    env = pgx.make("connect_four")
    step_all = jax.vmap(auto_reset(env.step, env.init))

    def advance(carry: Any, _: None = None) -> tuple[Any, None]:
        state, key = carry
        key, for_actions, for_resets = jax.random.split(key, 3)
        actions = act_randomly(for_actions, state.legal_action_mask)
        state = step_all(state, actions, jax.random.split(for_resets, size))
        return (state, key), None

    def scan(carry: Any) -> tuple[Any, None]:
        return jax.lax.scan(advance, carry, None, steps)

    play = jax.jit(advance if steps == 1 else scan)
    key = jax.random.PRNGKey(0)
    init_all = jax.jit(jax.vmap(env.init))
    carry = (init_all(jax.random.split(key, size)), key)

    def call() -> Any:
        nonlocal carry
        carry, _ = play(carry)
        return carry

    return call


def pgx_connect_four(size: int) -> Work:
    """Return the work of some steps, each a call of its own."""
    import jax

    step = _pgx_steps(size, 1)
    calls = 20

    def work() -> float:
        for _ in range(calls - 1):
            step()
        jax.block_until_ready(step())  # JAX works in the background, so the timer must wait for it.
        return calls * size

    return work


def pgx_connect_four_in_scan(size: int, steps: int) -> Work:
    """Return the work of so many steps in one `lax.scan`, which is Pgx's quickest way on a GPU."""
    import jax

    play = _pgx_steps(size, steps)

    def work() -> float:
        jax.block_until_ready(play())
        return steps * size

    return work


def require_jax_on_gpu() -> None:
    """Refuse to compare with a Pgx that has fallen back to the CPU."""
    import jax

    if jax.default_backend() != "gpu":
        raise UsageError("JAX finds no GPU, so Pgx would run on the CPU: install jax[cuda13]")


def _resolve_chance(state: Any, rng: random.Random) -> None:
    """Play OpenSpiel's chance moves until a player is to move."""
    while state.is_chance_node():
        outcomes, probabilities = zip(*state.chance_outcomes(), strict=True)
        state.apply_action(rng.choices(outcomes, probabilities)[0])


def _choices_in_random_game(game: Any) -> list[Any]:
    """Return the states of one random game of OpenSpiel's in which there was a choice."""
    rng = random.Random(0)
    choices = []
    state = game.new_initial_state()
    _resolve_chance(state, rng)
    while not state.is_terminal():
        if len(state.legal_actions()) > 1:
            choices.append(state.clone())
        state.apply_action(rng.choice(state.legal_actions()))
        _resolve_chance(state, rng)
    return choices


def open_spiel_mcts(simulations: int) -> Work:
    """Return the work of the C++ search at ten choices of maedn, counted in simulations."""
    import pyspiel

    game = pyspiel.load_game("maedn(players=2)")
    choices = _choices_in_random_game(game)
    roots = [choices[tenth * len(choices) // 10] for tenth in range(10)]
    bot = pyspiel.MCTSBot(
        game,
        pyspiel.RandomRolloutEvaluator(n_rollouts=1, seed=0),
        uct_c=2.0,
        max_simulations=simulations,
        max_memory_mb=1000,
        solve=False,
        seed=0,
        verbose=False,
    )
    return lambda: sum(bot.mcts_search(root).explore_count for root in roots)


def open_spiel_pig(seconds: float) -> tuple[int, float, float]:
    """Solve Pig by OpenSpiel's value iteration, to the targets 10, 20 and so on.

    Returns:
        The largest target that it solves within `seconds`, the time for that, and seat 0's score.
    """
    import pyspiel
    from open_spiel.python.algorithms.value_iteration import value_iteration

    largest = (0, 0.0, 0.0)
    for target in range(10, 101, 10):
        began = time.perf_counter()
        game = pyspiel.load_game(f"pig(winscore={target})")
        values = value_iteration(game, depth_limit=-1, threshold=1e-6, cyclic_game=True)
        elapsed = time.perf_counter() - began
        if elapsed > seconds:
            break
        score = (1 + values[str(game.new_initial_state())]) / 2
        largest = (target, elapsed, score)
    return largest

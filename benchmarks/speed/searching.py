"""How fast `tree_search` simulates beside mctx, and how fast `expert` decides.

The network's time counts on both sides, and both run the same one, compiled by JAX.
"""

# ruff: noqa: E402
import itertools
import tracemalloc
from typing import Any, TypeAlias

import jax

# On one core, handing work to a thread only costs. JAX reads this setting when it starts, and the
# imports below start it.
jax.config.update("jax_cpu_enable_async_dispatch", False)

import jax.numpy as jnp
import mctx
import numpy as np
import pgx
from pgx.experimental import act_randomly, auto_reset

import agents
import envs
from agents.search.evaluators import Evaluator
from benchmarks.common import games_under_way, with_a_choice
from benchmarks.speed.games import FLIES, mixed_batch
from benchmarks.speed.timing import Row, Work, interleaved
from envs.support import Array

_ROOTS = 512
_SIMULATIONS = 32
_WIDTHS = (128, 128)
_EXPERT_TARGETS = {2: 5, 3: 1, 4: 1}
"""How many times as fast as its version 0 `expert` must decide, by the number of players."""

_Layers: TypeAlias = list[tuple[jax.Array, jax.Array]]


def _layers(inputs: int, actions: int) -> _Layers:
    """Return an untrained perceptron's weights and biases, with He's initialisation."""
    rng = np.random.default_rng(0)
    layers = []
    for fan_in, fan_out in itertools.pairwise((inputs, *_WIDTHS, actions + 1)):
        weight = rng.standard_normal((fan_in, fan_out), np.float32) * (2 / fan_in) ** 0.5
        layers.append((jnp.asarray(weight), jnp.zeros(fan_out)))
    return layers


def _network(layers: _Layers, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the logits (N, A), and the mover's value (N,) from -1 to 1."""
    for depth, (weight, bias) in enumerate(layers):
        if depth > 0:
            x = jax.nn.relu(x)
        x = x @ weight + bias
    return x[:, :-1], jnp.tanh(x[:, -1])


# Our side


def _evaluator(roots: int) -> Evaluator:
    """Return the network as `tree_search` takes it, for up to `roots` positions at a time."""
    layers = _layers(FLIES.observation_shape[0], FLIES.num_actions)
    rows = np.arange(roots)

    @jax.jit
    def forward(layers: _Layers, observations: Array, movers: Array) -> tuple[jax.Array, jax.Array]:
        logits, value = _network(layers, observations)
        signs = jnp.where(movers[:, None] == jnp.arange(2), 1, -1)
        return logits, (1 + signs * value[:, None]) / 2

    def evaluate(positions: Array) -> tuple[Array, Array]:
        # JAX would compile again for each size of batch, so all are padded to one.
        padded = positions.take(rows, mode="wrap")
        logits, scores = forward(layers, FLIES.observe(padded), padded["player"])
        return np.asarray(logits)[: len(positions)], np.asarray(scores)[: len(positions)]

    return evaluate


def _roots(size: int) -> Array:
    """Return positions with a choice, from all stages of random games."""
    return with_a_choice(FLIES, mixed_batch(FLIES, 2 * size).positions, size)


def _tree_search(method: str) -> Work:
    """Return the work of one search from every root, counted in simulations."""
    roots = _roots(_ROOTS)
    evaluate = _evaluator(_ROOTS)
    seeds = itertools.count()

    def work() -> float:
        found = agents.tree_search(
            FLIES, roots, evaluate, _SIMULATIONS, method, noise=True, seed=next(seeds)
        )
        return int(found.visits.sum())

    return work


def _network_alone() -> Work:
    """Return the work of evaluating every root once, which each simulation needs."""
    roots = _roots(_ROOTS)
    evaluate = _evaluator(_ROOTS)
    return lambda: len(evaluate(roots)[0])


def _peak_bytes(roots: int, simulations: int) -> float:
    """Return the most memory that a search holds, for each root and simulation."""
    positions = _roots(roots)
    evaluate = _evaluator(roots)
    evaluate(positions)  # This compiles.
    tracemalloc.start()
    agents.tree_search(FLIES, positions, evaluate, simulations)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / (roots * simulations)


# mctx's side


def _pgx_roots(env: Any, key: jax.Array) -> Any:
    """Return Pgx's states after eight random moves."""
    step_all = jax.jit(jax.vmap(auto_reset(env.step, env.init)))
    init_all = jax.jit(jax.vmap(env.init))
    state = init_all(jax.random.split(key, _ROOTS))
    for move_key in jax.random.split(key, 8):
        actions = act_randomly(move_key, state.legal_action_mask)
        state = step_all(state, actions, jax.random.split(move_key, _ROOTS))
    # A game that was reset would keep this flag.
    return state.replace(terminated=jnp.zeros_like(state.terminated))


def _mctx_search() -> Work:
    """Return the work of Gumbel search on connect_four, all in one jitted function."""
    env = pgx.make("connect_four")

    def evaluate(layers: _Layers, state: Any) -> tuple[jax.Array, jax.Array]:
        logits, value = _network(layers, state.observation.reshape(_ROOTS, -1).astype(jnp.float32))
        return jnp.where(state.legal_action_mask, logits, jnp.finfo(logits.dtype).min), value

    def expand(layers: _Layers, key: jax.Array, action: jax.Array, state: Any) -> tuple[Any, Any]:
        child = jax.vmap(env.step)(state, action)
        logits, value = evaluate(layers, child)
        output = mctx.RecurrentFnOutput(
            reward=child.rewards[jnp.arange(_ROOTS), state.current_player],
            discount=jnp.where(child.terminated, 0.0, -1.0),
            prior_logits=logits,
            value=jnp.where(child.terminated, 0.0, value),
        )
        return output, child

    @jax.jit
    def search(layers: _Layers, key: jax.Array, state: Any) -> tuple[jax.Array, jax.Array]:
        logits, value = evaluate(layers, state)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
        found = mctx.gumbel_muzero_policy(
            layers, key, root, expand, _SIMULATIONS, invalid_actions=~state.legal_action_mask
        )
        return found.action, found.action_weights

    key = jax.random.PRNGKey(0)
    roots = _pgx_roots(env, key)
    layers = _layers(roots.observation[0].size, env.num_actions)

    def work() -> float:
        jax.block_until_ready(search(layers, key, roots))
        return _ROOTS * _SIMULATIONS

    work()  # This compiles.
    return work


def search() -> list[Row]:
    """Measure `tree_search` beside mctx, and how its memory grows."""
    works = {
        "gumbel": _tree_search("gumbel"),
        "puct": _tree_search("puct"),
        "network": _network_alone(),
        "mctx": _mctx_search(),
    }
    rates = interleaved(works)
    small = _peak_bytes(_ROOTS, _SIMULATIONS)
    large = _peak_bytes(4 * _ROOTS, 8 * _SIMULATIONS)

    peer = "mctx Gumbel on connect_four"
    unit = "simulations/s"
    memory = "its memory at 2,048 roots x 256"
    return [
        Row("tree_search, Gumbel", peer, unit, rates["gumbel"], rates["mctx"], at_least=1.5),
        Row(memory, "512 roots x 32", "bytes a simulation", [large], [small], at_most=1.1),
        Row("tree_search, PUCT", peer, unit, rates["puct"], rates["mctx"]),
        Row("tree_search, Gumbel", "only its evaluator", unit, rates["gumbel"], rates["network"]),
    ]


# The agent `expert`


def _deciding(spec: str, game: envs.Game) -> Work:
    """Return the work of deciding in positions from strong play, forced ones included."""
    agent = agents.make(spec, game)
    batch = games_under_way(game, "value", 512)
    return lambda: len(agent.act(batch.positions))


def expert() -> list[Row]:
    """Measure `expert` beside its version 0."""
    rows = []
    for players, target in _EXPERT_TARGETS.items():
        game = envs.make_game("fliegenschmaus", players=players)
        works = {"new": _deciding("expert", game), "old": _deciding("expert:version=0", game)}
        rates = interleaved(works, rounds=5)
        work = f"expert, {players} players"
        rows.append(
            Row(work, "version 0", "decisions/s", rates["new"], rates["old"], at_least=target)
        )
    return rows

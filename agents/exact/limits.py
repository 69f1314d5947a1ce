"""Which games can be solved, and which agents can be scored exactly."""

import os
from typing import Any

import numpy as np

from agents.agent import MAX_BATCH, probabilities_of
from agents.numbering import positions_at
from envs import Game
from envs.batch.opponents import has_probabilities
from envs.support import Array, UsageError, checks, parsing

_LIMIT_VARIABLE = "FLYFLEA_SOLVER_GB"
_DEFAULT_LIMIT_GB = 4
_PROBES = 256
_SAMPLE_INSTEAD = "Sample games instead: the arena without --exact, or training.play_games."


def memory_limit() -> float:
    """Return the most bytes that solved tables may take."""
    given = parsing.value(os.environ.get(_LIMIT_VARIABLE, str(_DEFAULT_LIMIT_GB)))
    return checks.real_number(given, _LIMIT_VARIABLE, 0, 10_000) * 1e9


def _table_bytes(game: Game) -> int:
    blocks, chances, _ = game.part("numbering").shape(game)
    return blocks * chances * game.num_players * 8


def require_solvable(game: Game, tables: int = 1) -> int:
    """Refuse a game that cannot be solved, before anything is allocated. Return the bytes of `tables` tables."""
    if "numbering" not in game.parts:
        raise UsageError(
            f"{game.name} has no exact solver. {_SAMPLE_INSTEAD} For a strong agent use mcts, or a shipped expert."
        )
    needed = tables * _table_bytes(game)
    if needed > memory_limit():
        raise UsageError(
            f"solving {game!r} needs {needed / 1e9:,.1f} GB of memory, and the limit is {memory_limit() / 1e9:g} GB "
            f"(set {_LIMIT_VARIABLE} to change it). Use a smaller board or fewer players. {_SAMPLE_INSTEAD}"
        )
    return needed


def is_solvable(game: Game) -> bool:
    return "numbering" in game.parts and _table_bytes(game) <= memory_limit()


def plays_seats_alike(agent: object) -> bool:
    return getattr(agent, "plays_seats_alike", False) is True


def ask(game: Game, agent: Any, positions: Array) -> Array:
    """Return an agent's probabilities, and refuse it if it is seen to use what the numbering drops."""

    def answer(some: Array) -> Array:
        return probabilities_of(agent, game, some)

    numbering, rng = game.part("numbering"), np.random.default_rng(len(positions))
    probes = positions.take(rng.integers(len(positions), size=_PROBES))
    if not np.allclose(answer(probes), answer(numbering.disguise(probes, rng)), atol=1e-6, rtol=0):
        raise UsageError(
            f"this agent tells {numbering.DROPPED} apart, or answers the same position differently, so it has no "
            f"exact score. Base it on the observation. {_SAMPLE_INSTEAD}"
        )
    return np.concatenate([answer(positions[at : at + MAX_BATCH]) for at in range(0, len(positions), MAX_BATCH)])


def require_exact_agent(game: Game, agent: object, name: str = "this agent") -> None:
    """Refuse, quickly, an agent that cannot be scored exactly."""
    if not has_probabilities(agent):
        raise UsageError(f"{name} has no method probabilities(positions), so it has no exact score. {_SAMPLE_INSTEAD}")
    count, chances, nodes = game.part("numbering").shape(game)
    blocks = np.random.default_rng(0).integers(count, size=8)
    positions = positions_at(game, blocks, np.arange(chances, nodes))[0]
    if len(choices := positions.compress(game.arrays.masks(positions).sum(axis=1) > 1)):
        ask(game, agent, choices)

"""The functions that users hand to a search, and the checks on their answers."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from agents.scores import Values
from envs.engine import bytewise
from envs.game import Game, require_game
from envs.support import Array, UsageError, checks

Evaluator: TypeAlias = Callable[[Array], tuple[Any, Any]]
"""From N decisions and chance positions to logits (N, A) and values (N, players) by seat.

Each of the two may be an array or a tensor.
"""

_ROUNDING = 1e-5  # A sum of probabilities may lie this far outside the range from 0 to 1.


def require_function_and_game(caller: str, function: object, game: object) -> None:
    """Refuse wrong arguments of the public function named `caller`."""
    require_game(game)
    if not callable(function):
        raise UsageError(
            f"{caller} needs a function of packed positions to evaluate them, not "
            f"{checks.show(function)}"
        )


def _check_matrix(answer: object, what: str, shape: tuple[int, int], column: str) -> Array:
    matrix = checks.array(answer, what)
    if matrix.dtype.kind not in "fiub":
        raise UsageError(f"{what} must be real numbers, not {matrix.dtype}")
    if matrix.shape != shape:
        raise UsageError(
            f"{what} must have shape {shape}, a row for each position and a column for each "
            f"{column}, not {matrix.shape}"
        )
    return matrix


def _check_values(answer: object, game: Game, positions: Array) -> Array:
    shape = (len(positions), game.num_players)
    values = _check_matrix(answer, "the evaluator's values", shape, "seat")
    lowest = float(values.min())
    highest = float(values.max())
    if np.isnan(lowest):
        raise UsageError("the evaluator's values hold NaN")
    if lowest < -_ROUNDING or highest > 1 + _ROUNDING:
        raise UsageError(
            "the evaluator's values must be expected scores from 0 to 1, not from "
            f"{lowest:g} to {highest:g}"
        )
    return values


def _check_logits(answer: object, game: Game, positions: Array) -> Array:
    shape = (len(positions), game.num_actions)
    logits = _check_matrix(answer, "the evaluator's logits", shape, "action")
    if logits.dtype != np.float32:
        with np.errstate(over="ignore"):  # What float32 cannot hold counts as infinite.
            logits = logits.astype(np.float32)
    if np.isfinite(logits).all():
        return logits

    # An illegal action may have any logit. For a legal one, minus infinity is a prior of zero.
    masks = game.arrays.masks(positions)
    largest_legal = np.where(masks, logits, -np.inf).max(axis=1)[masks.any(axis=1)]
    if np.isnan(largest_legal).any():
        raise UsageError("the evaluator's logits hold NaN for a legal action")
    if np.isinf(largest_legal).any():
        raise UsageError(
            "the evaluator's logits are infinite for a legal action, or minus infinity for all"
        )
    return logits


def _ask(evaluate: Evaluator, game: Game, positions: Array) -> tuple[Array, Array]:
    answer = evaluate(bytewise.copy(positions))
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise UsageError(
            f"the evaluator must return a pair (logits, values), not {checks.show(answer)}"
        )
    logits, values = answer
    return _check_logits(logits, game, positions), _check_values(values, game, positions)


def _ask_values(f: Values, game: Game, positions: Array) -> Array:
    return _check_values(f(positions), game, positions)


# These two return partials and not closures, so that an agent pickles if the user's function does.


def checked(evaluate: Evaluator, game: Game) -> Evaluator:
    """Wrap a user's evaluator, to give it copies of the positions and to check its answers."""
    return functools.partial(_ask, evaluate, game)


def checked_values(f: Values, game: Game) -> Values:
    """Wrap a user's value function, so that its answers are checked."""
    return functools.partial(_ask_values, f, game)

"""Which edge a simulation takes: by Gumbel search, by AlphaZero's PUCT, or by chance.

Gumbel search is from Danihelka et al. (2022), "Policy improvement by planning with Gumbel".

A method gets a `node` and its `edges`, and returns an index into `edges`. An action's value `q` is
the expected score of the player who takes it. Scores lie between 0 and 1 already, so they are not
rescaled.

The loops that find a maximum compile without a branch, which the processor could not predict.
"""

import math
from typing import NamedTuple

from envs.engine import as_int64, rule, streams
from envs.support import Array, Record

_TIE_BREAK = 1e-9  # Without noise, draws of this size still choose fairly among equal actions.
_PRIOR_TIE_BREAK = 1e-5  # Priors are float32, which would lose a smaller change.
_TINY = 1e-300  # It keeps a logarithm or a quotient finite.
_OUT_OF_REACH = 1e18  # An action from whose merit this is subtracted is never taken.
_PLACES = 2**20  # `draw_ticket` steps round a circle of this many places.
_GOLDEN_STEP = 648_055  # That is 0.618 of the places. It is odd, so that it reaches them all.


class Constants(NamedTuple):
    """The methods' constants. They have the papers' names where there are any.

    Attributes:
        c_visit: In Gumbel search, values count as logits times `c_scale * (c_visit + n)`, where `n`
            is the most visits of any action.
        c_scale: See `c_visit`.
        considered: Sequential halving starts with this many actions, or with one for every four
            simulations if that is more.
        c_puct: The weight of PUCT's bonus for exploring.
        noise_share: The weight of the Dirichlet noise in PUCT's priors at the root.
    """

    c_visit: float = 50.0
    c_scale: float = 1.0
    considered: int = 16
    c_puct: float = 0.25
    noise_share: float = 0.25


@rule
def _draw_exponential(stream: Array) -> float:
    return -math.log(max(streams.uniform(stream), _TINY))


@rule
def _draw_gumbel(noise: bool, stream: Array) -> float:
    """Return a draw from the Gumbel distribution, or without `noise` one that only breaks ties."""
    if noise:
        return -math.log(_draw_exponential(stream))
    return _TIE_BREAK * streams.uniform(stream)


# Gumbel search


@rule
def draw_gumbel_logits(edges: Array, noise: bool, stream: Array, gumbel_logits: Array) -> None:
    """Write `g + logit` for a root's actions. The m largest are a sample without replacement."""
    for k in range(len(edges)):
        gumbel_logits[k] = _draw_gumbel(noise, stream) + math.log(edges[k]["prior"])


@rule
def _sigma(node: Record, constants: Constants) -> float:
    """Return the factor that turns a value into a logit. It grows as the values become surer."""
    return (constants.c_visit + node["most_child_visits"]) * constants.c_scale


def most_considered(simulations: int, constants: Constants) -> int:
    """Return the paper's m: the most actions that sequential halving starts with."""
    return min(simulations, max(constants.considered, simulations // 4))


@rule
def halving_visits(considered: int, simulation: int, simulations: int) -> int:
    """Return the visit count that an action must have to be chosen in this simulation.

    A phase gives each remaining action the same number of visits. Only the better half gets the
    next phase's first visit, so the others fall behind and are never taken again.
    """
    phases = 1
    while 1 << phases < considered:
        phases += 1
    remaining = considered
    visits = 0
    while remaining > 2:
        visits_in_phase = max(1, simulations // (phases * remaining))
        if simulation < visits_in_phase * remaining:
            break
        simulation -= visits_in_phase * remaining
        visits += visits_in_phase
        remaining = max(2, remaining // 2)
    return visits + simulation // remaining


@rule
def gumbel_at_root(
    node: Record, edges: Array, gumbel_logits: Array, visits: int, constants: Constants
) -> int:
    """Of the actions with exactly `visits` visits, take the largest `g + logit + sigma(q)`."""
    sigma = _sigma(node, constants)
    best = 0
    best_merit = -math.inf
    for k in range(len(edges)):
        penalty = _OUT_OF_REACH * abs(edges[k]["visits"] - visits)
        merit = gumbel_logits[k] + sigma * edges[k]["q"] - penalty
        best = k if merit > best_merit else best
        best_merit = max(best_merit, merit)
    return best


@rule
def improved_policy(node: Record, edges: Array, constants: Constants, weights: Array) -> float:
    """Write weights in proportion to `softmax(logits + sigma(completed q))`, and return their sum.

    An untried action's q is completed by the paper's mixed value, which is a mean of the node's
    evaluation and of the tried actions' q.
    """
    tried_prior = _TINY
    weighted_q = 0.0
    highest_q = 0.0
    for k in range(len(edges)):
        tried_prior += edges[k]["prior"] if edges[k]["visits"] else 0.0
        weighted_q += edges[k]["prior"] * edges[k]["q"]
        highest_q = max(highest_q, edges[k]["q"])
    evaluation = node["evaluation"][node["mover"]]
    mixed_value = (evaluation + (node["visits"] - 1) * weighted_q / tried_prior) / node["visits"]

    sigma = _sigma(node, constants)
    highest_q = max(highest_q, mixed_value)  # Subtracting it keeps `exp` from overflowing.
    untried_factor = math.exp(sigma * (mixed_value - highest_q))
    total = 0.0
    for k in range(len(edges)):
        if edges[k]["visits"]:
            factor = math.exp(sigma * (edges[k]["q"] - highest_q))
        else:
            factor = untried_factor
        weights[k] = edges[k]["prior"] * factor
        total += weights[k]
    return total


@rule
def gumbel_below_root(node: Record, edges: Array, constants: Constants, weights: Array) -> int:
    """Take the action whose share of the visits lags furthest behind the improved policy."""
    visits_per_weight = node["visits"] / improved_policy(node, edges, constants, weights)
    best = 0
    best_lag = -math.inf
    for k in range(len(edges)):
        lag = weights[k] * visits_per_weight - edges[k]["visits"]
        best = k if lag > best_lag else best
        best_lag = max(best_lag, lag)
    return best


# PUCT


@rule
def add_dirichlet(edges: Array, constants: Constants, stream: Array, draws: Array) -> None:
    """Mix Dirichlet noise into a root's priors. Its alpha is 1, which suits about ten actions."""
    total = 0.0
    for k in range(len(edges)):
        draws[k] = _draw_exponential(stream)
        total += draws[k]
    for k in range(len(edges)):
        edges[k]["prior"] += constants.noise_share * (draws[k] / total - edges[k]["prior"])


@rule
def puct(node: Record, edges: Array, constants: Constants) -> int:
    """Take the largest `q + c * prior * sqrt(N) / (1 + n)`.

    The q of an untried action is the node's evaluation.
    """
    evaluation = node["evaluation"][node["mover"]]
    exploration = constants.c_puct * math.sqrt(node["visits"])
    best = 0
    best_bound = -math.inf
    for k in range(len(edges)):
        visits = edges[k]["visits"]
        tried_q = edges[k]["q"]
        q = tried_q if visits else evaluation
        bound = q + exploration * edges[k]["prior"] / (1 + visits)
        best = k if bound > best_bound else best
        best_bound = max(best_bound, bound)
    return best


@rule
def prepare_puct_root(edges: Array, noise: bool, stream: Array, gumbels: Array) -> None:
    """Break the ties among a root's priors, and draw the `gumbels` that `by_visits` needs."""
    for k in range(len(edges)):
        edges[k]["prior"] *= 1 + _PRIOR_TIE_BREAK * streams.uniform(stream)
        gumbels[k] = _draw_gumbel(noise, stream)


@rule
def by_visits(edges: Array, noise: bool, gumbels: Array) -> int:
    """Return the action that PUCT plays at the root.

    With `noise`, it is sampled in proportion to the visits, by the Gumbel-max trick. Otherwise it
    is the one with the most visits, and a tie goes to the best value.
    """
    best = 0
    best_merit = -math.inf
    for k in range(len(edges)):
        visits = edges[k]["visits"]
        if noise:
            merit = math.log(visits) if visits else -math.inf
        else:
            merit = 2.0 * visits + edges[k]["q"]  # One more visit outweighs any q.
        merit += gumbels[k]
        best = k if merit > best_merit else best
        best_merit = max(best_merit, merit)
    return best


# Chance


@rule
def draw_ticket(node: Record, tickets: int, stream: Array, draws_on_path: int) -> int:
    """Draw one of a chance node's equally likely tickets.

    The node's visits step through the tickets by the golden ratio, which spreads them more evenly
    than independent draws would. They begin at a random place that depends only on the number of
    draws on the path, so rival actions meet the same luck (common random numbers).
    """
    first_place = streams.peek_below(stream, draws_on_path, _PLACES)
    place = (first_place + as_int64(node["visits"]) * _GOLDEN_STEP) % _PLACES
    return place * tickets // _PLACES

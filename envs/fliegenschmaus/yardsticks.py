"""The yardsticks of Fliegenschmaus, which are the scripted agents `greedy` and `heuristic`.

Each function rates one action, and its agent plays an action with the highest rating. The ratings
never change, so that scores stay comparable. The game's page in the manual defines them.
"""

import itertools
from typing import Any

import numpy as np

from envs.engine import as_int64, rule, seat_after
from envs.fliegenschmaus import rules
from envs.fliegenschmaus.pieces import (
    COLOURS,
    FEAST,
    FIRST_MOVE,
    KINDS,
    NO_CARD,
    PADS,
    SPOTS,
    START,
    SWATTER,
    Phase,
)
from envs.support import Array, Record

_WIN = 1_000_000  # The rating of a winning action. It also serves as infinity.


@rule
def _after(s: Record, options: Record, action: int, scratch: Array) -> Record:
    """Copy the position into `scratch[0]`, play the action there, and return that copy."""
    scratch[0] = s
    rules.act(scratch[0], options, action)
    return scratch[0]


@rule
def greedy(s: Record, options: Record, action: int, scratch: Array, legal: Array) -> int:
    """Rate a win above all, and otherwise the player's progress minus the best rival's."""
    after = _after(s, options, action, scratch)
    if after["winner"] >= 0:
        return _WIN
    player_progress = 0
    rival_progress = 0
    for seat in range(len(s["flies"])):
        progress = 0
        for spot in range(SPOTS):
            progress += spot * as_int64(after["flies"][seat, spot])
        if seat == s["player"]:
            player_progress = progress
        else:
            rival_progress = max(rival_progress, progress)
    return player_progress - rival_progress


# `heuristic` gives each fly a cost, which estimates how far the fly is from the feast. The costs
# are tabulated for every *road*, which encodes the cards on the pads as they affect one seat. A
# road is a number in base 3 with a digit for each pad: 0 if the pad does nothing to that seat's
# flies, 1 if it carries them on, and 2 if it holds a swatter.

_RED_CARD = 0
_CARDS_OF_DIGITS = (NO_CARD, _RED_CARD, SWATTER)  # For seat 0, a card that gives each digit.
_BITS_OF_ROAD = 16  # The roads of all seats share one integer, with this many bits each.
_MOVE_COST = 4  # A fly costs this much for each move that it needs, and 1 for each spot to go.
_MAX_MOVES_WITH_CARDS = 6  # While cards are left, a long or blocked road is likely to change.


def _tabulate_costs() -> tuple[Array, Array]:
    """Return a table of a fly's cost, and a table of how its best move changes that cost.

    Both are indexed by [whether the pile has cards left, road, spot].
    """
    moves = []
    landings = []  # For each spot, where a fly ends up that moves on from it by one.
    for pads in itertools.product(_CARDS_OF_DIGITS, repeat=PADS):
        s: Any = {"pads": pads}  # `routes` and `landing` read no other field of a position.
        routes = rules.routes(s, 0)
        moves.append([rules.moves_from(routes, spot) for spot in range(SPOTS)])
        landings.append([max(rules.landing(s, 0, spot + 1), START) for spot in range(SPOTS)])

    counted_moves = np.stack([moves, np.minimum(moves, _MAX_MOVES_WITH_CARDS)])
    costs = (_MOVE_COST * counted_moves + FEAST - np.arange(SPOTS)).astype(np.int16)
    after_one = np.take_along_axis(costs, np.array([landings]), axis=2)
    # A move by two spots ends where a move by one from the next spot does.
    after_best = np.minimum(after_one[..., :-1], after_one[..., 1:])
    return costs, after_best - costs[..., :-1]


def _tabulate_digits() -> Array:
    """Return a table of each card's road digits, indexed by `card + 1`.

    An entry holds the digits for all seats, each in that seat's `_BITS_OF_ROAD` bits.
    """
    digits = np.zeros(KINDS + 1, np.int64)
    for card, seat in itertools.product(range(KINDS), range(len(COLOURS))):
        digit = 2 if card == SWATTER else int(rules.carries(card, seat))
        digits[card + 1] += digit << (_BITS_OF_ROAD * seat)
    return digits


_COSTS, _BEST_CHANGES = _tabulate_costs()
_DIGITS = _tabulate_digits()


@rule
def _cost(s: Record, seat: int, roads: int, has_cards: int, moves_next: bool) -> int:
    """Return the total cost of a seat's flies, which is 0 only if they are all on the feast.

    If the seat `moves_next`, this is the cost after its best move. `roads` holds the roads of all
    seats, and `has_cards` is 1 while the pile has cards.
    """
    road = np.uint16(roads >> (_BITS_OF_ROAD * seat))
    cost = 0
    best_change = _WIN
    for spot in range(FEAST):
        flies = as_int64(s["flies"][seat, spot])
        cost += flies * as_int64(_COSTS[has_cards, road, spot])
        change = as_int64(_BEST_CHANGES[has_cards, road, spot])
        best_change = min(best_change, change if flies else _WIN)
    return cost + best_change if moves_next else cost


@rule
def heuristic(s: Record, options: Record, action: int, scratch: Array, legal: Array) -> int:
    """Rate an action by the best position in which the player can then end the turn.

    A win rates highest. Otherwise the rating is the sum, over the rivals, of the rival's cost minus
    the player's.
    """
    player = as_int64(np.uint8(s["player"]))
    players = len(s["flies"])
    after = _after(s, options, action, scratch)
    has_cards = as_int64(rules.pile(after) > 0)
    roads = 0
    for pad in range(PADS):
        roads = 3 * roads + _DIGITS[np.uint8(after["pads"][pad] + 1)]

    # Moving a fly changes neither the pads nor the rivals' flies. The rivals' costs are then the
    # same for every legal action, and can be left out.
    rival_costs = 0
    if action < FIRST_MOVE:
        for offset in range(1, players):
            rival = as_int64(np.uint8(seat_after(player, offset, players)))
            rival_costs += _cost(after, rival, roads, has_cards, False)
    moves_next = (after["phase"] == Phase.MOVE.value) & (after["player"] == player)
    player_cost = _cost(after, player, roads, has_cards, moves_next)
    return rival_costs - (players - 1) * player_cost if player_cost else _WIN

"""Floh am Po in plain Python on position dicts.

It shares nothing with the package, and is slow on purpose.
"""

import collections
import functools
import itertools


def start(players=3, start_fleas=None, **_options):
    fleas = [None] * 6
    for seat, colour in enumerate(start_fleas or range(players)):
        fleas[colour] = seat
    return {
        "player": 0,
        "phase": "roll",
        "winner": None,
        "tiles": [0] * players,
        "fleas": fleas,
        "jumping": [],
    }


@functools.cache
def odds(dice):
    throws = list(itertools.product(range(6), repeat=dice))
    counts = collections.Counter(sum(2**colour for colour in set(throw)) for throw in throws)
    return [(outcome, counts[outcome] / len(throws)) for outcome in sorted(counts)]


def outcomes(state, advanced=False, **_options):
    if state["phase"] != "roll":
        return []
    ahead = {tile for tile in state["tiles"] if tile > state["tiles"][state["player"]]}
    return odds(1 + len(ahead) if advanced else 2)


def actions(state):
    if state["phase"] != "act":
        return []
    return list(range(1, len(state["tiles"]))) if state["jumping"] else [0]


def child(state, move, road_tiles=14, **_options):
    seat, players = state["player"], len(state["tiles"])
    fleas, tiles, jumping = list(state["fleas"]), list(state["tiles"]), list(state["jumping"])
    after = {**state, "fleas": fleas, "tiles": tiles, "jumping": jumping}
    if state["phase"] == "roll":
        for colour in range(6):
            if move // 2**colour % 2:
                if fleas[colour] == seat:
                    jumping.append(colour)
                fleas[colour] = seat
        return {**after, "phase": "act"}
    if jumping:
        fleas[jumping.pop(0)] = (seat + move) % players
    if jumping:
        return after
    tiles[seat] = min(tiles[seat] + fleas.count(seat), road_tiles + 1)
    if tiles[seat] > road_tiles:
        return {**after, "phase": "over", "winner": seat}
    return {**after, "phase": "roll", "player": (seat + 1) % players}


def rewards(state):
    players = len(state["tiles"])
    if state["winner"] is None:
        return [0] * players
    return [1 if seat == state["winner"] else -1 / (players - 1) for seat in range(players)]


def tile(state, action):
    return state["tiles"][(state["player"] + action) % len(state["tiles"])]


def greedy(state):
    return [min(actions(state), key=lambda action: (tile(state, action), action))]


def heuristic(state):
    return [min(actions(state), key=lambda action: (tile(state, action) - action, -action))]

"""Fliegenschmaus in plain Python on position dicts.

It shares nothing with the package, and is slow on purpose.
"""

import functools
import itertools
import math

COLOURS = ["red", "yellow", "green", "blue"]
FLIGHTS = COLOURS + [f"{a}+{b}" for a, b in itertools.combinations(COLOURS, 2)]
CARDS = [*FLIGHTS, "swatter", "brush", "scent"]
BOX = dict(zip(CARDS, [5] * 4 + [3] * 6 + [9, 9, 6], strict=True))
SWAPS = list(itertools.combinations(range(1, 8), 2))
FEAST = 8


def start(players=2, flies=4, deck=None, endless=False):
    pile = {card: count for card, count in {**BOX, **(deck or {})}.items() if count}
    return {
        "player": 0,
        "phase": "draw" if pile else "move",
        "card": None,
        "winner": None,
        "flies": [[flies] + [0] * FEAST for _ in range(players)],
        "pads": [None] * 7,
        "deck": pile,
    }


def outcomes(state, **_options):
    if state["phase"] != "draw":
        return []
    pile = state["deck"]
    return [
        (number, pile[card] / sum(pile.values()))
        for number, card in enumerate(CARDS)
        if card in pile
    ]


def actions(state):
    own = state["flies"][state["player"]]
    if state["phase"] == "place":
        return list(range(7))
    if state["phase"] == "swap":
        return [7 + number for number, (a, b) in enumerate(SWAPS) if own[a] == 0 and own[b] == 0]
    distances = {"scent": [1], "move": [1, 2]}.get(state["phase"], [])
    return [
        28 + 2 * spot + distance - 1 for spot in range(FEAST) if own[spot] for distance in distances
    ]


def child(state, move, endless=False, **_options):
    state = {
        **state,
        "flies": [list(row) for row in state["flies"]],
        "pads": list(state["pads"]),
        "deck": dict(state["deck"]),
    }
    if endless and state["phase"] == "draw":
        state["deck"][CARDS[move]] += 1  # A copy takes the place of the card that is drawn.
    {"draw": draw, "place": place, "swap": swap, "scent": fly, "move": fly}[state["phase"]](
        state, move
    )
    return state


def draw(state, outcome):
    card = CARDS[outcome]
    state["deck"][card] -= 1
    if state["deck"][card] == 0:
        del state["deck"][card]
    state.update(card=card, phase={"brush": "swap", "scent": "scent"}.get(card, "place"))


def place(state, action):
    pad = action + 1
    state["pads"][pad - 1] = state["card"]
    if state["card"] == "swatter":
        for row in state["flies"]:
            row[0] += row[pad]
            row[pad] = 0
    state.update(card=None, phase="move")


def swap(state, action):
    a, b = SWAPS[action - 7]
    pads = state["pads"]
    pads[a - 1], pads[b - 1] = pads[b - 1], pads[a - 1]
    for row in state["flies"]:
        row[a], row[b] = row[b], row[a]
    state.update(card=None, phase="move")


def fly(state, action):
    seat = state["player"]
    own = state["flies"][seat]
    spot, extra = divmod(action - 28, 2)
    end = land(state["pads"], seat, spot + 1 + extra)
    own[spot] -= 1
    own[end] += 1
    state["card"] = None
    if own[FEAST] == sum(own):
        state.update(phase="over", winner=seat)
    elif state["phase"] == "scent" and end != 0:
        state["phase"] = "move"
    elif not state["deck"] and not any(
        can_finish(state, other) for other in range(len(state["flies"]))
    ):
        state["phase"] = "over"
    else:
        state.update(
            player=(seat + 1) % len(state["flies"]), phase="draw" if state["deck"] else "move"
        )


def land(pads, seat, spot):
    if spot >= FEAST:
        return FEAST
    card = pads[spot - 1]
    if card == "swatter":
        return 0
    if card is not None and COLOURS[seat] in card.split("+"):
        return land(pads, seat, spot + 2)
    return spot


@functools.lru_cache(maxsize=50_000)
def moves_home(pads, seat, spot):
    """Search breadth first, and through the start too.

    A swatted fly may find a way that was closed to it before.
    """
    reached = {spot}
    for moves in range(FEAST + 2):
        if FEAST in reached:
            return moves
        reached = {land(pads, seat, here + distance) for here in reached for distance in (1, 2)}
    return math.inf


def can_finish(state, seat):
    pads = tuple(state["pads"])
    return all(
        moves_home(pads, seat, spot) < math.inf
        for spot, count in enumerate(state["flies"][seat])
        if count
    )


def rewards(state):
    players = len(state["flies"])
    if state["winner"] is None:
        return [0] * players
    return [1 if seat == state["winner"] else -1 / (players - 1) for seat in range(players)]


def best(state, worth):
    worths = {action: worth(child(state, action)) for action in actions(state)}
    return [action for action in worths if worths[action] == max(worths.values())]


def greedy(state):
    seat = state["player"]

    def lead(after):
        if after["winner"] == seat:
            return math.inf
        progress = [sum(spot * count for spot, count in enumerate(row)) for row in after["flies"]]
        return progress.pop(seat) - max(progress)

    return best(state, lead)


def cost(state, seat):
    cap, pads = 6 if state["deck"] else 99, tuple(state["pads"])
    return sum(
        count * (4 * min(moves_home(pads, seat, spot), cap) + FEAST - spot)
        for spot, count in enumerate(state["flies"][seat])
        if count
    )


def heuristic(state):
    seat, players = state["player"], len(state["flies"])

    def worth(after):
        if after["winner"] == seat:
            return math.inf
        if after["phase"] == "move" and after["player"] == seat:
            return max(worth(child(after, action)) for action in actions(after))
        costs = [cost(after, other) for other in range(players)]
        own = costs.pop(seat)
        return sum(costs) - (players - 1) * own

    return best(state, worth)

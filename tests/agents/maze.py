"""A game that is given as a table of nodes, so that many games share one compilation."""

from typing import ClassVar

import numpy as np

import envs

CHANCE, END = "chance", "end"
_NODES, _MOVES = 6000, 9
_FIELDS = [(name, "i2", (_NODES,)) for name in ("kind", "seat", "count", "alike")] + [
    ("to", "i2", (_NODES, _MOVES))
]


@envs.rule
def is_chance(s):
    return s["kind"] == 1


@envs.rule
def is_over(s):
    return s["kind"] == 2


@envs.rule
def enter(s, options, node):
    kind, seat = options["kind"][node], options["seat"][node]
    s["node"], s["kind"] = node, kind
    s["player"], s["winner"] = (0, np.int64(seat)) if kind == 2 else (np.int64(seat), -1)


@envs.rule
def legal_actions(s, options, legal):
    for move in range(options["count"][s["node"]]):
        envs.allow(legal, move)


@envs.rule
def act(s, options, move):
    enter(s, options, options["to"][s["node"], move])


resolve = act


@envs.rule
def count_tickets(s, options):
    return np.int64(options["count"][s["node"]])


@envs.rule
def ticket_outcome(s, options, ticket):
    return ticket


@envs.rule
def canonical(s, options):
    enter(s, options, options["alike"][s["node"]])


@envs.rule
def observe(s, options, observer, out):
    out[0] = s["node"] / _NODES


class Maze(envs.Game):
    """A node is `[seat or CHANCE, its children]`, or `[END, the winner or -1]`.

    `alike` pairs nodes that are to be merged.
    """

    name = "maze"
    parts: ClassVar = dict.fromkeys(("rules", "observation", "canonical"), __name__)

    def __init__(self, nodes, players=2, alike=()):
        table = np.zeros(1, _FIELDS)
        table["alike"] = range(_NODES)
        for node, twin in alike:
            table["alike"][0, node] = twin
        for node, (who, what) in enumerate(nodes):
            table["kind"][0, node] = {CHANCE: 1, END: 2}.get(who, 0)
            table["seat"][0, node] = what if who == END else 0 if who == CHANCE else who
            if who != END:
                table["count"][0, node], table["to"][0, node, : len(what)] = len(what), what
        self.every = np.zeros(
            len(nodes), [("node", "i2"), ("kind", "i1"), ("player", "i1"), ("winner", "i1")]
        )
        for node, record in enumerate(self.every):
            enter(record, table[0], node)
        super().__init__(
            options={"nodes": nodes, "players": players, "alike": alike},
            players=players,
            start=self.every[:1],
            settings=table,
            action_names=_names("action"),
            outcome_names=_names("outcome"),
            observation_names=["node"],
        )


def _names(word):
    return [f"{word} {move}" for move in range(_MOVES)]


def tic_tac_toe():
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
    boards, numbers, nodes = ["." * 9], {"." * 9: 0}, []
    for board in boards:
        seat, won = (
            (9 - board.count(".")) % 2,
            [board[a] for a, b, c in lines if "." != board[a] == board[b] == board[c]],
        )
        if won or "." not in board:
            nodes.append([END, int(won[0]) if won else -1])
            continue
        children = [f"{board[:at]}{seat}{board[at + 1 :]}" for at in range(9) if board[at] == "."]
        for child in children:
            if numbers.setdefault(child, len(boards)) == len(boards):
                boards.append(child)
        nodes.append([seat, [numbers[child] for child in children]])
    return Maze(nodes)


def random_maze(seed, players, size=40):
    """Return a game with cycles. They all pass through chance, which may end the game."""
    rng, nodes = np.random.default_rng(seed), []
    for node in range(size):
        if node % 3 == 2 or node == size - 1:
            nodes.append(
                [
                    CHANCE,
                    [*rng.integers(size, size=4).tolist(), size + int(rng.integers(players + 1))],
                ]
            )
        else:
            nodes.append(
                [int(rng.integers(players)), rng.integers(node + 1, size, size=3).tolist()]
            )
    return Maze(nodes + [[END, winner] for winner in range(-1, players)], players)


def pushing_race(players=3, goal=6, push=1):
    """In a turn, step on with chance 5/6, or push a rival who has started back with chance 1/2."""
    states = [("turn", 0, (0,) * players)]
    numbers = {states[0]: 0}

    def number(*state):
        if numbers.setdefault(state, len(states)) == len(states):
            states.append(state)
        return numbers[state]

    nodes = []
    for kind, seat, spots in states:
        if kind == END:
            nodes.append([END, seat])
        elif kind == "turn":
            targets = [seat, *(rival for rival in range(players) if rival != seat and spots[rival])]
            nodes.append([seat, [number(target, seat, spots) for target in targets]])
        else:
            moved = list(spots)
            moved[kind] = spots[kind] + 1 if kind == seat else max(spots[kind] - push, 0)
            next_seat = (seat + 1) % players
            has_won = moved[seat] == goal
            hit = number(END, seat, ()) if has_won else number("turn", next_seat, tuple(moved))
            miss = number("turn", next_seat, spots)
            nodes.append([CHANCE, [hit] * (5 if kind == seat else 1) + [miss]])
    return Maze(nodes, players)

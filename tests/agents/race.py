"""A dice race with the parts `numbering` and `solver`, and options that break what those assume.

Throw a coin for a stride of 1 or 2. Then go on by the stride, or by one less and set the rival back
by one.
"""

import itertools
from typing import ClassVar

import numpy as np

import envs

GOAL, DROPPED, VERSION = 6, "nothing", 1
_START = np.zeros(1, [("player", "i1"), ("winner", "i1"), ("stride", "i1"), ("tiles", "i1", (2,))])
_START["winner"] = -1


@envs.rule
def is_chance(s):
    return s["stride"] == 0 and s["winner"] < 0


@envs.rule
def is_over(s):
    return s["winner"] >= 0


@envs.rule
def legal_actions(s, options, legal):
    envs.allow(legal, 0)
    if s["stride"] == 2 and s["tiles"][1 - s["player"]] > 0:
        envs.allow(legal, 1)


@envs.rule
def act(s, options, action):
    me = s["player"]
    s["tiles"][me] = min(s["tiles"][me] + s["stride"] - action + options["bonus"] * me, GOAL)
    s["tiles"][1 - me] -= action * options["pushes"]
    s["stride"] = 0
    if s["tiles"][me] == GOAL:
        s["winner"] = me
    else:
        s["player"] = 1 - me


@envs.rule
def count_tickets(s, options):
    return 2


@envs.rule
def ticket_outcome(s, options, ticket):
    return ticket


@envs.rule
def resolve(s, options, outcome):
    s["stride"] = outcome + 1
    s["tiles"][s["player"]] = min(
        s["tiles"][s["player"]] + options["coin_moves"] * outcome, GOAL - 1
    )


@envs.rule
def observe(s, options, observer, out):
    out[0] = max(s["tiles"][observer], 0) / GOAL
    out[1] = max(s["tiles"][1 - observer], 0) / GOAL
    out[2] = s["stride"] / 2


def shape(game):
    return GOAL**2, 1, 3


def stages(game):
    order = np.argsort([-(block // GOAL + block % GOAL) for block in range(GOAL**2)], kind="stable")
    return order, np.arange(GOAL**2)


@envs.rule
def number(s, options):
    return GOAL * np.int64(s["tiles"][s["player"]]) + s["tiles"][1 - s["player"]], np.int64(
        s["stride"]
    )


@envs.rule
def place(s, options, block, node, player):
    s["player"], s["winner"], s["stride"] = player, -1, node
    s["tiles"][player], s["tiles"][1 - player] = block // GOAL, block % GOAL


@envs.rule
def odds_class(s, options):
    return 0


def disguise(positions, rng):
    return positions


def size(game):
    return GOAL**2


def is_symmetric(game):
    return True


def memory(game, seats, policies):
    return 1000


def seconds(game, seats, policies):
    return 0.01


def _turns(seat, stride):
    positions = _START.repeat(GOAL**2)
    positions["player"], positions["stride"] = seat, stride
    positions["tiles"][:, [seat, 1 - seat]] = list(itertools.product(range(GOAL), repeat=2))
    return positions


def tabulate(game, ask, seat, progress):
    return ask(_turns(seat, 2))


def solve(game, policies, progress):
    """Value iteration. A seat's table holds its own score when its turn begins."""
    table = np.full((len(policies), GOAL**2), 0.5, np.float32)
    for _, (seat, policy) in itertools.product(range(60), enumerate(policies)):
        worth = np.zeros((2, GOAL**2, 2))
        for stride in (1, 2):
            parent, move, _, after = game.expand(_turns(seat, stride))
            going = after["winner"] < 0
            worth[stride - 1, parent, move] = 1
            worth[stride - 1, parent[going], move[going]] = look_up(game, table, after[going], 0)[
                :, seat
            ]
        table[seat] = (
            worth[0, :, 0] + (worth[1].max(1) if policy is None else (worth[1] * policy).sum(1))
        ) / 2
    return table


def look_up(game, table, positions, rotation):
    assert game.status(positions).is_chance.all()
    mover, rows = positions["player"].astype(int), np.arange(len(positions))
    own = table[
        (mover - rotation) % len(table),
        GOAL * positions["tiles"][rows, mover] + positions["tiles"][rows, 1 - mover],
    ]
    return np.where(mover[:, None] == [0, 1], own[:, None], 1 - own[:, None])


class Race(envs.Game):
    name = "race"
    parts: ClassVar = dict.fromkeys(("rules", "observation", "numbering", "solver"), __name__)

    def __init__(self, by=None, bonus=0, coin_moves=0, pushes=0):
        super().__init__(
            options={"by": by, "bonus": bonus, "coin_moves": coin_moves, "pushes": pushes},
            players=2,
            start=_START,
            settings=np.array(
                [(bonus, coin_moves, pushes)],
                [(key, "i1") for key in ("bonus", "coin_moves", "pushes")],
            ),
            action_names=["go", "push"],
            outcome_names=["1", "2"],
            observation_names=["me", "rival", "stride"],
        )
        for part in {"numbering", "solver"} - {by}:
            self.withhold(part, "")

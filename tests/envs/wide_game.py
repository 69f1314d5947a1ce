"""A game of one move and 150 actions, which is more than two words of bits.

Multiples of 7 are legal, and 147 wins.
"""

from typing import ClassVar

import numpy as np

import envs

ACTIONS = 150


@envs.rule
def is_chance(s):
    return False


@envs.rule
def is_over(s):
    return s["winner"] >= 0


@envs.rule
def legal_actions(s, options, legal):
    for action in range(0, ACTIONS, 7):
        envs.allow(legal, action)


@envs.rule
def act(s, options, action):
    s["winner"], s["played"] = int(action != 147), action


@envs.rule
def count_tickets(s, options):
    return 0


@envs.rule
def ticket_outcome(s, options, ticket):
    return 0


@envs.rule
def resolve(s, options, outcome):
    pass


@envs.rule
def observe(s, options, observer, out):
    out[0] = s["player"] == observer


class Wide(envs.Game):
    name = "wide"
    parts: ClassVar = {"rules": __name__, "observation": __name__}

    def __init__(self):
        super().__init__(
            options={},
            players=2,
            start=np.array([(0, -1, -1)], [("player", "i1"), ("winner", "i1"), ("played", "i2")]),
            action_names=[f"play {action}" for action in range(ACTIONS)],
            outcome_names=[],
            observation_names=["my turn"],
        )

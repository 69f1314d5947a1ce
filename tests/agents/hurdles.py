"""A race for three with the parts `stages` and `rotation`, and options that make it awkward.

Take a step, or throw a die, which either leaps ahead or knocks the next player back to a hurdle.
"""

from typing import ClassVar

import numpy as np

import envs

HURDLE = 2


@envs.rule
def is_chance(s):
    return s["throwing"] == 1


@envs.rule
def is_over(s):
    return s["winner"] >= 0


@envs.rule
def legal_actions(s, options, legal):
    envs.allow(legal, 0)
    envs.allow(legal, 1)


@envs.rule
def advance(s, options, steps):
    me = s["player"]
    s["spots"][me] = min(s["spots"][me] + steps + options["bonus"] * (me == 2), options["goal"])
    s["turn"] += options["counts_turns"]
    if s["spots"][me] == options["goal"]:
        s["winner"] = me
    else:
        s["player"] = (me + 1) % 3


@envs.rule
def act(s, options, action):
    if action == 0:
        advance(s, options, 1)
    else:
        s["throwing"] = 1


@envs.rule
def count_tickets(s, options):
    return options["sides"]


@envs.rule
def ticket_outcome(s, options, ticket):
    return ticket


@envs.rule
def resolve(s, options, outcome):
    s["throwing"] = 0
    s["turn"] += outcome * options["remembers"]
    if outcome % 2:
        advance(s, options, 3)
    else:
        rival = (s["player"] + 1) % 3
        s["spots"][rival] -= s["spots"][rival] % HURDLE
        advance(s, options, 0)


@envs.rule
def observe(s, options, observer, out):
    for turns in range(3):
        out[turns] = s["spots"][(observer + turns) % 3] / options["goal"]


@envs.rule
def stage(s, options):
    """The seats weigh differently, so a rotation changes it."""
    total = 0
    for seat in range(3):
        total += (seat + 1) * (s["spots"][seat] // options["stage_length"])
    return total


@envs.rule
def rotate(s, options):
    first = s["spots"][0]
    s["spots"][0] = s["spots"][1]
    s["spots"][1] = s["spots"][2]
    s["spots"][2] = first
    s["player"] = (s["player"] + 2) % 3


class Hurdles(envs.Game):
    name = "hurdles"
    parts: ClassVar = dict.fromkeys(("rules", "observation", "stages", "rotation"), __name__)

    def __init__(
        self, goal=6, sides=2, bonus=0, stage_length=HURDLE, counts_turns=0, remembers=0, without=()
    ):
        settings = {
            "goal": goal,
            "sides": sides,
            "bonus": bonus,
            "stage_length": stage_length,
            "counts_turns": counts_turns,
            "remembers": remembers,
        }
        small = [(name, "i1") for name in ("player", "winner", "throwing")]
        start = np.zeros(1, [*small, ("spots", "i1", (3,)), ("turn", "i8")])
        start["winner"] = -1
        super().__init__(
            options=settings | {"without": without},
            players=3,
            start=start,
            settings=np.array([tuple(settings.values())], [(name, "i4") for name in settings]),
            action_names=["step", "throw"],
            outcome_names=[str(side) for side in range(sides)],
            observation_names=["me", "+1", "+2"],
        )
        for part in without:
            self.withhold(part, "")

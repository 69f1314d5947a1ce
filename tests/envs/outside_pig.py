"""Pig as a user would write it: outside the package, and with no optional part."""

from typing import Any, ClassVar

import numpy as np

import envs

THROW, HOLD = 0, 1
FACES = 6


@envs.rule
def is_chance(s: Any) -> bool:
    return s["throwing"] == 1


@envs.rule
def is_over(s: Any) -> bool:
    return s["winner"] >= 0


@envs.rule
def legal_actions(s: Any, options: Any, legal: Any) -> None:
    envs.allow(legal, THROW)
    if s["stake"] > 0:
        envs.allow(legal, HOLD)


@envs.rule
def act(s: Any, options: Any, action: int) -> None:
    if action == THROW:
        s["throwing"] = 1
    else:
        s["banks"][s["player"]] += s["stake"]
        end_turn(s)


@envs.rule
def count_tickets(s: Any, options: Any) -> int:
    """Chance draws one of this many equally likely tickets."""
    return FACES


@envs.rule
def ticket_outcome(s: Any, options: Any, ticket: int) -> int:
    return ticket


@envs.rule
def resolve(s: Any, options: Any, outcome: int) -> None:
    pips = outcome + 1
    s["throwing"] = 0
    if pips == 1:
        end_turn(s)
        return
    missing = options["target"] - s["banks"][s["player"]]
    s["stake"] = min(s["stake"] + pips, missing)
    if s["stake"] == missing:
        s["winner"] = s["player"]


@envs.rule
def end_turn(s: Any) -> None:
    s["stake"] = 0
    s["player"] = (s["player"] + 1) % len(s["banks"])


@envs.rule
def fault(s: Any, options: Any) -> int:
    """Return 0 for a sound position, else a key of `Pig.faults`."""
    if not (0 <= s["player"] < len(s["banks"]) and 0 <= s["throwing"] <= 1 and s["stake"] >= 0):
        return 1
    if s["banks"].min() < 0 or s["banks"].max() >= options["target"]:
        return 1
    missing = options["target"] - s["banks"][s["player"]]
    if s["stake"] > missing:
        return 1
    won = s["stake"] == missing
    return 2 if s["winner"] != (s["player"] if won else -1) or (won and is_chance(s)) else 0


@envs.rule
def observe(s: Any, options: Any, observer: int, out: Any) -> None:
    """Fill every entry with a number in [0, 1]."""
    players = len(s["banks"])
    for k in range(players):
        seat = (observer + k) % players
        out[2 * k] = (options["target"] - s["banks"][seat]) / 100
        out[2 * k + 1] = s["player"] == seat
    out[2 * players] = s["stake"] / 100
    out[2 * players + 1] = s["throwing"]


class Pig(envs.Game):
    """Pig for 2 or 3 `players`, up to a `target` of 10 to 100."""

    name = "pig"
    parts: ClassVar = {"rules": __name__, "observation": __name__}
    faults: ClassVar = {
        1: "player, throwing, stake or a bank is out of range",
        2: "the winner must be the player whose bank and stake reach the target",
    }

    def __init__(self, players: int = 2, target: int = 50) -> None:
        for option, value, low, high in (("players", players, 2, 3), ("target", target, 10, 100)):
            if type(value) is not int or not low <= value <= high:
                raise ValueError(
                    f"{option} must be a whole number from {low} to {high}, not {value!r}"
                )
        fields = [
            ("player", "i1"),
            ("winner", "i1"),
            ("throwing", "i1"),
            ("stake", "i1"),
            ("banks", "i1", (players,)),
        ]
        start = np.zeros(1, fields)
        start["winner"] = -1
        seats = ["me", "+1", "+2"][:players]
        super().__init__(
            options={"players": players, "target": target},
            players=players,
            start=start,
            settings=np.array([(target,)], [("target", "i1")]),
            action_names=["throw", "hold"],
            outcome_names=[f"die shows {pips}" for pips in range(1, FACES + 1)],
            observation_names=[
                *(
                    entry
                    for seat in seats
                    for entry in (f"points to go for {seat}", f"turn of {seat}")
                ),
                "stake",
                "throwing",
            ],
        )


envs.register_game("pig", Pig)

"""Pig, a folk game with one die.

On your turn, throw a die as often as you dare. Each 2 to 6 adds to your stake, and a 1 loses the
stake and ends the turn. Holding banks the stake and ends the turn. The first player whose bank and
stake reach the target wins.

This module uses only flyflea's public interface, so a copy of it can start a game of your own.
"""

from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

import envs

Record: TypeAlias = np.void

THROW = 0
HOLD = 1
FACES = 6
SEAT_NAMES = ("red", "yellow", "green", "blue")

# The part `rules`. A part is a group of functions that flyflea calls by their names.
# `s` is one position, which the rules change in place.


@envs.rule
def end_turn(s: Record) -> None:
    """Give the die to the next player."""
    s["stake"] = 0
    s["player"] = (s["player"] + 1) % len(s["banks"])


@envs.rule
def is_chance(s: Record) -> bool:
    return s["throwing"] == 1


@envs.rule
def is_over(s: Record) -> bool:
    return s["winner"] >= 0


@envs.rule
def legal_actions(s: Record, options: Record, legal: NDArray[np.int64]) -> None:
    envs.allow(legal, THROW)
    if s["stake"] > 0:
        envs.allow(legal, HOLD)


@envs.rule
def act(s: Record, options: Record, action: int) -> None:
    if action == THROW:
        s["throwing"] = 1
    else:
        s["banks"][s["player"]] += s["stake"]
        end_turn(s)


@envs.rule
def count_tickets(s: Record, options: Record) -> int:
    """Return how many equally likely tickets chance draws from: one for each face."""
    return FACES


@envs.rule
def ticket_outcome(s: Record, options: Record, ticket: int) -> int:
    """Return the outcome that a ticket stands for. Outcome 0 is the face with one pip."""
    return ticket


@envs.rule
def resolve(s: Record, options: Record, outcome: int) -> None:
    """Apply the outcome of a throw."""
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
def fault(s: Record, options: Record) -> int:
    """Return 0 for a valid position, and else a key of `PigDice.faults`."""
    players = len(s["banks"])
    if not (0 <= s["player"] < players and 0 <= s["throwing"] <= 1):
        return 1
    for seat in range(players):
        if not 0 <= s["banks"][seat] < options["target"]:
            return 1
    missing = options["target"] - s["banks"][s["player"]]
    if not 0 <= s["stake"] <= missing:
        return 1
    has_won = s["stake"] == missing
    winner = s["player"] if has_won else -1
    if s["winner"] != winner or (has_won and is_chance(s)):
        return 2
    return 0


# The part `observation`. Seats count from the observer, so that one policy serves them all.


@envs.rule
def observe(s: Record, options: Record, observer: int, out: NDArray[np.float32]) -> None:
    players = len(s["banks"])
    for offset in range(players):
        seat = (observer + offset) % players
        # Points are divided by the largest target, 100, so that all entries lie from 0 to 1.
        out[2 * offset] = (options["target"] - s["banks"][seat]) / 100
        out[2 * offset + 1] = s["player"] == seat
    out[2 * players] = s["stake"] / 100
    out[2 * players + 1] = s["throwing"]


# The part `yardsticks`, which holds two scripted agents. Each function rates an action, and its
# agent plays the action with the highest rating.


@envs.rule
def greedy(
    s: Record, options: Record, action: int, scratch: NDArray[Record], legal: NDArray[np.int64]
) -> int:
    """Bank any stake at once."""
    return 1 if action == HOLD else 0


@envs.rule
def heuristic(
    s: Record, options: Record, action: int, scratch: NDArray[Record], legal: NDArray[np.int64]
) -> int:
    """Hold at 20, the stake from which another throw no longer gains points on average."""
    wanted = HOLD if s["stake"] >= 20 else THROW
    return 1 if action == wanted else 0


# The parts `stages` and `rotation`, with which the solver needs much less memory.


@envs.rule
def stage(s: Record, options: Record) -> int:
    """Return the sum of the banks. It never falls, so the solver can take one sum at a time."""
    banked = 0
    for seat in range(len(s["banks"])):
        banked += int(s["banks"][seat])
    return banked


@envs.rule
def rotate(s: Record, options: Record) -> None:
    """Renumber the seats in place, so that seat 1 becomes seat 0."""
    players = len(s["banks"])
    first_bank = s["banks"][0]
    for seat in range(1, players):
        s["banks"][seat - 1] = s["banks"][seat]
    s["banks"][players - 1] = first_bank
    s["player"] = (s["player"] + players - 1) % players
    if s["winner"] >= 0:
        s["winner"] = (s["winner"] + players - 1) % players


def _whole_number(option: str, value: object, low: int, high: int) -> int:
    if not isinstance(value, int | np.integer) or not low <= value <= high:
        raise ValueError(f"{option} must be a whole number from {low} to {high}, not {value!r}")
    return int(value)


class PigDice(envs.Game):
    """Pig, a dice game in which the only choice is when to stop.

    Args:
        players: from 2 to 4.
        target: the points that win, from 10 to 100.

    Raises:
        ValueError: if an option is out of range.
    """

    name = "pig_dice"
    max_steps = 10_000  # Players who never hold need 600 actions on average.
    parts: ClassVar = {
        "rules": __name__,
        "observation": __name__,
        "yardsticks": __name__,
        "stages": __name__,
        "rotation": __name__,
        "drawing": "envs.pig_dice.drawing",
        "guide": "envs.pig_dice.guide",
    }
    faults: ClassVar = {
        1: "player, throwing, stake or a bank is out of range",
        2: "the winner must be the player whose bank and stake reach the target",
    }

    def __init__(self, players: int = 2, target: int = 100) -> None:
        players = _whole_number("players", players, 2, len(SEAT_NAMES))
        target = _whole_number("target", target, 10, 100)
        fields = [
            ("player", "i1"),
            ("winner", "i1"),
            ("throwing", "i1"),
            ("stake", "i1"),
            ("banks", "i1", (players,)),
        ]
        start = np.zeros(1, fields)
        start["winner"] = -1
        entries = []
        for seat in ["me", "+1", "+2", "+3"][:players]:  # Seats count from the observer.
            entries += [f"points to go for {seat}", f"turn of {seat}"]
        super().__init__(
            options={"players": players, "target": target},
            players=players,
            start=start,
            # This record holds the options in the form that the rules get, as their `options`.
            settings=np.array([(target,)], [("target", "i1")]),
            action_names=["throw", "hold"],
            outcome_names=[f"die shows {pips}" for pips in range(1, FACES + 1)],
            observation_names=[*entries, "stake", "throwing"],
        )
        # Count the positions that are sure to be reachable. Any seat can be the one that throws. A
        # bank can be any number below the target except 1, and so can the stake, as long as the
        # thrower's bank and stake together stay below the target.
        banks_and_stakes = (target - 2) * (target - 3) // 2
        self.least_positions = players * (target - 1) ** (players - 1) * banks_and_stakes

    def write_text(self, record: Record) -> str:
        """Return a position as a line for the banks, and one that says what comes next."""
        banks = [f"{SEAT_NAMES[seat]} {bank}" for seat, bank in enumerate(record["banks"])]
        mover = SEAT_NAMES[record["player"]]
        if is_over(record):
            next_step = f"{mover} has won"
        elif is_chance(record):
            next_step = f"{mover} throws, with a stake of {record['stake']}"
        else:
            next_step = f"{mover} decides, with a stake of {record['stake']}"
        return f"banked, of {self.options['target']}: {', '.join(banks)}\n{next_step}"

"""Floh am Po for people: names, dicts and text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from envs.engine.seats import read_seat, read_turn, seat_or_none, write_turn
from envs.floh_am_po.pieces import CENTRE, FLEAS, Phase, position_dtype
from envs.floh_am_po.rules import Fault
from envs.support import Record, UsageError, checks

ACTION_NAMES = (
    "run",
    "flea to the dog 1 seat on",
    "flea to the dog 2 seats on",
    "flea to the dog 3 seats on",
)

# These ten names have different initials, so the board can mark each dog and flea with its initial.
DOG_NAMES = ("red", "yellow", "green", "blue")
FLEA_NAMES = ("violet", "orange", "teal", "pink", "chestnut", "slate")

FAULTS: dict[int, str] = {
    Fault.RANGE: "player, phase, winner, tiles, fleas or jumping is out of range",
    Fault.WINNER: (
        "the winner must be the one dog on the destination, and the phase is over exactly when "
        "there is one"
    ),
    Fault.JUMPING: (
        "jumping must be empty outside the phase act, and hold only fleas on the player's dog"
    ),
}


def colours_of(outcome: int) -> list[int]:
    """Return the colours that a throw shows."""
    return [colour for colour in range(FLEAS) if outcome & (1 << colour)]


def _outcome_name(outcome: int) -> str:
    colours = "+".join(map(str, colours_of(outcome)))
    return f"colours {colours or 'none'}"


OUTCOME_NAMES = tuple(_outcome_name(outcome) for outcome in range(1 << FLEAS))


# Dicts


def write_dict(s: Record) -> dict[str, Any]:
    """Return a position as the dict that the game's page in the manual describes."""
    return {
        **write_turn(s, Phase),
        "winner": seat_or_none(s["winner"]),
        "tiles": s["tiles"].tolist(),
        "fleas": [seat_or_none(seat) for seat in s["fleas"]],
        "jumping": np.flatnonzero(s["jumping"]).tolist(),
    }


def read_dict(description: Mapping[str, Any], players: int, destination: int) -> Record:
    """Pack a dict like that of `write_dict`. The rule `fault` checks that its values agree."""
    s = np.zeros(1, position_dtype(players))[0]
    read_turn(description, s, Phase, players)
    tiles = checks.sequence(description["tiles"], "tiles", players)
    s["tiles"] = [checks.whole_number(tile, "each of tiles", 0, destination) for tile in tiles]
    fleas = checks.sequence(description["fleas"], "fleas", FLEAS)
    s["fleas"] = [read_seat(seat, "each of fleas", players) for seat in fleas]
    s["jumping"][_read_jumping(description["jumping"])] = 1
    return s


def _read_jumping(jumping: object) -> list[int]:
    if not isinstance(jumping, list | tuple):
        raise UsageError(f"jumping must be a list of colours, not {checks.show(jumping)}")
    colours = [checks.whole_number(item, "a colour in jumping", 0, FLEAS - 1) for item in jumping]
    if colours != sorted(set(colours)):
        raise UsageError(
            f"jumping must list different colours in ascending order, not {checks.show(colours)}"
        )
    return colours


# Text


def headline(s: Record) -> str:
    """Say whose turn it is and what they must do, or who won."""
    if s["phase"] == Phase.OVER:
        return f"{DOG_NAMES[s['winner']]} wins"
    player = DOG_NAMES[s["player"]]
    if s["phase"] == Phase.ROLL:
        return f"{player} throws the dice"
    if s["jumping"].any():
        return f"{player} gives away the {FLEA_NAMES[s['jumping'].argmax()]} flea"
    return f"{player} runs"


def _fleas_text(s: Record, seat: int) -> str:
    names = []
    for colour in np.flatnonzero(s["fleas"] == seat):
        mark = "^" if s["jumping"][colour] else ""
        names.append(FLEA_NAMES[colour] + mark)
    return " ".join(names) or "none"


def write_text(s: Record, destination: int) -> str:
    """Return a position as text, with a line for each dog."""
    lines = [headline(s)]
    digits = len(str(destination))
    for seat, tile in enumerate(s["tiles"].tolist()):
        name = DOG_NAMES[seat]
        road = ["|", *["."] * (destination - 1), "|"]
        road[tile] = name[0].upper()
        fleas = _fleas_text(s, seat)
        lines.append(f"{name:6}  {''.join(road)}  tile {tile:<{digits}}  fleas {fleas}")
    legend = "  (^ has to jump off)" if s["jumping"].any() else ""
    lines.append(f"centre: {_fleas_text(s, CENTRE)}{legend}")
    return "\n".join(lines)

"""Fliegenschmaus for people: names, dicts and text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from envs.engine.seats import read_turn, seat_or_none, write_turn
from envs.fliegenschmaus import pieces
from envs.fliegenschmaus.pieces import (
    CARDS,
    COLOURS,
    FEAST,
    NO_CARD,
    PADS,
    PAIRS,
    SPOTS,
    SWATTER,
    Phase,
    position_dtype,
)
from envs.fliegenschmaus.rules import SWATTED, Fault, hop, landing
from envs.support import Record, checks

SPOT_NAMES = ("start", *(f"pad {pad}" for pad in range(1, PADS + 1)), "feast")

ACTION_NAMES = (
    *(f"place on pad {pad}" for pad in range(1, PADS + 1)),
    *(f"swap pads {a} and {b}" for a, b in PAIRS.tolist()),
    *(f"fly from {spot} by {distance}" for spot in SPOT_NAMES[:FEAST] for distance in (1, 2)),
)

FAULTS: dict[int, str] = {
    Fault.RANGE: "player, phase, card, winner, a pad or a count in deck is out of range",
    Fault.FLIES: "each seat's flies must be counts that add up to the game's option flies",
    Fault.CARD: (
        "the card must fit the phase: a flight card or swatter in place, the brush in swap, the "
        "scent in scent, and null otherwise"
    ),
    Fault.WINNER: (
        "the winner must be the one seat with all its flies on the feast, and the phase is then "
        "over"
    ),
    Fault.ON_SWATTER: "a fly sits on a swatter",
    Fault.EMPTY_PILE: "the phase is draw, but the deck is empty",
    Fault.TOO_MANY_CARDS: "deck, pads and card hold more cards of a kind than the game has",
    Fault.NOT_LOCKED: (
        "the phase is over with no winner, but the game is not locked with an empty deck"
    ),
    Fault.PILE_CHANGED: (
        "the pile is endless, so deck must hold the same cards as the game's option deck"
    ),
}

_TASKS = {
    Phase.DRAW: "draws a card",
    Phase.PLACE: "places {card}",
    Phase.SWAP: "swaps two pads",
    Phase.SCENT: "moves a fly one spot by the scent",
    Phase.MOVE: "moves a fly",
}


# Actions


def spots_of(action: int) -> tuple[int, ...]:
    """Return the spots that an action names.

    That is the pad that gets the card, or the two pads that are swapped, or the spot that a fly
    takes off from and the one that it first lands on.
    """
    if action < pieces.FIRST_SWAP:
        return (action + 1,)
    if action < pieces.FIRST_MOVE:
        return tuple(PAIRS[action - pieces.FIRST_SWAP].tolist())
    origin, target = hop(action)
    return origin, min(target, FEAST)


def route(s: Record, action: int) -> tuple[list[int], bool]:
    """Return the spots that a move visits from take-off on, and whether it ends on a swatter."""
    origin, first_landing = spots_of(action)
    end = landing(s, s["player"], first_landing)
    is_swatted = end == SWATTED
    if is_swatted:
        end = first_landing
        while s["pads"][end - 1] != SWATTER:
            end += 2
    return [origin, *range(first_landing, end, 2), end], is_swatted


# Dicts


def read_deck(deck: object) -> dict[str, int]:
    """Return a mapping from the names of cards to counts, checked."""
    counts = checks.known_keys(deck, CARDS, "card in deck")
    return {
        card: checks.whole_number(count, f"deck[{card!r}]", 0, pieces.MAX_COPIES)
        for card, count in counts.items()
    }


def _card_name(card: int) -> str | None:
    return None if card == NO_CARD else CARDS[card]


def _read_card(name: object, allowed: tuple[str, ...], what: str) -> int:
    return NO_CARD if name is None else CARDS.index(checks.pick(name, allowed, what))


def _cards_in_pile(s: Record) -> dict[str, int]:
    return {card: count for card, count in zip(CARDS, s["deck"].tolist(), strict=True) if count}


def write_dict(s: Record) -> dict[str, Any]:
    """Return a position as the dict that the game's page in the manual describes."""
    return {
        **write_turn(s, Phase),
        "card": _card_name(s["card"]),
        "winner": seat_or_none(s["winner"]),
        "flies": s["flies"].tolist(),
        "pads": [_card_name(card) for card in s["pads"]],
        "deck": _cards_in_pile(s),
    }


def read_dict(description: Mapping[str, Any], players: int) -> Record:
    """Pack a dict like that of `write_dict`. The rule `fault` checks that its values agree."""
    s = np.zeros(1, position_dtype(players))[0]
    read_turn(description, s, Phase, players)
    s["card"] = _read_card(description["card"], CARDS, "card")
    for seat, row in enumerate(checks.sequence(description["flies"], "flies", players)):
        for spot, count in enumerate(checks.sequence(row, f"flies[{seat}]", SPOTS)):
            what = f"a count in flies[{seat}]"
            s["flies"][seat, spot] = checks.whole_number(count, what, 0, pieces.MAX_FLIES)
    pads = checks.sequence(description["pads"], "pads", PADS)
    s["pads"] = [_read_card(card, CARDS[: SWATTER + 1], "card for pads") for card in pads]
    deck = read_deck(description["deck"])
    s["deck"] = [deck.get(card, 0) for card in CARDS]
    return s


# Text


def card_text(card: int) -> str:
    """Name a card within a sentence."""
    if card < SWATTER:
        return f"a {CARDS[card].replace('+', ' and ')} flight card"
    return f"a {CARDS[card]}"


def headline(s: Record) -> str:
    """Say whose turn it is and what they must do, or how the game ended."""
    if s["phase"] == Phase.OVER:
        return f"{COLOURS[s['winner']]} wins" if s["winner"] >= 0 else "a draw: the game is locked"
    task = _TASKS[Phase(s["phase"])].format(card=card_text(s["card"]))
    return f"{COLOURS[s['player']]} {task}"


def write_text(s: Record) -> str:
    """Return a position as a table, with a row for each spot and a column for each player."""

    def row(spot: str, card: str, cells: list[object]) -> str:
        return f"{spot:7}{card:12}" + "".join(f"{cell:>7}" for cell in cells)

    lines = [headline(s), row("", "", list(COLOURS[: len(s["flies"])]))]
    for spot, name in enumerate(SPOT_NAMES):
        card = _card_name(s["pads"][spot - 1]) if 1 <= spot <= PADS else None
        lines.append(row(name, card or "", [count or "." for count in s["flies"][:, spot]]))
    pile = ", ".join(f"{count} {card}" for card, count in _cards_in_pile(s).items())
    lines.append(f"pile of {s['deck'].sum()}: {pile}" if pile else "the pile is empty")
    return "\n".join(lines)

"""Classes of cards that have the same effect.

With two players, a green card, a blue card and an empty pad are all equivalent.
"""

import functools
from typing import NamedTuple

import numpy as np

from envs.fliegenschmaus import rules
from envs.fliegenschmaus.pieces import NO_CARD, SWATTER
from envs.game import Game
from envs.support import Array, Record


class Effect(NamedTuple):
    """All that matters about a card. Cards with the same effect make up a class."""

    special: int  # The card itself, or NO_CARD for a flight card.
    carries_red: bool
    carries_yellow: bool


def effect(card: int, mirrored: bool = False) -> Effect:
    """Return what a card does. If `mirrored`, red and yellow change places."""
    special = card if card >= SWATTER else NO_CARD
    carries_red = bool(rules.carries(card, 0))
    carries_yellow = bool(rules.carries(card, 1))
    if mirrored:
        return Effect(special, carries_yellow, carries_red)
    return Effect(special, carries_red, carries_yellow)


def pad_cards(s: Record) -> list[int]:
    """Return `NO_CARD`, and then each kind of card in the pile that can lie on a pad."""
    in_pile = [card for card in range(SWATTER + 1) if s["deck"][card]]
    return [NO_CARD, *in_pile]


def _pile_by_class(game: Game, mirrored: bool = False) -> dict[Effect, list[int]]:
    """Return the pile, card by card, sorted into classes."""
    classes: dict[Effect, list[int]] = {}
    for card, copies in enumerate(game.options["deck"].values()):
        if copies:
            members = classes.setdefault(effect(card, mirrored), [])
            members.extend([card] * copies)
    return classes


@functools.lru_cache(maxsize=16)
def draws(game: Game) -> tuple[Array, Array]:
    """Return one card for each class that can be drawn, and the probability of that class."""
    classes = _pile_by_class(game).values()
    examples = np.array([cards[0] for cards in classes])
    copies = np.array([len(cards) for cards in classes])
    return examples, copies / copies.sum()


def _class_sizes(game: Game, mirrored: bool) -> dict[Effect, int]:
    classes = _pile_by_class(game, mirrored)
    return {card_effect: len(cards) for card_effect, cards in classes.items()}


def is_symmetric(game: Game) -> bool:
    """Tell whether the pile treats red and yellow alike."""
    return _class_sizes(game, mirrored=False) == _class_sizes(game, mirrored=True)


def disguise(positions: Array, rng: np.random.Generator) -> Array:
    """Return equivalent positions (N,), which have the same indices in a table.

    Each card is exchanged for a random one of its class.
    """
    disguised = positions.copy()
    cards = pad_cards(positions[0])
    for card in cards:
        alike = [other for other in cards if effect(other) == effect(card)]
        is_on_pad = positions["pads"] == card
        disguised["pads"][is_on_pad] = rng.choice(alike, is_on_pad.sum())
        if card != NO_CARD:
            drawable = [other for other in alike if other != NO_CARD]
            is_drawn = positions["card"] == card
            disguised["card"][is_drawn] = rng.choice(drawable, is_drawn.sum())
    return disguised

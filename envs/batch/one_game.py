"""What happens to one game in progress. The CPU and the GPU run the same functions.

To *deal* is to begin a new game in a slot.
"""

import functools
from enum import IntEnum
from typing import Any

import numpy as np

from envs.engine import bits, streams
from envs.engine.arrays import draw_outcome, find_legal, pay, require_end_of_chance
from envs.engine.per_game import Read, Row, Update, Whole, Write, per_game

MAX_DEALS = 10_000
"""If this many new games in a row end without a decision, `advance` gives up."""

SLOT = np.dtype([("dice", np.uint64, 2), ("steps", np.int64)], align=True)
"""A game's random stream for chance, and the number of actions that have been played in it."""
PICKS = np.dtype([("stream", np.uint64, 2)], align=True)
"""A game's random stream for `pick`."""


@functools.cache
def legal_dtype(words: int) -> np.dtype[np.void]:
    """Return the record for a set of actions. In a record, the compiler knows the set's size."""
    return np.dtype([("words", np.int64, (words,))], align=True)


class Mode(IntEnum):
    """What `advance` does to a game."""

    STAY = 0  # Play an action. A game that ends stays as it ended.
    RESTART = 1  # Play an action. A game that ends is dealt again.
    DEAL = 2  # Begin a new game from the start.
    DEAL_HERE = 3  # Begin a new game from the position that is in the slot.


@per_game("rules")
def advance(
    rules: Any,
    options: Whole,
    i: int,
    positions: Update,
    slots: Update,
    legal_sets: Update,
    finals: Row,
    start: Whole,
    actions: Row,
    where: Row,
    mode: int,
    max_steps: int,
    skip_forced: bool,
    rewards: Row,
    terminated: Row,
    truncated: Row,
) -> bool:
    """Play an action, and bring the game to its next decision.

    Return False if `MAX_DEALS` new games in a row have ended without a decision.

    `finals` and the last three arrays are written only if the game ends.
    """
    if not where[i]:
        return True

    s = positions[i]
    slot = slots[i]
    legal = legal_sets[i]["words"]
    action = actions[i]
    deals = 0
    if mode >= Mode.DEAL:
        if mode == Mode.DEAL:
            positions[i] = start[0]
        slot["steps"] = 0
        action = -1
        deals = 1

    while True:
        if action >= 0:
            rules.act(s, options[0], action)
            slot["steps"] += 1
        draws = 0
        while rules.is_chance(s):
            rules.resolve(s, options[0], draw_outcome(rules, s, options[0], slot["dice"]))
            draws += 1
            require_end_of_chance(draws)
        find_legal(rules, s, options[0], legal)

        if rules.is_over(s) or slot["steps"] >= max_steps:
            # A new game that ends before anybody has chosen is not reported.
            if deals == 0:
                finals[i] = positions[i]
                if rules.is_over(s):
                    terminated[i] = True
                    pay(s, rewards[i])
                else:
                    truncated[i] = True
                if mode == Mode.STAY:
                    return True
            deals += 1
            if deals > MAX_DEALS:
                return False
            positions[i] = start[0]
            slot["steps"] = 0
            action = -1
        elif skip_forced and bits.count(legal) == 1:
            action = bits.pop(legal)
        else:
            return True


@per_game()
def is_legal(options: Whole, i: int, legal_sets: Row, actions: Row, where: Row) -> bool:
    """Fail if the game is to move and its action is illegal."""
    return (not where[i]) | bits.allows(legal_sets[i]["words"], actions[i])


@per_game()
def keep_action(options: Whole, i: int, actions: Row, kept: Row) -> bool:
    """Copy the game's action. No kernel runs after a fault, so the copy keeps the faulty action."""
    kept[i] = actions[i]
    return True


@per_game("observation")
def look(
    observation: Any,
    options: Whole,
    i: int,
    positions: Read,
    legal_sets: Read,
    observations: Write,
    masks: Write,
    players: Row,
) -> bool:
    """Write what the player to move sees and may do."""
    player = np.int64(np.uint8(positions[i]["player"]))
    observation.observe(positions[i], options[0], player, observations[i])
    players[i] = player
    bits.spread(legal_sets[i]["words"], masks[i])
    return True


@per_game()
def pick(
    options: Whole,
    i: int,
    picks: Row,
    legal_sets: Row,
    rounds: Whole,
    fits_a_byte: bool,
    actions: Row,
) -> bool:
    """Choose a legal action at random. It repeats the same draw until `rounds[0]` is increased.

    `fits_a_byte` says that the game has at most eight actions, which allows a quicker way.
    """
    legal = legal_sets[i]["words"]
    rank = streams.peek_below(picks[i]["stream"], rounds[0] + 1, bits.count(legal))
    actions[i] = bits.nth_in_byte(legal[0], rank) if fits_a_byte else bits.nth(legal, rank)
    return True


@per_game()
def count_legal(options: Whole, i: int, legal_sets: Row, counts: Row) -> bool:
    """Write how many legal actions the game has."""
    counts[i] = bits.count(legal_sets[i]["words"])
    return True

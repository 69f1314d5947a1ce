"""Where the actions of a block lead, worked out once by the rules.

Playing every action in every sweep would be far too slow. But a card covers or moves a pad whatever
the other pads hold, so the index of the position after an action is a sum with one term for each
pad. Such a sum is a *link*. A card action has one link. The move of a fly has one for each spot
where the fly may come to rest. Among those spots, START stands for being swatted.
"""

from typing import NamedTuple

import numpy as np

from envs.engine import rule
from envs.fliegenschmaus import rules
from envs.fliegenschmaus.pieces import FIRST_MOVE, PADS, SPOTS, START
from envs.fliegenschmaus.solver.layout import Layout, index, with_all_pads
from envs.game import Game
from envs.support import Array, Record


class Tables(NamedTuple):
    """Where in the solver's one array a player finds the values that follow its actions.

    Attributes:
        own_moves: The start of its own scores before the ordinary move.
        rival_turns: The start of the rival's scores at the beginning of a turn.
        mirrored: Whether the rival uses the player's table, with the colours exchanged.
    """

    own_moves: int
    rival_turns: int
    mirrored: bool


class Links(NamedTuple):
    """The A legal actions of a block's D decisions, and their L links.

    The player's score is `offset + sign * value`, where `value` is the value that a link leads to.

    Attributes:
        first_action: (D + 1,), where each decision's actions begin.
        first_link: (A + 1,), where each action's links begin.
        target: (A,), the spot that a fly first lands on, or START for a card action.
        base: (L,), the index of the value if all pads are empty.
        terms: (L, PADS, classes), what each pad adds to that index by showing each digit.
        offset: (L,), 0 if the player acts again, and else 1.
        sign: (L,), 1 if the player acts again, -1 if the rival is next, and 0 if the player won.
    """

    first_action: Array
    first_link: Array
    target: Array
    base: Array
    terms: Array
    offset: Array
    sign: Array


@rule
def _follow(
    s: Record, options: Record, action: int, rest: int, layout: Layout, tables: Tables
) -> int:
    """Play an action in place, and return the index of the value after it.

    If the action moves a fly, the fly is made to stop on the spot `rest`, whatever the pads hold.
    """
    if action < FIRST_MOVE:
        rules.act(s, options, action)
    else:
        origin, _ = rules.hop(action)
        rules.move_fly(s, options, origin, rules.SWATTED if rest == START else rest)
    if rules.is_over(s):
        return 0  # Any index will do, since the link's sign is 0.
    turn_ended = rules.is_chance(s)
    table_start = tables.rival_turns if turn_ended else tables.own_moves
    return table_start + index(s, layout, tables.mirrored and turn_ended)


@rule
def _sign(s: Record) -> int:
    """Return a link's sign, from the position after its action."""
    if rules.is_over(s):
        return 0
    return -1 if rules.is_chance(s) else 1


@rule
def _fill_links(
    options: Array,
    layout: Layout,
    tables: Tables,
    before: Array,
    actions: Array,
    scratch: Array,
    links: Links,
) -> None:
    """Find each link's terms, by playing its action with one card on one pad at a time."""
    for k in range(len(actions)):
        action = actions[k]
        links.target[k] = rules.hop(action)[1] if action >= FIRST_MOVE else START
        for link in range(links.first_link[k], links.first_link[k + 1]):
            rest = link - links.first_link[k]
            for pad in range(PADS):
                for digit in range(len(layout.cards)):
                    scratch[0] = before[k]
                    scratch[0]["pads"][pad] = layout.cards[digit]
                    child = _follow(scratch[0], options[0], action, rest, layout, tables)
                    if digit == 0:
                        links.base[link] = child
                    links.terms[link, pad, digit] = child - links.base[link]
            links.sign[link] = _sign(scratch[0])
            links.offset[link] = 0 if links.sign[link] > 0 else 1


def links_of(game: Game, layout: Layout, tables: Tables, decisions: Array) -> Links:
    """Link the legal actions of `decisions` (D,), whose pads are empty."""
    parent, actions, _ = game.arrays.moves(decisions)
    links_per_action = np.where(actions >= FIRST_MOVE, SPOTS, 1)
    first_link = np.concatenate([[0], links_per_action.cumsum()])
    count = first_link[-1]
    links = Links(
        first_action=np.searchsorted(parent, np.arange(len(decisions) + 1)),
        first_link=first_link,
        target=np.empty(len(actions), np.int64),
        base=np.empty(count, np.int64),
        terms=np.empty((count, PADS, len(layout.cards)), np.uint32),
        offset=np.empty(count, np.float32),
        sign=np.empty(count, np.float32),
    )
    scratch = np.empty(1, game.dtype)
    game.bind(_fill_links)(layout, tables, decisions.take(parent), actions, scratch, links)
    return links


@rule
def _fill_landings(options: Array, positions: Array, seat: int, out: Array) -> None:
    """Do the work of `landings`, compiled."""
    for target in range(START + 1, len(out)):
        for i in range(len(positions)):
            out[target, i] = max(rules.landing(positions[i], seat, target), START)


def landings(game: Game, layout: Layout, seat: int) -> Array:
    """Return the spot where a fly of `seat` comes to rest, or START if it is swatted.

    Returns:
        (SPOTS + 1, classes ** PADS), by the spot that the fly first lands on and the arrangement
        of the pads.
    """
    radices = np.full(PADS, len(layout.cards))
    positions = with_all_pads(layout, game.pack([game.start()]), radices)
    out = np.zeros((SPOTS + 1, len(positions)), np.uint8)
    game.bind(_fill_landings)(positions, seat, out)
    return out

"""The part `solver`: exact values for two players with an endless pile.

`cards` merges equivalent cards, and `layout` gives each position an index in a table. `links` works
out where actions lead, and `policies` tabulates how an agent chooses among them. `iteration` runs
value iteration on these tables, and `backup` is its inner loop.
"""

from envs.fliegenschmaus.pieces import PADS, SPOTS
from envs.fliegenschmaus.solver.cards import disguise, is_symmetric
from envs.fliegenschmaus.solver.iteration import solve
from envs.fliegenschmaus.solver.layout import decisions, layout_of, look_up
from envs.fliegenschmaus.solver.policies import tabulate
from envs.game import Game

__all__ = [
    "DROPPED",
    "VERSION",
    "disguise",
    "is_symmetric",
    "look_up",
    "memory",
    "seconds",
    "size",
    "solve",
    "tabulate",
]

# Increase this when a table's layout or values change, so that cached tables are solved again.
VERSION = 1
DROPPED = "equivalent cards (such as green, blue and an empty pad)"
"""What the solver's tables do not distinguish, in words for messages."""

# These rates are below what one server core achieves, so that an estimate errs on the slow side.
_POSITIONS_SOLVED_PER_SECOND = 250_000
_POSITIONS_TABULATED_PER_SECOND = 50_000


def size(game: Game) -> int:
    """Return the number of positions at the start of one seat's turn."""
    return layout_of(game).positions


def memory(game: Game, seats: int, policies: int) -> int:
    """Return about how many bytes it takes to solve the game.

    Args:
        game: The game.
        seats: How many seats need a table of their own.
        policies: How many agents are tabulated.
    """
    layout = layout_of(game)
    # Each fly can move by one spot, by two, or by the scent.
    fly_moves = 3 * game.options["flies"]
    _, card_decisions = decisions(game, block=(0, 0), seat=0)
    actions = int(game.arrays.masks(card_decisions).sum()) + fly_moves
    links = layout.starts.size * (actions + fly_moves * SPOTS)
    terms = links * PADS * len(layout.cards)
    # A seat has two tables of values. A value or a term takes 4 bytes, and a policy's weight 2.
    bytes_per_seat = 4 * (2 * layout.positions + terms)
    bytes_per_policy = 2 * actions * layout.positions
    return seats * bytes_per_seat + policies * bytes_per_policy


def seconds(game: Game, seats: int, policies: int) -> float:
    """Return about how long it takes to solve the game. The arguments are those of `memory`."""
    return size(game) * (
        seats / _POSITIONS_SOLVED_PER_SECOND + policies / _POSITIONS_TABULATED_PER_SECOND
    )

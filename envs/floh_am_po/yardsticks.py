"""How the fixed yardsticks rate an action in Floh am Po. The agent plays the highest.

These never change, so that scores stay comparable. Tiles are multiplied by `MAX_PLAYERS`, which
exceeds every action's number, so that the last term of a rating only breaks ties.
"""

from envs.engine import rule, seat_after, wide
from envs.floh_am_po.pieces import MAX_PLAYERS
from envs.support import Array, Record


@rule
def _tile_of_receiver(s: Record, action: int) -> int:
    return wide(s["tiles"][seat_after(s["player"], action, len(s["tiles"]))])


@rule
def greedy(s: Record, options: Record, action: int, scratch: Array, legal: Array) -> int:
    """Prefer the rearmost other dog, and of several the one that plays soonest."""
    return -MAX_PLAYERS * _tile_of_receiver(s, action) - action


@rule
def heuristic(s: Record, options: Record, action: int, scratch: Array, legal: Array) -> int:
    """Prefer the action `k` whose dog has the least `tile - k`, and of several the highest."""
    return -MAX_PLAYERS * (_tile_of_receiver(s, action) - action) + action

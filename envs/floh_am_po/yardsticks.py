"""The yardsticks of Floh am Po, which are the scripted agents `greedy` and `heuristic`.

Each function rates one action, and its agent plays the action with the highest rating. The ratings
never change, so that scores stay comparable. Tiles are multiplied by `MAX_PLAYERS`, which exceeds
every action's number, so that the last term of a rating only breaks ties.
"""

from envs.engine import as_int64, rule, seat_after
from envs.floh_am_po.pieces import MAX_PLAYERS
from envs.support import Array, Record


@rule
def _tile_of_receiver(s: Record, action: int) -> int:
    return as_int64(s["tiles"][seat_after(s["player"], action, len(s["tiles"]))])


@rule
def greedy(s: Record, options: Record, action: int, scratch: Array, legal: Array) -> int:
    """Give the flea to the rearmost other dog. Ties go to the dog that plays soonest."""
    return -MAX_PLAYERS * _tile_of_receiver(s, action) - action


@rule
def heuristic(s: Record, options: Record, action: int, scratch: Array, legal: Array) -> int:
    """Prefer the action `k` whose dog has the least `tile - k`. Ties go to the highest `k`."""
    return -MAX_PLAYERS * (_tile_of_receiver(s, action) - action) + action

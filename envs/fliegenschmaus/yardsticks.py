"""How the fixed yardsticks rate an action in Fliegenschmaus. These never change, so that scores stay comparable.

Each takes `scratch`, a few spare records, and returns a number; the agent picks among the highest.
"""

from envs.engine import lowest, rule, wide
from envs.fliegenschmaus import rules
from envs.fliegenschmaus.pieces import FEAST, FIRST_MOVE, SPOTS, Phase
from envs.support import Array, Record

_WIN = 1_000_000
_CAP_WITH_CARDS, _CAP_WITHOUT = 6, 99


@rule
def greedy(s: Record, options: Record, action: int, scratch: Array, legal: Array) -> int:
    """Rate a win above all, else own progress minus the best rival's."""
    scratch[0] = s
    after = scratch[0]
    rules.act(after, options, action)
    if after["winner"] >= 0:
        return _WIN
    own, rival = 0, 0
    for seat in range(len(s["flies"])):
        progress = 0
        for spot in range(SPOTS):
            progress += spot * wide(after["flies"][seat, spot])
        if seat == s["player"]:
            own = progress
        else:
            rival = max(rival, progress)
    return own - rival


@rule
def _cost(s: Record, seat: int, routes: int, cap: int) -> int:
    cost = 0
    for spot in range(FEAST):
        cost += wide(s["flies"][seat, spot]) * (4 * min(rules.moves_from(routes, spot), cap) + FEAST - spot)
    return cost


@rule
def heuristic(s: Record, options: Record, action: int, scratch: Array, legal: Array) -> int:
    """Rate the best end of the turn: a win above all, else the rivals' costs minus (n - 1) times the own."""
    me, players = wide(s["player"]), len(s["flies"])
    scratch[0] = s
    after = scratch[0]
    rules.act(after, options, action)

    # The move that may follow changes neither the pads nor the rivals' flies.
    cap = _CAP_WITH_CARDS if rules.pile(after) else _CAP_WITHOUT
    rivals, routes = 0, 0
    for seat in range(players):
        table = rules.routes(after, seat)
        rivals += 0 if seat == me else _cost(after, seat, table, cap)
        routes = table if seat == me else routes

    if after["phase"] != Phase.MOVE.value or after["player"] != me:
        return _WIN if after["winner"] >= 0 else rivals - (players - 1) * _cost(after, me, routes, cap)
    rules.legal_actions(after, options, legal)
    moves, best = legal[0], -_WIN
    while moves:
        scratch[1] = after
        end = scratch[1]
        rules.act(end, options, max(lowest(moves), FIRST_MOVE))  # The bound lets the compiler drop the card actions.
        best = max(best, _WIN if end["winner"] >= 0 else rivals - (players - 1) * _cost(end, me, routes, cap))
        moves &= moves - 1
    return best

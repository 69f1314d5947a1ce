"""A game's rules on arrays of packed positions. `Game` checks its arguments, then calls these.

The kernels here take the game's parts and its options first, which `Game.bind` supplies. They get
the options as an array of one record, and pass that record, `options[0]`, to the rules.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from envs.engine import bits, bytewise
from envs.engine.kernels import Kernel, as_int64, rule, runs_users_rules
from envs.engine.streams import advance, peek_below
from envs.support import Array, Record, UsageError, metering
from envs.support.reprs import summary

MAX_TICKETS = 2**20
"""Chance draws one of several equally likely *tickets*, each of which stands for an outcome. This
is the most tickets that one draw may have."""
_MAX_DRAWS_IN_A_ROW = 100_000


class SlipError(UsageError):
    """A user's rules have a mistake: they do something that no game is allowed to do."""


class Status(NamedTuple):
    """Where each of N positions stands.

    Attributes:
        player: (N,) int64, the seat whose turn it is. At the end, it is the one that acted last.
        is_chance: (N,) bool, true where chance moves next.
        is_terminal: (N,) bool, true where the game is over.
        rewards: (N, players) float32, by seat. They are zero until the end.
    """

    player: Array
    is_chance: Array
    is_terminal: Array
    rewards: Array

    def __repr__(self) -> str:
        return summary(self)


class Expansion(NamedTuple):
    """The M children of some positions, ordered by parent and then by move.

    Attributes:
        parent: (M,) int64, the index of the position that was expanded.
        move: (M,) int64, the action or the chance outcome.
        probability: (M,) float64, the outcome's probability, or 1 for an action.
        positions: (M,) packed, the children.
    """

    parent: Array
    move: Array
    probability: Array
    positions: Array

    def __repr__(self) -> str:
        return summary(self)


@rule
def pay(s: Record, rewards: Array) -> None:
    """Write each seat's reward for a finished game."""
    winner = s["winner"]
    players = len(rewards)
    if runs_users_rules() and not -1 <= winner < players:
        raise SlipError("winner must be a seat, or -1")
    for seat in range(players):
        if winner < 0:
            rewards[seat] = 0.0
        else:
            rewards[seat] = 1.0 if seat == winner else -1.0 / (players - 1)


@rule
def find_legal(rules: Any, s: Record, options: Record, legal: Array) -> None:
    """Fill `legal` with the legal actions. There are none at chance or at the end."""
    bits.clear(legal)
    if not (rules.is_chance(s) or rules.is_over(s)):
        rules.legal_actions(s, options, legal)
        if runs_users_rules() and bits.count(legal) == 0:
            raise SlipError("a decision has no legal action")


@rule
def tickets_at(rules: Any, s: Record, options: Record) -> int:
    """Return how many tickets chance draws from, in a position that awaits it."""
    tickets = rules.count_tickets(s, options)
    if runs_users_rules():
        if rules.is_over(s):
            raise SlipError("is_chance is still true although the game is over")
        if not 1 <= tickets <= MAX_TICKETS:
            raise SlipError("count_tickets must return a number from 1 to 2**20")
    return tickets


@rule
def draw_outcome(rules: Any, s: Record, options: Record, stream: Array) -> int:
    """Sample a chance outcome."""
    ticket = peek_below(stream, ahead=1, bound=tickets_at(rules, s, options))
    outcome = rules.ticket_outcome(s, options, ticket)
    # Advance the stream last. A write between the two rules would force the second to reload `s`.
    advance(stream)
    return outcome


@rule
def require_end_of_chance(draws: int) -> None:
    """Raise an error if a user's game has had too many chance moves in a row."""
    if runs_users_rules() and draws > _MAX_DRAWS_IN_A_ROW:
        raise SlipError("is_chance is still true after 100,000 chance moves in a row")


@rule
def _is_outcome(rules: Any, s: Record, options: Record, outcome: int) -> bool:
    # numba has no generators, so this cannot use `any`.
    for ticket in range(tickets_at(rules, s, options)):
        if rules.ticket_outcome(s, options, ticket) == outcome:
            return True
    return False


@rule
def _first_wrong_move(
    rules: Any, options: Array, positions: Array, moves: Array, legal: Array
) -> int:
    for i in range(len(positions)):
        s = positions[i]
        if rules.is_chance(s):
            is_right = _is_outcome(rules, s, options[0], moves[i])
        else:
            find_legal(rules, s, options[0], legal)
            is_right = bits.allows(legal, moves[i])
        if not is_right:
            return i
    return -1


@rule
def _play(rules: Any, options: Array, positions: Array, moves: Array) -> None:
    rule_options = options[0]
    for i in range(len(positions)):
        s = positions[i]
        if rules.is_chance(s):
            rules.resolve(s, rule_options, moves[i])
        else:
            rules.act(s, rule_options, moves[i])


@rule
def tally_tickets(rules: Any, s: Record, options: Record, tally: Array) -> int:
    """Add to `tally` how many tickets stand for each outcome, and return the number of tickets."""
    tickets = tickets_at(rules, s, options)
    for ticket in range(tickets):
        outcome = rules.ticket_outcome(s, options, ticket)
        if runs_users_rules() and not 0 <= outcome < len(tally):
            raise SlipError("ticket_outcome returns an outcome that outcome_names does not have")
        tally[outcome] += 1
    return tickets


@rule
def _list_moves(
    rules: Any,
    options: Array,
    positions: Array,
    first: int,
    actions: int,
    legal: Array,
    tally: Array,
    edges: Array,
    probabilities: Array,
) -> tuple[int, int]:
    """Fill the columns of `edges` with (parent, move), from position `first` until it is full.

    Return the index of the first position that was not listed, and the number of edges written.
    """
    rule_options = options[0]
    most_moves = max(actions, len(tally))
    filled = 0
    for i in range(first, len(positions)):
        if filled + most_moves > len(probabilities):
            return i, filled
        s = positions[i]
        if rules.is_chance(s):
            tickets = tally_tickets(rules, s, rule_options, tally)
            for outcome in range(len(tally)):
                if tally[outcome]:
                    edges[0, filled] = i
                    edges[1, filled] = outcome
                    probabilities[filled] = tally[outcome] / tickets
                    tally[outcome] = 0
                    filled += 1
        else:
            find_legal(rules, s, rule_options, legal)
            for rank in range(bits.count(legal)):
                action = bits.nth(legal, rank)
                if runs_users_rules() and action >= actions:
                    raise SlipError(
                        "legal_actions allows an action that action_names does not have"
                    )
                edges[0, filled] = i
                edges[1, filled] = action
                probabilities[filled] = 1.0
                filled += 1
    return len(positions), filled


@rule
def _tickets(rules: Any, options: Array, positions: Array, out: Array) -> None:
    for i in range(len(positions)):
        s = positions[i]
        out[i] = tickets_at(rules, s, options[0]) if rules.is_chance(s) else 1


@rule
def _masks(rules: Any, options: Array, positions: Array, legal: Array, masks: Array) -> None:
    for i in range(len(positions)):
        find_legal(rules, positions[i], options[0], legal)
        bits.spread(legal, masks[i])


@rule
def _status(
    rules: Any, options: Array, positions: Array, chance: Array, over: Array, rewards: Array
) -> None:
    for i in range(len(positions)):
        chance[i] = rules.is_chance(positions[i])
        over[i] = rules.is_over(positions[i])
        if over[i]:
            pay(positions[i], rewards[i])


@rule
def _outcomes(
    rules: Any, options: Array, positions: Array, streams: Array, rows: Array, out: Array
) -> None:
    for i in range(len(positions)):
        out[i] = draw_outcome(rules, positions[i], options[0], streams[rows[i]])


@rule
def _observe(observation: Any, options: Array, positions: Array, seats: Array, out: Array) -> None:
    for i in range(len(positions)):
        observation.observe(positions[i], options[0], seats[i], out[i])


@rule
def _features(part: Any, options: Array, positions: Array, out: Array) -> None:
    for i in range(len(positions)):
        part.features(positions[i], options[0], out[i])


@rule
def _canonical(part: Any, options: Array, positions: Array) -> None:
    for i in range(len(positions)):
        part.canonical(positions[i], options[0])


@rule
def _stages(part: Any, options: Array, positions: Array, out: Array) -> None:
    for i in range(len(positions)):
        out[i] = part.stage(positions[i], options[0])


@rule
def _rotate(part: Any, options: Array, positions: Array) -> None:
    for i in range(len(positions)):
        part.rotate(positions[i], options[0])


@rule
def _first_fault(rules: Any, options: Array, positions: Array) -> tuple[int, int]:
    for i in range(len(positions)):
        fault = rules.fault(positions[i], options[0])
        if fault:
            return i, as_int64(fault)
    return -1, 0


class Arrays:
    """The rules on contiguous, writable arrays of valid positions. It checks no argument.

    Args:
        bind: Returns a kernel that is compiled for some of the game's parts, as `Game.bind` does.
        players: The number of seats.
        actions: The number of actions.
        outcomes: The number of chance outcomes.
        entries: The length of an observation.

    Attributes:
        words: The length of the int64 array that holds a set of actions.
    """

    def __init__(
        self, bind: Callable[..., Kernel], players: int, actions: int, outcomes: int, entries: int
    ) -> None:
        self._bind = bind
        self._players = players
        self._actions = actions
        self._outcomes = outcomes
        self._entries = entries
        self.words = bits.words_for(actions)

    def play(self, positions: Array, moves: Array) -> None:
        """Make `moves` (int64) in place."""
        self._bind(_play, "rules")(positions, moves)

    def first_wrong_move(self, positions: Array, moves: Array) -> int:
        """Return the index of the first of `moves` (int64) that is illegal, or -1."""
        legal = np.empty(self.words, np.int64)
        return self._bind(_first_wrong_move, "rules")(positions, moves, legal)

    def moves(self, positions: Array) -> tuple[Array, Array, Array]:
        """Return the parent, the move and the probability of every child."""
        list_moves = self._bind(_list_moves, "rules")
        legal = np.empty(self.words, np.int64)
        tally = np.zeros(self._outcomes, np.int64)
        pieces: list[tuple[Array, Array, Array]] = []
        done = 0
        while not pieces or done < len(positions):
            # Guess eight moves for each position. If that is too few, the loop adds a piece.
            room = 8 * (len(positions) - done) + max(self._actions, self._outcomes)
            edges = np.empty((2, room), np.int64)
            probabilities = np.empty(room)
            done, filled = list_moves(
                positions, done, self._actions, legal, tally, edges, probabilities
            )
            pieces.append((edges[0, :filled], edges[1, :filled], probabilities[:filled]))
        if len(pieces) == 1:
            return pieces[0]
        parent, move, probability = map(np.concatenate, zip(*pieces, strict=True))
        return parent, move, probability

    def tickets(self, positions: Array) -> Array:
        """Return the number of tickets of each chance position, and 1 for any other position."""
        tickets = np.empty(len(positions), np.int64)
        self._bind(_tickets, "rules")(positions, tickets)
        return tickets

    def expand(self, positions: Array) -> Expansion:
        """Return every child of each position."""
        metering.note_look_ahead()
        parent, move, probability = self.moves(positions)
        children = positions.take(parent)
        self.play(children, move)
        return Expansion(parent, move, probability, children)

    def children(self, positions: Array, moves: Array) -> Array:
        """Return a copy of `positions` after `moves` (int64)."""
        children = bytewise.copy(positions)
        self.play(children, moves)
        return children

    def outcomes(self, positions: Array, streams: Array, rows: Array) -> Array:
        """Sample an outcome for each chance position, from `streams[rows]`."""
        outcomes = np.empty(len(positions), np.int64)
        self._bind(_outcomes, "rules")(positions, streams, rows, outcomes)
        return outcomes

    def masks(self, positions: Array) -> Array:
        """Return the legal actions (N, A) as bools."""
        masks = np.empty((len(positions), self._actions), np.bool_)
        self._bind(_masks, "rules")(positions, np.empty(self.words, np.int64), bits.as_rows(masks))
        return masks

    def status(self, positions: Array) -> Status:
        """Return where each position stands."""
        size = len(positions)
        is_chance = np.empty(size, np.bool_)
        is_terminal = np.empty(size, np.bool_)
        rewards = np.zeros((size, self._players), np.float32)
        self._bind(_status, "rules")(positions, is_chance, is_terminal, rewards)
        return Status(positions["player"].astype(np.int64), is_chance, is_terminal, rewards)

    def observe(
        self, positions: Array, seats: Array | None = None, out: Array | None = None
    ) -> Array:
        """Return the observations (N, D) of `seats`, which default to the players to move.

        If `out` is given, they are written to it.
        """
        if seats is None:
            seats = positions["player"].astype(np.int64)
        if out is None:
            out = np.empty((len(positions), self._entries), np.float32)
        self._bind(_observe, "observation")(positions, seats, out)
        return out

    def features(self, positions: Array, size: int) -> Array:
        """Return the features (N, size). The game must have the part `features`."""
        out = np.zeros((len(positions), size), np.float32)
        self._bind(_features, "features")(positions, out)
        return out

    def make_canonical(self, positions: Array) -> None:
        """Make `positions` canonical in place. The game must have the part `canonical`."""
        self._bind(_canonical, "canonical")(positions)

    def stages(self, positions: Array) -> Array:
        """Return each position's stage (N,). The game must have the part `stages`."""
        out = np.empty(len(positions), np.int64)
        self._bind(_stages, "stages")(positions, out)
        return out

    def rotated(self, positions: Array) -> Array:
        """Return copies in which seat 1 has become seat 0. This needs the part `rotation`."""
        copies = bytewise.copy(positions)
        self._bind(_rotate, "rotation")(copies)
        return copies

    def first_fault(self, positions: Array) -> tuple[int, int]:
        """Return the index and the fault of the first invalid position, or (-1, 0).

        Unlike the other methods, this one is safe to call on invalid positions.
        """
        return self._bind(_first_fault, "rules")(positions)

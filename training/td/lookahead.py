"""How TD looks ahead: it values the position after each legal action, and chooses among them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.networks.quantised import Quantised
from agents.networks.values import NetworkValues, value_inputs
from agents.networks.weights import VALUE, network_shape
from agents.search.expectimax import Search
from envs.batch.devices import DeviceArray
from envs.engine import bits
from envs.engine.per_game import Column, Read, Row, Whole, Write, per_game
from envs.support import Array, metering
from training.runs.games import Games
from training.runs.network_learner import NetworkLearner, network_weights

# torch plans a matrix product anew for each shape, so batches are padded to a multiple of this.
_ROW_MULTIPLE = 128
_CPU_ROWS = 2048  # The activations of this many rows stay in the processor's cache.


class Rollout(NamedTuple):
    """M positions to learn from, as tensors.

    Attributes:
        inputs: (M, inputs), the network's inputs.
        targets: (M, players), each seat's expected score, counted from the player to move.
        decisions: How many choices the learner made while it collected them.
    """

    inputs: Tensor
    targets: Tensor
    decisions: int


class Options(NamedTuple):
    """The M legal actions of N games, game by game, in arrays of the games' device.

    Attributes:
        counts: (N,), the number of legal actions in each game.
        ends: (N,), the index after each game's last action.
        actions: (M,), the actions.
        children: (M,) packed, the positions after them.
        values: (M, players) float32, each seat's expected score in those positions.
    """

    counts: DeviceArray
    ends: DeviceArray
    actions: DeviceArray
    children: DeviceArray
    values: DeviceArray


class Choice(NamedTuple):
    """An action in each of N games, and the afterstate that it leads to, as tensors.

    Attributes:
        action: (N,), the action.
        is_greedy: (N,), whether that is the best one.
        best_values: (N, players), each seat's expected score after the best one.
        player: (N,), the seat to move in the afterstate.
        is_over: (N,), whether the game is over there.
        ends_turn: (N,), whether chance or another player is next.
        inputs: (N, inputs), the network's inputs there.
    """

    action: Tensor
    is_greedy: Tensor
    best_values: Tensor
    player: Tensor
    is_over: Tensor
    ends_turn: Tensor
    inputs: Tensor


@per_game("rules")
def _expand(
    rules: Any,
    options: Whole,
    i: int,
    positions: Read,
    legal_sets: Row,
    counts: Row,
    ends: Row,
    actions: Whole,
    children: Whole,
) -> bool:
    """Play each legal action of a game on a copy of its position."""
    for rank in range(counts[i]):
        row = np.uint64(ends[i] - counts[i] + rank)
        actions[row] = bits.nth(legal_sets[i]["words"], rank)
        children[row] = positions[i]
        rules.act(children[row], options[0], actions[row])
    return True


@per_game("rules")
def _value_by_seat(
    rules: Any, options: Whole, i: int, children: Row, scores: Column, values: Write
) -> bool:
    """Write a child's values in the order of the seats, or its result if the game is over.

    The network's `scores` are counted from the player to move.
    """
    s = children[i]
    players = values.shape[1]
    for seat in range(players):
        if not rules.is_over(s):
            offset = seat - np.int64(s["player"])
            values[i, seat] = scores[offset + players if offset < 0 else offset, i]
        elif s["winner"] < 0:
            values[i, seat] = 1 / players
        else:
            values[i, seat] = seat == s["winner"]
    return True


@per_game("rules")
def _choose(
    rules: Any,
    options: Whole,
    i: int,
    positions: Row,
    draws: Row,
    exploration: float,
    counts: Row,
    ends: Row,
    actions: Whole,
    children: Whole,
    values: Whole,
    afterstates: Write,
    action: Row,
    is_greedy: Row,
    best_values: Row,
    player: Row,
    is_over: Row,
    ends_turn: Row,
) -> bool:
    """Choose the first of a game's best actions, or any action if its draw is below epsilon."""
    mover = positions[i]["player"]
    first = ends[i] - counts[i]
    best = first
    for row in range(first + 1, ends[i]):
        best = row if values[row, mover] > values[best, mover] else best
    chosen = best
    if draws[i] < exploration:
        # The draw is uniform below epsilon, so rescaling it gives a second uniform number.
        chosen = first + np.int64(draws[i] / exploration * counts[i])

    action[i] = actions[chosen]
    is_greedy[i] = chosen == best
    for seat in range(values.shape[1]):
        best_values[i, seat] = values[best, seat]
    afterstates[i] = children[chosen]
    s = afterstates[i]
    player[i] = s["player"]
    is_over[i] = rules.is_over(s)
    ends_turn[i] = rules.is_chance(s) or s["player"] != mover
    return True


def search_by(learner: NetworkLearner, depth: int) -> Search:
    """Return a search on the CPU that judges positions by a learner's current network."""

    def predict(inputs: Array) -> Array:
        missing = -len(inputs) % _ROW_MULTIPLE
        padded = np.pad(inputs, ((0, missing), (0, 0)), "wrap") if missing else inputs
        return learner.predict(padded)[: len(inputs)]

    return Search(learner.game, NetworkValues(learner.game, predict), depth)


class Lookahead:
    """Chooses actions in a learner's games, by its network or by a search over it."""

    def __init__(self, learner: NetworkLearner, games: Games) -> None:
        self._learner = learner
        self._game = learner.game
        self._games = games
        self._device = games.device
        self._num_inputs, _ = network_shape(VALUE, learner.game)
        self._search = None
        if learner.settings.depth or learner.settings.quantised:
            self._search = search_by(learner, learner.settings.depth)

    def refresh(self) -> None:
        """Quantise the current network again, if actions are chosen by a quantised copy."""
        if self._search and self._learner.settings.quantised:
            network = Quantised(network_weights(self._learner))
            self._search.leaves = NetworkValues(self._game, network)

    def choose(self, draws: Tensor) -> Choice:
        """Return an epsilon-greedy action in each game, by uniform `draws` (N,). No game moves."""
        device = self._device
        size = self._games.size
        options = self._options_by_search(self._search) if self._search else self._options()
        afterstates = device.empty((size,), self._game.dtype)
        results = [
            device.empty((size,), np.int64),  # action
            device.empty((size,), np.bool_),  # is_greedy
            device.empty((size, self._game.num_players), np.float32),  # best_values
            device.empty((size,), np.int64),  # player
            device.empty((size,), np.bool_),  # is_over
            device.empty((size,), np.bool_),  # ends_turn
        ]
        arguments = (self._games.slots.positions, device.from_tensor(draws))
        exploration = self._learner.settings.exploration
        device.run(
            _choose, self._game, size, *arguments, exploration, *options, afterstates, *results
        )
        results.append(value_inputs(self._game, afterstates, device))
        return Choice._make(map(device.hand_out, results))

    def _options(self) -> Options:
        """Play every legal action on the games' device, and value each child by the network."""
        device = self._device
        slots = self._games.slots
        counts = slots.count_legal()
        ends = counts.cumsum(0)
        slots.check()
        size = int(ends[-1])  # This waits for a GPU, since it decides the sizes that follow.
        actions = device.empty((size,), np.int64)
        children = device.empty((size,), self._game.dtype)
        arrays = (slots.positions, slots.legal, counts, ends, actions, children)
        metering.note_look_ahead()
        device.run(_expand, self._game, slots.size, *arrays)

        values = device.empty((size, self._game.num_players), np.float32)
        scores = device.from_tensor(self._scores(children))
        device.run(_value_by_seat, self._game, size, children, scores, values)
        return Options(counts, ends, actions, children, values)

    def _scores(self, children: DeviceArray) -> Tensor:
        """Return the network's expected scores (players, M or more), counted from the mover."""
        rows = _CPU_ROWS if self._learner.device.type == "cpu" else len(children)
        logits = []
        for first in range(0, len(children), rows):
            positions = children[first : first + rows]
            padding = -len(positions) % _ROW_MULTIPLE
            inputs = self._device.empty((len(positions) + padding, self._num_inputs), np.float32)
            inputs[len(positions) :] = 0
            value_inputs(self._game, positions, self._device, inputs)
            logits.append(self._learner.predict(self._device.hand_out(inputs)).T)
        # On the CPU, a softmax down the columns is many times quicker than one along short rows.
        return torch.cat(logits, dim=1).softmax(dim=0)

    def _options_by_search(self, search: Search) -> Options:
        """Return the legal actions, with the values that a search on the CPU gives them."""
        choices = search.choices(self._games.positions)
        ends = np.append(choices.first[1:], len(choices.values))
        return Options(
            counts=ends - choices.first,
            ends=ends,
            actions=choices.expansion.move,
            children=choices.expansion.positions,
            values=choices.values.astype(np.float32),
        )

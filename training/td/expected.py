"""TD's `--backup expected`: expected updates on positions from sampled games (trajectory sampling).

A sampled return includes the noise of all later cards, which is far larger than the difference
between two good actions. Here a target is the expectation over one turn, by the probabilities of
chance and of the opponent, so it has no sampling noise. The searches run on the CPU.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

import agents
from agents.agent import MAX_BATCH, probabilities_of
from agents.networks.values import value_inputs
from agents.scores import scores_of, turned
from agents.search.expectimax import Choices, ends_turn
from envs import Game
from envs.batch.opponents import Agent
from envs.engine import bytewise
from envs.support import Array
from training.runs.games import Games
from training.runs.network_learner import NetworkLearner
from training.td.lookahead import Rollout, search_by

_TEMPERATURE = 0.05
"""An action that looks this much worse than the best one is sampled 1/e times as often."""
_CHANCE_SHARE = 0.5
"""The sampling rate of chance positions, whose targets need a search after every outcome."""
_CRITIC_SHARE = 0.25
"""A critic learns from this many positions for each step. Its targets cost the most."""


class Lines(NamedTuple):
    """M lines of play from some positions.

    Attributes:
        origin: (M,), the index of the position that a line began in.
        probability: (M,), the probability of the line, given that position.
        positions: (M,) packed, the position at the end of the line.
    """

    origin: Array
    probability: Array
    positions: Array

    def where(self, wanted: Array) -> "Lines":
        """Return the lines for which `wanted` (M,) is true."""
        return Lines(*(column.compress(wanted) for column in self))

    def add_expectation(self, totals: Array, values: Array) -> None:
        """Add the lines' `values` (M, players), by their probabilities, to their origins' rows."""
        np.add.at(totals, self.origin, self.probability[:, None] * values)


def _joined(parts: Sequence[Lines]) -> Lines:
    """Return the lines of all parts, one after another."""
    origins, probabilities, positions = zip(*parts, strict=True)
    return Lines(
        np.concatenate(origins), np.concatenate(probabilities), bytewise.concatenate(positions)
    )


def after_chance(game: Game, positions: Array) -> Lines:
    """Return a line for each outcome of each chance position, and one for each other position.

    Outcomes that give the same player, winner and observation are merged into one line.
    """
    at_chance = game.arrays.status(positions).is_chance
    parent, _, probability, children = game.arrays.expand(positions.compress(at_chance))
    observations = game.arrays.observe(children).view(np.int32)
    appearances = np.column_stack([parent, children["player"], children["winner"], observations])
    # Equal rows are found by their hashes, which are far quicker to sort.
    multipliers = np.random.default_rng(0).integers(2**63, size=appearances.shape[1])
    hashes = appearances @ multipliers
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    drawn = Lines(
        origin=np.flatnonzero(at_chance)[parent[first]],
        probability=np.bincount(group, probability),
        positions=children.take(first),
    )
    unmoved = Lines(np.arange(len(positions)), np.ones(len(positions)), positions)
    return _joined([drawn, unmoved.where(~at_chance)])


def to_end_of_turn(game: Game, lines: Lines, movers: Array, agent: Agent) -> Lines:
    """Extend the lines by every action that `agent` may take, until the mover's turn is over.

    `movers` holds the seat whose turn it is in each origin.
    """
    finished = []
    while True:
        has_ended = ends_turn(game, lines.positions, movers[lines.origin])
        finished.append(lines.where(has_ended))
        if has_ended.all():
            return _joined(finished)
        origin, probability, positions = lines.where(~has_ended)
        batches = np.split(positions, range(MAX_BATCH, len(positions), MAX_BATCH))
        policy = np.concatenate([probabilities_of(agent, game, batch) for batch in batches])
        parent, action = np.nonzero(policy)
        children = game.arrays.children(positions.take(parent), np.ascontiguousarray(action))
        lines = Lines(origin[parent], probability[parent] * policy[parent, action], children)


class _ExpectedBackup:
    """The base of the two collectors. It plays by the learner's search, and builds rollouts."""

    def __init__(self, learner: NetworkLearner, games: Games) -> None:
        self._learner = learner
        self._game = learner.game
        self._games = games
        self._search = search_by(learner, learner.settings.depth)

    def _play_epsilon_greedy(self, rng: np.random.Generator, choices: Choices) -> None:
        """Play each game's best action, or now and then a random one."""
        action_counts = np.diff(choices.first, append=len(choices.mover_values))
        explores = rng.random(len(action_counts)) < self._learner.settings.exploration
        random_choices = choices.first + rng.integers(action_counts)
        played = np.where(explores, random_choices, choices.first_best())
        self._games.step(choices.expansion.move[played])

    def _rollout(self, positions: Array, scores: Array, decisions: int) -> Rollout:
        """Return positions with their targets (N, players), as TD's update takes them."""
        inputs = torch.from_numpy(value_inputs(self._game, positions))
        targets = torch.from_numpy(turned(scores, positions["player"]).astype(np.float32))
        return Rollout(inputs.to(self._learner.device), targets.to(self._learner.device), decisions)


class ExpectedSelfPlay(_ExpectedBackup):
    """Fitted value iteration in self-play, on the afterstates of the best and near-best actions.

    A step costs several times as much as with sampled returns, so this method serves to refine a
    network that sampled returns no longer improve.
    """

    def collect(self, rng: np.random.Generator) -> Rollout:
        """Play a rollout, and return a sample of the afterstates on its way with their targets."""
        decisions_before = self._games.steps
        afterstates = []
        for _ in range(self._learner.rollout_length):
            choices = self._search.choices(self._games.positions)
            children = choices.expansion.positions
            status = self._game.arrays.status(children)
            best_values = np.maximum.reduceat(choices.mover_values, choices.first)
            shortfalls = best_values[choices.expansion.parent] - choices.mover_values
            sampling_rates = np.exp(-shortfalls / _TEMPERATURE)
            sampling_rates *= np.where(status.is_chance, _CHANCE_SHARE, 1)
            is_sampled = rng.random(len(children)) < sampling_rates
            afterstates.append(children.compress(is_sampled & ~status.is_terminal))
            self._play_epsilon_greedy(rng, choices)

        positions = bytewise.concatenate(afterstates)
        targets = np.zeros((len(positions), self._game.num_players))
        lines = after_chance(self._game, positions)
        lines.add_expectation(targets, self._search.values(lines.positions))
        return self._rollout(positions, targets, self._games.steps - decisions_before)


class ExpectedResponse(_ExpectedBackup):
    """Learns a response to one opponent whose probabilities are known.

    A value network sees a position from the player to move, so it cannot know which seat is the
    learner's. The learner's network therefore judges only the positions after the learner's turn,
    which are all that its search asks about. For the positions after each other seat's turn there
    is a critic, which is a second learner that serves only in training.

    The learner and the critics are called judges. Judge k takes the positions after the turn of the
    seat that plays k turns after the learner, so the learner is judge 0.
    """

    def __init__(
        self, learner: NetworkLearner, games: Games, critics: Sequence[NetworkLearner]
    ) -> None:
        super().__init__(learner, games)
        self._opponent = agents.make(learner.settings.opponent[0], self._game)
        self._critics = critics
        self._judges = [search_by(judge, depth=0).leaves for judge in (learner, *critics)]

    def collect(self, rng: np.random.Generator) -> Rollout:
        """Fit each critic, and return a rollout for the learner's own network."""
        size = self._learner.rollout_length * self._games.size
        decisions_before = self._games.steps
        positions, seats = self._ends_of_turns(rng)
        decisions = self._games.steps - decisions_before
        rows = rng.permutation(len(positions))[:size]
        critic_size = math.ceil(size * _CRITIC_SHARE)
        positions, targets, judges = self._examples(
            rng, positions.take(rows), seats[rows], critic_size
        )

        def rollout_for(judge: int) -> Rollout:
            is_for_judge = judges == judge
            return self._rollout(positions.compress(is_for_judge), targets[is_for_judge], decisions)

        for judge, critic in enumerate(self._critics, start=1):
            critic.steps = self._learner.steps  # This keeps the learning rates in step.
            critic.update(rng, rollout_for(judge))
        return rollout_for(0)

    def _examples(
        self, rng: np.random.Generator, positions: Array, seats: Array, critic_size: int
    ) -> tuple[Array, Array, Array]:
        """Return positions (M,) to learn from, their targets (M, players) and their judges (M,).

        It begins with positions after the learner's turn. Each round advances one turn, along a
        sample of the previous round's lines, until the learner's turn has come again.

        Args:
            rng: Draws those samples.
            positions: (N,) packed, the first round.
            seats: (N,), the learner's seat in each.
            critic_size: The most positions in a later round.
        """
        judges = np.zeros(len(positions), np.int64)
        rounds = []
        for _ in range(self._learner.settings.max_steps):
            turns = (positions["player"] - seats) % self._game.num_players
            targets, lines = self._back_up(positions, turns)
            rounds.append((positions, targets, judges))
            expected_lines = lines.probability.sum()
            count = min(critic_size, int(expected_lines.round()))
            if not count:
                break
            shares = lines.probability / expected_lines
            rows = rng.choice(len(shares), count, replace=False, p=shares)
            positions = lines.positions.take(rows)
            seats = seats[lines.origin[rows]]
            judges = turns[lines.origin[rows]]

        all_positions, all_targets, all_judges = zip(*rounds, strict=True)
        return (
            bytewise.concatenate(all_positions),
            np.concatenate(all_targets),
            np.concatenate(all_judges),
        )

    def _ends_of_turns(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Play a rollout. Return the learner's possible ends of turns, and its seat in each."""
        ends = []
        seats = []
        for _ in range(self._learner.rollout_length):
            positions = self._games.positions
            choices = self._search.choices(positions)
            children = choices.expansion.positions
            movers = positions["player"][choices.expansion.parent]
            is_unfinished = ~self._game.arrays.status(children).is_terminal
            wanted = ends_turn(self._game, children, movers) & is_unfinished
            ends.append(children.compress(wanted))
            seats.append(movers[wanted].astype(np.int64))
            self._play_epsilon_greedy(rng, choices)
        return bytewise.concatenate(ends), np.concatenate(seats)

    def _back_up(self, positions: Array, turns: Array) -> tuple[Array, Lines]:
        """Return the expected scores (N, players) after one turn, and the unfinished lines.

        `turns` says whose turn it is in each position, counted from the learner. The lines are
        those that the learner's search has not covered.
        """
        game = self._game
        movers = positions["player"]
        targets = np.zeros((len(positions), game.num_players))
        lines = after_chance(game, positions)
        is_learners = turns[lines.origin] == 0
        is_searched = is_learners & ~ends_turn(game, lines.positions, movers[lines.origin])
        searched = lines.where(is_searched)
        searched.add_expectation(targets, self._search.values(searched.positions))

        ends = to_end_of_turn(game, lines.where(~is_searched), movers, self._opponent)
        status = game.arrays.status(ends.positions)
        values = scores_of(status.rewards)
        for turn, judge in enumerate(self._judges):
            is_judged = (turns[ends.origin] == turn) & ~status.is_terminal
            values[is_judged] = judge(ends.positions.compress(is_judged))
        ends.add_expectation(targets, values)
        return targets, ends.where(~status.is_terminal)

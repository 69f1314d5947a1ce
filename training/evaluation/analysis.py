"""What happened in one game: each seat's chances, the mistakes, and how much of it was luck."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from agents.search.expectimax import Choices
from envs import Game, Position
from envs.support import Array, UsageError, checks, parsing
from training.evaluation.judges import Judge, find_judge
from training.evaluation.luck import Luck
from training.evaluation.records import find_record

MAX_MOVES = 20_000

_ROUNDING = 1e-6
"""A smaller loss is no mistake. A network's outputs change that much with the batch's size."""

Ranking = list[tuple[int, float]]
"""Every legal action with the mover's expected score after it, the best first."""


class Decision(NamedTuple):
    """One action of a game, and what else could have been played.

    Attributes:
        number: its place among the game's moves, from 0.
        seat: who played it.
        action: the action.
        ranking: every legal action with the mover's expected score after it, the best first.
        loss: how much more the best action was worth to the mover.
    """

    number: int
    seat: int
    action: int
    ranking: Ranking
    loss: float


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyse` returns. Values are expected scores: a win counts 1 and a draw 1/players.

    For each seat, `start + luck + skill` is `result`, and `decided + error` is `skill`.

    Attributes:
        exact: whether the values are the game's solution, and not a network's estimates.
        source: a sentence that says where the values come from.
        start: (players,) what each seat was worth before the first move.
        luck: (players,) the sum, over all cards or throws, of the value of the actual outcome minus
            the expected value of all possible outcomes.
        skill: (players,) the change in value that is not luck. It is the effect of all players'
            decisions on each seat, plus any error of the values.
        result: (players,) the final scores, or the chances where an unfinished game stops.
        lost: (players,) the sum of each seat's own losses.
        positions: the position before each move, and the last one.
        chances: (positions, players) each seat's expected score in each of them.
        decisions: every action of the game, in order.
        decided: (players,) the part of `skill` that decisions explain. It is what each action did
            to each seat, compared with the best action.
    """

    exact: bool
    source: str
    start: Array
    luck: Array
    skill: Array
    result: Array
    lost: Array
    positions: list[Position] = field(repr=False)
    chances: Array = field(repr=False)
    decisions: list[Decision] = field(repr=False)
    decided: Array

    @property
    def error(self) -> Array:
        """(players,) the part of `skill` that comes from estimates changing. It is 0 if `exact`."""
        return self.skill - self.decided

    def mistakes(self, seat: int | None = None) -> list[Decision]:
        """Return the decisions that lost something, the worst first.

        Args:
            seat: whose decisions. By default everybody's.

        Raises:
            UsageError: the game has no such seat.
        """
        mistakes = [decision for decision in self.decisions if decision.loss > 0]
        if seat is not None:
            checks.whole_number(seat, "seat", 0, len(self.start) - 1)
            mistakes = [decision for decision in mistakes if decision.seat == seat]
        return sorted(mistakes, key=lambda decision: -decision.loss)


def analyse(
    game: Game | str | os.PathLike[str],
    moves: Iterable[int] | None = None,
    *,
    index: int | None = None,
    values: str | os.PathLike[str] | None = None,
) -> Analysis:
    """Analyse one game, finished or not.

    Call it as `analyse(game, moves)`, or as `analyse("games.jsonl", index=3)`.

    Args:
        game: a game, or the path of a record file.
        moves: with a game, its actions and chance outcomes from the start, as a record or
            `play_games(..., record=True)` has them.
        index: with a record file, which of its games, from 0. By default the first.
        values: the spec of a value network. By default the values are exact if the game can be
            solved, and else those of `expert`, if its network fits the game's options.

    Returns:
        Each seat's chances after every move, its luck, and its mistakes.

    Raises:
        UsageError: a move is illegal, the file cannot be read, or there are no values for the game.
    """
    if isinstance(game, str | os.PathLike) and moves is None:
        record = find_record(parsing.path(os.fspath(game)), 0 if index is None else index)
        game = record.game
        moves = record.moves
    elif not isinstance(game, Game) or not isinstance(moves, Iterable) or index is not None:
        raise UsageError(
            "analyse takes a game and its moves, or a record file and an index, not "
            f"{checks.show(game)} with moves={checks.show(moves)} and index={checks.show(index)}"
        )
    if values is not None and not isinstance(values, str | os.PathLike):
        raise UsageError(f"values must be the spec of a value network, not {checks.show(values)}")
    spec = None if values is None else os.fspath(values)
    return analyse_moves(find_judge(game, spec, risk_solving=True), list(moves))


def rank_actions(judge: Judge, position: Position) -> Ranking:
    """Rank the legal actions of a position that awaits a decision."""
    (ranking,) = _rankings(judge.search.choices(position.game.pack([position])))
    return ranking


def analyse_moves(judge: Judge, moves: list[int]) -> Analysis:
    """Analyse the game that `moves` make from the start, by the values of `judge`.

    Raises:
        UsageError: a move is illegal, or there are more than `MAX_MOVES`.
    """
    if len(moves) > MAX_MOVES:
        raise UsageError(
            f"a game of {len(moves):,} moves is too long to analyse: the limit is {MAX_MOVES:,}"
        )
    game = judge.search.game
    positions = game.replay(moves)
    packed = game.pack(positions)
    is_chance_move = game.arrays.status(packed).is_chance[:-1]

    chances, luck = _chances_and_luck(judge, packed, moves, np.flatnonzero(is_chance_move))
    decisions, decided = _judge_decisions(judge, packed, moves, np.flatnonzero(~is_chance_move))
    lost = np.zeros(game.num_players)
    for decision in decisions:
        lost[decision.seat] += decision.loss
    skill = chances[-1] - chances[0] - luck
    if judge.exact:
        # Exact values have no error. `decided` could still differ from `skill`, because actions
        # that are equally good for the mover can differ for the others, and a solution mixes them.
        decided = skill
    return Analysis(
        exact=judge.exact,
        source=judge.source,
        start=chances[0],
        luck=luck,
        skill=skill,
        result=chances[-1],
        lost=lost,
        positions=positions,
        chances=chances,
        decisions=decisions,
        decided=decided,
    )


def _chances_and_luck(
    judge: Judge, positions: Array, moves: list[int], chance_numbers: Array
) -> tuple[Array, Array]:
    """Return the values (positions, players) of a game's packed positions, and its luck (players,).

    `chance_numbers` are the places of the cards or throws among `moves`.
    """
    chances = judge.search.values(positions)
    # `Luck` keeps one row for each game. Each move is passed to it as a separate game here, so that
    # each move gets its own row.
    luck = Luck(judge.search, len(moves))
    if len(chance_numbers):
        outcomes = np.array(moves)[chance_numbers]
        luck(chance_numbers, positions.take(chance_numbers), outcomes, agent=None)
        # Luck has a mean of zero only if a chance position is worth the average of its outcomes,
        # so it is given that value.
        chances[chance_numbers] = chances[chance_numbers + 1] - luck.total[chance_numbers]
    return chances, luck.total.sum(axis=0)


def _judge_decisions(
    judge: Judge, positions: Array, moves: list[int], action_numbers: Array
) -> tuple[list[Decision], Array]:
    """Return a game's decisions, and what they did to each seat (players,) compared with the best.

    `action_numbers` are the places of the actions among `moves`.
    """
    if len(action_numbers) == 0:
        return [], np.zeros(judge.search.game.num_players)
    choices = judge.search.choices(positions.take(action_numbers))
    actions = np.array(moves)[action_numbers]
    was_played = choices.expansion.move == actions[choices.expansion.parent]
    effects = choices.values[was_played] - choices.values[choices.first_best()]

    decisions = []
    for number, ranking in zip(action_numbers.tolist(), _rankings(choices), strict=True):
        seat = int(positions["player"][number])
        action = int(moves[number])
        _, best_value = ranking[0]
        loss = best_value - dict(ranking)[action]
        decisions.append(Decision(number, seat, action, ranking, loss if loss > _ROUNDING else 0.0))
    return decisions, effects.sum(axis=0)


def _rankings(choices: Choices) -> list[Ranking]:
    """Return a ranking for each position of `choices`."""
    actions_by_position = np.split(choices.expansion.move, choices.first[1:])
    values_by_position = np.split(choices.mover_values, choices.first[1:])
    rankings = []
    for actions, values in zip(actions_by_position, values_by_position, strict=True):
        pairs = zip(actions.tolist(), values.tolist(), strict=True)
        rankings.append(sorted(pairs, key=lambda pair: -pair[1]))
    return rankings

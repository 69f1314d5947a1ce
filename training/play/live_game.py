"""One game in progress, one move at a time. The page and the terminal both play through it."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from agents.agent import actions_of
from envs import Game, Position
from envs.batch.memory import SeatIds
from envs.batch.opponents import Agent
from envs.engine import streams
from envs.support import UsageError, users_code
from training.evaluation.analysis import Analysis, Ranking, analyse_moves, rank_actions
from training.evaluation.judges import Judge, find_judge, is_judged_exactly
from training.evaluation.records import GameRecord
from training.play.guide import Guide
from training.play.handovers import SeatHistory

HUMAN = "human"
"""The spec of a person, and the label of one who has no other."""


class Player(NamedTuple):
    """Whoever has a seat. A person has no `agent`."""

    label: str
    agent: Agent | None


class LoggedMove(NamedTuple):
    """An action or a chance outcome that has been played.

    Attributes:
        seat: whose move it was.
        is_chance: whether it was a card or a throw.
        name: the move as `action_name` or `outcome_name` gives it.
        text: the move in the words of the game's guide.
        turn: the number of the turn. Consecutive moves of one seat have the same number.
        label: who had the seat then.
    """

    seat: int
    is_chance: bool
    name: str
    text: str
    turn: int
    label: str


class LiveGame:
    """A game that people play, watch or replay. The page's routes call it a table.

    A request that is refused raises a UsageError and changes nothing. Undo gives no second chance:
    the n-th card or throw always uses the same random number, and an agent that meets a position
    again at the same move repeats its answer.

    Args:
        game: the game.
        players: who has each seat.
        seed: decides the cards or throws.
        values: the spec of a value network for hints and the analysis.

    Attributes:
        positions: the position before each move, and the present one.
        moves: the actions and chance outcomes so far.
        log: the same moves, with their words and who made them.
        people: the labels of the persons who have a seat, or had one.
        revision: counts the changes, so that a request for an earlier state can be told apart.
        is_replay: whether this is a record, which cannot be changed.
        origin: a phrase that names the source of any moves taken over from another game.
    """

    def __init__(
        self, game: Game, players: Sequence[Player], seed: int, values: str | None = None
    ) -> None:
        self.game = game
        self.players = players
        self.guide = Guide(game)
        self.positions = [game.start()]
        self.moves: list[int] = []
        self.log: list[LoggedMove] = []
        self.people = {player.label for player in players if player.agent is None}
        self.revision = 0
        self.is_replay = False
        self.origin = ""
        self._seed = seed
        self._values = values
        self._inherited_moves = 0
        self._answers: dict[tuple[int, Position], int] = {}
        self._seat_ids = SeatIds(size=1, players=game.num_players, key=seed)

    @classmethod
    def of_record(cls, record: GameRecord, values: str | None = None, origin: str = "") -> Self:
        """Return the replay of a record. `origin` says where that is from."""
        histories = [SeatHistory.parse(label) for label in record.seats]
        players = [Player(history.labels[-1], None) for history in histories]
        replay = cls(record.game, players, seed=0, values=values)
        replay.begin_with(record.moves, origin)
        for number, move in enumerate(replay.log):
            replay.log[number] = move._replace(label=histories[move.seat].label_at(number))
        replay.people = {HUMAN, *record.people}
        replay.is_replay = True
        return replay

    def begin_with(self, moves: Sequence[int], origin: str) -> None:
        """Play the moves of another game, which undo will not take back."""
        for move in moves:
            self._make_move(move)
        self._inherited_moves = len(moves)
        self.origin = origin

    def credit_moves_to(self, earlier: "LiveGame") -> None:
        """Copy the log of the `earlier` game, so that the moves taken over keep their players."""
        self.log = earlier.log[: len(self.moves)]
        self.people |= earlier.people & {move.label for move in self.log}

    @property
    def position(self) -> Position:
        """The present position."""
        return self.positions[-1]

    @property
    def ending(self) -> str | None:
        """How the game ended, in a sentence or two, or None while it goes on."""
        if self.position.is_terminal:
            rewards = self.position.rewards()
            winner = int(rewards.argmax())
            result = f"{self.name(winner)} wins." if rewards.any() else "The game is a draw."
            return f"{result} {self.guide.ending(self.position)}".strip()
        if self.is_replay:
            return "The saved game stops before its end."
        actions = sum(not move.is_chance for move in self.log[self._inherited_moves :])
        if actions >= self.game.max_steps:
            return f"The game is cut off after {self.game.max_steps:,} actions."
        return None

    @property
    def awaits_person(self) -> bool:
        """Whether a person has to act now."""
        if self.ending or self.position.is_chance:
            return False
        return self.players[self.position.player].agent is None

    @property
    def undo_to(self) -> int | None:
        """The number of the move that undo would take back, if there is one.

        That is the last action of a person, or of anybody if all players are agents.
        """
        persons = [seat for seat, player in enumerate(self.players) if player.agent is None]
        for number in reversed(range(self._inherited_moves, len(self.log))):
            move = self.log[number]
            if not move.is_chance and (move.seat in persons or not persons):
                return number
        return None

    def name(self, seat: int, label: str = "") -> str:
        """Return text such as "red (greedy)". By default `label` is that of the seat's player."""
        return f"{self.guide.seat_name(seat)} ({label or self.players[seat].label})"

    def play(self, action: int) -> None:
        """Play a person's action.

        Raises:
            UsageError: no person is to move, or the action is illegal.
        """
        self._require_person()
        self._make_move(action)

    def advance(self) -> None:
        """Play the next move if it is a card, a throw or an agent's action.

        Raises:
            UsageError: the game is over, a person is to move, or the agent fails.
        """
        self._require_not_over()
        if self.awaits_person:
            raise UsageError(f"{self.name(self.position.player)} has to move first")
        self._make_move(self._draw_outcome() if self.position.is_chance else self._ask_agent())

    def undo(self) -> None:
        """Take back the move `undo_to`, and all later moves.

        Raises:
            UsageError: there is no such move.
        """
        if self.is_replay:
            raise UsageError("a record cannot be changed")
        number = self.undo_to
        if number is None:
            raise UsageError("there is nothing to undo")
        del self.moves[number:]
        del self.log[number:]
        del self.positions[number + 1 :]
        self.revision += 1

    @property
    def is_judged_exactly(self) -> bool:
        """Whether hints and the analysis need the game's solution."""
        return is_judged_exactly(self.game, self._values)

    @functools.cached_property
    def judge(self) -> Judge:
        """The values for hints and the analysis. The first use may solve the game."""
        return find_judge(self.game, self._values)

    def hint(self) -> Ranking:
        """Rank the actions of the person who is to move.

        Raises:
            UsageError: no person is to move, or there are no values for the game.
        """
        self._require_person()
        return rank_actions(self.judge, self.position)

    def analyse(self) -> Analysis:
        """Analyse the game so far.

        Raises:
            UsageError: there are no values for the game.
        """
        return analyse_moves(self.judge, self.moves)

    def own_losses(self, analysis: Analysis) -> list[float]:
        """Return what each player's mistakes cost, without those of a seat's earlier players."""
        losses = [0.0] * len(self.players)
        for mistake in analysis.mistakes():
            if self.log[mistake.number].label == self.players[mistake.seat].label:
                losses[mistake.seat] += mistake.loss
        return losses

    def record(self) -> GameRecord:
        """Return the game so far, to be saved."""
        return GameRecord(
            game=self.game,
            number=0,
            seats=[str(self._history(seat)) for seat in range(self.game.num_players)],
            moves=list(self.moves),
            rewards=self.position.rewards().tolist(),
            truncated=not self.position.is_terminal,
            people=sorted(self.people - {HUMAN}),
        )

    def _history(self, seat: int) -> SeatHistory:
        labels = {number: move.label for number, move in enumerate(self.log) if move.seat == seat}
        # The present player may not have moved yet.
        labels[len(self.log)] = self.players[seat].label
        return SeatHistory.of_moves(labels)

    def _require_not_over(self) -> None:
        if self.ending:
            raise UsageError("the game is over")

    def _require_person(self) -> None:
        self._require_not_over()
        if not self.awaits_person:
            raise UsageError("it is not your move")

    def _make_move(self, move: int) -> None:
        before = self.position
        self.positions.append(before.child(move))
        self.log.append(self._describe(before, move))
        self.moves.append(move)
        self.revision += 1
        if self._seat_ids.any_remembered and self.ending:
            self._let_agents_forget()

    def _describe(self, before: Position, move: int) -> LoggedMove:
        turn = self.log[-1].turn if self.log else 0
        if self.log and self.log[-1].seat != before.player:
            turn += 1
        return LoggedMove(
            seat=before.player,
            is_chance=before.is_chance,
            name=self.game.outcome_name(move) if before.is_chance else self.game.action_name(move),
            text=self.guide.move_text(before, move),
            turn=turn,
            label=self.players[before.player].label,
        )

    def _let_agents_forget(self) -> None:
        """Tell the agents that remember their games that this one is over."""
        for seat, player in enumerate(self.players):
            with users_code(f"the agent {self.name(seat)} failed with"):
                self._seat_ids.take_back(player.agent, np.arange(self.game.num_players) == seat)

    def _draw_outcome(self) -> int:
        """Draw the next chance outcome, from a seed that depends on the number of earlier draws."""
        earlier_draws = sum(move.is_chance for move in self.log)
        seed = streams.derive_seed(self._seed, earlier_draws)
        dice = streams.make_streams(seed, 1, streams.Purpose.DICE)
        packed = self.game.pack([self.position])
        (outcome,) = self.game.arrays.outcomes(packed, dice, np.zeros(1, np.int64))
        return int(outcome)

    def _ask_agent(self) -> int:
        """Return the action of the agent to move. It is cached, so that undo cannot change it."""
        question = (len(self.moves), self.position)
        if question not in self._answers:
            seat = self.position.player
            agent = self.players[seat].agent
            packed = self.game.pack([self.position])
            with users_code(f"the agent {self.name(seat)} failed with"):
                ids = self._seat_ids.give(agent, rows=[0], seats=[seat])
                (action,) = actions_of(agent, self.game, packed, ids)
            self._answers[question] = int(action)
        return self._answers[question]

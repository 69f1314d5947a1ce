"""Plays games to their end, with chance as explicit moves that listeners can follow."""

import math
import os
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

import agents
from agents.agent import MAX_BATCH, actions_of
from agents.loading.built_in_spec import BuiltIn
from agents.loading.resolving import resolve
from agents.scores import scores_of
from envs.batch.memory import SeatIds
from envs.batch.opponents import Agent, is_spec
from envs.batch.slots import AUTO, MaxSteps, limit_of
from envs.engine import bytewise, streams
from envs.game import Game, require_game
from envs.support import Array, Progress, UsageError, checks, parsing
from training import outputs
from training.evaluation.records import GameRecord, decisions_in
from training.evaluation.statistics import Tally

MAX_GAMES = 10**8
_TYPICAL_MOVES = 60  # A rough length of a game, which serves only to estimate progress.


class Listener(Protocol):
    """Follows the games of a block."""

    def __call__(self, games: Array, positions: Array, moves: Array, agent: Agent | None) -> None:
        """Receive the `moves` about to be made in some `games`. For chance, `agent` is None."""


class Block(NamedTuple):
    """Part of a match. Each has a fixed size and its own seed, so any worker can play it.

    Attributes:
        seed: Decides its dice and its agents' random choices.
        first: The number of its first game in the match.
        size: The number of its games.
    """

    seed: int
    first: int
    size: int


class Games(NamedTuple):
    """The results of G games. `Result` describes the fields."""

    seating: Array
    rewards: Array
    length: Array
    truncated: Array
    turns: Array

    def seats_of(self, index: int) -> Array:
        """Return the seat (G,) that the lineup's agent `index` held."""
        return (self.seating == index).argmax(axis=1)

    def tally(self, index: int, scores: Array | None = None) -> Tally:
        """Return the tally of the scores of the lineup's agent `index`.

        `scores` (G, players) may replace the games' own scores, for example with luck taken out.
        """
        seats = self.seats_of(index)
        if scores is None:
            scores = scores_of(self.rewards)
        return Tally.of(scores[np.arange(len(seats)), seats], seats, self.seating.shape[1])


def records_of(
    game: Game,
    played: "Games | Result",
    moves: list[list[int]],
    labels: Sequence[str],
    first: int = 0,
) -> Iterator[GameRecord]:
    """Yield a record of each game, numbered from `first`. `labels` are in the lineup's order."""
    rows = zip(
        played.seating.tolist(),
        moves,
        played.rewards.tolist(),
        played.truncated.tolist(),
        strict=True,
    )
    for number, (seating, game_moves, rewards, truncated) in enumerate(rows, first):
        seat_labels = [labels[index] for index in seating]
        yield GameRecord(game, number, seat_labels, game_moves, rewards, truncated)


@dataclass(frozen=True, eq=False)
class Result:
    """What `play_games` returns.

    Attributes:
        score: (players,), each agent's score, in the lineup's order. A win counts 1, and a draw
            1/players.
        low: (players,), the lower end of a 95% interval for the score.
        high: (players,), its upper end.
        seating: (games, players), which agent of the lineup held each seat.
        rewards: (games, players) float32, by seat.
        length: (games,), the actions of all seats.
        truncated: (games,), true where a game was cut off at `max_steps`. It counts as a draw.
        turns: (games,), the turns of all seats. A turn lasts until another seat is to move.
        game: The game.
        labels: What records call each agent of the lineup.
        moves: With `record=True`, each game's actions and chance outcomes, for `game.replay`.
    """

    score: Array
    low: Array
    high: Array
    seating: Array
    rewards: Array
    length: Array
    truncated: Array
    turns: Array
    game: Game
    labels: list[str]
    moves: list[list[int]] | None = None

    def _records(self) -> Iterator[GameRecord]:
        if self.moves is None:
            raise UsageError(
                "the moves of these games were not kept: call play_games with record=True"
            )
        return records_of(self.game, self, self.moves, self.labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the games to a file, as the arena's `--record` does.

        Raises:
            UsageError: If the games were not recorded, or the file cannot be written.
        """
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"expected the path of a file, not {checks.show(path)}")
        records = self._records()
        file = parsing.path(os.fspath(path))
        outputs.require_writable({"the record": file})
        with outputs.writing(file) as stream:
            stream.writelines(record.line().encode() for record in records)

    def arrays(self) -> dict[str, Array]:
        """Return the dict of arrays that `load_records` would give for the saved games."""
        return decisions_in("this match", enumerate(self._records(), 1))

    def __repr__(self) -> str:
        scores = map("{:.3f} ({:.3f} to {:.3f})".format, self.score, self.low, self.high)
        return f"<Result of {len(self.length):,} games: score {', '.join(scores)}>"


class Advance:
    """A listener that reports the progress of a block, estimated from the number of moves.

    Counting finished games would not do, because the games of a block all end at about the same
    time.
    """

    def __init__(self, games: int, progress: Progress) -> None:
        self._games = games
        self._progress = progress
        self._moves = 0

    def __call__(self, games: Array, positions: Array, moves: Array, agent: Agent | None) -> None:
        self._moves += len(games)
        self._progress(1 - math.exp(-self._moves / self._games / _TYPICAL_MOVES))


class MoveLog:
    """A listener that keeps the moves of a block."""

    def __init__(self) -> None:
        self._games: list[Array] = []
        self._moves: list[Array] = []

    def __call__(self, games: Array, positions: Array, moves: Array, agent: Agent | None) -> None:
        self._games.append(games)
        self._moves.append(moves.copy())

    def by_game(self) -> list[list[int]]:
        """Return each game's moves, in the order of play."""
        games = np.concatenate(self._games)
        moves = np.concatenate(self._moves)[np.argsort(games, kind="stable")]
        ends = np.cumsum(np.bincount(games))
        return [part.tolist() for part in np.split(moves, ends[:-1])]


def blocks(games: int, players: int, seed: int, match: int = 0) -> Iterator[Block]:
    """Split a match into blocks whose size is a multiple of the number of players."""
    size = MAX_BATCH // players * players
    for number, first in enumerate(range(0, games, size)):
        yield Block(streams.derive_seed(seed, match, number), first, min(size, games - first))


def _first_place(lineup: Sequence[Any], source: Any) -> int:
    """Return the first place in a lineup that holds this object, or an equal spec."""
    return next(
        place
        for place, other in enumerate(lineup)
        if other is source or (is_spec(source) and other == source)
    )


def seat_agents(
    game: Game,
    lineup: Sequence[Any],
    block: Block,
    make: Callable[[Any, Game, int], Agent] = agents.make,
) -> list[Agent]:
    """Make a block's agents. Seats with the same spec share one agent, for larger batches."""
    made: list[Agent] = []
    for place, source in enumerate(lineup):
        first = _first_place(lineup, source)
        if first < place:
            made.append(made[first])
        else:
            # Many libraries take only seeds of 32 bits.
            seed = streams.derive_seed(block.seed, place) >> 32
            made.append(make(source, game, seed))
    return made


class BlockPlay:
    """The games of one block, as they are played.

    Args:
        game: The game.
        lineup: An agent for each seat.
        block: Which games to play, and their seed.
        rotate: Whether the lineup rotates. Its agent `i` then holds seat `(i + g) % players` in
            game `g` of the match.
        listeners: Functions that are called before every move.
        max_steps: The number of actions after which a game is cut off.

    Attributes:
        finals: (G,) packed, the position in which each game ended or was cut off.
    """

    def __init__(
        self,
        game: Game,
        lineup: Sequence[Agent],
        block: Block,
        rotate: bool = True,
        listeners: Sequence[Listener] = (),
        max_steps: MaxSteps = AUTO,
    ) -> None:
        self._game = game
        self._lineup = lineup
        self._listeners = listeners
        self._max_steps = limit_of(game, max_steps) or math.inf
        players = game.num_players
        shifts = block.first + np.arange(block.size) if rotate else np.zeros(block.size, np.int64)
        self._games = Games(
            seating=(np.arange(players) - shifts[:, None]) % players,
            rewards=np.zeros((block.size, players), np.float32),
            length=np.zeros(block.size, np.int64),
            truncated=np.zeros(block.size, np.bool_),
            turns=np.zeros(block.size, np.int64),
        )
        # An agent that holds several seats is called once for all of them.
        first_places = np.array([_first_place(lineup, agent) for agent in lineup])
        self._owners = first_places[self._games.seating]
        self._dice = streams.make_streams(block.seed, block.size, streams.Purpose.DICE)
        self._ids = SeatIds(block.size, players, block.seed)
        self.finals = bytewise.repeat(game.pack([game.start()]), block.size)

    def play(self) -> Games:
        """Play every game to its end."""
        games = self._games
        live = np.arange(len(games.length))
        positions = bytewise.copy(self.finals)
        movers = np.full(len(live), -1)
        while len(live):
            status = self._game.arrays.status(positions)
            games.turns[live] += status.player != movers
            movers = status.player
            is_decision = ~status.is_terminal & ~status.is_chance
            is_cut = is_decision & (games.length[live] >= self._max_steps)
            is_done = status.is_terminal | is_cut
            if is_done.any():
                games.rewards[live[is_done]] = status.rewards[is_done]
                games.truncated[live[is_cut]] = True
                self._finish(live[is_done], positions.compress(is_done))
                live = live[~is_done]
                positions = positions.compress(~is_done)
                movers = movers[~is_done]
            elif status.is_chance.any():
                self._draw(live, positions, np.flatnonzero(status.is_chance))
            else:
                self._decide(live, positions, movers)
        return games

    def _finish(self, ended: Array, positions: Array) -> None:
        """Store the last positions of the `ended` games, and let the agents forget those games."""
        bytewise.put(self.finals, ended, positions)
        if self._ids.any_remembered:
            has_ended = np.isin(np.arange(len(self.finals)), ended)[:, None]
            for place, agent in enumerate(self._lineup):
                self._ids.take_back(agent, has_ended & (self._owners == place))

    def _draw(self, live: Array, positions: Array, rows: Array) -> None:
        """Let chance move in some `rows` of the positions of the `live` games."""
        arrays = self._game.arrays
        before = positions.take(rows)
        outcomes = arrays.outcomes(before, self._dice, live[rows])
        for listen in self._listeners:
            listen(live[rows], before, outcomes, None)
        bytewise.put(positions, rows, arrays.children(before, outcomes))

    def _decide(self, live: Array, positions: Array, movers: Array) -> None:
        """Let the agents move in all of the `live` games."""
        actions = np.empty(len(live), np.int64)
        owners = self._owners[live, movers]
        for place in np.flatnonzero(np.bincount(owners)).tolist():
            agent = self._lineup[place]
            rows = np.flatnonzero(owners == place)
            before = positions.take(rows)
            ids = self._ids.give(agent, live[rows], before["player"])
            actions[rows] = actions_of(agent, self._game, before, ids)
            for listen in self._listeners:
                listen(live[rows], before, actions[rows], agent)
        self._game.arrays.play(positions, actions)
        self._games.length[live] += 1


def play_block(
    game: Game,
    lineup: Sequence[Agent],
    block: Block,
    rotate: bool = True,
    listeners: Sequence[Listener] = (),
    max_steps: MaxSteps = AUTO,
) -> Games:
    """Play a block. The arguments are those of `BlockPlay`."""
    return BlockPlay(game, lineup, block, rotate, listeners, max_steps).play()


def resolved(source: Any, game: Game) -> Any:
    """Resolve a spec, so that every block meets the same agent. An object is returned as it is."""
    return resolve(source, game) if is_spec(source) else source


def check_lineup(game: Game, lineup: object) -> list[Any]:
    """Return a lineup as a list, if it has an entry for each seat."""
    seats = require_game(game).num_players
    return checks.sequence(
        lineup, f"the lineup, an agent or spec for each of the {seats} seats,", seats
    )


def numbered(label: str, taken: Container[str]) -> str:
    """Return `label`, or else the first of `label (2)`, `label (3)`, ... that is not taken."""
    name = label
    number = 1
    while name in taken:
        number += 1
        name = f"{label} ({number})"
    return name


def label_of(source: Any) -> str:
    """Name a spec as it was typed, a built-in agent in one spelling, and an object by its class."""
    if not is_spec(source):
        return type(source).__name__
    spec = resolve(source)
    return spec.label if isinstance(spec, BuiltIn) or spec is source else os.fspath(source).strip()


def _labels(lineup: Sequence[Any], chosen: object) -> list[str]:
    """Return a label for each place of the lineup: the `chosen` ones, checked, or else defaults.

    By default, places that hold the same agent share its label.
    """
    if chosen is not None:
        labels = checks.sequence(chosen, "labels", len(lineup))
        if not all(isinstance(label, str) and label.strip() for label in labels):
            raise UsageError(
                f"each label must be text that is not empty, not {checks.show(labels)}"
            )
        return labels
    named = {id(source): label_of(source) for source in lineup if is_spec(source)}
    for source in lineup:
        named.setdefault(id(source), numbered(label_of(source), named.values()))
    return [named[id(source)] for source in lineup]


def play_games(
    game: Game,
    lineup: Sequence[Any],
    games: int,
    seed: int | None = 0,
    rotate: bool = True,
    record: bool = False,
    labels: Sequence[str] | None = None,
    max_steps: MaxSteps = AUTO,
) -> Result:
    """Play a match, and score each agent.

    Args:
        game: The game.
        lineup: An agent or a spec for each seat.
        games: The number of games.
        seed: Decides the dice, and the random choices of agents that are given as specs. None takes
            a fresh seed.
        rotate: Whether the lineup rotates by one seat after every game. All seats then weigh the
            same in a score.
        record: Whether to keep the moves.
        labels: What a record calls each agent of the lineup.
        max_steps: A game is cut off after this many actions, and counts as a draw. "auto" is
            `game.max_steps`, and None never cuts off.

    Returns:
        A result with each agent's mean `score` (players,), in the lineup's order, and its 95%
        interval from `low` to `high`. It also has each game's `rewards`, `length` and `seating`,
        and with `record` its `moves`.

    Raises:
        UsageError: If an argument is wrong, or an agent fails or plays an illegal action.
    """
    lineup = check_lineup(game, lineup)
    games = parsing.count(games, "games", 1, MAX_GAMES)
    seed = streams.check_seed(seed)
    rotate = checks.boolean(rotate, "rotate")
    record = checks.boolean(record, "record")
    sources = [resolved(source, game) for source in lineup]
    labels = _labels(lineup, labels)

    parts = []
    moves = []
    for block in blocks(games, game.num_players, seed):
        log = MoveLog()
        seated = seat_agents(game, sources, block)
        listeners = [log] if record else []
        parts.append(play_block(game, seated, block, rotate, listeners, max_steps))
        if record:
            moves += log.by_game()
    columns = zip(*parts, strict=True)
    played = Games(*map(np.concatenate, columns))
    estimates = [played.tally(place).estimate() for place in range(len(lineup))]
    score, low, high = np.transpose(estimates)
    return Result(score, low, high, *played, game, labels, moves if record else None)

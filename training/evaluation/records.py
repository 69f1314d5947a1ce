"""Records of games, with one line of JSON for each: writing, reading and replaying them."""

import collections
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs import Game
from envs.engine import bytewise
from envs.registry import file_of, restore_game
from envs.support import Array, UsageError, checks, formats, parsing, prefixed

MAX_LINE = 2**20
MAX_FILE_BYTES = 2**32
_REQUIRED_KEYS = ("format", "game", "index", "seats", "moves", "rewards", "truncated")
_LINES_AT_ONCE = 512
_REWARD_TOLERANCE = 1e-3
_BYTE_ORDER_MARK = "\ufeff"
_UNDECODABLE = "\ufffd"


class GameRecord(NamedTuple):
    """One game, as a line of a record file holds it.

    Attributes:
        game: the game, with its options.
        number: its number in the file that it was written to, under the key `index`.
        seats: a label for each seat.
        moves: the actions and chance outcomes from the start.
        rewards: the final reward of each seat.
        truncated: whether the moves stop before the game's end.
        people: the labels, other than `human`, that stand for persons.
    """

    game: Game
    number: int
    seats: Sequence[str]
    moves: Sequence[int]
    rewards: Sequence[float]
    truncated: bool
    people: Sequence[str] = ()

    def line(self) -> str:
        """Return the record as JSON, with a line break at its end."""
        content: dict[str, object] = {
            "format": formats.FORMAT,
            "game": self.game.describe(),
            "index": self.number,
            "seats": self.seats,
            "moves": self.moves,
            "rewards": self.rewards,
            "truncated": self.truncated,
        }
        game_file = file_of(self.game)
        if game_file:
            content["game_file"] = game_file
        if self.people:
            content["people"] = self.people
        return json.dumps(content, separators=(",", ":")) + "\n"


NumberedRecord = tuple[int, GameRecord]
"""A pair of a line number, counted from 1, and the record on that line."""


def load_records(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Return every decision in a record file, in order, for offline learning.

    Args:
        path: a file of games of one kind, as the arena's `--record` or a match's `save` writes it.

    Returns:
        Arrays of shape (decisions,) under these keys:

        - `episode`: the game's place in the file, from 0.
        - `position`: the packed position.
        - `player`: the seat that decided.
        - `action`: what it played.
        - `return`: that seat's final reward.
        - `truncated`: whether the game was cut off.
        - `agent`: the label of whoever decided.

    Raises:
        UsageError: the file cannot be read, or a line is damaged or breaks the rules. The message
            names the line.
    """
    file = parsing.path(os.fspath(path))
    if file.is_file() and file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(
            f"{file} is larger than the limit of {MAX_FILE_BYTES // 2**30} GB: split it by lines"
        )
    return decisions_in(file, _read_records(file))


def find_record(path: Path, index: int) -> GameRecord:
    """Return one game of a record file, checked against the rules.

    Args:
        path: the file.
        index: the game's place in the file, from 0.

    Raises:
        UsageError: the file has no such game, or its line is damaged or breaks the rules.
    """
    checks.whole_number(index, "index", 0)
    place = 0
    for place, (line_number, record) in enumerate(_read_records(path)):
        if place == index:
            _replay(path, [(line_number, record)])
            return record
    raise UsageError(f"{path} has no game {index}: give an index from 0 to {place}")


def decisions_in(file: Path | str, records: Iterator[NumberedRecord]) -> dict[str, Array]:
    """Replay one or more records, and return the arrays that `load_records` describes.

    Args:
        file: what messages call the records' source.
        records: pairs of a line number and a record.

    Raises:
        UsageError: a record breaks the rules, or is of another game than the first.
    """
    game = None
    episodes = 0
    label_numbers: dict[str, int] = {}
    # A bytearray grows in place, so a large file's columns are never copied.
    columns: dict[str, bytearray] = collections.defaultdict(bytearray)
    dtypes = {}
    while chunk := list(itertools.islice(records, _LINES_AT_ONCE)):
        seated = []
        for line_number, record in chunk:
            game = game or record.game
            if record.game != game:
                raise UsageError(
                    f"{file}, line {line_number}: it is another game than the first line's, or "
                    "has other options"
                )
            for label in record.seats:
                label_numbers.setdefault(label, len(label_numbers))
            seated.append([label_numbers[label] for label in record.seats])

        decisions = _replay(file, chunk)
        decisions["agent"] = np.array(seated, np.int32)[decisions["episode"], decisions["player"]]
        decisions["episode"] += episodes
        episodes += len(chunk)
        for key, column in decisions.items():
            columns[key] += column.tobytes()
            dtypes[key] = column.dtype

    arrays = {key: np.frombuffer(columns[key], dtype) for key, dtype in dtypes.items()}
    arrays["agent"] = np.array(list(label_numbers), object)[arrays["agent"]]
    return arrays


def _read_records(path: Path) -> Iterator[NumberedRecord]:
    """Yield each record of a file. Its moves are not yet checked against the rules."""
    games: dict[str, Game] = {}
    with parsing.open_text(path, "record") as stream:
        stream.reconfigure(errors="replace")  # type: ignore[attr-defined]
        for line_number in itertools.count(1):
            line = stream.readline(MAX_LINE + 1)
            if not line:
                break
            if line.strip(f"{_BYTE_ORDER_MARK} \t\n"):
                with prefixed(f"{path}, line {line_number}: "):
                    record = _parse(line.lstrip(_BYTE_ORDER_MARK), games)
                yield line_number, record
    if not games:
        raise UsageError(f"{path} is empty: it holds no game")


def _parse(line: str, games: dict[str, Game]) -> GameRecord:
    """Read one line. `games` keeps the games by their description, so that each is made once."""
    if len(line) > MAX_LINE:
        raise UsageError("it is longer than the limit of 1 MB for one game")
    if _UNDECODABLE in line:
        raise UsageError("it is not text in UTF-8 or UTF-16")
    content = formats.json_object(line)
    if "format" in content:
        formats.check_format(content["format"])
    game_file = content.pop("game_file", None)
    people = content.pop("people", [])
    content = checks.exact_keys(content, _REQUIRED_KEYS, "record key")

    description = json.dumps(content["game"])
    if description not in games:
        games[description] = restore_game(content["game"], game_file, [Path()])
    game = games[description]

    moves = content["moves"]
    if not isinstance(moves, list) or not all(map(_is_move, moves)):
        raise UsageError(f"moves must be a list of actions and outcomes, not {checks.show(moves)}")
    seats = checks.sequence(content["seats"], "seats", game.num_players)
    rewards = checks.sequence(content["rewards"], "rewards", game.num_players)
    return GameRecord(
        game=game,
        number=checks.whole_number(content["index"], "index", 0, 2**62),
        seats=_check_labels(seats, "seats"),
        moves=moves,
        rewards=[checks.real_number(reward, "a reward", -1, 1) for reward in rewards],
        truncated=checks.boolean(content["truncated"], "truncated"),
        people=_check_labels(people, "people"),
    )


def _is_move(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**31


def _check_labels(labels: object, key: str) -> list[str]:
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        raise UsageError(f"{key} must be labels in a list, not {checks.show(labels)}")
    return labels


def _replay(file: Path | str, numbered: Sequence[NumberedRecord]) -> dict[str, Array]:
    """Replay records with the same rules in one batch, check them, and return their decisions.

    The result has the arrays of `load_records` except `agent`, with episodes counted from 0.
    """
    line_numbers = [line_number for line_number, _ in numbered]
    records = [record for _, record in numbered]
    game = records[0].game
    lengths = np.array([len(record.moves) for record in records])
    all_moves = itertools.chain.from_iterable(record.moves for record in records)
    moves = np.fromiter(all_moves, np.int64)
    first_moves = np.cumsum(lengths) - lengths

    start = game.pack([game.start()])
    current = bytewise.repeat(start, len(records))
    before_move = bytewise.repeat(start, len(moves))
    for step in range(lengths.max()):
        live = np.flatnonzero(lengths > step)
        positions = current.take(live)
        next_moves = moves[first_moves[live] + step]
        bytewise.put(before_move, first_moves[live] + step, positions)
        wrong = game.arrays.first_wrong_move(positions, next_moves)
        if wrong >= 0:
            reason = game.unpack(positions[wrong]).why_not(next_moves[wrong])
            raise UsageError(
                f"{file}, line {line_numbers[live[wrong]]}: illegal move at moves[{step}]: {reason}"
            )
        game.arrays.play(positions, next_moves)
        bytewise.put(current, live, positions)

    end = game.arrays.status(current)
    truncated = np.array([record.truncated for record in records])
    claimed_rewards = np.array([record.rewards for record in records])
    has_wrong_rewards = (np.abs(claimed_rewards - end.rewards) > _REWARD_TOLERANCE).any(axis=1)
    # A game must be either over or marked as truncated, and not both.
    has_wrong_end = has_wrong_rewards | (end.is_terminal == truncated)
    if has_wrong_end.any():
        raise UsageError(
            f"{file}, line {line_numbers[has_wrong_end.argmax()]}: rewards and truncated do not "
            "match where the moves end"
        )

    status = game.arrays.status(before_move)
    is_action = ~status.is_chance
    episode = np.repeat(np.arange(len(records)), lengths)[is_action]
    player = status.player[is_action]
    return {
        "episode": episode,
        "position": before_move.compress(is_action),
        "player": player,
        "action": moves[is_action],
        "return": end.rewards[episode, player],
        "truncated": truncated[episode],
    }

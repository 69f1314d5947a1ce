"""Plays the arena's matches on a pool of workers."""

import itertools
from collections.abc import Callable, Iterator
from typing import IO, Any

from envs import Game
from training.arena.schedule import Entrant, Match
from training.arena.settings import ArenaSettings
from training.arena.tasks import Fault, Outcome, Task, perform
from training.evaluation.matches import Block, blocks
from training.evaluation.records import GameRecord
from training.workers.pools import Pool
from training.workers.spec_bundles import SpecBundle


class Contest:
    """After `play`, each match has its `standings` or is among the `faults`."""

    def __init__(self, settings: ArenaSettings, game: Game, entrants: list[Entrant], matches: list[Match]) -> None:
        self.settings, self.game, self.entrants, self.matches = settings, game, entrants, matches
        self.standings: dict[int, list[Any]] = {}
        self.faults: dict[int, Fault] = {}

    def labels(self, match: int) -> list[str]:
        return [self.entrants[entrant].label for entrant in self.matches[match].lineup]

    def _tasks(self, with_files: bool) -> Iterator[Task]:
        settings, players = self.settings, self.game.num_players
        bundles = [SpecBundle.of(entrant.spec, with_files) for entrant in self.entrants]
        values = SpecBundle.of(settings.values, with_files) if settings.values else None
        for number, match in enumerate(self.matches):
            whole = [Block(settings.seed, 0, match.games)]
            for block in whole if settings.exact else blocks(match.games, players, settings.seed, number):
                if number in self.faults:
                    break
                yield Task(number, self.game, tuple(bundles[k] for k in match.lineup), block, values, settings)

    def play(self, pool: Pool, record: IO[bytes] | None, show: Callable[[float], None]) -> None:
        """Results are taken in the tasks' order, so neither they nor the record depend on the workers."""
        done = written = 0
        results = pool.map(perform, self._tasks(with_files=not pool.shares_disk))
        for number, own in itertools.groupby(results, lambda pair: pair[0].match):
            mark = record.tell() if record else 0
            total: list[Any] = []
            for task, result in own:
                if isinstance(result, Fault):
                    self.faults.setdefault(number, result)
                elif number not in self.faults:
                    total = [a + b for a, b in zip(total, result.standings, strict=True)] if total else result.standings
                    if record:
                        self._write(record, result, self.labels(number), written + task.block.first)
                    show(done + task.block.first + task.block.size)
            if total and number not in self.faults:
                self.standings[number] = total
                written += self.matches[number].games
            elif record:  # A match with a fault is left out of the record too.
                record.seek(mark)
                record.truncate()
            show(done := done + self.matches[number].games)

    def _write(self, record: IO[bytes], outcome: Outcome, labels: list[str], first: int) -> None:
        assert outcome.recorded is not None
        games, moves = outcome.recorded
        rows = zip(games.seating.tolist(), moves, games.rewards.tolist(), games.truncated.tolist(), strict=True)
        for index, (seating, played, rewards, truncated) in enumerate(rows, start=first):
            seats = [labels[k] for k in seating]
            record.write(GameRecord(self.game, index, seats, played, rewards, truncated).line().encode())

"""Plays the arena's matches on a pool of workers."""

import itertools
from collections.abc import Callable, Iterator
from typing import IO, Any

from agents.loading.kinds import Spec
from agents.loading.specs import Labelled
from agents.scores import Values
from envs import Game
from training.arena.schedule import Schedule
from training.arena.settings import ArenaSettings
from training.arena.tasks import Fault, Outcome, Task, perform
from training.evaluation.matches import Block, blocks, records_of
from training.workers.pools import Pool


class Contest:
    """After `play`, each match has its `standings` by entrant, or is among the `faults`."""

    def __init__(
        self,
        settings: ArenaSettings,
        game: Game,
        entrants: list[Labelled],
        schedule: Schedule,
        values: Spec | Values | None,
    ) -> None:
        self.settings, self.game, self.entrants, self.values = settings, game, entrants, values
        self.matches, self.rows = schedule
        self.standings: dict[int, dict[int, Any]] = {}
        self.faults: dict[int, Fault] = {}

    @property
    def games(self) -> int:
        return sum(match.games * len(match.lineups) for match in self.matches)

    def _tasks(self) -> Iterator[Task]:
        settings, players = self.settings, self.game.num_players
        sources, values = [entrant.agent for entrant in self.entrants], self.values
        lineups = ((number, match, lineup) for number, match in enumerate(self.matches) for lineup in match.lineups)
        for stream, (number, match, lineup) in enumerate(lineups):
            whole = [Block(settings.seed, 0, match.games)]
            for block in whole if settings.exact else blocks(match.games, players, settings.seed, stream):
                if number in self.faults:
                    break
                yield Task(number, self.game, lineup, tuple(sources[k] for k in lineup), block, values, settings)

    def play(self, pool: Pool, record: IO[bytes] | None, show: Callable[[float], None]) -> None:
        """Results are taken in the tasks' order, so neither they nor the record depend on the workers."""
        done = counted = 0
        results = pool.map(perform, self._tasks())
        for number, own in itertools.groupby(results, lambda pair: pair[0].match):
            mark, played = record.tell() if record else 0, 0
            total: dict[int, Any] = {}
            for task, result in own:
                if isinstance(result, Fault):
                    self.faults.setdefault(number, result)
                elif number not in self.faults:
                    for entrant, standing in zip(task.lineup, result.standings, strict=False):
                        total[entrant] = total[entrant] + standing if entrant in total else standing
                    if record:
                        self._write(record, task, result, counted + played)
                    played += task.block.size
                    show(done + played)
            if number not in self.faults:
                self.standings[number] = total
                counted += played
            elif record:  # A match with a fault is left out of the record too.
                record.seek(mark)
                record.truncate()
            show(done := done + self.matches[number].games * len(self.matches[number].lineups))

    def _write(self, record: IO[bytes], task: Task, outcome: Outcome, first: int) -> None:
        assert outcome.recorded is not None
        labels = [self.entrants[entrant].label for entrant in task.lineup]
        for game in records_of(self.game, *outcome.recorded, labels, first):
            record.write(game.line().encode())

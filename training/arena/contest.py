"""Plays an arena's matches on a pool of workers, and adds up their standings."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from agents.loading.labels import Labelled
from envs import Game
from training.arena.schedule import Schedule
from training.arena.settings import ArenaSettings
from training.arena.standings import Standing, add_up
from training.arena.tasks import Fault, LuckValues, Outcome, Task, perform
from training.evaluation.matches import Block, blocks, records_of
from training.workers.pools import Pool


class _GameCounter:
    """Counts the games that are done, for a progress bar that never goes back."""

    def __init__(self, show: Callable[[float], None]) -> None:
        self._show = show
        self._performed_here = 0

    def perform_here(self, task: Task) -> Outcome | Fault:
        """Perform a task in this process, where the progress within it can be shown too."""
        before = self._performed_here
        self._performed_here += task.block.size
        return perform(task, lambda share: self._show(before + share * task.block.size))

    def reach(self, games: int) -> None:
        """Show that `games` games are done."""
        self._show(max(games, self._performed_here))


class Contest:
    """An arena's matches, and after `play` their results.

    Args:
        settings: the arena's flags.
        game: the game.
        entrants: the agents or specs, with their labels.
        schedule: who meets whom.
        values: the value function by which `--reduce-luck` estimates luck.

    Attributes:
        standings: the results of the finished matches, as `standings[match][entrant]`.
        faults: what went wrong in each match in which an agent failed, by the match's number.
    """

    def __init__(
        self,
        settings: ArenaSettings,
        game: Game,
        entrants: list[Labelled],
        schedule: Schedule,
        values: LuckValues,
    ) -> None:
        self.settings = settings
        self.game = game
        self.entrants = entrants
        self.matches = schedule.matches
        self.pairings = schedule.pairings
        self.values = values
        self.standings: dict[int, dict[int, Standing]] = {}
        self.faults: dict[int, Fault] = {}
        self._recorded_games = 0

    @property
    def games(self) -> int:
        """The number of games in all matches."""
        return sum(match.total_games for match in self.matches)

    @property
    def is_over(self) -> bool:
        """Whether every match has finished or has had a fault."""
        return len(self.standings) + len(self.faults) == len(self.matches)

    def label(self, entrant: int) -> str:
        """Return the label of the entrant with this number."""
        return self.entrants[entrant].label

    def play(self, pool: Pool, record: IO[bytes] | None, show: Callable[[float], None]) -> None:
        """Play all matches.

        Results are taken in the order of the tasks, so nothing depends on the workers.

        Args:
            pool: performs the tasks.
            record: the file that gets the games of each match without a fault.
            show: a callback that is told how many games are done.
        """
        counter = _GameCounter(show)
        work = perform if self.settings.uses_workers else counter.perform_here
        results = pool.map(work, self._tasks())  # It yields pairs of a task and its result.
        games_before = 0
        for number, match_results in itertools.groupby(results, lambda pair: pair[0].match):
            self._take_match(number, match_results, record, counter, games_before)
            games_before += self.matches[number].total_games

    def _tasks(self) -> Iterator[Task]:
        """Yield the tasks in order. Once a match has a fault, its remaining ones are left out."""
        streams = itertools.count()
        for number, match in enumerate(self.matches):
            for lineup in match.lineups:
                sources = tuple(self.entrants[entrant].agent for entrant in lineup)
                for block in self._blocks(match.games, next(streams)):
                    if number in self.faults:
                        break
                    yield Task(
                        number, self.game, lineup, sources, block, self.values, self.settings
                    )

    def _blocks(self, games: int, stream: int) -> Iterable[Block]:
        """Split a lineup's games into blocks. Each lineup draws from a `stream` of its own."""
        if self.settings.exact:
            return [Block(self.settings.seed, first=0, size=games)]
        return blocks(games, self.game.num_players, self.settings.seed, stream)

    def _take_match(
        self,
        number: int,
        results: Iterable[tuple[Task, Outcome | Fault]],
        record: IO[bytes] | None,
        counter: _GameCounter,
        games_before: int,
    ) -> None:
        """Add up the results of one match's tasks, or note its first fault."""
        record_start = record.tell() if record else 0
        totals: dict[int, Standing] = {}
        played = 0
        for task, result in results:
            if isinstance(result, Fault):
                self.faults.setdefault(number, result)
            elif number not in self.faults:
                for entrant, standing in zip(task.lineup, result.standings, strict=False):
                    if entrant in totals:
                        standing = add_up([totals[entrant], standing])
                    totals[entrant] = standing
                if record:
                    self._write(record, task, result, self._recorded_games + played)
                played += task.block.size
                counter.reach(games_before + played)

        if number not in self.faults:
            self.standings[number] = totals
            self._recorded_games += played
        elif record:
            # A match with a fault is left out of the record too.
            record.seek(record_start)
            record.truncate()

    def _write(self, record: IO[bytes], task: Task, outcome: Outcome, first_index: int) -> None:
        """Append a task's games to the record file, numbered from `first_index`."""
        assert outcome.recorded is not None
        games, moves = outcome.recorded
        labels = [self.label(entrant) for entrant in task.lineup]
        for game_record in records_of(self.game, games, moves, labels, first_index):
            record.write(game_record.line().encode())

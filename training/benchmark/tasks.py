"""Tasks as users choose them: from a suite, or made from any game that can be solved."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from agents.exact.limits import require_solvable
from agents.exact.memory import NotExactError
from agents.loading.making import make
from agents.scripted import yardsticks
from envs import Game
from envs.batch.opponents import Agent
from envs.engine.streams import check_seed
from envs.support import UsageError, checks
from training import settings
from training.benchmark import measures
from training.benchmark.protocol import HEURISTIC, NASH_CONV, REGRET, SUITES, Suite, Task
from training.runs.games import require_choices

_FINAL_GAMES = 8000
"""The number of games in the last evaluation, if the task is a user's game for two players."""
_GAMES_FOR_START = 80_000
"""The number of games that measure the yardstick. Its result is the task's `start`."""
_MIN_GAP = 1e-4
"""A yardstick that is closer than this to perfect play leaves no gap for a learner to close."""


def chosen_tasks(suite: Suite, texts: Sequence[str]) -> Suite:
    """Return a suite with only the tasks that `texts` name, with commas or spaces between them."""
    names = [name for text in texts for name in text.replace(",", " ").split()]
    if not names:
        raise UsageError(f"--tasks names no task. Choose from: {', '.join(suite.tasks)}.")
    for other in SUITES.values():
        for name in names:
            if name in other.tasks and other.name != suite.name:
                raise UsageError(
                    f"{name} is no task of {suite.name}. For that task, give --suite {other.name}."
                )
    return suite.only(checks.pick(name, suite.tasks, "task") for name in names)


def suite_of_game(game: Game) -> Suite:
    """Return a suite whose one task is this game. It needs `with_start` before it is reported.

    With two players the measure is regret. With more, an equilibrium is not the one right way to
    play, so the measure is `nash_conv`.

    Raises:
        UsageError: If the game is known to be too large to solve, or if it offers no choices.
    """
    require_choices(game)
    with _needing_solution():
        require_solvable(game)
    source = settings.game_settings(game, {})["game"]
    task = Task(source, game.options, REGRET, _FINAL_GAMES, start=math.nan)
    if game.num_players > 2:
        task = task._replace(measure=NASH_CONV, games=0)
    return Suite(game.name, {game.name: task}, is_shipped=False)


def with_start(suite: Suite) -> Suite:
    """Return a game's suite with its yardstick measured. That solves the game, which takes time.

    Raises:
        UsageError: If the game cannot be solved after all, or if there is nothing to learn in it.
    """
    if suite.is_shipped:
        return suite
    task = suite.tasks[suite.name]
    for name in (HEURISTIC, "random"):
        if name not in yardsticks(task.make_game()):
            continue
        with _needing_solution():
            start = measures.measure(task, name, _GAMES_FOR_START, seed=0)
        if start > _MIN_GAP:
            return suite._replace(tasks={suite.name: task._replace(start=start, start_agent=name)})
    raise UsageError(
        f"random play is already perfect in {suite.name}, so there is nothing to learn"
    )


@contextmanager
def _needing_solution() -> Iterator[None]:
    """Replace the advice of a NotExactError by advice that suits the benchmark."""
    try:
        yield
    except NotExactError as error:
        advice = "The benchmark measures against a game's solution, so choose smaller options."
        raise NotExactError(error.reason, advice) from None


class BenchmarkTask:
    """One task of the benchmark, on which any agent can be measured.

    Attributes:
        name: The task's name.
        game: Its game.
    """

    def __init__(self, name: str, task: Task) -> None:
        self.name = name
        self.game: Game = task.make_game()
        self._task = task

    def measure(self, agent: Agent | str, seed: int | None = 0) -> float:
        """Measure an agent as the benchmark measures a finished run.

        Args:
            agent: An agent, a spec or a run.
            seed: Chooses the games. They are those of the last evaluation of a run with this seed.

        Returns:
            The agent's `closed`: 0 for the task's yardstick, and 1 at the ceiling.

        Raises:
            UsageError: If the agent is for another game, or if the measure is `nash_conv` and the
                agent has no `probabilities`.
        """
        games_seed = measures.evaluation_seed(check_seed(seed), measures.LAST_EVALUATION)
        player = make(agent, self.game, games_seed)
        return self._task.closed(measures.measure(self._task, player, self._task.games, games_seed))

    def __repr__(self) -> str:
        return f"BenchmarkTask({self.name!r}, {self._task.measure} in {self.game!r})"


def benchmark_task(task: str | Game) -> BenchmarkTask:
    """Return one of the benchmark's tasks, to tune on with runs of your own.

    Args:
        task: The name of a task in any suite, such as "one-fly". Or a game that can be solved,
            which becomes a task as with `run_benchmark(game=...)`.

    Returns:
        An object with the task's `game`, and with `measure(agent, seed=0)`.

    Raises:
        UsageError: If there is no such task, or if the game cannot be solved.
    """
    if isinstance(task, Game):
        suite = with_start(suite_of_game(task))
        return BenchmarkTask(task.name, suite.tasks[task.name])
    if not isinstance(task, str):
        raise UsageError(f"expected the name of a task, or a game, not {checks.show(task)}")
    known = {name: entry for suite in SUITES.values() for name, entry in suite.tasks.items()}
    name = checks.pick(task, known, "task")
    return BenchmarkTask(name, known[name])

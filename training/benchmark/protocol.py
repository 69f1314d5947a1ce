"""The benchmark's protocol, and its suites as tables of constants.

Nothing here ever changes, since results are compared across labs and years. Other tasks or numbers
make a new suite. `make protocol` derives each task's `start` and `ceiling` again.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from agents.loading.program import Program
from envs import Game
from envs.support import Array
from training.settings import GameSettings

STEPS = 2_000_000
"""Each run's budget, in decisions that are not forced."""
MOST_STEPS = 2_200_000
"""A run whose last update goes past this has failed."""
MARKS = range(0, STEPS + 1, STEPS // 5)
"""A run is measured at each of these steps."""
EARLY_SHARE = 4
"""All evaluations but the last play a task's games divided by this."""
EVALUATION_SEED = 20_261
"""An evaluation's games follow from this, the run's seed and the evaluation's number."""
OPPONENT = "value:version=0"
"""It holds the other seats where the measure is `score`, and its values take the luck out."""
BEST_KNOWN = "expert:version=1"
"""Its score is the ceiling where the measure is `score`."""

REGRET = "regret"
NASH_CONV = "nash_conv"
SCORE = "score"
HEURISTIC = "heuristic"

_Figures = TypeVar("_Figures", float, Array)


class Task(NamedTuple):
    """A game, and how an agent is measured in it.

    Attributes:
        game: A built-in game's name, or the code of the user's game.
        options: The game's options.
        measure: REGRET, NASH_CONV or SCORE.
        games: Those of the last evaluation, or 0 where the measure is exact.
        start: The measure of `start_agent`.
        ceiling: The measure of perfect play, or of the best play that is known.
        start_agent: The yardstick that closes nothing.
    """

    game: str | Program
    options: Mapping[str, Any]
    measure: str
    games: int
    start: float
    ceiling: float = 0
    start_agent: str = HEURISTIC

    def closed(self, value: _Figures) -> _Figures:
        """Return the share of the way from the start to the ceiling that `value` has come."""
        return (value - self.start) / (self.ceiling - self.start)

    def game_settings(self) -> dict[str, Any]:
        """Return the settings of a run that choose the game."""
        flags = tuple(f"{key}={json.dumps(value)}" for key, value in self.options.items())
        return {"game": self.game, "option": flags}

    def make_game(self) -> Game:
        return GameSettings(**self.game_settings()).make_game()


class Suite(NamedTuple):
    """Tasks that are reported together.

    Attributes:
        name: What reports call it.
        tasks: The tasks, by name.
        is_shipped: Whether it is one of SUITES, and so has baselines.
    """

    name: str
    tasks: Mapping[str, Task]
    is_shipped: bool = True

    def only(self, names: Iterable[str]) -> "Suite":
        """Return this suite with only some of its tasks, in its own order."""
        wanted = set(names)
        return self._replace(tasks={k: task for k, task in self.tasks.items() if k in wanted})

    @property
    def title(self) -> str:
        """The name, with a warning if tasks are left out."""
        whole = SUITES[self.name] if self.is_shipped else self
        if len(self.tasks) == len(whole.tasks):
            return self.name
        return f"{self.name}, only {len(self.tasks)} of its {len(whole.tasks)} tasks"


_FLIES = "fliegenschmaus"
_ONE_FLY = {"flies": 1, "endless": True}
_TWO_FLIES = {"flies": 2, "endless": True}

FLYFLEA_1 = Suite(
    "flyflea-1",
    {
        "one-fly": Task(_FLIES, {"players": 2, **_ONE_FLY}, REGRET, games=8000, start=0.0425),
        "two-flies": Task(_FLIES, {"players": 2, **_TWO_FLIES}, REGRET, games=4000, start=0.1529),
        "three-seats": Task(
            _FLIES, {"players": 3, "deck": "blank", **_ONE_FLY}, NASH_CONV, games=0, start=0.18667
        ),
        "fleas": Task(
            "floh_am_po", {"players": 3, "advanced": True}, NASH_CONV, games=0, start=0.02758
        ),
        "duel": Task(_FLIES, {"players": 2}, SCORE, games=800, start=0.198, ceiling=0.525),
        "four-seats": Task(_FLIES, {"players": 4}, SCORE, games=2000, start=0.11, ceiling=0.29),
    },
)

CLASSICS_1 = Suite(
    "classics-1",
    {
        "ur": Task("royal_ur", {"pieces": 4}, REGRET, games=4000, start=0.1219),
        "pig": Task("pig_dice", {"players": 2, "target": 100}, REGRET, games=8000, start=0.04),
        "pig-three": Task(
            "pig_dice", {"players": 3, "target": 30}, NASH_CONV, games=0, start=0.42565
        ),
    },
)

SUITES = {suite.name: suite for suite in (FLYFLEA_1, CLASSICS_1)}

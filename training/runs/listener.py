"""How a run tells its caller what is going on. The run itself knows no terminal."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from envs.batch.opponents import Agent
from training.runs.tables import Row

Clock = Callable[[], float]
Callback = Callable[[dict[str, Any], Agent], object]
"""The user's function of a row of the progress and the agent. It returns False to stop the run."""


class Listener:
    """The hooks that a run calls as it goes. They do nothing until a subclass overrides them.

    Attributes:
        clock: What the run's seconds are counted by.
    """

    clock: Clock = time.perf_counter

    def opened(self, path: Path) -> None:
        """The run is about to train in this folder."""

    def watch_update(self, update: Callable[[], Row], progress: Sequence[Row]) -> Row:
        """Call `update`, and return its figures for the row that is to follow those of `progress`.

        Figures that a subclass adds are saved and restored with the run.
        """
        return update()

    def advanced(self, steps: int) -> None:
        """The run has made this many steps."""

    def evaluated(self, steps: int, figures: Mapping[str, float]) -> None:
        """The run has these figures, by their columns in evaluations.csv."""

    def saved(self, steps: int) -> None:
        """The run can be resumed from this step."""

    def note(self, text: str) -> None:
        """The run has this message for the user."""

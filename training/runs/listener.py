"""How a run reports its progress."""

from collections.abc import Mapping
from pathlib import Path


class Listener:
    """Ignores everything. A subclass shows what it wants to."""

    def opened(self, path: Path) -> None:
        """The run is about to train in this folder."""

    def advanced(self, steps: int) -> None:
        """The run has made this many steps."""

    def evaluated(self, steps: int, figures: Mapping[str, float]) -> None:
        """The run has these figures, by their columns in evaluations.csv."""

    def saved(self, steps: int) -> None:
        """The run can be resumed from this step."""

    def note(self, text: str) -> None:
        """The user should know this."""

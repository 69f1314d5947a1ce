"""A run folder, as Python sees it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agents.loading.making import make
from agents.loading.stored import Stored
from envs import Game
from envs.batch.opponents import Agent
from envs.support import Array, UsageError, checks, parsing
from training.runs.folder import RunFolder
from training.runs.tables import CsvTable


class Run:
    """A run, finished or not. Each attribute reads the folder anew.

    It is also a path, and so it names its agent wherever a spec is wanted.

    Attributes:
        path: The run's folder.
    """

    def __init__(self, path: Path, objects: Mapping[str, Any]) -> None:
        self.path = path
        self._folder = RunFolder(path.absolute())
        self._objects = {role: value for role, value in objects.items() if value is not None}

    @property
    def summary(self) -> dict[str, Any] | None:
        """The content of summary.json, or None while the run is unfinished."""
        return self._folder.read_summary()

    @property
    def progress(self) -> dict[str, Array]:
        """progress.csv by column, with a row for each update and NaN for an empty cell."""
        return CsvTable.read(self._folder.progress).by_column()

    @property
    def evaluations(self) -> dict[str, Array]:
        """evaluations.csv by column, with a row for each evaluation and NaN for an empty cell."""
        return self._folder.read_evaluations().by_column()

    @property
    def checkpoints(self) -> dict[int, Path]:
        """The file of each checkpoint, by its steps."""
        files = sorted(self._folder.checkpoints.glob("*.safetensors"))
        return {int(file.stem): file for file in files if file.stem.isdecimal()}

    def agent(
        self,
        game: Game | int | None = None,
        seed: int | None = 0,
        steps: int | None = None,
        **settings: Any,
    ) -> Agent:
        """Return the run's agent.

        Args:
            game: The game to play. By default it is the one that the run trained on. A number
                here stands for `steps`.
            seed: For the agent's random choices.
            steps: The step count of the checkpoint to play by. By default it is the latest.
            **settings: The settings of the agent's spec, such as `sample=True`.

        Raises:
            UsageError: If there is no such checkpoint, or if it needs code that is not trusted.
        """
        if isinstance(game, int | np.integer):
            return self.agent(None, seed, int(game), **settings)
        if steps is not None and steps not in self.checkpoints:
            listed = checks.show(list(self.checkpoints))
            raise UsageError(f"there is no checkpoint at {steps}, only at {listed}")
        file = self._folder.path if steps is None else self.checkpoints[steps]
        spec = Stored.read(file, settings, objects=self._objects).require_trusted()
        return make(spec, game or spec.file.game, seed)

    def __fspath__(self) -> str:
        has_stayed = self.path.absolute() == self._folder.path  # The working folder may change.
        return os.fspath(self.path if has_stayed else self._folder.path)

    def __repr__(self) -> str:
        state = "finished" if self._folder.summary.exists() else "unfinished"
        return f"Run({str(self.path)!r}, {state})"


def run_path(path: object) -> Path:
    """Return what the user has given as the path of a run folder."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"expected the path of a run folder, not {checks.show(path)}")
    return parsing.path(os.fspath(path))


def load_run(path: str | os.PathLike[str], network: Any = None, trainer: Any = None) -> Run:
    """Open a run, finished or not.

    Args:
        path: The run's folder.
        network: The run's network, as `train` takes it, where the run's own copy cannot be used.
        trainer: The same for its learner.

    Raises:
        UsageError: If the folder holds no run.
    """
    RunFolder(run_path(path)).read_config()
    return Run(run_path(path), {"network": network, "trainer": trainer})

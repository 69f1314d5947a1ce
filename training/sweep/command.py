"""`run_sweep` and `python -m training.sweep`, which train a grid of settings with several seeds.

A *cell* is one combination of the grid's values. It gets a run for each seed.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from envs import Game
from envs.support import Array, UsageError, plain
from training import plots, settings
from training.cli.command import parse_flags
from training.cli.terminal import report
from training.runs.folder import SCORE
from training.runs.learner import Learner
from training.runs.stored import Run
from training.sweep import curves, results, sharing, tables, tasks
from training.sweep.plan import SweepSettings, plan
from training.sweep.runner import Runner


class Sweep:
    """What `run_sweep` returns.

    Attributes:
        path: The sweep's folder.
        runs: Its runs, cell by cell and then seed by seed.
        failures: The error of each failed run, by its folder's name. The results omit these runs.
    """

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        flags, planned = plan(keywords)
        self._runner = Runner(flags.path, planned, flags)
        self.path: Path = flags.path
        self.failures: dict[str, UsageError] = self._runner.failures
        self.runs = [Run(self.path / run.name, run.config.programs) for run in planned]
        self._scores: list[results.Score] = []
        self._points: list[curves.Point] = []

    @property
    def results(self) -> dict[str, Array]:
        """The final scores, as in results.csv, with an array for each column."""
        return tables.by_column(results.table(self._scores))

    @property
    def curves(self) -> dict[str, Array]:
        """The learning curves, as in curves.csv, with an array for each column."""
        return tables.by_column(curves.table(self._points))

    def __repr__(self) -> str:
        return f"Sweep({str(self.path)!r}, {len(self.runs)} runs, {len(self.failures)} failed)"

    def _train_and_report(self) -> None:
        with self._runner.open_pool() as pool:
            self._runner.finish(pool)
        self._read_results()
        if self._scores:
            self._write_results()
            self._runner.tell_of_other_seeds()
        for name, error in self.failures.items():
            report(error, f"{name} failed, and is left out of the results")

    def _read_results(self) -> None:
        runner = self._runner
        evaluations = []
        for run in runner.planned:
            if run.name in self.failures:
                continue
            folder = runner.folder(run)
            scores = tasks.read_scores(folder)
            summary = folder.read_summary() or {}
            for label, rival in runner.rivals(run).items():
                self._scores.append(results.Score(run, label, scores[rival.key], summary))
            table = folder.read_evaluations()
            # Drop the curves whose label named another opponent when the run was trained.
            left_out = [SCORE + label for label in runner.other_curves[run.name]]
            table.columns = [name for name in table.columns if name not in left_out]
            evaluations.append((run, table))
        self._points = curves.points_of(evaluations)

    def _write_results(self) -> None:
        path = self.path
        with sharing.whole_folder(path):
            tables.write_results(path / "results.csv", results.table(self._scores))
            plots.save(results.figure(self._scores), path / "results.png")
            tables.write_csv(path / "curves.csv", curves.table(self._points))
            plots.save(curves.figure(self._points), path / "curves.png", path / "curves.pdf")


def run_sweep(
    game: Game | str,
    trainer: str | type[Learner] | None = None,
    *,
    grid: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Sweep:
    """Train every seed of every cell of a grid, and score the runs.

    Calling it again finishes only what is missing. Calls with different seeds may fill one folder
    at the same time. A run that fails is reported, and the others continue.

    Args:
        game: A game, or a game's name.
        trainer: As in `train`. By default it is PPO.
        grid: A list of values for each setting or game option that is to vary.
        **keywords: The sweep's own `seeds`, `seed`, `against`, `config`, `out`, `workers` and
            `ray_address`, and any of the trainer's settings.

    Returns:
        The sweep, with its runs, results and curves.

    Raises:
        UsageError: If a setting is wrong, if the folder holds runs with other settings, if another
            process is working on one of these runs, or if every run fails.
    """
    keywords = settings.game_settings(game, keywords)
    sweep = Sweep(keywords | {"trainer": trainer, "grid": grid})
    sweep._train_and_report()
    if not sweep._scores:
        first_failure = next(iter(sweep.failures.values()))
        raise first_failure
    return sweep


def main(arguments: Sequence[str]) -> int:
    """Carry out `python -m training.sweep`, and return its exit status."""
    sweep = Sweep(parse_flags(SweepSettings, "python -m training.sweep", arguments))
    sweep._train_and_report()
    if sweep._scores:
        results.print_groups(sweep._scores)
        files = "results.csv, results.png, curves.csv, curves.png and curves.pdf"
        print(f"\n{files} are in {plain(sweep.path)}")
    return 1 if sweep.failures else 0

"""Trains the entries as a sweep does, and then measures their checkpoints."""

import math
from pathlib import Path

from agents.networks.weights import Weights
from envs.support import UsageError, extras, prefixed, progress_bar, say
from training.benchmark import folder, referee
from training.benchmark.entries import Entry, Trial, by_label, try_one_update
from training.benchmark.measures import LAST_EVALUATION, Checkpoint, Job, Measured
from training.benchmark.protocol import MARKS, MOST_STEPS, Suite
from training.benchmark.results import Costs, Results, ScoredRun
from training.cli.terminal import report
from training.runs.config import RunConfig
from training.runs.stored import Run
from training.runs.tables import CsvTable, Row
from training.sweep.plan import PlannedRun, runs_of
from training.sweep.runner import Runner
from training.workers.pools import Pool, WorkerSettings

_MEASURING_SECONDS = 6
"""About what it takes to measure one run, averaged over the tasks."""


def _in_words(run: PlannedRun) -> str:
    return f"{run.cell['entry']} on {run.cell['task']} with seed {run.config.settings.seed}"


class Runs:
    """The runs of some entries on a suite. The constructor checks them, and writes nothing.

    Args:
        entries: As `run_benchmark` takes them.
        suite: The tasks.
        seeds: Each entry has a run with each of these on each task.
        path: The benchmark's folder.
        workers: The settings of the pool of workers.
        device: Where the runs train.

    Attributes:
        runner: Trains the runs, and keeps their failures.
    """

    def __init__(
        self,
        entries: object,
        suite: Suite,
        seeds: range,
        path: Path,
        workers: WorkerSettings,
        device: str,
    ) -> None:
        extras.require("train", "the benchmark's training")
        self._suite = suite
        self._path = path
        self._workers = workers.workers or 1
        self._entries: dict[str, Entry] = {}
        configs: dict[tuple[str, str], RunConfig] = {}
        for label, source in by_label(entries).items():
            with prefixed(f"{label}: "):
                self._entries[label] = Entry.of(source)
                for name, task in suite.tasks.items():
                    configs[label, name] = self._entries[label].config(task, device)

        self._measured: dict[str, Measured] = {}
        self._trials: dict[str, Trial] = {}
        planned = []
        for (label, name), config in configs.items():
            runs = runs_of({"entry": label, "task": name}, config, seeds)
            with prefixed(f"{label} on {name}: "):
                self._prepare(runs)
            planned += runs
        self.runner = Runner(path / folder.RUNS, planned, workers)

    def _prepare(self, runs: list[PlannedRun]) -> None:
        """Read an entry's stored measurements on one task.

        If work is left to do, train for one update as a trial. That finds errors before anything is
        written, and shows how long a run takes and whether it looks ahead.
        """
        first = runs[0]
        entry = self._entry_of(first)
        for run in runs:
            measured = folder.read_measured(self._path_of(run), entry.agent_settings)
            if measured:
                self._measured[run.name] = measured
        if any(self._needs_measuring(run) or not self._is_counted(run) for run in runs):
            entry.require_measurable(self._suite.tasks[first.cell["task"]], first.config)
            self._trials[first.cell_folder] = try_one_update(first.config)

    def _entry_of(self, run: PlannedRun) -> Entry:
        return self._entries[run.cell["entry"]]

    def _path_of(self, run: PlannedRun) -> Path:
        return self._path / folder.RUNS / run.name

    def _progress_of(self, run: PlannedRun) -> list[Row]:
        return CsvTable.read(self._path_of(run) / "progress.csv").rows

    def _needs_measuring(self, run: PlannedRun) -> bool:
        return run.name not in self._measured or not self._measured[run.name].is_complete

    def _is_counted(self, run: PlannedRun) -> bool:
        """Tell whether the referee has counted the run's decisions, up to its last update."""
        rows = self._progress_of(run)
        return bool(rows) and referee.DECISIONS in rows[-1]

    def carry_out(self) -> Results:
        """Train and measure whatever is missing, and return the results of all runs."""
        runner = self.runner
        with runner.open_pool() as pool:
            folder.mark(self._path, self._suite)
            self._print_time_estimate()
            runner.finish(pool, referee.Referee)
            self._measure(pool)

        results: Results = {}
        for run in runner.planned:
            error = runner.failures.get(run.name)
            if error:
                report(error, f"{_in_words(run)} failed, in {self._path_of(run)}")
            points = self._measured[run.name].points
            if error:
                # Without its last evaluation, a failed run gets the score of the untrained agent.
                points = points[:LAST_EVALUATION]
            scored = ScoredRun.of(
                seed=run.config.settings.seed,
                points=points,
                costs=self._costs_of(run),
                failure=str(error) if error else None,
            )
            by_task = results.setdefault(run.cell["entry"], {})
            by_task.setdefault(run.cell["task"], []).append(scored)
        return results

    def _print_time_estimate(self) -> None:
        """Print how long the remaining work should take.

        The estimate comes from trials on the CPU, so none is printed if any run is on a GPU.
        """
        waiting = [run for run in self.runner.planned if run.name not in self._measured]
        if not waiting or any(referee.is_on_gpu(run.config) for run in waiting):
            return
        seconds = _MEASURING_SECONDS * len(waiting)
        untrained = [run for run in waiting if self.runner.missing(run)]
        training = sum(self._trials[run.cell_folder].seconds for run in untrained)
        minutes = math.ceil((seconds + training) / self._workers / 60)
        say(f"This will take about {minutes:,} min, with --workers {self._workers}.")

    def _measure(self, pool: Pool) -> None:
        """Measure the runs that still need it, and store the results unless a run has failed."""
        runs = [run for run in self.runner.planned if self._needs_measuring(run)]
        # A process caches the positions that it has listed for a game, so the runs of one task are
        # measured one after another.
        runs.sort(key=lambda run: run.cell["task"])
        finished_jobs = pool.map(Job.carry_out, map(self._job, runs))
        with progress_bar("measuring", max(len(runs), 1)) as show:
            for index, (run, finished) in enumerate(zip(runs, finished_jobs, strict=True)):
                job, measured = finished
                self._measured[run.name] = measured
                if measured.play is None:
                    failure = measured.error or _missing_checkpoint(MARKS[len(measured.points)])
                    self.runner.failures.setdefault(run.name, failure)
                # A file that already holds the run's evaluations is never rewritten.
                elif not job.stored_points and run.name not in self.runner.failures:
                    folder.write_measured(
                        self._path_of(run),
                        self._suite,
                        job.agent_settings,
                        measured.points,
                        measured.play,
                    )
                show(index + 1)

    def _job(self, run: PlannedRun) -> Job:
        """Return the job that measures a run.

        Each evaluation is due at a number of steps in `MARKS`. It uses the first checkpoint at or
        after that number, unless the checkpoint is beyond the budget.
        """
        files = Run(self._path_of(run), {}).checkpoints
        # Reversing the rows lets the first one win, if several have the same steps.
        row_at = {row["steps"]: row for row in reversed(self._progress_of(run))}
        checkpoints = []
        for mark in MARKS[1:]:
            fitting = [steps for steps in files if mark <= steps <= MOST_STEPS and steps in row_at]
            if fitting:
                steps = min(fitting)
                row = row_at[steps]
                # `steps` is the learner's own count. If the referee has counted more decisions,
                # the curve uses those, so that miscounting cannot make learning look quicker.
                counted = int(max(steps, row.get(referee.DECISIONS, 0)))
                checkpoints.append(Checkpoint(counted, row["seconds"], Weights.load(files[steps])))
        stored_points = self._measured[run.name].points if run.name in self._measured else []
        return Job(
            name=_in_words(run),
            task=self._suite.tasks[run.cell["task"]],
            config=run.config,
            agent_settings=self._entry_of(run).agent_settings,
            checkpoints=checkpoints,
            stored_points=stored_points,
        )

    def _costs_of(self, run: PlannedRun) -> Costs:
        rows = self._progress_of(run)
        last_row = rows[-1] if rows else {}
        play = self._measured[run.name].play
        if referee.DECISIONS in last_row:
            decisions = int(last_row[referee.DECISIONS])
            looks_ahead = bool(last_row[referee.LOOKS_AHEAD])
        else:  # No referee has seen the run train, so the trial update stands in.
            decisions = None
            looks_ahead = self._trials[run.cell_folder].looks_ahead
        return Costs(
            decisions=decisions,
            looks_ahead=looks_ahead or (play is not None and play.looks_ahead),
            play_seconds=play.seconds if play else None,
            is_wall_time=bool(last_row.get(referee.WALL_TIME)),
        )


def _missing_checkpoint(mark: int) -> UsageError:
    return UsageError(
        f"none of its updates ended between step {mark:,} and the limit of {MOST_STEPS:,}"
    )

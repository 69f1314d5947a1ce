"""A sweep: its runs in one folder, carried out segment by segment."""

import collections
import dataclasses
import uuid
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from agents.loading.kinds import ROLES, Program, named
from agents.loading.specs import by_label, object_text
from agents.scripted import yardsticks
from envs import Game
from envs.support import Array, UsageError, extras
from envs.support.fingerprint import UNKNOWN
from envs.support.progress import progress_bar, say
from training import plots, settings
from training.cli.terminal import report
from training.runs.config import RunConfig
from training.runs.folder import CONFIG_FILE, SCORE, RunFolder, locked, require_empty
from training.runs.launch import make_learner
from training.runs.resuming import changed_inputs, changed_settings, read_table, stored_config
from training.runs.stored import Run
from training.sweep import curves, results, run_segments
from training.sweep.plan import PlannedRun, plan
from training.sweep.run_segments import Outcome, Rival
from training.sweep.stored_settings import MARKER, write_marker
from training.workers.pools import Pool, open_pool, require_sendable


def _rival(label: str, agent: Any, identity: list[str]) -> Rival:
    """An object without an identity is played again by each call."""
    key = agent.removesuffix(":") if isinstance(agent, str) else f"{label}={object_text(agent)}"
    return Rival(label, agent, key, uuid.uuid4().hex if UNKNOWN in identity[0] else identity[0])


class Sweep:
    """What `run_sweep` returns."""

    path: Path
    runs: list[Run]
    """Cell by cell, and seed by seed."""
    failures: dict[str, UsageError]
    """Why each run that is missing from the results failed, by its folder."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._flags, self._planned = flags, planned = plan(given)
        extras.require("train", "a sweep")
        self.path = flags.path
        self.runs = [Run(self.path / run.name, run.config.programs) for run in planned]
        self.failures = {}
        self._has_runs = any(self.path.glob(f"*/seed-*/{CONFIG_FILE}"))
        self.rows: list[results.Row] = []
        self._curves: list[curves.Point] = []
        self._other_curves: dict[str, list[str]] = collections.defaultdict(list)
        self._rivals = {
            config.make_game(): {
                k: _rival(k, v, config._inputs[f"against {k}"]) for k, v in by_label(config.against).items()
            }
            for _, _, config in planned[:: flags.seeds]
        }

    @property
    def results(self) -> dict[str, Array]:
        """results.csv by column."""
        return results.by_column(results.table(self.rows))

    @property
    def curves(self) -> dict[str, Array]:
        """curves.csv by column."""
        return results.by_column(curves.table(self._curves))

    def __repr__(self) -> str:
        return f"Sweep({str(self.path)!r}, {len(self.runs)} runs, {len(self.failures)} failed)"

    def _folder(self, run: PlannedRun) -> RunFolder:
        return RunFolder(self.path / run.name)

    def _against(self, run: PlannedRun) -> dict[str, Rival]:
        names = yardsticks(game := run.config.make_game())
        return self._rivals[game] or {name: _rival(name, named(name), [named(name).identity(game)]) for name in names}

    def _missing(self, run: PlannedRun) -> list[Rival]:
        scores = run_segments.read_scores(self._folder(run))
        return [rival for rival in self._against(run).values() if not run_segments.is_scored(scores, rival)]

    def _continued(self, run: PlannedRun) -> RunConfig:
        """Return the settings that a run goes on with. Refuse a folder that holds anything but this run."""
        if not (folder := self._folder(run)).config.exists():
            require_empty(folder.path, "Choose another --out.")
            return run.config
        stored = stored_config(type(config := run.config), folder, table := read_table(folder))
        changed = changed_inputs(then := stored._inputs | table["inputs"], config._inputs)
        # A copy from before [inputs] lacks the modules of other folders, so only its own files are compared.
        old = {role: copy for role, copy in stored.programs.items() if role not in table["inputs"]}
        changed = [key for key in changed if key not in old or not old[key].is_part_of(config.programs.get(key))]
        if role := next((role for role in ROLES if role in changed), None):
            raise UsageError(f"{folder.path} was run with other code as its {role}. Choose another --out.")
        if others := changed_settings(stored, config) + [key for key in changed if not key.startswith("against ")]:
            raise UsageError(
                f"{folder.path} was run with other settings: {', '.join(others)}. Either those or their files have "
                "changed. Choose another --out, or move that run's folder away to train it anew."
            )
        if folder.summary.exists():  # An unfinished run that lacks its state begins again.
            folder.require_resumable()
        # A curve is shown only under the label of the opponent that it was measured against.
        game, labels = config.make_game(), list[str]()
        for label, rival in self._against(run).items():
            met = then.get(f"against {label}") or [named(label).identity(game)] * (label in yardsticks(game))
            (labels if met == [rival.version] else self._other_curves[run.name]).append(label)
        against = tuple(each for each in config.against if each.label in labels)  # type: ignore[attr-defined]
        return dataclasses.replace(config, against=against).resolved()

    def _check(self) -> None:
        for run in self._planned[:: self._flags.seeds] if self._flags.uses_workers else ():
            for key, value in (*run.config.programs.items(), *run.config.agents()):
                if not isinstance(value, str) or (isinstance(value, Program) and not value.source.files):
                    require_sendable(value, f"the {key} {value if isinstance(value, str) else object_text(value)}")
        if not (self.path / MARKER).exists() and not self._has_runs:
            require_empty(self.path, "Choose another --out.")
        self._planned = [run._replace(config=self._continued(run)) for run in self._planned]
        for run in self._planned[:: self._flags.seeds]:
            if run.config.programs and self._missing(run):  # A wrong network is refused before anything is written.
                make_learner(dataclasses.replace(run.config, device="cpu"))

    def _finish(self, pool: Pool) -> None:
        """Run segments until every run has its scores or has failed."""
        waiting, total = collections.deque(run for run in self._planned if self._missing(run)), len(self._planned)
        running: dict[Future[Outcome], PlannedRun] = {}
        say(f"{total - len(waiting)} of {total} runs are done in {self.path}")
        if self._has_runs:
            say("Settings that are not given are those that its runs stored, except [grid], seeds and against.")
        with progress_bar("runs", total) as show:
            show(total - len(waiting))
            while waiting or running:
                while waiting and len(running) < pool.size:
                    folder = self._folder(run := waiting.popleft())
                    if not folder.summary.exists():
                        with locked(folder.path):
                            folder.write_config(run.config)
                    segment = run_segments.prepare(run.config, folder, self._missing(run), pool.shares_disk)
                    running[pool.submit(run_segments.run_segment, segment, run_segments.needs(run.config))] = run
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    run, lost = running.pop(future), future.exception()
                    files, notes, error = ({}, [], UsageError(str(lost))) if lost else future.result()
                    if error:
                        self.failures[run.name] = error
                        continue
                    for note in notes + run_segments.store(self._folder(run), files):
                        say(f"{run.name}: {note}")
                    if self._missing(run):
                        waiting.appendleft(run)
                show(total - len(waiting) - len(running))

    def _write_results(self) -> None:
        done = [run for run in self._planned if run.name not in self.failures]
        for run in done:
            scores, summary = run_segments.read_scores(self._folder(run)), self._folder(run).read_summary() or {}
            self.rows += [results.Row(run, k, scores[rival.key], summary) for k, rival in self._against(run).items()]
        tables = [(run, self._folder(run).read_evaluations()) for run in done]
        for run, table in tables:
            table.columns = [
                name for name in table.columns if name not in (SCORE + k for k in self._other_curves[run.name])
            ]
        self._curves = curves.across_seeds(tables)
        if self.rows:
            results.write_csv(self.path / "results.csv", results.table(self.rows))
            plots.save(results.figure(self.rows), self.path / "results.png")
            results.write_csv(self.path / "curves.csv", curves.table(self._curves), keep_earlier=False)
            plots.save(curves.figure(self._curves), self.path / "curves.png", self.path / "curves.pdf")

    def carry_out(self) -> None:
        self._check()
        with open_pool(self._flags) as pool:
            for needs in {run_segments.needs(run.config) for run in self._planned}:
                pool.require(needs)
            with locked(self.path):
                write_marker(self.path, {run.name.partition("/")[0]: list(run.cell) for run in self._planned})
                try:
                    self._finish(pool)
                except KeyboardInterrupt:
                    say("Stopped. Run the same sweep again to go on from each run's last checkpoint.")
                    raise
                self._write_results()
        for name, error in self.failures.items():
            report(error, f"{name} failed, and is left out of the results")


def run_sweep(
    game: Game | str, trainer: Any = None, *, grid: Mapping[str, Any] | None = None, **keywords: Any
) -> Sweep:
    """Train every seed of every cell of `grid`, by default with PPO. The keywords are the sweep's and the trainer's.

    Calling it again finishes only what is missing. A run that fails is reported, and the others go on.
    """
    sweep = Sweep(settings.game_settings(game, keywords) | {"trainer": trainer, "grid": grid})
    sweep.carry_out()
    if not sweep.rows:
        raise next(iter(sweep.failures.values()))
    return sweep

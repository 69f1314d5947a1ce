"""A sweep: its runs in one folder, carried out segment by segment."""

import collections
import dataclasses
import hashlib
import uuid
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from agents.loading import specs, trusted_code
from agents.loading.sources import ROLES, Source, object_text
from agents.scripted import yardsticks
from envs import Game
from envs.support import Array, UsageError, extras, formats, prefixed
from envs.support.progress import progress_bar, say
from training import settings
from training.cli.terminal import report
from training.runs.config import RunConfig
from training.runs.folder import CONFIG_FILE, RunFolder, locked, require_empty
from training.runs.launch import make_learner
from training.runs.resuming import changed_settings, read_table, stored_config
from training.runs.stored import Run
from training.settings import Labelled
from training.sweep import curves, results, run_segments
from training.sweep.plan import PlannedRun, plan
from training.sweep.run_segments import Outcome, Rival
from training.workers.pools import Pool, open_pool, require_sendable

_MARKER = "sweep.json"


def _rival(label: str, agent: Any) -> Rival:
    if not isinstance(agent, str):  # Nothing tells whether an object is the one of an earlier call.
        return Rival(label, agent, f"{label}={object_text(agent)}", uuid.uuid4().hex)
    spec = specs.parse(agent)
    return Rival(
        label, agent, spec.label, hashlib.sha256(ascii(trusted_code.content_key(spec)).encode()).hexdigest()[:16]
    )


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
        self.runs = [Run(self.path / run.name, run.config.sources) for run in planned]
        self.failures = {}
        self._has_runs = any(self.path.glob(f"*/seed-*/{CONFIG_FILE}"))
        self.rows: list[results.Row] = []
        self._curves: list[curves.Point] = []
        self._rivals = {label: _rival(label, agent) for label, agent in map(Labelled.of, planned[0].config.against)}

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
        names = yardsticks(run.config.make_game())
        return self._rivals or {name: _rival(name, str(specs.Spec(name))) for name in names}

    def _missing(self, run: PlannedRun) -> list[Rival]:
        scores = run_segments.read_scores(self._folder(run))
        return [rival for rival in self._against(run).values() if not run_segments.is_scored(scores, rival)]

    def _continued(self, run: PlannedRun) -> RunConfig:
        """Return the settings that a run goes on with. Refuse a folder that holds anything but this run."""
        if not (folder := self._folder(run)).config.exists():
            require_empty(folder.path, "Choose another --out.")
            return run.config
        table, sources = read_table(folder), run.config.sources
        for role in ROLES:
            copy = Source.copied(table["code"][role], folder.path) if role in table["code"] else None
            if (copy is None) != (role not in sources) or (copy and not copy.behaves_like(sources[role])):
                earlier = f", or name the copy, {folder.path / table['code'][role]}" if copy and copy.files else ""
                raise UsageError(f"{folder.path} was run with other code as its {role}. Choose another --out{earlier}.")
        stored = stored_config(type(run.config), folder, table)
        if changed := changed_settings(stored, run.config):
            raise UsageError(f"{folder.path} was run with other settings: {', '.join(changed)}. Choose another --out.")
        folder.require_resumable()
        labels = [Labelled.of(each).label for each in stored.against]
        against = tuple(each for each in run.config.against if Labelled.of(each).label in labels)
        return dataclasses.replace(run.config, against=against)

    def _check(self) -> None:
        for run in self._planned[:: self._flags.seeds] if self._flags.uses_workers else ():
            for key, value in (*run.config.sources.items(), *run.config.agents()):
                if not isinstance(value, str) and not (isinstance(value, Source) and value.files):
                    require_sendable(value, f"the {key} {getattr(value, 'name', type(value).__name__)}")
        if (self.path / _MARKER).exists():
            with prefixed("", ". If it is damaged, remove it: the sweep writes it again."):
                formats.read_json(self.path / _MARKER)
        elif not self._has_runs:
            require_empty(self.path, "Choose another --out.")
        self._planned = [run._replace(config=self._continued(run)) for run in self._planned]
        for run in self._planned[:: self._flags.seeds]:
            if run.config.sources and self._missing(run):  # A wrong network is refused before anything is written.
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
                    run, (files, notes, error) = running.pop(future), future.result()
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
            scores = run_segments.read_scores(self._folder(run))
            self.rows += [results.Row(run, label, scores[rival.key]) for label, rival in self._against(run).items()]
        self._curves = curves.across_seeds([(run, self._folder(run).read_evaluations()) for run in done])
        if self.rows:
            results.write_csv(self.path / "results.csv", results.table(self.rows))
            results.draw(self.path / "results.png", self.rows)
            results.write_csv(self.path / "curves.csv", curves.table(self._curves), keep_earlier=False)
            curves.draw(self.path / "curves.png", self._curves)

    def carry_out(self) -> None:
        self._check()
        with open_pool(self._flags) as pool:
            for needs in {run_segments.needs(run.config) for run in self._planned}:
                pool.require(needs)
            with locked(self.path):
                formats.write_whole(self.path / _MARKER, formats.json_text({"format": formats.FORMAT}))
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

"""Carries out planned runs in one folder. Both sweeps and the benchmark use this."""

import collections
import dataclasses
import uuid
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from agents.loading.built_in_spec import named
from agents.loading.labels import Labelled, by_label
from agents.loading.program import ROLES, Program
from agents.loading.spec_text import object_text
from agents.scripted import yardsticks
from envs import migrations
from envs.batch.devices import find_torch_device
from envs.support import UsageError, extras, formats, prefixed, progress_bar, say
from envs.support.fingerprint import UNKNOWN
from envs.support.locks import LockHeldError
from training.runs.config import RunConfig
from training.runs.folder import CONFIG_FILE, RunFolder, require_empty
from training.runs.resuming import StoredRun, changed_inputs, changed_settings, read_stored
from training.sweep import sharing, tasks
from training.sweep.plan import PlannedRun
from training.sweep.tasks import Outcome, Rival, Task, TaskListener
from training.workers.pools import (
    RETRIES,
    LostTaskError,
    Mailbox,
    Pool,
    WorkerSettings,
    open_pool,
    require_sendable,
)

MARKER = "sweep.json"


def _rival(label: str, agent: object, identity: str) -> Rival:
    """Return the `Rival` for a spec or an agent object."""
    key = agent.removesuffix(":") if isinstance(agent, str) else f"{label}={object_text(agent)}"
    # An object with an unknown identity may have changed. A random version forces a rematch.
    version = uuid.uuid4().hex if UNKNOWN in identity else identity
    return Rival(label, agent, key, version)


def _rivals_of(config: RunConfig) -> dict[str, Rival]:
    """Return the agents of `against` by label, or else the yardsticks."""
    game = config.make_game()
    rivals = {
        label: _rival(label, agent, config.inputs[f"against {label}"][0])
        for label, agent in by_label(config.settings.against).items()
    }
    return rivals or {
        name: _rival(name, named(name), named(name).identity(game)) for name in yardsticks(game)
    }


def _one_of_each_cell(planned: list[PlannedRun]) -> list[PlannedRun]:
    """Return the runs with the first seed, of which each cell has one."""
    return [run for run in planned if run.config.settings.seed == planned[0].config.settings.seed]


def _require_sendable(config: RunConfig) -> None:
    for key, value in (*config.programs.items(), *config.agents()):
        if not isinstance(value, str):
            require_sendable(value, f"the {key} {object_text(value)}")
        elif isinstance(value, Program) and not value.source.files:
            require_sendable(value, f"the {key} {value}")


class Runner:
    """Trains and scores the runs of one folder, which other commands may be filling too.

    The constructor checks the plan and raises if it cannot work. It writes nothing.

    Attributes:
        path: The sweep's folder.
        planned: Its runs, each with the configuration that it starts or resumes with.
        failures: The error of each failed run, by the run's name.
        other_curves: For each run, the labels of the rivals against which it has no learning curve,
            because the label is new or named another opponent when the run was trained.
    """

    def __init__(self, path: Path, planned: list[PlannedRun], workers: WorkerSettings) -> None:
        extras.require("train", "a sweep")
        from training.runs.launch import new_training

        self.path = path
        self.failures: dict[str, UsageError] = {}
        self.other_curves: dict[str, list[str]] = collections.defaultdict(list)
        self._workers = workers
        configs = [run.config for run in _one_of_each_cell(planned)]
        self._rivals = {config.make_game(): _rivals_of(config) for config in configs}
        if workers.uses_workers:
            for config in configs:
                _require_sendable(config)
        if not workers.ray_address:  # A cluster's devices are not this machine's.
            unfinished = [run for run in planned if not self.folder(run).summary.exists()]
            for device in {run.config.settings.device for run in unfinished}:
                find_torch_device(device)
        if (path / MARKER).exists():
            with prefixed(advice=". If it is damaged, remove it: the sweep writes it again."):
                formats.read_json(path / MARKER)
        elif not any(path.glob(f"*/seed-*/{CONFIG_FILE}")):
            sharing.require_empty_or_marked(path, MARKER)

        for run in planned:
            sharing.require_unclaimed(self.folder(run).path)
        self._new_runs = {run.name for run in planned if not self.folder(run).config.exists()}
        self.planned = [run._replace(config=self._continued(run)) for run in planned]
        self._tell_of_objects()
        for run in _one_of_each_cell(self.planned):
            if run.config.programs and self.missing(run):  # A wrong network shows once it is built.
                new_training(run.config.replace(device="cpu"))

    def folder(self, run: PlannedRun) -> RunFolder:
        return RunFolder(self.path / run.name)

    def rivals(self, run: PlannedRun) -> dict[str, Rival]:
        """Return the agents that a run is scored against, by label."""
        return self._rivals[run.config.make_game()]

    def missing(self, run: PlannedRun) -> list[Rival]:
        """Return the rivals that a run has yet to meet. An unfinished run has met none."""
        scores = tasks.read_scores(self.folder(run))
        return [rival for rival in self.rivals(run).values() if not rival.has_met(scores)]

    def tell_of_other_seeds(self) -> None:
        """Say if the planned cells have runs with other seeds, which a report leaves out."""
        planned = {self.folder(run).path for run in self.planned}
        cells = {path.parent for path in planned}
        others = {path.name for cell in cells for path in set(cell.glob("seed-*")) - planned}
        if others:
            say(
                f"The report leaves out {len(others):,} more of the seeds in {self.path}. To "
                "report on all of them, run this again with --seed and --seeds that cover them."
            )

    # Runs that have begun

    def _tell_of_objects(self) -> None:
        """Name the objects that cannot be compared with those that the stored runs were given."""
        keys = {
            key
            for run in self.planned
            for key, identities in run.config.inputs.items()
            if UNKNOWN in "".join(identities) and self.folder(run).config.exists()
        }
        for key in sorted(keys):
            if not key.startswith("against "):  # A rival is simply played again.
                say(
                    f"The {key} is a Python object, so it is taken to be the same one that the "
                    f"runs in {self.path} were given. If you have changed it, use another folder."
                )

    def _continued(self, run: PlannedRun) -> RunConfig:
        """Return the configuration to start or resume with. Refuse another run's folder."""
        folder = self.folder(run)
        if not folder.config.exists():
            require_empty(folder.path, "Choose another --out.")
            return run.config
        table = folder.read_config()
        stored = read_stored(run.config.trainer, folder, table)
        _require_same_run(run.config, stored, folder, table)
        if folder.summary.exists():  # An unfinished run that lacks its state begins again.
            folder.require_resumable()

        # A curve is shown only under the label of the opponent that it was measured against.
        game = run.config.make_game()
        met = {f"against {name}": [named(name).identity(game)] for name in yardsticks(game)}
        met |= stored.inputs
        for label, rival in self.rivals(run).items():
            if met.get(f"against {label}") != [rival.version]:
                self.other_curves[run.name].append(label)
        against = [
            item
            for item in run.config.settings.against
            if Labelled.of(item).label not in self.other_curves[run.name]
        ]
        config = run.config.replace(against=tuple(against)).resolved()
        return dataclasses.replace(config, chosen_dtype=stored.config.chosen_dtype)

    # Working

    @contextmanager
    def open_pool(self) -> Iterator[Pool]:
        """Start the workers, and refuse a cluster on which a run would wait for ever."""
        with open_pool(self._workers) as pool:
            for needs in {tasks.needs_of(run.config) for run in self.planned}:
                pool.require(needs)
            try:
                yield pool
            except KeyboardInterrupt:
                say("Stopped. Run the same again to resume from each run's last checkpoint.")
                raise

    def finish(self, pool: Pool, listener: type[TaskListener] = TaskListener) -> None:
        """Work until every run has its scores or has failed.

        Args:
            pool: The workers.
            listener: The class of the listener that is made for each run.

        Raises:
            LockHeldError: If only runs are left that another command is working on.
        """
        sharing.mark(self.path / MARKER, {})
        total = len(self.planned)
        waiting = collections.deque(
            run for run in self.planned if run.name in self._new_runs or self.missing(run)
        )
        running: dict[Future[Outcome], PlannedRun] = {}
        claims: dict[str, ExitStack] = {}
        worker_losses = collections.Counter[str]()
        mailbox = pool.mailbox()
        timeout = None if mailbox is None else sharing.POLL_SECONDS
        say(f"{total - len(waiting)} of {total} runs are done in {self.path}")
        with progress_bar("runs", total) as show, ExitStack() as all_claims:
            while waiting or running:
                show(total - len(waiting) - len(running))
                try:
                    while waiting and len(running) < pool.size:
                        run, claim = self._claim_next(waiting)
                        claims[run.name] = all_claims.enter_context(claim)
                        running[self._submit(run, pool, mailbox, listener)] = run
                except LockHeldError:
                    if not running:
                        raise
                done = wait(running, timeout, FIRST_COMPLETED).done
                self._store_mail(mailbox)
                for future in done:
                    run = running.pop(future)
                    claims.pop(run.name).close()
                    try:
                        self._note_outcome(run, future.result())
                    except LostTaskError as error:
                        worker_losses[run.name] += 1
                        if worker_losses[run.name] <= RETRIES:
                            waiting.appendleft(run)
                        else:
                            self.failures[run.name] = UsageError(str(error))
            show(total)

    def _claim_next(self, waiting: collections.deque[PlannedRun]) -> tuple[PlannedRun, ExitStack]:
        """Take the first of the `waiting` runs that no other command is working on."""
        for _ in range(len(waiting) - 1):
            try:
                claim = sharing.claim(self.folder(waiting[0]).path)
                return waiting.popleft(), claim
            except LockHeldError:
                waiting.rotate(-1)
        claim = sharing.claim(self.folder(waiting[0]).path)
        return waiting.popleft(), claim

    def _submit(
        self, run: PlannedRun, pool: Pool, mailbox: Mailbox | None, listener: type[TaskListener]
    ) -> Future[Outcome]:
        """Submit a run to the pool, without retries.

        If its worker is lost, `finish` submits it again, so that it resumes from its latest files.
        """
        if run.name in self._new_runs:  # Another command may have begun it in the meantime.
            self._new_runs.remove(run.name)
            run = run._replace(config=self._continued(run))
        task = Task(run.config, self.folder(run).path, self.missing(run), listener)
        if mailbox is None:
            return pool.submit(tasks.carry_out, task, task.needs, retries=0)
        return pool.submit(tasks.carry_out_parcel, tasks.pack(task, mailbox), task.needs, retries=0)

    def _store_mail(self, mailbox: Mailbox | None) -> None:
        while mailbox is not None and not mailbox.empty():
            path, files = mailbox.get()
            for note in tasks.store(path, files):
                say(note)

    def _note_outcome(self, run: PlannedRun, outcome: Outcome) -> None:
        for note in outcome.notes:
            say(f"{run.name}: {note}")
        if outcome.error:
            self.failures[run.name] = outcome.error


def _require_same_run(
    config: RunConfig, stored: StoredRun, folder: RunFolder, table: dict[str, Any]
) -> None:
    advice = "Choose another --out, or move that run's folder away to train it anew."
    changed = changed_inputs(stored.inputs, config.inputs)
    for role in ROLES:
        if role not in changed:
            continue
        program = config.programs.get(role)
        if program and role in table["code"] and role not in table["inputs"]:
            copy = Program.stored_in(folder.path, table["code"][role], role)
            is_same = migrations.is_copy_of(copy.source.essences, program.source.essences)
            if is_same and copy.settings == program.settings:
                continue
        raise UsageError(f"{folder.path} was run with other code as its {role}. {advice}")
    changed = [key for key in changed if key not in ROLES and not key.startswith("against ")]
    changed = changed_settings(stored.config, config) + changed
    if changed:
        raise UsageError(
            f"{folder.path} was run with other settings: {', '.join(changed)}. Either those or "
            f"their files have changed. {advice}"
        )

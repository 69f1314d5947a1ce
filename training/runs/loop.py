"""The training loop: learn, evaluate, record and save, until the run is done or is told to stop."""

import itertools
import math
import time
from dataclasses import replace

import numpy as np

from agents.networks.learned import agent_of
from agents.networks.weights import Weights
from envs import migrations
from envs.batch.opponents import Agent
from envs.support import UsageError, prefixed
from training.runs.evaluator import Evaluator
from training.runs.events import Events
from training.runs.folder import SCORE, RunFolder
from training.runs.listener import Callback, Listener
from training.runs.network_learner import DivergedError
from training.runs.signals import deferred_signals
from training.runs.state import RunState
from training.runs.tables import COUNTS, CsvTable, Row
from training.runs.training import Training

_CHECKPOINTS = 10
_CHECKPOINT_SECONDS = 60
_MAX_IDLE = 1000
"""This many updates or whole games without a step mean that the learner counts no steps."""


class Loop:
    """A learner and the folder that it writes. It resumes from the folder's state, if there is one.

    Attributes:
        progress: A row for each update.
        evaluations: A row for each evaluation.
    """

    def __init__(
        self, training: Training, state: RunState, folder: RunFolder, listener: Listener
    ) -> None:
        self._training = training
        self._learner = training.learner
        self._settings = training.settings
        self._state = state
        self._folder = folder
        self._listener = listener
        # An attribute that begins with NaN uses it for "not known yet", so it has not diverged.
        self._broken_from_start = training.broken()
        self._command = training.config.command()
        self._has_warned_of_unsaved = False
        self.evaluator = Evaluator(training.config, training.game)

        yardsticks = [SCORE + name for name in self.evaluator.yardsticks]
        opponents = [SCORE + name for name in self.evaluator.opponents]
        columns = [*COUNTS, "seconds", *self._learner.losses, *yardsticks]
        self._taken_names = {*COUNTS, "seconds", *opponents}
        self.progress = CsvTable(folder.progress, columns)
        self.evaluations = CsvTable(folder.evaluations, ["steps", "seconds", *opponents])
        if folder.state.exists():
            with prefixed(f"cannot resume from {folder.state}: "):
                self._restore()

    def _restore(self) -> None:
        folder = self._folder
        saved = self._state.restore(folder.state, self.progress.columns)
        self._command = saved.get("command", self._command)
        self.progress = CsvTable.of(folder.progress, *saved["progress"])
        if "evaluations" in saved:
            self.evaluations = CsvTable.of(folder.evaluations, *saved["evaluations"])
        else:
            self.evaluations.rows = migrations.evaluation_rows(self.progress.rows)
        self._listener.saved(self._learner.steps)

    @property
    def seconds(self) -> float:
        """The time spent in `collect` and `update` so far."""
        return self.progress.rows[-1]["seconds"] if self.progress.rows else 0.0

    def weights(self) -> Weights:
        """Return the weights as they are now, with where they came from."""
        steps = int(self._learner.steps)
        origin = {"command": self._command, "seed": self._settings.seed, "steps": steps}
        return replace(
            self._training.weights(), origin=origin, signature=self._training.signature()
        )

    def agent(self) -> Agent:
        """Return the agent as it is now, just as a checkpoint would give it."""
        return agent_of(self.weights(), self._training.game, seed=0, settings={})

    def train(self, callback: Callback | None) -> None:
        """Learn to the end, or until `callback` returns False, or until Ctrl-C."""
        learner = self._learner
        budget = self._settings.steps
        self._folder.tidy()
        self.progress.rewrite()
        self.evaluations.rewrite()
        events = Events(self._folder.events)
        events.add(*self.progress.rows, *self.evaluations.rows)
        self._listener.advanced(min(learner.steps, budget))
        if self._settings.evaluations and not learner.iteration:
            events.add(self._evaluate(seconds=0.0))

        saved_at = time.monotonic()
        with deferred_signals() as signals:
            is_stopping = False
            while learner.steps < budget and not is_stopping:
                steps_before = learner.steps
                snapshots_before = self._training.snapshots
                row = self._update(events)
                self._listener.advanced(min(learner.steps, budget))
                is_due = self._is_checkpoint_due(steps_before, saved_at)
                is_due |= self._training.snapshots > snapshots_before

                is_stopping = True  # If the callback raises, the run is saved too.
                try:
                    answer = callback(row, self.agent()) if callback else None
                    is_stopping = answer is False or answer is np.False_ or bool(signals)
                finally:
                    is_last = is_stopping or learner.steps >= budget
                    if is_due or is_last:
                        self._save(is_last)
                        saved_at = time.monotonic()

    def _update(self, events: Events) -> Row:
        """Learn once, evaluate if it is time, and record both. Return the row for the callback."""
        learner = self._learner
        steps_before = learner.steps
        began = self._listener.clock()
        row = self._listener.watch_update(self._iterate, self.progress.rows)
        seconds = self.seconds + self._listener.clock() - began
        row |= {"steps": int(learner.steps), "games": self._training.games_finished}
        row["seconds"] = seconds

        figures: Row = {}
        if self._has_ended_part(steps_before, self._settings.evaluations):
            figures = self._evaluate(seconds)
        scores = {name: figure for name, figure in figures.items() if name.startswith(SCORE)}
        row |= {name: score for name, score in scores.items() if name in self.progress.columns}
        self.progress.add(row)
        events.add(row | figures)
        self._require_steps()
        return dict.fromkeys(self.progress.columns, math.nan) | row | figures

    def _iterate(self) -> Row:
        """Collect and update once. Refuse a result that must not replace the last checkpoint."""
        kept = "The last good checkpoint is kept"
        if not self._folder.state.exists():
            kept = "Nothing was saved yet"
        try:
            losses = self._training.iterate()
            broken = self._training.broken() - self._broken_from_start
            if broken:
                steps = self._learner.steps
                raise DivergedError(f"self.{min(broken)} turned NaN at about step {steps:,}")
        except DivergedError:
            with prefixed(advice=f". {kept} in {self._folder.path}. Try a lower learning rate."):
                raise
        clashes = self._taken_names & losses.keys()
        if clashes:
            raise UsageError(
                f"update() returns a figure called {min(clashes)}, but that is one of the run's "
                "own columns"
            )
        return losses

    def _require_steps(self) -> None:
        """Refuse a learner whose `steps` has not grown for `_MAX_IDLE` updates or games."""
        steps = self._learner.steps
        idle = list(
            itertools.takewhile(lambda row: row["steps"] == steps, reversed(self.progress.rows))
        )
        if max(len(idle), idle[0]["games"] - idle[-1]["games"]) > _MAX_IDLE:
            raise UsageError(
                f"{len(idle):,} updates made no step. "
                "A learner must add its decisions to self.steps."
            )

    def _evaluate(self, seconds: float) -> Row:
        """Add a row to the evaluations, and return it."""
        figures = self.evaluator.evaluate(self.agent(), self._learner.iteration)
        self._listener.evaluated(self._learner.steps, figures)
        row = {"steps": int(self._learner.steps), "seconds": seconds} | figures
        self.evaluations.add(row)
        return row

    def _has_ended_part(self, steps_before: int, parts: int) -> bool:
        """Tell whether the last update has completed one of `parts` equal parts of the run."""
        budget = self._settings.steps
        return min(self._learner.steps, budget) * parts // budget > steps_before * parts // budget

    def _is_checkpoint_due(self, steps_before: int, saved_at: float) -> bool:
        every = self._settings.checkpoint_every
        if every:
            return min(self._learner.steps, self._settings.steps) // every > steps_before // every
        is_overdue = time.monotonic() > saved_at + _CHECKPOINT_SECONDS
        return is_overdue or self._has_ended_part(steps_before, _CHECKPOINTS)

    def _save(self, is_last: bool) -> None:
        """Write a checkpoint. The state comes last, when all that it refers to is on the disk."""
        folder = self._folder
        weights = self.weights()
        folder.checkpoints.mkdir(exist_ok=True)
        weights.save(folder.checkpoint(int(self._learner.steps)))
        weights.save(folder.weights)
        tables = {"progress": self.progress, "evaluations": self.evaluations}
        saved = {name: (table.columns, table.array()) for name, table in tables.items()}
        lost = self._state.save(folder.state, saved | {"command": self._command})
        if lost and not self._has_warned_of_unsaved:
            self._has_warned_of_unsaved = True
            self._listener.note(
                f"This run cannot be resumed: self.{lost[0]} was set after __init__, to something "
                "that cannot be saved. Make it once, in __init__, or keep it in a local variable."
            )
        for table in tables.values():
            note = table.catch_up()
            if note and is_last:
                self._listener.note(note)
        self._listener.saved(self._learner.steps)

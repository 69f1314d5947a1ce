"""A sweep's unit of work: to train one run to its end, and to score it against its rivals.

A worker on this machine works in the run's own folder. One on a cluster needs no shared disk: it
gets the files to resume from, and sends back each checkpoint. Either way a run stays in one
process, and is restored only if that process is lost.
"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from envs.support import UsageError, formats, prefixed
from envs.support.errors import users_failure
from envs.support.locks import LockHeldError
from training import outputs
from training.runs.config import RunConfig
from training.runs.folder import RunFolder, locked
from training.runs.listener import Listener
from training.runs.stored import Run
from training.runs.tables import CsvTable, write_table
from training.workers.pools import Mailbox, Needs

SCORES_FILE = "scores.json"
FIGURES = ("score", "low", "high", "games")

Scores = dict[str, dict[str, Any]]
"""For each rival's key, the FIGURES of a run against it."""
Files = dict[str, bytes]
"""The content of some of a run's files, by their paths in its folder."""


class Rival(NamedTuple):
    """An agent that finished runs are scored against.

    Attributes:
        label: Its name in results.
        agent: A spec or an object.
        key: Its name in scores.json.
        version: Its identity. When this changes, the runs are scored against the rival again.
    """

    label: str
    agent: object
    key: str
    version: str

    def has_met(self, scores: Scores) -> bool:
        """Tell whether a run's `scores` include one against this version of the rival."""
        return self.key in scores and scores[self.key].get("version", self.version) == self.version


class TaskListener(Listener):
    """Collects the notes of a task's run, for the command that started the task.

    Args:
        config: The run's configuration, for a subclass that needs it.
        on_save: Is called after each checkpoint.
    """

    def __init__(self, config: RunConfig, on_save: Callable[[], None]) -> None:
        self.notes: list[str] = []
        self._on_save = on_save

    def note(self, text: str) -> None:
        self.notes.append(text)

    def saved(self, steps: int) -> None:
        self._on_save()


class Task(NamedTuple):
    """A run to finish.

    Attributes:
        config: Its configuration.
        path: Its folder, on the machine that has started the sweep.
        rivals: The rivals that the run has not yet been scored against.
        listener: The class of the listener that is made for the run.
    """

    config: RunConfig
    path: Path
    rivals: list[Rival]
    listener: type[TaskListener] = TaskListener

    @property
    def needs(self) -> Needs:
        return needs_of(self.config)


class Outcome(NamedTuple):
    """What the user should be told of a task, and why it has failed if it has."""

    notes: list[str]
    error: UsageError | None


def needs_of(config: RunConfig) -> Needs:
    """Return what a run asks of a cluster."""
    uses_gpu = config.settings.device.strip().lower().startswith("cuda")
    return Needs(cpus=config.settings.threads, gpus=int(uses_gpu))


def read_scores(folder: RunFolder) -> Scores:
    """Return a finished run's scores against the yardsticks and the rivals that it has met."""
    summary = folder.read_summary()
    if summary is None:
        return {}
    exact = summary.get("exact", {}).get("scores", {})
    scores = {}
    for name, score in summary["scores"].items():
        low, high = summary["intervals"][name]
        games = None if name in exact else summary["games"]
        scores[name] = {"score": score, "low": low, "high": high, "games": games}
    path = folder.path / SCORES_FILE
    if not path.exists():
        return scores
    with prefixed(advice=". If you remove that file, the sweep plays those games again."):
        stored = formats.read_json(path, "scores")["scores"]
        if not isinstance(stored, dict) or not all(map(_is_score, stored.values())):
            raise UsageError(f"cannot read {path}: it is damaged")
    return scores | stored


def _is_score(entry: object) -> bool:
    if not isinstance(entry, dict):
        return False
    return set(FIGURES) <= set(entry) and isinstance(entry["score"], float)


def carry_out(task: Task, on_save: Callable[[], None] = lambda: None) -> Outcome:
    """Finish a run in its folder. Errors are returned, except disk failures and held locks."""
    from training.runs.launch import train  # It loads torch.

    listener = task.listener(task.config, on_save)
    folder = RunFolder(task.path)
    was_finished = folder.summary.exists()
    try:
        train(task.config, task.path, resume=True, listener=listener)
        _score(task, folder, was_finished)
    except LockHeldError:
        raise
    except (Exception, SystemExit) as error:
        outputs.raise_if_disk_failed(error, task.path)
        if isinstance(error, UsageError):
            return Outcome(listener.notes, error)
        return Outcome(listener.notes, users_failure("it raised", error))
    return Outcome(listener.notes, None)


def _score(task: Task, folder: RunFolder, was_finished: bool) -> None:
    """Write scores.json. A run that has just finished has played its own `against` already."""
    from training.runs.evaluator import Evaluator

    config = task.config
    game = config.make_game()
    scores = read_scores(folder)
    played = {}
    if not was_finished:
        summary = folder.read_summary() or {}
        played = summary.get("against", {})
    for rival in task.rivals:
        if rival.has_met(scores):
            continue
        figures = played.get(rival.label)
        if figures is None:
            agent = Run(folder.path, config.programs).agent(game)
            figures = Evaluator(config, game).final_score(agent, rival.agent)
        scores[rival.key] = figures | {
            "games": config.settings.final_games,
            "version": rival.version,
        }
        content = json.dumps({"format": formats.FORMAT, "scores": scores})
        formats.write_whole(folder.path / SCORES_FILE, content)


# On a cluster


class Parcel(NamedTuple):
    """A task for a worker without the run's folder, with the files to resume from."""

    task: Task
    files: Files
    mailbox: Mailbox


def pack(task: Task, mailbox: Mailbox) -> Parcel:
    """Prepare a task for a cluster."""
    folder = RunFolder(task.path)
    if not folder.summary.exists():
        with locked(folder.path):
            folder.write_config(task.config)
    if task.needs.gpus:  # Ray shows a task only the GPU that it has been given.
        task = task._replace(config=task.config.replace(device="cuda"))
    needed = [folder.weights, task.path / SCORES_FILE]
    needed.append(folder.summary if folder.summary.exists() else folder.state)
    files = {path.name: path.read_bytes() for path in needed if path.exists()}
    return Parcel(task, files, mailbox)


def carry_out_parcel(parcel: Parcel) -> Outcome:
    """Finish a run in a scratch folder, and mail its files at each checkpoint and at the end."""
    with tempfile.TemporaryDirectory(prefix="flyflea-") as scratch:
        folder = RunFolder(Path(scratch))
        for name, content in parcel.files.items():
            (folder.path / name).write_bytes(content)

        def send() -> None:
            checkpoints = list(folder.checkpoints.glob("[!.]*"))
            paths = [*folder.path.glob("[!.]*.*"), *checkpoints]
            files = {path.relative_to(scratch).as_posix(): path.read_bytes() for path in paths}
            files.pop(folder.events.name, None)
            parcel.mailbox.put((parcel.task.path, files))
            for path in checkpoints:
                path.unlink()

        outcome = carry_out(parcel.task._replace(path=folder.path), send)
        send()
    if outcome.error:
        outcome.error.reword(scratch, str(parcel.task.path))
    return outcome


def store(path: Path, files: Files) -> list[str]:
    """Write the files that a worker has sent, and return what the user should be told.

    The state and the summary mark how far the run has got. They are written last, so that nothing
    is lost if this process is killed halfway.
    """
    from training.runs.events import Events

    folder = RunFolder(path)
    tables = [table for table in (folder.progress, folder.evaluations) if table.name in files]
    last = [folder.state.name, folder.summary.name]
    with locked(folder.path):
        folder.checkpoints.mkdir(exist_ok=True)
        folder.tidy()
        notes = [write_table(table, files.pop(table.name)) for table in tables]
        rows = [row for table in tables for row in CsvTable.read(table).rows]
        Events(folder.events).add(*rows)
        for name in sorted(files, key=lambda name: last.index(name) if name in last else -1):
            formats.write_whole(folder.path / name, files[name])
    return [note for note in notes if note]

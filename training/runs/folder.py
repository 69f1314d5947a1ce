"""A run folder: who may write it, and what its files are called."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agents.networks.weights import WEIGHTS_FILE
from envs import game_names, migrations
from envs.support import UsageError, formats, locks, prefixed
from training.runs.config import RunConfig
from training.runs.tables import CsvTable
from training.settings import read_toml

CONFIG_FILE = "config.toml"
SCORE = "score_"
"""How the name of each column of scores begins."""
_LOCK = ".lock"
_CONFIG_KEYS = ("format", "trainer", "game", "options")
_SUMMARY_KEYS = ("game", "steps", "seconds", "steps_per_second", "scores", "intervals", "games")


def require_empty(path: Path, advice: str) -> None:
    """Refuse a path that holds anything but a lock and half-written files."""
    if not path.exists():
        return
    if not path.is_dir():
        raise UsageError(f"{path} is a file, not a folder. Choose another --out.")
    if any(entry.name != _LOCK and entry.suffix != formats.PARTIAL for entry in path.iterdir()):
        raise UsageError(f"{path} is not empty, and nothing is overwritten. {advice}")


def new_folder(name: str) -> Path:
    """Make and return the first of runs/NAME-1, runs/NAME-2, ... that does not exist."""
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        path = Path("runs", f"{name}-{number}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a folder's exclusive lock within a `with` block. A missing folder is created."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"cannot make the folder {path}: {error.strerror}. Choose another --out."
        ) from None
    busy = f"another process is writing {path}. Stop it, or wait until it ends."
    with locks.acquire(path / _LOCK, busy):
        yield


def _is_table_of(kind: type, table: object) -> bool:
    """Tell whether something is a table whose values are all of one type."""
    return isinstance(table, dict) and all(type(value) is kind for value in table.values())


class RunFolder:
    """A run's files, of which any may be missing. `docs/formats.md` says what each holds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / CONFIG_FILE
        self.weights = path / WEIGHTS_FILE
        self.state = path / "resume.safetensors"
        self.summary = path / "summary.json"
        self.progress = path / "progress.csv"
        self.evaluations = path / "evaluations.csv"
        self.events = path / "events.out.tfevents.flyflea"
        self.curve = path / "curve.png"
        self.checkpoints = path / "checkpoints"

    def checkpoint(self, steps: int) -> Path:
        """Return the file for the weights after `steps` steps. The names sort by steps."""
        return self.checkpoints / f"{steps:012}.safetensors"

    def write_config(self, config: RunConfig) -> None:
        """Write the configuration and a copy of the user's code, unless they are there."""
        content = config.toml().encode()
        if not self.config.exists() or self.config.read_bytes() != content:
            formats.write_whole(self.config, content)
        for program in config.copies.values():
            program.keep(self.path)

    def read_config(self) -> dict[str, Any]:
        """Return the content of config.toml, which always has the tables `code` and `inputs`."""
        if not self.config.is_file():
            raise UsageError(f"{self.path} is no run folder: it has no {CONFIG_FILE}")
        table = read_toml(self.config)
        missing = [key for key in _CONFIG_KEYS if key not in table]
        if missing:
            raise UsageError(
                f"{self.config} is cut off or is not a run's: it lacks {', '.join(missing)}"
            )
        for name, kind in (("code", str), ("inputs", list)):
            entries = table.setdefault(name, {})
            if not _is_table_of(kind, entries):
                raise UsageError(f"{self.config} is damaged in its table [{name}]")
        migrations.upgrade_config(table, game_names())
        return table

    def require_resumable(self) -> None:
        """Refuse a run that has trained but lacks its state or weights, so none is overwritten."""
        # One checkpoint proves nothing, since a kill in the first save leaves one without a state.
        checkpoints = list(self.checkpoints.glob("[0-9]*"))
        has_trained = self.summary.exists() or len(checkpoints) > 1
        if has_trained and not self.state.exists():
            raise UsageError(
                f"{self.state} is missing, so the run cannot resume. Start a new one from it, by "
                "--init."
            )
        if self.summary.exists() and not self.weights.exists():
            raise UsageError(
                f"{self.weights} is missing. Copy the last file of {self.checkpoints} to that name."
            )

    def tidy(self) -> None:
        """Remove the half-written files that a killed process has left."""
        for folder in (self.path, self.checkpoints):
            for partial in folder.glob(f".*{formats.PARTIAL}"):
                partial.unlink()

    def read_evaluations(self) -> CsvTable:
        """Return the evaluations. An old run has them in progress.csv, not in evaluations.csv."""
        table = CsvTable.read(self.evaluations)
        if table.columns:
            return table
        rows = migrations.evaluation_rows(CsvTable.read(self.progress).rows)
        return CsvTable(self.evaluations, ["steps", "seconds"], rows)

    def read_summary(self) -> dict[str, Any] | None:
        """Return the summary, which only a finished run has."""
        if not self.summary.exists():
            return None
        with prefixed(advice=". If you remove that file, resuming the run writes it again."):
            return formats.read_json(self.summary, *_SUMMARY_KEYS)

"""A benchmark's folder: the marker file that names its suite, and its runs' stored measurements."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envs import migrations
from envs.support import UsageError, formats, prefixed
from training.benchmark.measures import Measured
from training.benchmark.protocol import MARKS, Suite
from training.benchmark.referee import Play
from training.benchmark.results import Point
from training.sweep import runner, sharing

RUNS = "runs"
"""The subfolder that holds the runs. It is laid out like a sweep's folder."""
_MARKER = "benchmark.json"
_MEASURED = "measured.json"
_MEASURED_FORMAT = 2


def holds_runs(path: Path) -> bool:
    """Tell whether entries have been trained in a folder."""
    return (path / RUNS / runner.MARKER).exists()


def _marker_content(suite: Suite) -> dict[str, Any]:
    """Return what a folder's marker says of its suite."""
    if suite.is_shipped:
        return {"benchmark": suite.name, "game": None}
    (task,) = suite.tasks.values()
    return {"benchmark": suite.name, "game": task.make_game().describe()}


def _in_words(marker: Mapping[str, Any]) -> str:
    if not isinstance(marker["game"], dict):
        return f"the suite {marker['benchmark']}"
    return f"the game {marker['benchmark']} with the options {marker['game'].get('options')}"


def require_fit(path: Path, suite: Suite) -> None:
    """Refuse a folder that holds another suite's runs, or anything else."""
    if not holds_runs(path):
        sharing.require_empty_or_marked(path, _MARKER)
    if (path / _MARKER).exists():
        with prefixed(advice=". Put it back as it was, or choose another --out."):
            marker = formats.read_json(path / _MARKER, "benchmark", "game")
    elif holds_runs(path):
        marker = migrations.UNMARKED_BENCHMARK
    else:
        return
    wanted = _marker_content(suite)
    if any(marker[key] != wanted[key] for key in wanted):
        raise UsageError(
            f"{path} is for {_in_words(marker)}, and not for {_in_words(wanted)}. Choose another "
            "--out."
        )


def mark(path: Path, suite: Suite) -> None:
    """Mark a folder as a suite's. If two commands start together, the first one's mark stays."""
    sharing.mark(path / _MARKER, _marker_content(suite))
    require_fit(path, suite)


def read_measured(run: Path, agent_settings: Mapping[str, Any]) -> Measured | None:
    """Return a run's evaluations, if it has been measured with these settings of its agent."""
    file = run / _MEASURED
    if not file.exists():
        return None
    with prefixed(advice=". If you remove that file, the run is measured again."):
        content = formats.read_json(file, "agent", "points", newest=_MEASURED_FORMAT)
        content = migrations.upgrade_measured(content)
        try:
            points = [
                Point(int(steps), float(seconds), float(value))
                for steps, seconds, value in content["points"]
            ]
            play = Play(**content["play"]) if content["play"] else None
            is_whole = len(points) == len(MARKS)
        except (KeyError, TypeError, ValueError):
            is_whole = False
        if not is_whole:
            raise UsageError(f"cannot read {file}: it is damaged")
    return Measured(points, play) if content["agent"] == agent_settings else None


def write_measured(
    run: Path, suite: Suite, agent_settings: Mapping[str, Any], points: list[Point], play: Play
) -> None:
    """Store the evaluations of a run that has not failed."""
    content = {
        "format": _MEASURED_FORMAT,
        "benchmark": suite.name,
        "agent": agent_settings,
        "points": points,
        "play": play._asdict(),
    }
    formats.write_whole(run / _MEASURED, formats.json_text(content))

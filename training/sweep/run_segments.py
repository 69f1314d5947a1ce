"""A sweep's unit of work: one run, from its last checkpoint to the next.

A segment gets the files that it needs and returns those that it wrote. So a worker needs no shared disk, and a lost
one costs one segment at most. Resuming is exact, so the segments end on the same bits as an unbroken run.
"""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from agents.loading.specs import Spec
from envs.engine import streams
from envs.support import UsageError, formats
from training.evaluation.matches import play_games
from training.ppo.config import PAST, SELF
from training.runs.config import RunConfig
from training.runs.folder import RunFolder, locked
from training.runs.launch import train
from training.runs.listener import Listener
from training.workers.spec_bundles import SpecBundle

SCORES_FILE = "scores.json"
_SHORTEST_SECONDS = 5


class Segment(NamedTuple):
    config: RunConfig
    bundles: dict[str | Spec, SpecBundle]
    """By spec: the run's own agents and files, and those to score it against."""
    against: list[Spec]
    files: dict[str, bytes]


def read_scores(folder: RunFolder) -> dict[str, dict[str, Any]]:
    """Return a finished run's `score`, `low`, `high` and `games` against each spec that it has met."""
    summary = folder.read_summary()
    if summary is None:
        return {}
    exact = summary.get("exact", {}).get("scores", {})
    scores = {
        name: {"score": score, "low": low, "high": high, "games": None if name in exact else summary["games"]}
        for (name, score), (low, high) in zip(summary["scores"].items(), summary["intervals"].values(), strict=True)
    }
    path = folder.path / SCORES_FILE
    return scores | (formats.read_json(path, "scores")["scores"] if path.exists() else {})


def _named_specs(config: RunConfig) -> dict[str, Any]:
    return {key: value for key in config.file_settings if (value := getattr(config, key, None))}


def prepare(config: RunConfig, folder: RunFolder, against: list[Spec], with_files: bool) -> Segment:
    named = {key: value for key, value in _named_specs(config).items() if key != "init" or not folder.state.exists()}
    texts = [text for value in named.values() for text in (value if isinstance(value, tuple) else [value])]
    bundles = {text: SpecBundle.of(text, with_files) for text in (*texts, *against) if text not in (SELF, PAST)}
    needed = (folder.summary, folder.weights, folder.path / SCORES_FILE) if folder.summary.exists() else (folder.state,)
    return Segment(config, bundles, against, {path.name: path.read_bytes() for path in needed if path.exists()})


def run_segment(segment: Segment) -> dict[str, bytes] | UsageError:
    """Return the run's new files, or why it failed."""
    here = {text: bundle.open() for text, bundle in segment.bundles.items()}
    moved: dict[str, Any] = {
        key: tuple(str(here.get(text, text)) for text in value)
        if isinstance(value, tuple)
        else str(here.get(value, value))
        for key, value in _named_specs(segment.config).items()
    }
    with tempfile.TemporaryDirectory(prefix="flyflea-") as scratch:
        folder = RunFolder(Path(scratch))
        for name, content in segment.files.items():
            (folder.path / name).write_bytes(content)
        try:
            if not folder.summary.exists():
                local = dataclasses.replace(segment.config, **moved)
                train(local, folder.path, True, Listener(), _SHORTEST_SECONDS, on_record=segment.config)
            if folder.summary.exists():
                _score(segment.config, folder, {spec: here[spec] for spec in segment.against})
        except UsageError as error:
            error.args = (str(error).replace(scratch, "its folder"),)
            return error
        paths = (path for path in folder.path.rglob("[!.]*") if path.is_file())
        return {path.relative_to(scratch).as_posix(): path.read_bytes() for path in paths}


def _score(config: RunConfig, folder: RunFolder, against: dict[Spec, Spec]) -> None:
    game, scores = config.make_game(), read_scores(folder)
    for spec, local in against.items():
        if spec.label not in scores:
            lineup = [folder.weights, *[local] * (game.num_players - 1)]
            result = play_games(game, lineup, config.final_games, streams.derive_seed(config.seed, 0, 2))
            figures = {key: float(getattr(result, key)[0]) for key in ("score", "low", "high")}
            scores[spec.label] = figures | {"games": config.final_games}
            formats.write_whole(folder.path / SCORES_FILE, json.dumps({"format": formats.FORMAT, "scores": scores}))


def store(folder: RunFolder, files: dict[str, bytes]) -> None:
    """Write a segment's files. Those that say how far the run is come last, so a kill in between loses nothing."""
    last = [folder.state.name, folder.summary.name]
    with locked(folder.path):
        folder.checkpoints.mkdir(exist_ok=True)
        folder.tidy()
        for name in sorted(files, key=lambda name: last.index(name) if name in last else -1):
            formats.write_whole(folder.path / name, files[name])

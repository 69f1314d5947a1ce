"""The training loop: learn, evaluate, record and save, until the run is done or told to stop."""

import hashlib
import json
import time
from typing import Any

from agents.loading.specs import Spec
from agents.messages import command_line, game_flags
from agents.networks.learned import from_weights
from agents.networks.weights import Weights, load_arrays, save_arrays
from agents.scripted import yardsticks
from envs.engine import streams
from envs.support import Array, UsageError, prefixed
from training.evaluation.matches import play_games
from training.runs.config import RunConfig
from training.runs.folder import RunFolder
from training.runs.history import COUNTS, SCORE, History
from training.runs.learner import DivergedError, Learner
from training.runs.listener import Listener
from training.runs.signals import deferred_signals

_CHECKPOINT_SECONDS = 60
_MAX_STATE_BYTES = 2**34


def _checksum(arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


class Run:
    """A learner and the folder that it writes."""

    def __init__(self, learner: Learner, config: RunConfig, folder: RunFolder, listener: Listener) -> None:
        self.learner, self.folder, self.listener = learner, folder, listener
        self.config, self.game = config, learner.game
        columns = (*COUNTS, "seconds", *learner.losses, *(SCORE + name for name in yardsticks(self.game)))
        self.history = History(folder, columns, self._restore(len(columns)) if folder.state.exists() else None)

    def weights(self) -> Weights:
        command = command_line(self.config.trainer, *game_flags(self.game), *self.config.flags())
        return self.learner.weights({"command": command, "seed": self.config.seed, "steps": self.learner.steps})

    def _settings(self) -> dict[str, Any]:
        """Return the settings as JSON holds them. Those that name files are left out, since files may have moved."""
        table = self.config.table()
        return json.loads(json.dumps({key: table[key] for key in table if key not in self.config.file_settings}))

    def _restore(self, columns: int) -> Array:
        with prefixed(f"cannot resume from {self.folder.state}: "):
            arrays, metadata = load_arrays(self.folder.state, _MAX_STATE_BYTES)
            saved = metadata.get("settings")
            if metadata.get("checksum") != _checksum(arrays) or not isinstance(saved, dict):
                raise UsageError("it is damaged: its checksum is wrong")
            if self._settings() | saved != self._settings():  # A setting that came later is no change.
                raise UsageError(
                    f"{self.folder.config.name} was changed. To use other settings, start anew with --init"
                )
            self.learner.restore(arrays)
            return arrays["progress"].reshape(-1, columns)

    def save(self) -> None:
        """Write a checkpoint. The state comes last, so whatever it refers to is on the disk before it."""
        weights, arrays = self.weights(), self.learner.state() | {"progress": self.history.array()}
        self.folder.checkpoints.mkdir(exist_ok=True)
        weights.save(self.folder.checkpoint(self.learner.steps))
        weights.save(self.folder.weights)
        metadata: dict[str, Any] = {"checksum": _checksum(arrays), "settings": self._settings()}
        save_arrays(self.folder.state, arrays, metadata)

    def _evaluate(self) -> dict[str, float]:
        agent, scores = from_weights(self.learner.weights(), self.game), {}
        seed = streams.derive_seed(self.config.seed, self.learner.iteration, 1)
        for name in yardsticks(self.game):
            lineup = [agent, *[Spec(name)] * (self.game.num_players - 1)]
            scores[name] = float(play_games(self.game, lineup, self.config.eval_games, seed).score[0])
        self.listener.evaluated(self.learner.steps, scores)
        return {SCORE + name: score for name, score in scores.items()}

    def train(self, pause_after: float) -> None:
        """Learn until the run is done, or up to the first checkpoint after `pause_after` seconds."""
        learner, config, history = self.learner, self.config, self.history
        self.folder.tidy()
        history.rewrite()
        started = saved_at = time.monotonic()
        every = config.checkpoint_every
        with deferred_signals() as signals:
            learner.warm_up()
            self.listener.advanced(min(learner.steps, config.steps))
            while learner.steps < config.steps:
                before, began = learner.steps, time.perf_counter()
                try:
                    row = learner.iterate()
                except DivergedError as error:
                    kept = "The last good checkpoint is kept" if self.folder.state.exists() else "Nothing was saved yet"
                    raise UsageError(f"{error}. {kept} in {self.folder.path}. Try a lower --learning-rate.") from None
                row["seconds"] = history.last("seconds") + time.perf_counter() - began
                steps = min(learner.steps, config.steps)
                if steps * config.evaluations // config.steps > before * config.evaluations // config.steps:
                    row |= self._evaluate()
                history.add(row | {"steps": learner.steps, "games": learner.games})
                self.listener.advanced(steps)

                due = steps // every > before // every if every else time.monotonic() > saved_at + _CHECKPOINT_SECONDS
                stopping = bool(signals)
                if due or stopping or learner.wants_checkpoint or steps == config.steps:
                    self.save()
                    saved_at = time.monotonic()
                if stopping or saved_at > started + pause_after:
                    break

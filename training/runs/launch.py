"""Carries a run from its configuration to its summary. Bad settings fail before any writing."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from agents.messages import title
from agents.networks.learned import agent_of
from agents.torch_globals import seeded, torch_threads
from envs import VERSION
from envs.support import formats, prefixed
from training import plots
from training.runs.config import BuiltInTrainer, RunConfig
from training.runs.folder import SCORE, RunFolder, locked, new_folder, require_empty
from training.runs.games import SELF
from training.runs.learner import is_built_in
from training.runs.listener import Callback, Listener
from training.runs.loop import Loop
from training.runs.network_settings import FLOAT32, NetworkSettings
from training.runs.new_runs import first_weights
from training.runs.state import RunState
from training.runs.training import Training
from training.settings import setting_names

_ADVICE = "Choose another --out, or continue a run with --resume."
_SAMPLED_SCORE = "score in sampled games"


def new_training(config: RunConfig, loads_init: bool = True) -> tuple[Training, RunState]:
    """Make a learner and the `RunState` that saves it, and check that the learner can play.

    Args:
        config: The run's configuration.
        loads_init: Whether to start from the weights of `--init`, if there are any.
    """
    training = Training(config)
    state = RunState(training)
    if config.settings.init and loads_init:
        weights = first_weights(config, training.game)
        with prefixed(f"--init {config.settings.init}: "):
            training.load_weights(weights)
    if config.programs:
        agent_of(training.weights(), training.game, seed=0, settings={})
    return training, state


def warm_up(training: Training) -> None:
    """Make the slow first calls, so that the run's seconds leave out importing and compiling.

    The calls are made on a small instance of the built-in learner, so no user code is run.
    """
    settings = training.settings
    if not isinstance(settings, NetworkSettings):
        return
    cls: Any = next(filter(is_built_in, type(training.learner).__mro__))
    values = {name: getattr(settings, name) for name in setting_names(cls.Settings)}
    values |= {"network": None, "init": None, "against": (), "cuda_graph": "off", "epochs": 1}
    if "potential" in values:
        values["potential"] = None
    if "opponent" in values:
        values["opponent"] = (SELF,)
    if settings.compile:  # torch.compile works for one shape, so the stand-in needs the real ones.
        values["rollout"] = math.ceil(settings.minibatch / settings.games)
    else:
        values |= {"games": 2, "rollout": 1}
    stand_in = BuiltInTrainer(cls.__name__, f"{cls.__module__}:{cls.__name__}")
    Training(RunConfig.of(stand_in, values), training.game).iterate()


def train(
    config: RunConfig,
    path: Path | None,
    resume: bool,
    listener: Listener,
    callback: Callback | None = None,
) -> RunFolder:
    """Carry a run to its end, or until it is told to stop.

    Args:
        config: The run's configuration.
        path: Its folder. None makes a new one under runs/.
        resume: Whether to resume the run in the folder. Otherwise the folder must be empty.
        listener: Receives the run's progress and notes.
        callback: The user's function, which is called after each update.
    """
    has_state = path is not None and RunFolder(path).state.exists()
    if path is not None and not resume:
        require_empty(path, _ADVICE)
    elif path is not None and RunFolder(path).summary.exists():
        with locked(path):
            RunFolder(path).read_summary()  # The run is finished. This raises if it is damaged.
        return RunFolder(path)

    threads = config.settings.threads
    with torch_threads(threads), threadpool_limits(threads, "blas"), seeded(0):
        training, state = new_training(config, loads_init=not has_state)
        warm_up(training)
        game = training.game
        folder = RunFolder(path or new_folder(f"{config.name}-{game.name}-{game.num_players}p"))
        with locked(folder.path):
            if not resume:
                require_empty(folder.path, _ADVICE)
            loop = Loop(training, state, folder, listener)
            # A resumed run may have another device, mended code, or files that have moved.
            folder.write_config(training.config)
            listener.opened(folder.path)
            loop.train(callback)
            if training.learner.steps >= config.settings.steps:
                _draw_curves(training, loop, folder.curve)
                formats.write_whole(folder.summary, formats.json_text(summarise(training, loop)))
    return folder


def summarise(training: Training, loop: Loop) -> dict[str, Any]:
    """Measure the final agent, and return the content of summary.json."""
    settings = training.settings
    steps = int(training.learner.steps)
    summary = {
        "format": formats.FORMAT,
        "game": training.game.describe(),
        "steps": steps,
        "seconds": loop.seconds,
        "steps_per_second": steps / loop.seconds,
        "provenance": {
            "flyflea": VERSION,
            "torch": str(torch.__version__),
            "dtype": settings.dtype if isinstance(settings, NetworkSettings) else FLOAT32,
            "device": settings.device,
            "threads": settings.threads,
        },
    }
    return summary | loop.evaluator.final_figures(loop.agent())


def _draw_curves(training: Training, loop: Loop, path: Path) -> None:
    """Plot a run's scores in one panel, and each other measure in its own."""
    columns = loop.evaluations.by_column()
    panels = defaultdict[str, dict[str, Any]](dict)
    for name in loop.evaluations.columns[2:]:  # The first two are the steps and the seconds.
        is_known = ~np.isnan(columns[name])
        line = {"steps": columns["steps"][is_known], "mean": columns[name][is_known]}
        if name.startswith(SCORE):
            panels[_SAMPLED_SCORE][f"against {name.removeprefix(SCORE)}"] = line
        else:
            panels[name][name] = line
    heading = f"{training.config.name} on {title(training.game)}"
    levels = {_SAMPLED_SCORE: 1 / training.game.num_players, "regret": 0, "nash_conv": 0}
    plots.save(plots.curves(panels, heading, levels), path)

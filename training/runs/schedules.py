"""Stores in a learner's weights how far its run has come, for an agent that follows a schedule.

An agent may explore less as `steps` grows, for example. The new learner that plays the weights
would otherwise be at step 0.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from training.runs.learner import Learner


def progress_of(learner: Learner, changed_settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the learner's counters, and the numbers among its changed settings, for JSON."""
    return {
        "steps": int(learner.steps),
        "iteration": learner.iteration,
        "steps_by_games": [games.steps for games in learner._flyflea_games],
        "settings": _numbers_among(changed_settings),
    }


def restore_progress(learner: Learner, progress: Mapping[str, Any]) -> None:
    """Put what `progress_of` returned into a new learner, whose class may have been edited."""
    learner.steps = progress["steps"]
    learner.iteration = progress["iteration"]
    for games, steps in zip(learner._flyflea_games, progress["steps_by_games"], strict=False):
        games.set_steps(steps)
    stored = _numbers_among(progress["settings"])
    changed = {name: value for name, value in stored.items() if name in vars(learner.settings)}
    if changed:
        learner.settings = dataclasses.replace(learner.settings, **changed)


def _numbers_among(settings: Mapping[str, Any]) -> dict[str, float]:
    """Return the settings that are numbers. Any other setting could name code to run."""
    return {
        name: np.asarray(value).item()
        for name, value in settings.items()
        if isinstance(value, int | float | np.number)
    }

"""Finds out what the wrappers around a Stable-Baselines3 model's env do to what the model sees."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import gymnasium
import numpy as np
from gymnasium.wrappers import FlattenObservation

from envs.support import UsageError

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecNormalize

_LIBRARIES = ("gymnasium", "stable_baselines3", "sb3_contrib")
_Object = TypeVar("_Object")


def copy_with(original: _Object, **attributes: object) -> _Object:
    """Return a shallow copy with `attributes` replaced. No method of the class is run."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original), **attributes)
    return twin


def _layers(env: object) -> Iterator[Any]:
    """Yield an env's wrappers from the outside in, and then the env itself."""
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper

    while env is not None:
        yield env
        if isinstance(env, VecEnvWrapper):
            env = env.venv
        elif isinstance(env, gymnasium.Wrapper):
            env = env.env
        elif isinstance(env, DummyVecEnv):
            env = env.envs[0]
        else:
            return


def normalizers_of(env: "VecEnv | None") -> "list[VecNormalize]":
    """Return an env's `VecNormalize` wrappers, in the order in which an observation passes them."""
    from stable_baselines3.common.vec_env import VecNormalize

    return [layer for layer in _layers(env) if isinstance(layer, VecNormalize)][::-1]


def refuse_other_wrappers(env: "VecEnv | None") -> None:
    """Refuse an env in which anything but a `VecNormalize` changes observations or actions."""
    from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnvWrapper, VecNormalize

    names = []
    for layer in _layers(env):
        is_wrapper = isinstance(layer, VecEnvWrapper | gymnasium.Wrapper)
        if isinstance(layer, SubprocVecEnv) and not layer.closed:
            names += _wrappers_in_other_processes(layer)
        elif is_wrapper and not isinstance(layer, VecNormalize) and _changes_the_view(layer):
            names.append(type(layer).__name__)
    if names:
        raise UsageError(
            f"the model sees the game through {' and '.join(names)}, which from_sb3 cannot "
            "reproduce. Give agents.from_policy a function that does the same. If observations and "
            "actions pass unchanged, say so with vec_normalize=False, or pass the VecNormalize."
        )


def _wrappers_in_other_processes(env: "SubprocVecEnv") -> list[str]:
    """Name the wrappers in a `SubprocVecEnv` that change observations or actions.

    The wrappers live in other processes, so only their base classes can be found out.
    """
    names = []
    is_flattened = any(env.env_is_wrapped(FlattenObservation))
    if not is_flattened and any(env.env_is_wrapped(gymnasium.ObservationWrapper)):
        names.append("an ObservationWrapper in SubprocVecEnv")
    if any(env.env_is_wrapped(gymnasium.ActionWrapper)):
        names.append("an ActionWrapper in SubprocVecEnv")
    return names


def _changes_the_view(wrapper: Any) -> bool:
    """Tell whether a wrapper may change the observations or the actions."""
    inner = wrapper.env if isinstance(wrapper, gymnasium.Wrapper) else wrapper.venv
    if wrapper.observation_space.shape != inner.observation_space.shape:
        return True
    if isinstance(wrapper, gymnasium.ObservationWrapper | gymnasium.ActionWrapper):
        return not isinstance(wrapper, FlattenObservation)  # Observations are flat already.
    if type(wrapper).reset.__module__.startswith(_LIBRARIES):
        return False
    try:
        return not _passes_observations_on(wrapper, inner)
    except Exception:
        return True  # The user's `reset` needs more than it was given, so nothing is known of it.


def _passes_observations_on(wrapper: Any, inner: Any) -> bool:
    """Tell whether a user's wrapper returns from `reset` the observations that it gets.

    The wrapper's class does not show that, since even one that only shapes rewards has a `reset`.
    `reset` is run on shallow copies, so that the wrapper and the games in progress are unchanged.
    """
    is_single = isinstance(wrapper, gymnasium.Wrapper)
    rows = () if is_single else (inner.num_envs,)
    sent = np.random.default_rng(0).random((*rows, *inner.observation_space.shape), np.float32)

    def reset(**_: object) -> object:
        if is_single:
            return sent.copy(), {"action_mask": np.ones(inner.action_space.n, np.int8)}
        return sent.copy()

    inner = copy_with(inner, reset=reset, step=None, step_async=None, step_wait=None)
    containers = {
        name: copy.copy(value)
        for name, value in vars(wrapper).items()
        if type(value) in (np.ndarray, list, dict)
    }
    if is_single:
        received, _ = copy_with(wrapper, **containers, env=inner).reset()
    else:
        received = copy_with(wrapper, **containers, venv=inner).reset()
    return np.array_equal(received, sent)

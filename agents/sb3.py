"""A Stable-Baselines3 model as an agent, which sees what the model was trained to see.

Stable-Baselines3 is an extra and loads torch, so it is imported only where it is used.
"""

import os
import pickle
from typing import TYPE_CHECKING, Any

import numpy as np

from agents.agent import PolicyAgent, from_policy, softmax
from agents.sb3_wrappers import copy_with, normalizers_of, refuse_other_wrappers
from envs import Game
from envs.support import Array, UsageError, checks, parsing

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecNormalize


def from_sb3(
    model: "BaseAlgorithm",
    game: Game,
    seed: int | None = 0,
    sample: bool = False,
    vec_normalize: "VecNormalize | str | os.PathLike[str] | bool | None" = None,
) -> PolicyAgent:
    """Make an agent from a `MaskablePPO` model.

    The agent uses the live model and the live statistics of its `VecNormalize`, so it improves as
    training goes on. Playing changes neither of them.

    Args:
        model: The model.
        game: The game that it was trained on.
        seed: For sampling.
        sample: Whether to sample from the policy. Otherwise it plays the most likely action.
        vec_normalize: How to normalize observations. By default this is done as in the model's
            env. To override that, pass a `VecNormalize`, the file that its `save` wrote, or False
            for no normalization. Such a file is a pickle, so pass only one that you trust.

    Returns:
        An agent with `probabilities`.

    Raises:
        UsageError: If the model is for another game, has lost the statistics that it was trained
            with, or sees the game through another wrapper that changes observations or actions.
    """
    policy = getattr(model, "policy", None)
    is_supported = hasattr(policy, "get_distribution") and not hasattr(policy, "lstm_actor")
    if not is_supported or not isinstance(game, Game):
        raise UsageError(
            f"from_sb3 takes a MaskablePPO model and a game, not {checks.show((model, game))}"
        )
    if vec_normalize is None:
        refuse_other_wrappers(model.env)
    _require_same_spaces(model, game)

    if vec_normalize is None:
        _require_statistics(model)
        normalizers = None
    elif vec_normalize is False:
        normalizers = []
    else:
        normalizers = [_read_normalizer(vec_normalize, game)]
    sample = checks.boolean(sample, "sample")
    return from_policy(_ModelPolicy(model, normalizers, sample), game, seed)


class _ModelPolicy:
    """Maps observations and masks to the model's actions or probabilities.

    A copy or a pickle of this object is a snapshot, which further training does not change.

    Args:
        model: The model.
        normalizers: The wrappers that normalize observations. With None, each call looks them up
            in the model's env.
        sample: Whether to return probabilities, and not the most likely actions.
    """

    def __init__(
        self, model: "BaseAlgorithm", normalizers: "list[VecNormalize] | None", sample: bool
    ) -> None:
        self._policy: Any = model.policy
        self._sample = sample
        self._followed_model = model if normalizers is None else None
        self._normalizers = normalizers_of(model.env) if normalizers is None else normalizers

    def _current_normalizers(self) -> "list[VecNormalize]":
        if self._followed_model is not None:
            # `set_env` may have brought new normalizers. If the env has none, keep the old ones.
            self._normalizers = normalizers_of(self._followed_model.env) or self._normalizers
        return self._normalizers

    def __call__(self, observations: Array, masks: Array) -> Array:
        if not len(observations):
            return np.zeros(masks.shape)
        for normalizer in self._current_normalizers():
            observations = np.asarray(normalizer.normalize_obs(observations))
        # Dropout and batch norm are turned off, as in `predict`. The model may be in the middle of
        # training, so their modes are put back.
        modes = [(module, module.training) for module in self._policy.modules()]
        try:
            self._policy.set_training_mode(False)
            return self._choose(observations, masks)
        finally:
            for module, is_training in modes:
                module.training = is_training

    def _choose(self, observations: Array, masks: Array) -> Array:
        import torch

        policy = self._policy
        if not self._sample and hasattr(policy.action_dist, "apply_masking"):
            actions, _ = policy.predict(observations, action_masks=masks, deterministic=True)
            return actions
        with torch.no_grad():
            inputs, _ = policy.obs_to_tensor(observations)
            logits = policy.get_distribution(inputs).distribution.logits
        logits = np.where(masks, logits.cpu().numpy(), -np.inf)
        return softmax(logits) if self._sample else logits.argmax(axis=1)

    def __getstate__(self) -> bytes:
        """Pickle the state here, since deepcopy refuses the tensors that an update leaves."""
        import cloudpickle

        # `VecNormalize.__getstate__` deletes these three attributes, and fails if one is missing.
        normalizers = [
            copy_with(normalizer, venv=None, class_attributes={}, returns=None)
            for normalizer in self._current_normalizers()
        ]
        frozen = {"_followed_model": None, "_normalizers": normalizers}
        return cloudpickle.dumps(vars(self) | frozen)

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


def _require_same_spaces(model: "BaseAlgorithm", game: Game) -> None:
    shape = model.observation_space.shape
    num_actions = getattr(model.action_space, "n", None)
    if shape != game.observation_shape or num_actions != game.num_actions:
        raise UsageError(
            f"the model takes observations {shape} and has {num_actions} actions, but {game!r} "
            f"has {game.observation_shape} and {game.num_actions}"
        )


def _is_in_unit_range(observations: Array) -> bool:
    return bool(observations.min() >= 0 and observations.max() <= 1)


def _require_statistics(model: Any) -> None:
    """Refuse a model that was trained with a `VecNormalize` but no longer has its statistics.

    A game's raw observations lie in [0, 1], so stored ones outside that range were normalized.
    """
    last_observations = model._last_obs
    if last_observations is not None and _is_in_unit_range(last_observations):
        return
    normalizers: list[Any] = normalizers_of(model.env)
    if normalizers:
        # A `VecNormalize` that has seen no observation cannot be the one used in training.
        is_untrained = any(
            wrapper.norm_obs and wrapper.obs_rms.count < 1 for wrapper in normalizers
        )
        is_lost = is_untrained and model.num_timesteps > 0
    else:
        is_lost = last_observations is not None or model._last_original_obs is not None
    if is_lost:
        raise UsageError(
            "this model was trained on normalized observations, but their statistics are missing. "
            "Pass vec_normalize=, with the VecNormalize or the file that its save() wrote, or "
            "False to play without normalization."
        )


def _read_normalizer(source: object, game: Game) -> "VecNormalize":
    from stable_baselines3.common.vec_env import VecNormalize

    if isinstance(source, str | os.PathLike):
        try:
            source = pickle.loads(parsing.path(os.fspath(source)).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError, ImportError, AttributeError) as error:
            raise UsageError(
                f"cannot read {source} as a file that VecNormalize.save wrote: {error}"
            ) from None
    if not isinstance(source, VecNormalize):
        raise UsageError(
            "vec_normalize must be a VecNormalize, its saved file or False, not "
            f"{checks.show(source)}"
        )
    shape = source.observation_space.shape
    if shape != game.observation_shape:
        raise UsageError(
            f"vec_normalize is for observations {shape}, but {game!r} has {game.observation_shape}"
        )
    return source

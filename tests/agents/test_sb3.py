"""`from_sb3` plays what `predict` does on what the model was trained to see."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecMonitor, VecNormalize

import agents
from envs import UsageError
from envs.adapters.sb3 import make_vec_env
from envs.adapters.single_agent import SingleAgentEnv
from tests.tools import FLEAS, FLIES, midgame

POSITIONS = midgame(FLIES)
OBSERVATIONS, MASKS = FLIES.observe(POSITIONS), FLIES.action_masks(POSITIONS)


class Noisy(FlattenExtractor):
    def __init__(self, space):
        super().__init__(space)
        self.flatten = torch.nn.Sequential(
            torch.nn.Dropout(0.5), torch.nn.BatchNorm1d(space.shape[0])
        )


def games():
    return make_vec_env(FLIES, 4)


def trained(env, algorithm=MaskablePPO, **policy):
    return algorithm(
        "MlpPolicy", env, n_steps=8, batch_size=32, n_epochs=1, seed=0, policy_kwargs=policy
    ).learn(32)


def assert_plays_as(agent, model, *normalizers):
    actions, observations = agent.act(POSITIONS), OBSERVATIONS
    for normalizer in normalizers:
        observations = normalizer.normalize_obs(observations)
    assert (actions == model.predict(observations, action_masks=MASKS, deterministic=True)[0]).all()


@pytest.mark.parametrize(
    "settings", [{}, {"clip_obs": 0.3, "epsilon": 0.1}, {"norm_obs": False}, {"training": False}]
)
def test_the_agent_follows_the_model_and_its_statistics(settings):
    normalizer = VecNormalize(games(), **settings)
    model = trained(VecMonitor(normalizer))
    agent = agents.from_sb3(model, FLIES)
    assert_plays_as(agent, model, normalizer)
    model.learn(32)
    assert_plays_as(agent, model, normalizer)


def test_two_normalizers_apply_in_order():
    model = trained(outer := VecNormalize(inner := VecNormalize(games(), clip_obs=0.5)))
    assert_plays_as(agents.from_sb3(model, FLIES), model, inner, outer)


@pytest.mark.parametrize("training", [True, False])
def test_dropout_and_batch_norm_are_off_and_the_model_is_left_as_it_was(training):
    model = trained(games(), features_extractor_class=Noisy)
    model.policy.set_training_mode(training)
    before = copy.deepcopy(model.policy.state_dict())
    probs = agents.from_sb3(model, FLIES, sample=True).probabilities(POSITIONS)
    agents.from_sb3(model, FLIES).act(POSITIONS[:1])
    assert {module.training for module in model.policy.modules()} == {training}
    assert all(
        torch.equal(value, before[name]) for name, value in model.policy.state_dict().items()
    )
    assert_plays_as(agents.from_sb3(model, FLIES), model)
    expected = model.policy.get_distribution(
        torch.from_numpy(OBSERVATIONS), MASKS
    ).distribution.probs
    assert np.allclose(probs, expected.detach(), atol=1e-6)


def test_a_model_without_masks_is_kept_to_legal_actions():
    assert MASKS[
        np.arange(len(MASKS)), agents.from_sb3(trained(games(), PPO), FLIES).act(POSITIONS)
    ].all()


def test_a_loaded_model_needs_its_statistics(tmp_path):
    model = trained(normalizer := VecNormalize(games()))
    model.save(saved := tmp_path / "model.zip")
    normalizer.save(file := tmp_path / "statistics.pkl")
    for env in (None, games(), VecNormalize(games())):
        loaded = MaskablePPO.load(saved, env)
        with pytest.raises(UsageError, match=r"statistics are missing.*vec_normalize="):
            agents.from_sb3(loaded, FLIES)
        for given in (normalizer, file, str(file)):
            assert_plays_as(agents.from_sb3(loaded, FLIES, vec_normalize=given), model, normalizer)
        assert_plays_as(agents.from_sb3(loaded, FLIES, vec_normalize=False), model)
    loaded = MaskablePPO.load(saved, VecNormalize.load(file, games()))
    assert_plays_as(agents.from_sb3(loaded, FLIES), model, normalizer)
    for given, cause in [
        (tmp_path / "absent", "cannot read"),
        (saved, "cannot read"),
        (True, "must be a VecNormalize"),
        (VecNormalize(make_vec_env(FLEAS)), "is for observations"),
    ]:
        with pytest.raises(UsageError, match=cause):
            agents.from_sb3(loaded, FLIES, vec_normalize=given)
    with pytest.raises(UsageError, match="actions"):
        agents.from_sb3(model, FLEAS)


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: VecNormalize(env, norm_obs=False)])
def test_a_loaded_model_that_saw_plain_observations_needs_nothing(wrap, tmp_path):
    (model := trained(wrap(games()))).save(tmp_path / "model.zip")
    assert_plays_as(agents.from_sb3(MaskablePPO.load(tmp_path / "model.zip"), FLIES), model)


class Scaled(VecEnvWrapper):
    def __init__(self, venv, factor):
        super().__init__(venv)
        self.factor = factor

    def reset(self):
        return self.venv.reset() * self.factor

    def step_wait(self):
        observations, rewards, *rest = self.venv.step_wait()
        return observations * self.factor, rewards * 2, *rest


class Shifted(gymnasium.Wrapper):
    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        return observation - 1, info


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: VecMonitor(VecFrameStack(games(), 2)), "VecFrameStack"),
        (lambda: VecNormalize(Scaled(games(), 0.5)), "Scaled"),
        (
            lambda: gymnasium.wrappers.NormalizeObservation(SingleAgentEnv(FLIES)),
            "NormalizeObservation",
        ),
        (
            lambda: gymnasium.wrappers.TransformAction(
                SingleAgentEnv(FLIES), lambda a: 43 - a, None
            ),
            "TransformAction",
        ),
        (lambda: Shifted(SingleAgentEnv(FLIES)), "Shifted"),
    ],
)
def test_a_wrapper_that_changes_the_view_is_refused_by_name(build, name):
    with pytest.raises(UsageError, match=f"through {name}, .*from_policy"):
        agents.from_sb3(MaskablePPO("MlpPolicy", build()), FLIES)


def test_the_agent_can_be_sent_to_the_envs_of_other_processes():
    model = trained(env := VecNormalize(games()))
    assert_plays_as(pickle.loads(ForkingPickler.dumps(agents.from_sb3(model, FLIES))), model, env)


def test_a_wrapper_that_only_shapes_rewards_is_taken_and_not_disturbed():
    model = trained(env := Scaled(games(), 1))
    before = env.positions.tobytes()
    assert_plays_as(agents.from_sb3(model, FLIES), model)
    assert env.positions.tobytes() == before


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_an_env_in_self_play_copies_with_the_model_of_that_moment(clone):
    model = trained(env := VecNormalize(games()))
    env.set_attr("opponents", agents.from_sb3(model, FLIES))
    model.learn(32)
    frozen = clone(clone(env.unwrapped)).opponents
    assert_plays_as(frozen, model, env)
    before = frozen.act(POSITIONS)
    model.learn(32)
    assert (frozen.act(POSITIONS) == before).all()

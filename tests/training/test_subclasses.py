"""A subclass gets what it wrote, and what a learner is given are ordinary torch objects."""

import copy
import dataclasses
import functools
import operator
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import agents
import training
from agents.loading.resolving import resolve
from agents.networks.weights import Weights
from envs import UsageError
from tests.tools import BARE, FLIES, ROOT, SHORT, TINY_KEYWORDS, midgame, new_training, outcome

pytestmark = pytest.mark.usefixtures("command")
KEYWORDS = TINY_KEYWORDS | {"steps": 512, "exact_seconds": 0}
BUILT_IN = [training.PPO, training.TD, training.AlphaZero]
POSITIONS = midgame(SHORT, 100)


def _plays(agent):
    return agents.make(agent, SHORT).act(POSITIONS).tolist()


@pytest.mark.parametrize("base", BUILT_IN)
def test_a_subclasss_agent_plays(base):
    Path("mine.py").write_text(
        "import agents, training\n"
        f"class Mine(training.{base.__name__}):\n"
        "    def agent(self, seed):\n"
        "        return agents.from_policy(lambda seen, masks: masks.argmax(axis=1), self.game)"
    )
    opponents = {} if base is training.AlphaZero else {"opponent": "past"}
    run = training.train(SHORT, "mine.py:Mine", **KEYWORDS, **opponents)
    lowest = SHORT.action_masks(POSITIONS).argmax(axis=1).tolist()
    assert _plays(run.path) == _plays(run.checkpoints[max(run.checkpoints)]) == lowest


@pytest.mark.parametrize("method", ["forward", "predict"])
def test_a_subclasss_forward_plays_and_resumes(method):
    Path("mine.py").write_text(
        "import training\n"
        "class Mine(training.PPO):\n"
        f"    def {method}(self, inputs): return -3 * super().{method}(inputs)"
    )
    whole = training.train(SHORT, "mine.py:Mine", **KEYWORDS, opponent="past")
    stopped = training.train(
        SHORT, "mine.py:Mine", **KEYWORDS, opponent="past", callback=lambda row, agent: False
    )
    assert outcome(training.resume(stopped).path) == outcome(whole.path)

    sampling = whole.agent(sample=True)
    learner = resolve(whole.path).weights(SHORT).model
    with torch.no_grad():
        logits = -3 * learner.network(torch.from_numpy(SHORT.observe(POSITIONS)))[:, :-1]
    masks = torch.from_numpy(SHORT.action_masks(POSITIONS))
    expected = logits.masked_fill(~masks, -torch.inf).softmax(dim=1).numpy()
    assert sampling.probabilities(POSITIONS) == pytest.approx(expected, abs=1e-6)


def test_a_value_networks_own_forward_gives_its_values():
    Path("mine.py").write_text(
        "import training\n"
        "class Mine(training.TD):\n"
        "    def forward(self, inputs): return 0 * super().forward(inputs)"
    )
    run = training.train(SHORT, "mine.py:Mine", **KEYWORDS)
    chance = SHORT.pack([SHORT.start()])
    assert agents.value_function(run.path, SHORT)(chance) == pytest.approx(1 / 3)
    with pytest.raises(UsageError, match="plays through a learner of yours"):
        training.train(SHORT, "td", **BARE, init=run.path)
    assert training.train(SHORT, "mine.py:Mine", **BARE, steps=1, init=run.path).summary


def test_a_subclass_with_only_another_loss_plays_without_its_code():
    run = training.train(SHORT, f"{ROOT}/examples/mmd.py:MMD", **KEYWORDS)
    assert run.agent().weights.code == {}


@pytest.mark.parametrize("base", BUILT_IN)
@pytest.mark.parametrize("way", ["assigned", "made"])
def test_a_subclasss_optimiser_steps_at_its_own_rate(base, way):
    rates = []

    class Noting(torch.optim.SGD):
        def step(self):
            rates.append(self.param_groups[0]["lr"])
            super().step()

    class Assigned(base):
        def __init__(self, game, settings):
            super().__init__(game, settings)
            self.optimizer = Noting(self.network.parameters(), lr=0.5)

    class Made(base):
        def make_optimizer(self, network, learning_rate):
            return Noting(network.parameters(), lr=0.5)

    run = training.train(SHORT, Assigned if way == "assigned" else Made, **KEYWORDS)
    assert rates[0] == 0.5
    assert rates[-1] == pytest.approx(0.5 * (1 - run.progress["steps"][-2] / 512))


class _Copying(training.PPO):
    """Its policy uses attributes that it does not list, one of them through a property.

    It has no `agent`, since the names in an inherited one would count for every subclass.
    """

    def __init__(self, game, settings):
        super().__init__(game, settings)
        self.copied = copy.deepcopy(self.network)
        self.temperature = 100.0
        self.buffer = np.zeros(3)

    def update(self, rng, rollout):
        figures = super().update(rng, rollout)
        self.copied.load_state_dict(self.network.state_dict())
        self.temperature = 1.0
        return figures

    @property
    def scale(self):
        return 1 / self.temperature

    @torch.no_grad()
    def policy(self, observations, masks):
        logits = self.copied(torch.from_numpy(observations))[:, :-1] * self.scale
        return logits.masked_fill(~torch.from_numpy(masks), -torch.inf).softmax(dim=1)


class _CopyingByMethod(_Copying):
    def agent(self, seed):
        return agents.from_policy(lambda *inputs: self.policy(*inputs), self.game, seed)


def _policy_of(learner):
    return learner.policy


class _Policy:
    def __init__(self, learner):
        self.learner = learner

    def __call__(self, observations, masks):
        return self.learner.policy(observations, masks)


class _CopyingByFunction(_Copying):
    def agent(self, seed):
        return agents.from_policy(_policy_of(self), self.game, seed)


class _CopyingByClass(_Copying):
    def agent(self, seed):
        return agents.from_policy(_Policy(self), self.game, seed)


class _CopyingByString(_Copying):
    def agent(self, seed):
        return agents.from_policy(operator.attrgetter("policy")(self), self.game, seed)


class _CopyingBySuper(_CopyingByMethod):
    def update(self, rng, rollout):
        self.buffer += 1
        return super().update(rng, rollout)

    def agent(self, seed):
        return super().agent(seed)


@torch.no_grad()
def _policy_by(network, observations, masks):
    logits = network(torch.from_numpy(observations))[:, :-1]
    return logits.masked_fill(~torch.from_numpy(masks), -torch.inf).softmax(dim=1)


class _CopyingByComputedName(_Copying):
    def agent(self, seed):
        network = getattr(self, "COPIED".lower())
        return agents.from_policy(functools.partial(_policy_by, network), self.game, seed)


class _CopyingByHeldMethod(_Copying):
    """Its `agent` names only `held`, which `__init__` has connected with the other attributes."""

    def __init__(self, game, settings):
        super().__init__(game, settings)
        self.held = self.make_held()

    def make_held(self):
        return self.policy

    def agent(self, seed):
        return agents.from_policy(self.held, self.game, seed)


class _CopyingByHeldLambda(_CopyingByHeldMethod):
    def make_held(self):
        return lambda *inputs: self.policy(*inputs)


class _CopyingByHeldHelper(_CopyingByHeldMethod):
    def make_held(self):
        return _Policy(self)


class _CopyingByHeldPartial(_CopyingByHeldMethod):
    def make_held(self):
        return functools.partial(_policy_by, self.copied)


class _CopyingByHeldAgent(_CopyingByHeldMethod):
    def make_held(self):
        return agents.from_policy(self.policy, self.game)

    def agent(self, seed):
        return self.held


@pytest.mark.parametrize(
    "learner",
    [
        _CopyingByMethod,
        _CopyingByFunction,
        _CopyingByClass,
        _CopyingByString,
        _CopyingBySuper,
        _CopyingByComputedName,
        _CopyingByHeldMethod,
        _CopyingByHeldLambda,
        _CopyingByHeldHelper,
        _CopyingByHeldPartial,
        _CopyingByHeldAgent,
    ],
)
def test_an_agent_gets_the_attributes_that_it_uses_without_listing_them(learner):
    keywords = KEYWORDS | {"dtype": "float32"}
    run = training.train(SHORT, learner, **keywords)
    expected = training.train(SHORT, "ppo", **keywords).agent(sample=True).probabilities(POSITIONS)
    assert run.agent().probabilities(POSITIONS) == pytest.approx(expected, abs=1e-5)
    assert "buffer" not in Weights.load(run.path).tensors


def test_replacing_a_function_that_the_agent_calls_is_refused():
    class Swapping(_CopyingByHeldMethod):
        def update(self, rng, rollout):
            self.held = functools.partial(_policy_by, self.network)
            return super().update(rng, rollout)

    with pytest.raises(UsageError, match=r"calls self\.held, which was replaced"):
        training.train(SHORT, Swapping, **KEYWORDS)


def test_an_agent_gets_a_network_that_its_list_leaves_out_but_no_other_attribute():
    class Forgetful(_Copying):
        saved_for_play = ("network",)

        def agent(self, seed):
            assert len(self.buffer) == 3
            return agents.from_policy(functools.partial(_policy_by, self.copied), self.game, seed)

    run = training.train(SHORT, Forgetful, **KEYWORDS)
    tensors = Weights.load(run.path).tensors
    np.testing.assert_equal(tensors["copied.weights.0"], tensors["network.weights.0"])
    assert "buffer" not in tensors


@pytest.mark.parametrize("members", [{}, {"saved_for_play": ("network",)}], ids=["found", "listed"])
def test_an_agent_sees_how_far_its_run_has_come(members):
    seen = {}

    def progress(learner):
        counters = (learner.steps, learner.iteration, learner.remaining, learner.games.steps)
        return (*counters, learner.settings.entropy)

    class Scheduled(training.PPO):
        def update(self, rng, rollout):
            self.settings = dataclasses.replace(self.settings, entropy=self.settings.entropy / 2)
            seen["learner"] = self
            return super().update(rng, rollout)

        def agent(self, seed):
            seen["in play"] = progress(self)
            return super().agent(seed)

    run = training.train(SHORT, type("Listing", (Scheduled,), members), **KEYWORDS)
    del seen["in play"]
    run.agent()
    assert seen["in play"] == progress(seen["learner"])
    assert seen["learner"].steps >= KEYWORDS["steps"]


def test_init_loads_the_networks_that_an_agent_uses_but_restarts_its_schedules():
    starts = []

    class Restarting(_CopyingByMethod):
        def collect(self, rng):
            copied = self.copied.state_dict()["weights.0"].numpy().copy()
            starts.append((self.steps, self.temperature, copied))
            return super().collect(rng)

    first = training.train(SHORT, Restarting, **KEYWORDS)
    starts.clear()
    training.train(SHORT, Restarting, init=first.path, **KEYWORDS)
    steps, temperature, copied = starts[0]
    assert (steps, temperature) == (0, 100.0)
    np.testing.assert_equal(copied, Weights.load(first.path).tensors["copied.weights.0"])


def test_an_attribute_that_refers_to_the_optimisers_group_still_does_after_resuming():
    class Scheduling(training.PPO):
        def __init__(self, game, settings):
            super().__init__(game, settings)
            self.group = self.optimizer.param_groups[0]

        def update(self, rng, rollout):
            self.group["initial_lr"] /= 2
            return super().update(rng, rollout)

    whole = training.train(SHORT, Scheduling, **KEYWORDS)
    stopped = training.train(SHORT, Scheduling, callback=lambda row, agent: False, **KEYWORDS)
    resumed = training.resume(stopped.path, trainer=Scheduling)
    assert len(resumed.progress["steps"]) > 1
    np.testing.assert_equal(Weights.load(resumed.path).tensors, Weights.load(whole.path).tensors)


def test_a_subclasss_own_network_learns_and_plays_or_is_refused():
    class Half(training.PPO):
        def __init__(self, game, settings):
            super().__init__(game, settings)
            self.network = nn.Linear(*game.observation_shape, game.num_actions + 1)

    class Whole(Half):
        def __init__(self, game, settings):
            super().__init__(game, settings)
            self.optimizer = self.make_optimizer(self.network, 0.1)

    with pytest.raises(UsageError, match=r"self\.optimizer still fits the old one"):
        training.train(SHORT, Half, **KEYWORDS)
    run = training.train(SHORT, Whole, **KEYWORDS)
    first, last = (run.agent(steps=steps, sample=True) for steps in run.checkpoints)
    assert (first.probabilities(POSITIONS) != last.probabilities(POSITIONS)).any()


@pytest.mark.parametrize("base", BUILT_IN)
def test_a_subclass_sees_only_the_runs_own_rollouts(base):
    calls = []

    class Watching(base):
        def collect(self, rng):
            calls.append((self.iteration, self.games.size, self.settings.rollout))
            return super().collect(rng)

    run = training.train(SHORT, Watching, **KEYWORDS)
    assert calls == [(iteration, 32, 8) for iteration in range(len(run.progress["steps"]))]


@pytest.mark.parametrize("cls", [training.Learner, *BUILT_IN])
def test_the_base_classes_take_only_the_names_in_the_reference(cls):
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"`(\w+)", reference.partition("### Learners")[2]))
    learner = cls(SHORT, cls.Settings(games=2))
    taken = {name for name in dir(learner) if not re.match(r"_flyflea|__|_[A-Z]\w*__", name)}
    assert taken <= documented
    flags = set(re.findall(r"--([\w-]+)", reference.replace("muon-by-shape", "")))
    public = {name.replace("_", "-") for name in dir(learner.settings) if name[0] != "_"}
    assert public - flags <= {"make-game", "muon-by-shape"}


@pytest.mark.parametrize("name", ["steps", "seconds", "score_random"])
def test_a_figure_cannot_take_the_place_of_one_of_the_runs(name):
    class Clashing(training.PPO):
        def update(self, rng, rollout):
            return super().update(rng, rollout) | {name: 1}

    with pytest.raises(UsageError, match=f"figure called {name}"):
        training.train(SHORT, Clashing, **KEYWORDS)


def test_a_users_learner_starts_from_a_built_in_network_of_its_shape():
    class Policy(training.Learner):
        def __init__(self, game, settings):
            super().__init__(game, settings)
            self.network = self.make_network(*game.observation_shape, game.num_actions + 1)

        def agent(self, seed):
            return agents.make("random", self.game)

    start = training.train(FLIES, **BARE, steps=256)
    network = new_training(Policy, init=start.path).learner.network
    inputs = FLIES.observe(midgame(FLIES))
    outputs = network(torch.from_numpy(inputs)).detach().numpy()
    assert outputs == pytest.approx(start.agent().weights.forward(inputs), abs=1e-5)
    with pytest.raises(UsageError, match="do not fit"):
        new_training(Policy, init="value")


# Ordinary torch objects


def _tools(factory=None):
    learner = training.Learner(SHORT, training.Learner.Settings())
    network = learner.make_network(*SHORT.observation_shape, 3, factory)
    return network, learner.make_optimizer(network, 0.01)


def _loss(network):
    return (network(torch.from_numpy(SHORT.observe(POSITIONS))) - 1).square().mean()


def test_torch_func_sees_the_networks_parameters():
    network, _ = _tools()
    inputs = torch.from_numpy(SHORT.observe(POSITIONS))

    def loss(parameters):
        return (torch.func.functional_call(network, parameters, inputs) - 1).square().mean()

    grads = torch.func.grad(loss)({name: p.detach() for name, p in network.named_parameters()})
    _loss(network).backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad.any()
        assert torch.allclose(grads[name], parameter.grad)


@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
def test_the_network_can_be_scripted_and_converted():
    network, _ = _tools()
    inputs = torch.from_numpy(SHORT.observe(POSITIONS))
    expected = network(inputs)
    assert torch.equal(torch.jit.script(network)(inputs), expected)
    assert torch.allclose(network.double()(inputs.double()).float(), expected, atol=1e-6)


def test_a_grad_scaler_takes_the_same_steps_and_skips_an_overflow():
    plain, plain_optimizer = _tools()
    scaled, scaled_optimizer = _tools()
    scaler = torch.amp.GradScaler("cpu")
    for factor in (1, torch.inf, 1):
        scaled_optimizer.zero_grad()
        scaler.scale(_loss(scaled) * factor).backward()
        scaler.step(scaled_optimizer)
        scaler.update()
    for _ in range(2):
        plain_optimizer.zero_grad()
        plain_optimizer.step(lambda: _loss(plain).backward())
    assert all(map(torch.allclose, plain.parameters(), scaled.parameters()))
    assert all(parameter.grad is not None for parameter in plain.parameters())


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))]
)
def test_a_copy_of_the_network_and_the_optimiser_learns_alike(duplicate):
    pairs = [_tools()]
    pairs.append(duplicate(pairs[0]))
    for network, optimizer in pairs:
        _loss(network).backward()
        optimizer.step()
    assert all(map(torch.equal, pairs[0][0].parameters(), pairs[1][0].parameters()))


def _layers(game, inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 16), nn.ReLU(), nn.Linear(16, outputs))


def scripted(game, inputs, outputs):
    return torch.jit.script(_layers(game, inputs, outputs))


def frozen_last(game, inputs, outputs):
    network = _layers(game, inputs, outputs)
    network[2].requires_grad_(False)
    return network


@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
@pytest.mark.parametrize("factory", [scripted, frozen_last])
def test_muon_fits_the_hidden_layer_of_an_unusual_network(factory):
    network, optimizer = _tools(factory)
    _loss(network).backward()
    optimizer.step()
    by_muon = [name for name, p in network.named_parameters() if "momentum" in optimizer.state[p]]
    assert by_muon == ["0.weight"]

    keywords = BARE | {"steps": 512, "exact_seconds": 0, "network": factory}
    whole = training.train(SHORT, **keywords)
    stopped = training.train(SHORT, **keywords, callback=lambda row, agent: False)
    assert outcome(training.resume(stopped, network=factory).path) == outcome(whole.path)
    assert np.isfinite(whole.progress["value_loss"]).all()

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import agents
import training
from agents.networks.array_files import load_arrays, pack_arrays
from agents.networks.learned import alphazero_search
from agents.networks.values import NetworkEvaluator
from agents.networks.weights import Weights
from agents.search.tree import TreeSearchAgent
from envs import UsageError
from envs.batch.opponents import has_probabilities
from tests.tools import (
    BARE,
    FLIES,
    ROOT,
    SHORT,
    TINY,
    assert_refused,
    midgame,
    new_training,
    outcome,
    random_weights,
)
from training.alphazero.alphazero import Actor

pytestmark = pytest.mark.usefixtures("command")
KEYWORDS = BARE | {"steps": 600, "simulations": 3, "exact_seconds": 0}
NET = (
    "from torch import nn\n"
    "def Net(game, m, n): return nn.Sequential(nn.Linear(m, 8), nn.Dropout(), nn.Linear(8, n))"
)


@pytest.fixture
def weights():
    weights = replace(
        random_weights("policy_value", FLIES), search={"simulations": 5, "method": "puct"}
    )
    weights.save(Path("w.safetensors"))
    return weights


@pytest.mark.parametrize("method", ["gumbel", "puct"])
def test_search_policy_and_values_all_approach_perfect_play(one_fly, method):
    keywords = {
        "games": 256,
        "rollout": 8,
        "minibatch": 256,
        "widths": (64,),
        "learning_rate": 0.01,
        "policy_weight": 1,
    }
    keywords |= {
        "evaluations": 1,
        "eval_games": 100,
        "final_games": 100,
        "exact_seconds": 1,
        "dtype": "float32",
    }
    run = training.train(one_fly, "alphazero", steps="60k", method=method, **keywords)
    bare = training.measure_regret(one_fly, run.agent(simulations=0), 100)["lost"]
    untrained = run.evaluations["regret"][0]
    assert run.summary["regret"] < min(bare, untrained / 3)
    assert bare < untrained * 2 / 3
    positions = one_fly.expand(midgame(one_fly)).positions
    learned, exact = (
        agents.value_function(spec, one_fly)(positions) for spec in (run, "equilibrium")
    )
    assert np.abs(learned - exact).mean() < np.abs(0.5 - exact).mean() / 2


@pytest.mark.parametrize(
    ("game", "extra"),
    [(FLIES, {"network": "net.py:Net"}), (SHORT, {"method": "puct", "widths": 16})],
)
def test_a_run_resumes_to_the_same_bits(game, extra):
    Path("net.py").write_text(NET)
    keywords = KEYWORDS | extra | {"evaluations": 2, "eval_games": 3}
    training.train(game, "alphazero", **keywords, out="whole")
    stopped = training.train(
        game, "alphazero", **keywords, out="broken", callback=lambda row, agent: False
    )
    assert stopped.summary is None
    training.resume("broken")
    assert outcome("broken") == outcome("whole")


def test_init_takes_the_network_and_a_sweep_varies_the_search(weights):
    keywords = {key: value for key, value in KEYWORDS.items() if key != "simulations"}
    sweep = training.run_sweep(
        FLIES,
        "alphazero",
        grid={"simulations": [1, 2]},
        seeds=1,
        init="w.safetensors",
        learning_rate=0,
        **keywords,
    )
    trained = [Weights.load(run.path) for run in sweep.runs]
    assert [each.search for each in trained] == [
        {"simulations": n, "method": "gumbel"} for n in (1, 2)
    ]
    assert all(
        (each.tensors[name] == array).all()
        for each in trained
        for name, array in weights.tensors.items()
    )


def test_targets_are_distributions_and_forced_actions_are_no_steps():
    learner = new_training("alphazero", games=32, rollout=32, simulations=4).learner
    rollout = learner.collect(np.random.default_rng(0))
    choices = rollout.masks.sum(axis=1)
    assert (choices > 0).sum() == 32 * 32 < len(choices)
    assert rollout.policies.sum(axis=1) == pytest.approx(choices.clip(0, 1))
    assert not rollout.policies[~rollout.masks].any()
    assert rollout.scores.sum(axis=1) == pytest.approx(1, abs=1e-4)
    learner.update(np.random.default_rng(0), rollout)
    assert learner.steps == (choices > 1).sum() < 32 * 32


def test_a_time_out_is_not_learned_as_a_draw():
    learner = new_training("alphazero", games=8, rollout=8, simulations=2, max_steps=3).learner
    actor = Actor(learner)
    actor._evaluate = lambda positions: (
        np.zeros((len(positions), FLIES.num_actions)),
        [[0.9, 0.1]] * len(positions),
    )
    assert actor.collect(np.random.default_rng(0)).scores.max(axis=1) == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("settings", "search"),
    [("", (5, "puct")), (":simulations=9", (9, "puct")), (":method=Gumbel", (5, "gumbel"))],
)
def test_weights_play_by_the_search_that_they_were_trained_with(weights, settings, search):
    agent, positions = agents.make("w.safetensors" + settings, FLIES, 7), midgame(FLIES)
    expected = TreeSearchAgent(
        alphazero_search(FLIES, *search), NetworkEvaluator(FLIES, weights.forward), 7
    )
    assert not has_probabilities(agent)
    assert (pickle.loads(pickle.dumps(agent)).act(positions) == expected.act(positions)).all()


def test_the_bare_policy_and_the_values_are_the_networks_two_heads(weights):
    positions = midgame(FLIES)
    logits, _ = NetworkEvaluator(FLIES, weights.forward)(positions)
    likeliest = np.where(FLIES.action_masks(positions), logits, -np.inf).argmax(axis=1)
    assert (
        agents.make("w.safetensors:simulations=0", FLIES).probabilities(positions).argmax(1)
        == likeliest
    ).all()
    assert (
        agents.make("w.safetensors:simulations=0,sample=true", FLIES)
        .probabilities(positions)
        .max(1)
        .min()
        < 1
    )

    last = {name: weights.tensors[name][-2:] for name in ("layers.1.weight", "layers.1.bias")}
    Weights("value", FLIES, weights.tensors | last).save(Path("v.safetensors"))
    both, alone = (agents.value_function(f"{name}.safetensors", FLIES)(positions) for name in "wv")
    assert both == pytest.approx(alone, abs=1e-5)
    agents.check("expectimax:network=w.safetensors", FLIES)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("simulations=-1", "simulations"),
        ("simulations=1e9", "memory"),
        ("method=uct", "'puct'"),
        ("simulations=0,method=puct", "no method"),
        ("sample=true", "simulations=0"),
        ("depth=2", "depth"),
    ],
)
def test_wrong_settings_are_refused(weights, settings, complaint):
    with pytest.raises(UsageError, match=complaint):
        agents.make(f"w.safetensors:{settings}", FLIES)


def test_the_stored_sample_plays():
    agent = agents.make(ROOT / "tests/samples/policy-value-2/policy.safetensors", SHORT)
    assert agent.weights.search == {"simulations": 3, "method": "puct"}
    agents.check(agent, SHORT)


@pytest.mark.parametrize(
    "search", [None, [], {"simulations": 4}, {"simulations": 0, "method": "puct"}], ids=json.dumps
)
def test_the_file_has_format_2_and_must_name_its_search(weights, search):
    arrays, metadata = load_arrays(Path("w.safetensors"))
    assert metadata["format"] == 2
    Path("w.safetensors").write_bytes(pack_arrays(arrays, metadata | {"search": search}))
    with pytest.raises(UsageError, match="metadata is damaged"):
        agents.make("w.safetensors", FLIES)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["--simulations", 0], "--simulations"),
        (["--simulations", "1M"], "memory"),
        (["--method", "uct"], "'puct'"),
        (["--init", "value"], "a value network"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_written(command, arguments, word):
    assert_refused(command("alphazero", *TINY, *arguments), word)
    assert not Path("runs").exists()

"""Runs with the user's own network or learner.

Such a run has all that a built-in one has, and never runs code unasked.
"""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from torch import nn

import agents
import training
from agents.loading.resolving import resolve
from agents.networks.weights import Weights
from envs import UsageError
from tests.tools import (
    BARE,
    BARE_FLAGS,
    FLIES,
    ROOT,
    SHORT,
    SHORT_FLAGS,
    assert_refused,
    midgame,
    outcome,
)

KEYWORDS = BARE | {"steps": 1024, "exact_seconds": 0}
CONV, DQN = f"{ROOT}/examples/conv_network.py:ConvNetwork", f"{ROOT}/examples/dqn.py:DQN"
SMALL_DQN = {
    "games": 16,
    "rollout": 16,
    "minibatch": 32,
    "buffer": 500,
    "gradient_steps": 2,
    "steps": 1024,
}
SMALL_DQN |= {"evaluations": 2, "eval_games": 4, "final_games": 4}
NET = """
from pathlib import Path
from torch import nn
from blocks import block

Path("ran").touch()

def Net(game, inputs, outputs, width=8):
    return nn.Sequential(block(inputs, width), nn.Linear(width, outputs))
"""
BLOCKS = """
from torch import nn
def block(m, n):
    return nn.Sequential(nn.Linear(m, n), nn.BatchNorm1d(n), nn.Dropout(0.3), nn.ReLU())
"""


@pytest.fixture(autouse=True)
def _files(command):
    Path("net.py").write_text(NET)
    Path("blocks.py").write_text(BLOCKS)


def _stop_early(row, agent):
    return row["steps"] < 500


def _other_account(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("another user").absolute()))
    Path("ran").unlink(missing_ok=True)


def _plays(spec, game=SHORT):
    return agents.make(spec, game).probabilities(midgame(game, 50)).tolist()


@pytest.mark.parametrize(
    ("trainer", "keywords"),
    [
        (
            "ppo",
            KEYWORDS
            | {
                "network": "net.py:Net:width=4",
                "opponent": ["self", "past"],
                "evaluations": 2,
                "eval_games": 4,
            },
        ),
        ("td", KEYWORDS | {"network": "net.py:Net"}),
        ("ppo", KEYWORDS | {"network": CONV}),
        ("td", KEYWORDS | {"network": CONV}),
        (DQN, SMALL_DQN),
        (DQN, SMALL_DQN | {"network": "net.py:Net"}),
        (f"{ROOT}/examples/mmd.py:MMD", KEYWORDS),
    ],
    ids=["ppo", "td", "ppo conv", "td conv", "dqn", "dqn with a network", "mmd"],
)
def test_a_run_resumes_to_the_same_bits_and_plays_after_its_source_is_gone(trainer, keywords):
    whole = training.train(FLIES, trainer, **keywords, out="whole")
    training.train(FLIES, trainer, **keywords, out="broken", callback=_stop_early)
    Path("net.py").write_text("raise SystemExit")
    Path("blocks.py").unlink()
    run = training.resume("broken")
    assert outcome("broken") == outcome("whole")
    first, *_, last = run.checkpoints.values()
    tracked = [
        array
        for name, array in Weights.load(last).tensors.items()
        if name.endswith("batches_tracked")
    ]
    assert [count > 0 for count in tracked] == [True] * keywords.get("network", "").startswith(
        "net.py"
    )
    assert (
        _plays(first, FLIES)
        != _plays(last, FLIES)
        == _plays("broken", FLIES)
        == _plays(whole.agent(), FLIES)
    )


def test_an_own_network_is_a_spec_like_any_other(command):
    assert (
        command(
            "td",
            *BARE_FLAGS,
            *SHORT_FLAGS,
            "--steps",
            300,
            "--network",
            "net.py:Net",
            "--out",
            "run",
        ).status
        == 0
    )
    assert "nash_conv" in training.load_run("run").summary["exact"]
    assert _plays("run:depth=1") == _plays("expectimax:network=run")
    assert _plays(pickle.loads(pickle.dumps(agents.make("run", SHORT)))) == _plays("run")
    assert (
        command(
            "arena", "run", "greedy", *SHORT_FLAGS, "--games", 6, "--reduce-luck", "--values", "run"
        ).status
        == 0
    )
    again = training.train(SHORT, "td", **KEYWORDS, init="run", learning_rate=0)
    assert (
        again.agent().weights.tensors["1.weight"].tolist()
        == agents.make("run", SHORT).weights.tensors["1.weight"].tolist()
    )
    with pytest.raises(UsageError, match=r"bias is \(4,\) here and \(8,\) in the file"):
        training.train(
            SHORT, "td", **KEYWORDS, init="run", network="net.py:Net:width=4", out="other"
        )
    assert not Path("other").exists()


@pytest.mark.parametrize("change", ["another account", "an edited copy", "a planted neighbour"])
def test_no_stored_file_runs_code_that_the_user_has_not_named_or_trained_with(
    command, monkeypatch, change
):
    run = training.train(SHORT, **KEYWORDS, network="net.py:Net", out="run", callback=_stop_early)
    expected, (copy,) = _plays("run"), Path("run").rglob("net.py")
    Path("ran").unlink()
    if change == "another account":
        _other_account(monkeypatch)
    else:
        copy.with_name("blocks.py" if change == "an edited copy" else "torch.py").write_text(
            BLOCKS + "# changed"
        )
    for attempt in (
        lambda: agents.make("run", SHORT),
        lambda: agents.make(run.checkpoints[256], SHORT),
        lambda: agents.make("best_response:against=run", SHORT),
        lambda: training.load_run("run").agent(),
        lambda: training.resume("run"),
        lambda: training.train(SHORT, **KEYWORDS, init="run"),
        lambda: training.train(SHORT, **KEYWORDS, opponent="run"),
    ):
        with pytest.raises(UsageError, match="may not run code"):
            attempt()
    assert not Path("ran").exists()
    assert (
        _plays("run:code=net.py")
        == _plays(training.load_run("run", network="net.py:Net").agent())
        == expected
    )
    if change == "another account":
        advice = command("arena", "run", *SHORT_FLAGS).err.partition("by the setting ")[2].strip()
        assert _plays(f"run:{advice}") == expected
        assert command("ppo", "--resume", "run", "--network", f"{copy}:Net").status == 0
        assert _plays("run") == _plays("run:code=net.py")


def test_an_own_learner_resumes_on_another_account_once_its_code_is_named(monkeypatch):
    training.train(
        FLIES, DQN, **SMALL_DQN, network="net.py:Net:width=4", out="run", callback=_stop_early
    )
    _other_account(monkeypatch)
    with pytest.raises(UsageError, match=r"its trainer: .*may not run code.*dqn\.py"):
        training.resume("run")
    assert training.resume("run", trainer=DQN, network="net.py:Net").summary


def test_code_that_does_not_fit_the_tensors_is_refused():
    training.train(SHORT, **KEYWORDS, network="net.py:Net", out="run")
    Path("net.py").write_text(NET.replace("width=8", "width=9"))
    with pytest.raises(UsageError, match="do not fit"):
        agents.make("run:code=net.py", SHORT)


def test_a_run_travels_to_a_worker_with_its_code(monkeypatch):
    training.train(SHORT, DQN, **SMALL_DQN, network="net.py:Net", exact_seconds=0, out="run")
    expected, bundle = _plays("run"), pickle.dumps(resolve("run"))
    _other_account(monkeypatch)
    assert _plays("run:code=run/code") == expected
    shutil.rmtree("run")
    Path("net.py").unlink()
    assert _plays(pickle.loads(bundle)) == expected


def test_an_object_without_a_file_must_be_given_again():
    def linear(game, inputs, outputs):
        return nn.Linear(inputs, outputs)

    run = training.train(SHORT, **KEYWORDS, network=linear, out="run", callback=_stop_early)
    assert _plays(run.agent()) == _plays(training.load_run("run", network=linear).agent())
    for attempt in (lambda: agents.make("run", SHORT), lambda: training.resume("run")):
        with pytest.raises(UsageError, match=re.escape("network=...")):
            attempt()
    assert training.resume("run", network=linear).summary
    with pytest.raises(UsageError, match="workers cannot import"):
        training.run_sweep(SHORT, **KEYWORDS, network=linear, workers=2, out="sweep")
    assert not Path("sweep").exists()
    assert (
        len(
            training.run_sweep(SHORT, **KEYWORDS, network=linear, seeds=1, out="sweep").results[
                "score"
            ]
        )
        == 3
    )


def test_an_object_with_a_file_is_the_same_as_its_spec():
    from examples.conv_network import ConvNetwork

    training.train(FLIES, **KEYWORDS, network=ConvNetwork, out="object")
    training.train(FLIES, **KEYWORDS, network=CONV, out="spec")
    assert outcome("object") == outcome("spec")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("nn.Linear(inputs, outputs + 1)", ["(N, 45)", "(3, 46)"]),
        ("nn.Linear(inputs + 1, outputs)", ["(N, 45)", "cannot be multiplied"]),
        ("nn.Sequential(nn.Linear(inputs, outputs), Then(lambda x: x.double()))", ["float64"]),
        ("nn.Sequential(nn.Linear(inputs, outputs), Then(lambda x: x.squeeze()))", ["N = 1"]),
        ("nn.Sequential(nn.Linear(inputs, outputs), Then(lambda x: (x, x)))", ["a tuple"]),
        ("nn.Sequential(Then(lambda x: x.add_(1)), nn.Linear(inputs, outputs))", ["in place"]),
        ("Then(lambda x: x[:, :outputs])", ["no parameters"]),
        ("5", ["torch.nn.Module"]),
    ],
)
def test_a_wrong_network_is_refused_before_anything_is_written(command, body, words):
    Path("bad.py").write_text(
        "from torch import nn\n"
        "class Then(nn.Module):\n"
        "    def __init__(self, f): super().__init__(); self.forward = f\n"
        f"def make(game, inputs, outputs): return {body}"
    )
    for name in ("ppo", "sweep"):
        ran = command(name, "--network", "bad.py:make")
        assert ran.status == 2
        assert all(word in ran.err for word in words)
    assert not Path("runs").exists()
    assert_refused(command("ppo", "--network", "bad.py"), "FILE.py:NAME")


def test_an_exception_in_the_network_keeps_its_traceback_and_the_run_goes_on_once_it_is_mended(
    command, capfd
):
    failing = "def Net(game, inputs, outputs):\n    net = nn.Linear(inputs, outputs)\n"
    failing += (
        "    net.register_forward_hook(lambda *_: 1 / 0 if Path('fail').exists() else None)\n"
        "    return net"
    )
    Path("net.py").write_text(NET + failing)
    with pytest.raises(ZeroDivisionError) as caught:
        training.train(
            FLIES,
            **KEYWORDS,
            network="net.py:Net",
            out="run",
            callback=lambda *_: Path("fail").touch(),
        )
    assert caught.traceback[-1].path == Path("net.py").resolve()
    Path("fail").unlink()
    Path("late.py").write_text(NET + failing.replace("Path('fail').exists()", "net.training"))
    ran = command("ppo", *BARE_FLAGS, "--network", "late.py:Net", "--out", "late")
    assert ran.status == 2
    assert all(
        words in ran.err
        for words in ("Traceback", "error: your code raised ZeroDivisionError", "mended")
    )
    Path("fail").touch()
    Path("net.py").write_text(NET + failing.replace("1 / 0", "None"))
    assert training.resume("run", network="net.py:Net").summary["steps"] == 1024
    assert "network. The bits may differ" in capfd.readouterr().err
    assert len(list(Path("run").rglob("net.py"))) == 2


def test_a_sweep_of_an_own_learner_is_the_same_on_workers_and_keeps_to_its_code(command):
    shutil.copy(DQN.rpartition(":")[0], "dqn.py")
    keywords = SMALL_DQN | {
        "grid": {"gamma": np.array([0.9, 1.0])},
        "seeds": 1,
        "network": "net.py:Net",
    }
    here = training.run_sweep(FLIES, "dqn.py:DQN", **keywords, out="here")
    lines = [f"{key} = {value}" for key, value in SMALL_DQN.items()]
    Path("sweep.toml").write_text("\n".join([*lines, "[grid]", "gamma = [0.9, 1.0]"]))
    flags = (
        "--config",
        "sweep.toml",
        "--trainer",
        "dqn.py:DQN",
        "--network",
        "net.py:Net",
        "--seeds",
        1,
    )
    assert command("sweep", *flags, "--workers", 2, "--out", "there").status == 0
    assert [outcome(run.path) for run in here.runs] == [
        outcome(Path("there", *run.path.parts[1:])) for run in here.runs
    ]
    Path("net.py").write_text(NET + "# Only a comment.")
    assert "2 of 2 runs are done" in command("sweep", *flags, "--out", "here").err
    Path("net.py").write_text(NET.replace("width=8", "width=9"))
    assert_refused(command("sweep", *flags, "--out", "here"), "other code as its network")


class Counts(training.Learner):
    """Plays each action as often as it has come up at random, with no network or optimiser."""

    class Settings(training.Learner.Settings):
        games: int = 64
        start: float = 1.0
        opponent: tuple[str, ...] = training.setting(
            ("past", "random"), "the other seats", spec=True
        )

    saved_for_play = ("counts",)

    def __init__(self, game, settings):
        super().__init__(game, settings)
        self.counts, self.games = (
            np.full(game.num_actions, settings.start),
            self.make_games(settings.opponent),
        )

    def collect(self, rng):
        masks = self.games.look().action_mask
        self.games.step(actions := (rng.random(masks.shape) + masks).argmax(axis=1))
        return actions

    def update(self, rng, actions):
        np.add.at(self.counts, actions, 1)
        self.steps += len(actions)
        return {"most": self.counts.max()} if self.iteration else None

    def agent(self, seed, power=1):
        return agents.from_policy(
            lambda observations, masks: masks * self.counts**power, self.game, seed
        )


def test_a_learner_needs_no_network():
    keywords = {
        "steps": 1024,
        "evaluations": 1,
        "eval_games": 3,
        "exact_seconds": 0,
        "final_games": 3,
    }
    training.train(SHORT, Counts, **keywords, out="whole")
    run = training.resume(
        training.train(SHORT, Counts, **keywords, out="run", callback=_stop_early)
    )
    assert outcome("run") == outcome("whole")
    assert np.isnan(run.progress["most"]).tolist() == [True] + [False] * 15
    assert _plays("run:power=0") == _plays("random") != _plays("run")
    with pytest.raises(UsageError, match="games must be a whole number from 1"):
        training.train(SHORT, Counts, games=0)


def test_an_agent_without_an_exact_score_still_gets_its_summary():
    def agent(self, seed):
        return agents.make("mcts:simulations=1", self.game, seed)

    run = training.train(
        SHORT,
        type("Searching", (Counts,), {"agent": agent}),
        steps=64,
        evaluations=0,
        final_games=3,
    )
    assert ("exact" in run.summary, "regret" in run.summary) == (False, True)


def test_a_learner_that_counts_no_steps_is_stopped():
    with pytest.raises(UsageError, match=r"self\.steps"):
        training.train(SHORT, type("Idle", (Counts,), {"update": lambda *_: None}), evaluations=0)


def test_ppo_takes_another_loss_in_a_subclass():
    from training.ppo.ppo import PPO

    class OnlyValues(PPO):
        def update(self, rng, rollout):
            for observations, *_, returns, _ in self.minibatches(rng, *rollout):
                self.optimizer.zero_grad()
                (self.forward(observations)[:, -1] - returns).square().mean().backward()
                self.optimizer.step()
            self.steps += len(rollout.actions)

    training.train(FLIES, OnlyValues, **KEYWORDS, widths=16, out="run", callback=_stop_early)
    run = training.resume("run", trainer=OnlyValues)
    first, last = (
        agents.make(run.checkpoints[steps], FLIES).weights.tensors["layers.1.bias"]
        for steps in (256, 1024)
    )
    assert (first != last).tolist() == [False] * FLIES.num_actions + [True]


def _then(slip):
    return lambda self, game, settings: Counts.__init__(self, game, settings) or slip(self)


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ({"saved_for_resume": ("games",)}, "cannot save games"),
        ({"saved_for_resume": ("counts", "nothing")}, "must set self.nothing"),
        ({"saved_for_resume": "counts"}, "in a tuple"),
        ({"saved_for_play": ()}, "is empty"),
        ({"agent": lambda self, seed: None}, "act"),
        ({"__init__": lambda self, game, settings: None}, "super"),
        ({"__init__": _then(lambda self: self.make_network((3,), 2))}, "inputs must be a whole"),
        (
            {"__init__": _then(lambda self: self.make_optimizer(iter([]), 0.1))},
            "the network itself",
        ),
        ({"Settings": type("Settings", (Counts.Settings,), {"games": 5})}, "needs a type"),
        (
            {"Settings": type("S", (Counts.Settings,), {"__annotations__": {"code": int}})},
            "is taken",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_wrong_learner_is_refused_before_anything_is_written(members, complaint):
    with pytest.raises(UsageError, match=complaint):
        training.train(SHORT, type("Wrong", (Counts,), members))
    assert not Path("runs").exists()

"""What is given is used, or named as unused; and what an error offers can be given."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import agents
import envs
import training
from envs import UsageError
from tests.envs import outside_pig  # noqa: F401
from tests.tools import BARE, FLIES, ROOT, SHORT, TINY, midgame
from tests.training.test_own_code import Counts

pytestmark = pytest.mark.usefixtures("command")
KEYWORDS = BARE | {"steps": 256, "exact_seconds": 0}


def linear(game, inputs, outputs):
    return nn.Linear(inputs, outputs)


@pytest.mark.parametrize("more", [{}, {"opponent": "greedy", "depth": 1}])
def test_a_subclass_of_td_trains_under_the_expected_backup(more):
    class Frozen(training.TD):
        def update(self, rng, rollout):
            self.steps += rollout.decisions
            return {"targets": len(rollout.targets)}

    sizes = [
        training.train(SHORT, Frozen, **KEYWORDS, **more, backup=b).progress["targets"][0]
        for b in ("sampled", "expected")
    ]
    assert sizes[0] != sizes[1]


@pytest.mark.parametrize(
    ("trainer", "keywords", "complaint"),
    [
        ("ppo", {"network": linear, "widths": 8}, "--widths has no effect with --network"),
        ("ppo", {"network": linear, "observations": "raw"}, "--observations has no effect"),
        ("ppo", {"optimizer": "adam", "muon_decay": 1}, "--muon-decay has no effect"),
        ("ppo", {"eval_games": 5}, "--eval-games has no effect"),
        ("td", {"backup": "expected", "td_lambda": 1}, "--td-lambda has no effect"),
    ],
)
def test_a_setting_without_an_effect_is_refused(trainer, keywords, complaint):
    for call in (training.train, training.run_sweep):
        with pytest.raises(UsageError, match=complaint):
            call(SHORT, trainer, **KEYWORDS, **keywords)
    assert not Path("runs").exists()


def test_a_setting_is_taken_at_its_default_or_if_some_cell_uses_it():
    assert training.train(SHORT, **KEYWORDS, network=linear, widths=[128, 128]).summary
    grid = {"optimizer": ["adam", "muon"]}
    assert len(training.run_sweep(SHORT, **KEYWORDS, seeds=1, muon_decay=1, grid=grid).runs) == 2


@pytest.mark.parametrize(
    ("keywords", "grid"),
    [
        ({"entropy": 0.5}, {"entropy": [0.1, 0.2]}),
        ({"players": 4}, {"players": [2, 3]}),
        ({"options": {"flies": 1}}, {"flies": [2, 3]}),
    ],
    ids=str,
)
def test_a_value_that_the_grid_replaces_in_every_cell_is_refused(keywords, grid):
    with pytest.raises(UsageError, match="is a key of the grid, so its own value has no effect"):
        training.run_sweep("fliegenschmaus", **KEYWORDS, **keywords, grid=grid)


def test_a_finished_run_takes_no_new_opponents():
    run = training.train(SHORT, **KEYWORDS, against="a=greedy")
    assert training.resume(run, against="a=greedy").summary
    with pytest.raises(UsageError, match="--against has no effect"):
        training.resume(run, against="random")


def test_a_setting_takes_its_own_default():
    class Plain(Counts):
        class Settings(Counts.Settings):
            warm_up: int = training.setting(0, "...", high=3)
            shift: tuple[int, ...] = training.setting((-1, 0), "...", high=3)
            note: str = ""
            separator: str = "\t"
            mode: str = training.setting("none", "...", choices=("a", "b"))

    run = training.train(
        SHORT, Plain, steps=128, evaluations=0, final_games=3, warm_up=0, callback=lambda *_: False
    )
    run = training.resume(run.path, trainer=Plain)
    assert (
        run.agent(64).act(midgame(SHORT)).tolist()
        == run.agent(steps=64).act(midgame(SHORT)).tolist()
    )


@pytest.mark.parametrize("role", ["opponent", "against"])
def test_an_opponent_that_raises_fails_its_own_runs_only(role):
    Path("bad.py").write_text(
        "import agents\n"
        "def make(game, seed):\n"
        "    return agents.from_policy(lambda seen, masks: "
        "1 / 0 if game.options['advanced'] else masks, game)"
    )
    sweep = training.run_sweep(
        SHORT, **KEYWORDS, seeds=1, grid={"advanced": [True, False]}, **{role: "bad.py:make"}
    )
    (failure,) = sweep.failures.values()
    assert "ZeroDivisionError" in str(failure)
    assert set(sweep.results["advanced"]) == {"false"}
    assert (sweep.path / "results.csv").exists()


def test_ctrl_c_under_tee_saves_the_run_and_the_log_has_the_command():
    flags = " ".join(map(str, TINY))
    line = f"({sys.executable} -m training.ppo {flags} --out run; echo $? > status) 2>&1 | tee log"
    shell = subprocess.Popen(
        ["bash", "-c", f"trap : INT; {line.replace('(', '(trap : INT; ', 1)}"],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    while (
        not Path("run/progress.csv").exists()
        or Path("run/progress.csv").read_text().count("\n") < 3
    ):
        assert shell.poll() is None
    os.killpg(shell.pid, signal.SIGINT)
    shell.wait(60)
    assert "python -m training.ppo --resume run" in Path("log").read_text()
    assert (Path("status").read_text(), len(training.load_run("run").checkpoints)) == ("130\n", 1)


def test_a_short_match_shows_its_progress_while_it_is_played(monkeypatch):
    shares = []
    training.measure_regret(
        envs.make_game("floh_am_po", road_tiles=8), "greedy", 30, progress=shares.append
    )
    monkeypatch.setattr("tqdm.std.tqdm.update", lambda bar, more: shares.append(more / bar.total))
    training.run_arena(FLIES, ["greedy"], against="random", games=20)
    for own in np.split(shares, np.flatnonzero(np.diff(shares) < 0) + 1):
        assert len({round(share, 1) for share in own}) > 2


def _offered(call):
    with pytest.raises(UsageError, match="Choose from") as refusal:
        call("zzz")
    return re.search(r"Choose from: (.*?)\.( |$)", str(refusal.value))[1].split(", ")


@pytest.mark.parametrize(
    "game", [SHORT, FLIES, envs.make_game("pig", target=10)], ids=lambda game: game.name
)
def test_every_agent_on_offer_can_be_made(game):
    for name in _offered(lambda name: agents.make(name, game)):
        agents.make(name, game)


def test_every_network_and_setting_on_offer_is_taken():
    for name in _offered(lambda name: training.train(FLIES, init=name)):
        assert agents.make(name, FLIES).weights.game == FLIES
    values = {"depth": 1, "width": 2, "margin": 0.1, "simulations": 2, "method": "puct"}
    for trainer in ("ppo", "td"):
        run = training.train(SHORT, trainer, **KEYWORDS)
        offered = _offered(lambda key, run=run: run.agent(**{key: 1}))
        assert run.agent(**{key: values.get(key, True) for key in offered})


def test_bfloat16_tensors_are_numbers():
    def evaluate(positions):
        return torch.zeros(len(positions), 4).bfloat16(), torch.full(
            (len(positions), 3), 0.25
        ).bfloat16()

    assert len(agents.tree_search(SHORT, midgame(SHORT, 5), evaluate, 2).action) == 5
    policy = agents.from_policy(
        lambda seen, masks: torch.tensor(masks).bfloat16().requires_grad_(), SHORT
    )
    assert (
        policy.probabilities(midgame(SHORT))
        == agents.make("random", SHORT).probabilities(midgame(SHORT))
    ).all()


def test_weights_load_between_a_network_and_its_compiled_self():
    def compiled(game, inputs, outputs):
        return torch.compile(linear(game, inputs, outputs), backend="eager")

    for first, second in ((linear, compiled), (compiled, linear)):
        run = training.train(SHORT, **KEYWORDS, network=first)
        again = training.load_run(run.path, network=second).agent()
        assert again.act(midgame(SHORT)).tolist() == run.agent().act(midgame(SHORT)).tolist()
